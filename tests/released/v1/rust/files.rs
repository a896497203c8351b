// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the libraries do without a driver.

use std::fs::{self, File};

use ibs_client::counters::{self, FetchRequest, Modes, OpRequest, Pmu, Request};
use ibs_trace::{Engine, Error, Event, Format, Options, PebsDump, Reader, Record, Warning, Writer};
use serde_json::{to_value, Value};

use crate::support::{assert_contains, read, read_with};

const STORED: &str = "version-1.ibs";

/// The stored trace has three records of each engine, in which byte n has the value n.
fn word(offset: u8) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|n| offset + n as u8))
}

pub fn stored_trace() {
    let all = read(STORED);
    assert_eq!(
        (all.records.len(), all.events.len(), all.warnings),
        (9, 12, vec![])
    );
    let [Record::Op(op), _, _, Record::Fetch(fetch), _, _, Record::Pebs(pebs), ..] =
        all.records[..]
    else {
        panic!("{:?}", all.records);
    };
    assert_eq!([op.op_ctl, op.dc_lin_ad, op.tsc], [0, 48, 72].map(word));
    assert_eq!([fetch.fetch_lin_ad, fetch.tsc], [16, 32].map(word));
    assert_eq!(
        [pebs.ip, pebs.data_source, pebs.tsc],
        [8, 160, 184].map(word)
    );
    assert_eq!(all.samples[0].tsc, Some(op.tsc));
    assert_eq!(all.header.stream(Engine::Fetch).unwrap().period, 65536);
    assert_eq!(all.header.processor.cpu().family, 0x19);
    assert_eq!(all.header.clock.elapsed_ns(3000), Some(1000));
    assert_eq!(
        all.header.clock.to_unix_ns(3000),
        Some(1_798_000_000_000_001_001)
    );

    let mut reader = Reader::new(File::open(STORED).unwrap(), &Options::default()).unwrap();
    assert_eq!(reader.format(), Format::Trace);
    let events = std::iter::from_fn(|| reader.next_event().unwrap());
    assert_eq!(events.collect::<Vec<_>>(), all.events);
    assert_eq!(reader.position(), fs::metadata(STORED).unwrap().len());
}

pub fn written_trace() {
    let stored = read(STORED);
    let mut writer = Writer::new(Vec::new(), &stored.header).unwrap();
    for (engine, size) in [(Engine::Op, 120), (Engine::Fetch, 64), (Engine::Pebs, 208)] {
        assert_eq!(engine.record_size(), usize::from(size));
        writer
            .write_batch(engine, &Vec::from_iter(0..size).repeat(3))
            .unwrap();
    }
    for event in &stored.events {
        writer.write_event(event.clone()).unwrap();
    }
    writer.flush().unwrap();
    fs::write("written.ibs", writer.into_inner()).unwrap();
    assert_eq!(read("written.ibs"), stored);
}

/// The JSON of the header and of each event, as the first release wrote it.
pub fn stored_json() -> Vec<Value> {
    let file = fs::read(STORED).unwrap();
    let (mut rest, mut values) = (&file[12..], Vec::new());
    while let Some((frame, after)) = rest.split_first_chunk::<16>() {
        let length = u32::from_le_bytes(frame[4..8].try_into().unwrap());
        let payload;
        (payload, rest) = after.split_at(length as usize);
        if !matches!(frame[0], 2..=4) {
            values.push(serde_json::from_slice(payload).unwrap());
        }
    }
    values
}

pub fn trace_json() {
    let all = read(STORED);
    let mut values = vec![to_value(&all.header)];
    values.extend(all.events.iter().map(|event| match event {
        Event::Name(event) => to_value(event),
        Event::Fork(event) => to_value(event),
        Event::Exec(event) => to_value(event),
        Event::Exit(event) => to_value(event),
        Event::Mapping(event) => to_value(event),
        Event::Unmap(event) => to_value(event),
        Event::Kernel(event) => to_value(event),
        Event::KernelSymbols(event) => to_value(event),
        Event::Account(event) => to_value(event),
        Event::Counter(event) => to_value(event),
        Event::End(event) => to_value(event),
        _ => panic!("{event:?}"),
    }));
    let stored = stored_json();
    assert_eq!(values.len(), stored.len());
    for (index, (value, wanted)) in values.into_iter().zip(&stored).enumerate() {
        assert_contains(&value.unwrap(), wanted, &format!("chunk {index}"));
    }
}

pub fn foreign_files() {
    let toolkit = read("zen2-op.dat");
    assert_eq!(
        (toolkit.header.processor.family, toolkit.samples.len()),
        (0x17, 120)
    );

    fs::write("buffer.bin", crate::made_up::pebs_buffer(3)).unwrap();
    let mut options = Options::default();
    assert!(matches!(
        Reader::open("buffer.bin", &options),
        Err(Error::Unknown)
    ));
    options.pebs = Some(PebsDump::new(3).unwrap());
    assert_eq!(
        read_with("buffer.bin", &options).samples[0].latency,
        Some(300)
    );

    let whole = fs::read(STORED).unwrap();
    fs::write("cut.ibs", &whole[..whole.len() - 1]).unwrap();
    assert!(matches!(
        read("cut.ibs").warnings[..],
        [Warning::Truncated(_), ..]
    ));
}

pub fn counter_requests() {
    let (zen4, intel) = (Pmu::amd(0x19, 0x11, 0xbff).unwrap(), Pmu::intel());
    for (pmu, name, word) in [
        (zen4, "cycles:u", 0x51_0076),
        (zen4, "instructions:k", 0x52_00c0),
        (zen4, "ops:uk:edge:inv:cmask=2", 0x2d7_00c1),
        (zen4, "branches:guest", 0x100_0053_00c2),
        (zen4, "branch-misses:host", 0x200_0053_00c3),
        (zen4, "dispatches:load:store:load-store", 0x53_0729),
        (zen4, "l1-fills:l2:l3:peer-cache:local-dram", 0x53_0f44),
        (zen4, "l1-fills:remote-cache:remote-dram:cxl", 0x53_d044),
        (zen4, "icache:all", 0x1_0053_1f8e),
        (zen4, "icache:hit", 0x1_0053_078e),
        (zen4, "icache:miss", 0x1_0053_188e),
        (zen4, "r10000188e", 0x1_0053_188e),
        (intel, "cycles", 0x53_003c),
        (intel, "instructions", 0x53_00c0),
        (intel, "branches", 0x53_00c4),
        (intel, "branch-misses", 0x53_00c5),
        (intel, "cache-references", 0x53_4f2e),
        (intel, "cache-misses", 0x53_412e),
    ] {
        let event = counters::Event::parse(&pmu, name).unwrap();
        assert_eq!(event.encode(&pmu, Modes::all()), Ok(word), "{name}");
    }

    let mut request = Request::default();
    assert_eq!(request.encode(&zen4), Err(counters::Error::Empty));
    request.events = vec![counters::Event::new(0xc0, 0)];
    request.default_modes = Modes::USER;
    request.unavailable = 1;
    request.fetch = Some(FetchRequest {
        period: 4096,
        randomize: true,
    });
    request.op = Some(OpRequest {
        period: 8192,
        count_ops: true,
    });
    let encoding = request.encode(&zen4).unwrap();
    let addresses = Vec::from_iter(encoding.controls.iter().map(|register| register.address));
    assert_eq!(addresses, [0xc001_0202, 0xc001_1030, 0xc001_1033]);
    assert_eq!(encoding.data[0].rdpmc, Some(1));
}
