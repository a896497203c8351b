// SPDX-License-Identifier: MIT OR GPL-2.0

//! Files of made-up samples, which between them fill every JSON member and every column.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicU64;

use ibs_client::abi::{ibs_fetch, ibs_op, pebs_record};
use ibs_trace::{Account, Counter, End, Header, Mapping, Name, Writer};
use serde::de::DeserializeOwned;
use serde_json::{from_value, json, Value};

use crate::support::output_of;

const PID: i32 = 100;
const HEAP: u64 = 0x1000_0000;

static VARIABLE: [AtomicU64; 32] = [const { AtomicU64::new(1) }; 32];

fn make<T: DeserializeOwned>(members: Value) -> T {
    from_value(members).unwrap()
}

fn start(path: &str, streams: Value) -> Writer<File> {
    let header: Header = make(json!({
        "processor": {
            "vendor": "AuthenticAMD", "name": "Zen 6", "family": 0x1a, "model": 0x50,
            "capabilities": 0x9fbff,
        },
        "command": ["program"], "cpus": [0], "streams": streams,
        "clock": { "tsc_khz": 1_000_000, "tsc": 1, "unix_ns": 1_798_000_000_000_000_000_i64 },
    }));
    Writer::new(File::create(path).unwrap(), &header).unwrap()
}

fn mapping(path: &Path, (start, end): (u64, u64), offset: u64, executable: bool) -> Mapping {
    let file = fs::metadata(path).ok();
    make(json!({
        "pid": PID, "start": start, "end": end, "offset": offset, "executable": executable,
        "path": path, "file_size": file.as_ref().map_or(0, |file| file.size()),
        "modified_ns": file.map_or(0, |file| file.mtime() * 1_000_000_000 + file.mtime_nsec()),
    }))
}

/// This program's own mappings, so that samples can have real lines and variables.
fn own_mappings() -> Vec<Mapping> {
    let program = std::env::current_exe().unwrap();
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let own = maps
        .lines()
        .filter(|line| line.ends_with(program.to_str().unwrap()));
    own.map(|line| {
        let words: Vec<_> = line.split(' ').collect();
        let (start, end) = words[0].split_once('-').unwrap();
        mapping(
            &program,
            (hex(start), hex(end)),
            hex(words[2]),
            words[1].contains('x'),
        )
    })
    .collect()
}

/// Code in a file of each status but `lines`.
fn other_binaries() -> Vec<Mapping> {
    let program = std::env::current_exe().unwrap();
    for (option, name) in [("--strip-debug", "symbols"), ("--strip-all", "stripped")] {
        output_of(
            Command::new("strip")
                .args([option, "-o", name])
                .arg(&program),
        );
    }
    fs::write("unreadable", "no ELF file").unwrap();
    for name in ["rebuilt", "unverified"] {
        fs::copy("stripped", name).unwrap();
    }
    let names = [
        "symbols",
        "stripped",
        "unreadable",
        "missing",
        "rebuilt",
        "unverified",
    ];
    let here = std::env::current_dir().unwrap();
    let mut all: Vec<_> = std::iter::zip(1.., names)
        .map(|(n, name)| mapping(&here.join(name), (n << 20, (n + 1) << 20), 0, true))
        .collect();
    all[4].build_id = vec![1, 2, 3];
    (all[5].file_size, all[5].modified_ns) = (0, 0);
    all
}

/// The bits of OpData3.
const LOAD: u64 = 1 | 4 << 22 | 3 << 17;
const STORE: u64 = 2 | 4 << 22 | 3 << 17;
const L1_MISS: u64 = 1 << 7 | 300 << 32;
const L2_MISS: u64 = L1_MISS | 1 << 20;
const L1_TLB_MISS: u64 = 1 << 2 | 8 << 48;
const L2_TLB_MISS: u64 = L1_TLB_MISS | 1 << 3;

/// Values of OpData2: no source, each source, and a line that is modified in another cache.
const SOURCES: [u64; 10] = [0, 0x21, 0x22, 0x25, 3, 0x13, 6, 7, 0x40, 0x44];
const MODIFIED: u64 = 2;

