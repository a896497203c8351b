// SPDX-License-Identifier: MIT OR GPL-2.0

//! The feature sections, which describe the machine and the events.

use super::bytes::{time, Put};
use super::events::{Contents, PerfEvent};
use super::side_band::{SideBand, BUILD_ID_BYTES, MAX_PATH};
use crate::perf::abi::{misc, pmu};
use crate::perf::file::{feature::*, BUILD_ID_SIZE, KERNEL_NAME};
use crate::perf::Attr;
use crate::Header;
use std::os::unix::ffi::OsStrExt;

/// Each section after its number, in the order of those.
pub(super) fn all(
    header: &Header,
    contents: &Contents,
    events: &[PerfEvent],
    side_band: &SideBand,
) -> Vec<(u64, Vec<u8>)> {
    let mut sections = Vec::new();
    let mut add = |number, fill: &dyn Fn(&mut Vec<u8>)| {
        let mut section = Vec::new();
        fill(&mut section);
        if !section.is_empty() {
            sections.push((number, section));
        }
    };
    let (cpu, clock) = (&header.processor, &header.clock);
    add(BUILD_ID, &|out| build_ids(side_band, out));
    add(HOSTNAME, &|out| out.string(&header.host.name));
    add(OSRELEASE, &|out| out.string(&header.host.kernel_release));
    add(VERSION, &|out| out.string(&header.writer));
    add(ARCH, &|out| out.string("x86_64"));
    add(NRCPUS, &|out| out.halves(&[contents.last_cpu + 1; 2]));
    add(CPUDESC, &|out| out.string(&cpu.name));
    add(CPUID, &|out| {
        let numbers = format!("{},{},{}", cpu.family, cpu.model, cpu.stepping);
        out.string(&format!("{},{numbers}", vendor(header)));
    });
    add(CMDLINE, &|out| {
        if !header.command.is_empty() {
            out.halves(&[header.command.len() as u32]);
            header.command.iter().for_each(|word| out.string(word));
        }
    });
    add(EVENT_DESC, &|out| {
        out.halves(&[events.len() as u32, Attr::SIZE]);
        for event in events {
            out.extend(event.attr.to_bytes());
            out.halves(&[1]);
            out.string(&event.name);
            out.words(&[event.id]);
        }
    });
    // `perf c2c` needs nodes. A trace does not place the memory, so one node has everything.
    add(NUMA_TOPOLOGY, &|out| {
        out.halves(&[1, 0]);
        out.words(&[0, 0]);
        out.string(&format!("0-{}", contents.last_cpu));
    });
    add(PMU_MAPPINGS, &|out| {
        let pmus = [
            (pmu::RAW, "cpu"),
            (pmu::EXPORTED_FETCH, "ibs_fetch"),
            (pmu::EXPORTED_OP, "ibs_op"),
        ];
        out.halves(&[pmus.len() as u32]);
        for (number, name) in pmus {
            out.halves(&[number]);
            out.string(name);
        }
    });
    add(SAMPLE_TIME, &|out| {
        if let Some((first, last)) = contents.times {
            out.words(&[time(clock, first), time(clock, last)]);
        }
    });
    add(MEM_TOPOLOGY, &|out| {
        let (version, block_size, nodes) = (1, 1 << 52, 1);
        let (node, blocks, bitmap) = (0, 1, 1);
        out.words(&[version, block_size, nodes, node, blocks, blocks, bitmap]);
    });
    add(CLOCK_DATA, &|out| {
        const CLOCK_MONOTONIC_RAW: u32 = 4;
        if clock.unix_ns > 0 && clock.tsc_khz != 0 {
            out.halves(&[1, CLOCK_MONOTONIC_RAW]);
            out.words(&[clock.unix_ns as u64, time(clock, clock.tsc)]);
        }
    });
    add(PMU_CAPS, &|out| ibs_capabilities(header, out));
    sections
}

/// perf decodes IBS registers only if the vendor is AMD, which a trace need not say.
fn vendor(header: &Header) -> &str {
    match &*header.processor.vendor {
        "" => "AuthenticAMD",
        vendor => vendor,
    }
}

fn build_ids(side_band: &SideBand, out: &mut Vec<u8>) {
    let kernel = (
        misc::KERNEL,
        KERNEL_NAME.as_bytes(),
        &side_band.kernel_build_id,
    );
    let files = side_band.build_ids.iter();
    let files = files.map(|(path, id)| (misc::USER, path.as_os_str().as_bytes(), id));
    for (mode, path, id) in files.chain([kernel]).filter(|(.., id)| !id.is_empty()) {
        const HOST_MACHINE: i32 = -1;
        let id = &id[..id.len().min(BUILD_ID_BYTES)];
        out.record(0, mode | BUILD_ID_SIZE, |out| {
            out.halves(&[HOST_MACHINE as u32]);
            out.extend(id.iter().chain(&[0; BUILD_ID_BYTES]).take(BUILD_ID_BYTES));
            out.halves(&[id.len() as u32]);
            out.c_string(path, MAX_PATH);
        });
    }
}

/// What Linux shows in `/sys/bus/event_source/devices/ibs_op/caps`. `perf report -D` goes by it.
fn ibs_capabilities(header: &Header, out: &mut Vec<u8>) {
    let has = header.processor.cpu().capabilities;
    let all = [
        (has.zen4(), "zen4_ibs_extensions"),
        (has.load_latency(), "ldlat"),
        (has.dtlb_page_size(), "dtlb_pgsize"),
        (has.streaming_store(), "strmst"),
        (has.streaming_store(), "rmtsocket"),
    ];
    let names = Vec::from_iter(all.iter().filter(|(is_set, _)| *is_set));
    if !names.is_empty() {
        out.halves(&[1, names.len() as u32]);
        for (_, name) in names {
            out.string(name);
            out.string("1");
        }
        out.string("ibs_op");
    }
}