fn ops(ip: u64, other_code: &[Mapping]) -> Vec<ibs_op> {
    let access = |tid, address, op_data3, op_data2| ibs_op {
        op_ctl: 0x1000,
        op_rip: ip,
        op_data2,
        op_data3,
        dc_lin_ad: address,
        dc_phys_ad: address,
        pid: PID,
        tid,
        ..Default::default()
    };
    let mut ops = Vec::from(SOURCES.map(|source| access(PID, HEAP, LOAD | L2_MISS, source)));
    let hits = [LOAD, LOAD | L1_MISS | L1_TLB_MISS, LOAD | L2_TLB_MISS];
    ops.extend(hits.map(|kind| access(PID, HEAP, kind, 0)));

    // Three lines that two threads share: falsely, truly, and with no store seen.
    let line = (VARIABLE.as_ptr() as u64).next_multiple_of(64);
    for (line, offset, kind) in [
        (line, 8, STORE),
        (line + 64, 0, STORE),
        (line + 128, 0, LOAD),
    ] {
        ops.push(access(PID, line, LOAD | L2_MISS, MODIFIED));
        ops.push(access(PID + 1, line + offset, kind, 0));
    }

    let plain = access(PID, 0, 0, 0);
    // A retired branch that was taken and mispredicted.
    ops.push(ibs_op {
        op_data: 7 << 35,
        br_target: ip,
        ..plain
    });
    ops.extend(other_code.iter().map(|code| ibs_op {
        op_rip: code.start,
        ..plain
    }));
    ops = ops.repeat(20);
    for (op, tsc) in ops.iter_mut().zip((1000..).step_by(1000)) {
        op.tsc = tsc;
    }
    ops
}

/// Writes `amd.ibs`, with op and fetch samples.
pub fn amd_trace() {
    let streams = json!([{ "engine": "op", "period": 65536, "require": 1 }, { "engine": "fetch", "period": 4096 }]);
    let mut writer = start("amd.ibs", streams);
    let ip = amd_trace as fn() as usize as u64;
    let other_code = other_binaries();
    let ops = ops(ip, &other_code);
    writer.write_records(&ops).unwrap();
    // A completed fetch of 50 cycles, with a physical address, that missed L1 and its TLB.
    let fetch_ctl = 0x100 | 50 << 32 | 0x1f << 48 | 1 << 55;
    let fetch = ibs_fetch {
        fetch_ctl,
        fetch_ctl_extd: 8,
        fetch_lin_ad: ip,
        fetch_phys_ad: 0x5000,
        tsc: 1000,
        pid: PID,
        tid: PID,
        ..Default::default()
    };
    writer.write_records(&[fetch; 20]).unwrap();

    let heap = mapping("[heap]".as_ref(), (HEAP, HEAP + 4096), 0, false);
    for mapping in own_mappings().into_iter().chain(other_code).chain([heap]) {
        writer.write_event(mapping).unwrap();
    }
    let name: Name = make(json!({ "pid": PID, "tid": PID, "name": "program" }));
    let account: Account = make(json!({ "engine": "op", "taken": ops.len(), "stored": ops.len() }));
    let counter: Counter =
        make(json!({ "name": "cycles", "value": 9, "enabled_ns": 2, "running_ns": 1 }));
    writer.write_event(name).unwrap();
    writer.write_event(account).unwrap();
    writer.write_event(counter).unwrap();
    writer.write_event(End::default()).unwrap();
}

/// Writes `one.ibs`, with one sample of a stream that has these settings, and no end mark.
pub fn one_sample(stream: Value) {
    let mut writer = start("one.ibs", json!([stream]));
    let written = if stream["engine"] == "pebs" {
        writer.write_records(&[pebs_record {
            valid: 0x7f,
            ip: 0x1000,
            ..Default::default()
        }])
    } else {
        writer.write_records(&[ibs_op {
            op_ctl: 0x1000,
            op_rip: 0x1000,
            ..Default::default()
        }])
    };
    written.unwrap();
}

pub const PEBS_IP: u64 = 0x7_0000_1000;

/// A raw PEBS buffer in that format, with one load.
pub fn pebs_buffer(format: usize) -> Vec<u8> {
    let mut words = [0; 25];
    (words[0], words[1]) = (0x202, PEBS_IP);
    // The data address, source and latency; the exact address; the TSX word; the time.
    words[19..].copy_from_slice(&[HEAP, 1, 300, PEBS_IP, 0, 1000]);
    let length = [18, 22, 24, 25][format];
    words[..length]
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .collect()
}
