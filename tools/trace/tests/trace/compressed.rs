// SPDX-License-Identifier: MIT OR GPL-2.0

//! Compressed traces, and batches that other threads unpack.

use crate::{chunk, open, perf_data, read, toolkit, trace_of};
use ibs_core::abi::ibs_fetch;
use ibs_trace::{End, Engine, Event, Exec, Header, Item, Options, OwnedBatch, OwnedItem, Record};
use ibs_trace::{StackParts, StoredFile, Warning, Writer};
use std::io::{self, Write};

const BATCH: u16 = 56;
const EVENTS: u16 = 57;

/// A compressed chunk, made by the format's description and not by the writer.
fn compressed(kind: u16, record_size: u16, head: &[u32], data: &[u8]) -> Vec<u8> {
    let mut payload = Vec::from_iter(head.iter().flat_map(|number| number.to_le_bytes()));
    payload.extend(zstd::bulk::compress(data, 1).unwrap());
    chunk(kind, record_size, &payload)
}

fn group(events: &[(u32, &str)]) -> Vec<u8> {
    let mut data = Vec::new();
    for (kind, json) in events {
        data.extend([kind.to_le_bytes(), (json.len() as u32).to_le_bytes()].concat());
        data.extend(json.as_bytes());
    }
    compressed(EVENTS, 0, &[data.len() as u32], &data)
}

fn version_2(chunks: &[Vec<u8>]) -> Vec<u8> {
    let mut file = trace_of(&[&[chunk(1, 0, b"{}")], chunks].concat());
    file[8] = 2;
    file
}

fn exec(pid: i32) -> Event {
    let mut exec = Exec::default();
    exec.pid = pid;
    exec.into()
}

/// Three rounds of two events, and of a batch of each engine, of which the fetches have stacks.
fn write_rounds(writer: &mut Writer<impl Write>) -> io::Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..3 {
        writer.write_event(exec(2 * round))?;
        writer.write_event(exec(2 * round + 1))?;
        for engine in [Engine::Op, Engine::Pebs, Engine::Perf] {
            let bytes = std::iter::repeat_with(|| rng.u8(..2)).take(3 * engine.record_size());
            writer.write_batch(engine, &Vec::from_iter(bytes))?;
        }
        let frames = [[1, 2, 3, 4], [5, 2, 3, 4], [6, 7, 8, 9]];
        // The times go backwards and wrap around.
        let samples = frames.iter().zip([9, u64::MAX, 2]).map(|(frames, tsc)| {
            let (mut record, mut stack) = (ibs_fetch::default(), StackParts::default());
            (record.tsc, stack.user_frames) = (tsc, frames);
            (record, stack)
        });
        writer.write_with_stacks(&Vec::from_iter(samples))?;
    }
    writer.write_event(End::default())
}

fn start<W: Write>(out: W, is_compressed: bool) -> io::Result<Writer<W>> {
    match is_compressed {
        true => Writer::compressed(out, &Header::default()),
        false => Writer::new(out, &Header::default()),
    }
}

pub fn rounds(is_compressed: bool) -> Vec<u8> {
    let mut writer = start(Vec::new(), is_compressed).unwrap();
    write_rounds(&mut writer).unwrap();
    writer.into_inner()
}

type Samples = Vec<(Engine, Record, Option<Vec<u8>>)>;

fn add(samples: &mut Samples, batch: ibs_trace::Batch) {
    let stacks = (batch.stacks()).map(|stack| stack.map(|stack| stack.as_bytes().to_vec()));
    let records = batch.records().zip(stacks);
    samples.extend(records.map(|(record, stack)| (batch.engine(), record, stack)));
}

fn samples(file: &[u8]) -> Samples {
    let (mut reader, mut all) = (open(file, &Options::default()).unwrap(), Vec::new());
    while let Some(item) = reader.next_item().unwrap() {
        if let Item::Batch(batch) = item {
            add(&mut all, batch);
        }
    }
    all
}

#[test]
fn a_compressed_trace_gives_what_a_plain_one_does() {
    let (plain, compressed) = (rounds(false), rounds(true));
    assert_eq!(read(&compressed), read(&plain));
    assert_eq!(samples(&compressed), samples(&plain));
    let stacks = samples(&compressed).into_iter().filter_map(|one| one.2);
    assert_eq!(stacks.count(), 9);
    assert!(compressed.len() < plain.len() / 2);

    let mut reader = open(&compressed, &Options::default()).unwrap();
    assert!(reader.is_compressed());
    assert!(std::iter::from_fn(|| reader.next_event().unwrap()).eq(read(&plain).events));
}

#[test]
fn only_a_compressed_trace_has_a_version_that_the_first_release_refuses() {
    assert!(rounds(false).starts_with(b"IBSTRACE\x01\0\0\0"));
    assert!(rounds(true).starts_with(b"IBSTRACE\x02\0\0\0"));
}

#[test]
fn the_chunks_are_as_the_format_describes_them() {
    // Two fetch records, each with a ninth word that a later release has added.
    let columns: [u64; 18] = [
        0, 0, 0, 0, 0x10, 0x20, 0, 0, 1000, 5, 0, 0, 0, 0, 0, 0, 7, 7,
    ];
    let data = Vec::from_iter(columns.iter().flat_map(|word| word.to_le_bytes()));
    let all = read(&version_2(&[
        group(&[(18, r#"{"pid": 4}"#), (900, "later"), (25, "{}")]),
        compressed(BATCH, 72, &[3, 2, 0], &data),
    ]));
    let fetch = |fetch_lin_ad, tsc| {
        Record::Fetch(ibs_fetch {
            fetch_lin_ad,
            tsc,
            ..Default::default()
        })
    };
    assert_eq!(all.records, [fetch(0x10, 1000), fetch(0x20, 1005)]);
    assert_eq!(all.events, [exec(4), End::default().into()]);
    assert_eq!(all.warnings, [Warning::UnknownChunks(1)]);
}

#[test]
fn a_full_disk_leaves_the_records_that_the_writer_has_counted() {
    for is_compressed in [false, true] {
        let file = rounds(is_compressed);
        let (whole, mut counts) = (read(&file), Vec::new());
        for room in 1..file.len() {
            let mut disk = vec![0; room];
            let Ok(mut writer) = start(&mut disk[..], is_compressed) else {
                continue;
            };
            assert!(write_rounds(&mut writer).is_err());
            let count = writer.records_written() as usize;
            let part = read(&disk);
            assert_eq!(part.records, whole.records[..count], "at {room}");
            assert!(whole.events.starts_with(&part.events));
            assert!(matches!(&part.warnings[..], [one] if one.to_string().contains("truncated")));
            counts.push(count);
        }
        counts.dedup();
        let step = if is_compressed { 3 } else { 1 };
        assert_eq!(counts, Vec::from_iter((0..=36).step_by(step)));
    }
}

#[test]
fn a_damaged_byte_costs_one_compressed_chunk() {
    let good = rounds(true);
    let whole = read(&good);
    let first_chunk = open(&good, &Options::default()).unwrap().position() as usize;
    for at in first_chunk..good.len() {
        let mut file = good.clone();
        file[at] ^= 0x10;
        let part = read(&file);
        let lost = (36 - part.records.len(), 7 - part.events.len());
        assert!(matches!(lost, (3, 0) | (0, 1 | 2)), "{at} cost {lost:?}");
        assert!(matches!(part.warnings[0], Warning::Damaged { .. }));
        assert!(part.records.iter().all(|one| whole.records.contains(one)));
    }
}

#[test]
fn a_chunk_that_is_past_the_limits_or_lies_about_its_size_is_skipped() {
    const LIMIT: u32 = 16 << 20;
    let zeros = |length: u32| vec![0; length as usize];
    for bad in [
        compressed(EVENTS, 0, &[LIMIT + 1], &zeros(LIMIT + 1)),
        compressed(EVENTS, 0, &[8], &zeros(LIMIT)),
        compressed(EVENTS, 0, &[5], &zeros(5)),
        group(&[(18, "{")]),
        compressed(BATCH, 64, &[3, 1, LIMIT - 63], &zeros(LIMIT + 1)),
        compressed(BATCH, 64, &[3, 4097, 0], &zeros(4097 * 64)),
        compressed(BATCH, 64, &[3, 2, 0], &zeros(64)),
        compressed(BATCH, 64, &[2, 1, 0], &zeros(64)),
        compressed(BATCH, 65, &[3, 1, 0], &zeros(65)),
        compressed(BATCH, 0, &[3, 1, 0], &[]),
        chunk(BATCH, 64, b""),
    ] {
        let (offset, bytes) = (30, bad.len() as u64);
        let all = read(&version_2(&[bad, group(&[(25, "{}")])]));
        assert_eq!((all.records.len(), all.events.len()), (0, 1));
        assert_eq!(all.warnings, [Warning::Damaged { offset, bytes }]);
    }
}

#[test]
fn events_wait_only_for_a_flush_and_a_large_one_keeps_its_place() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut large = StoredFile::default();
    // It fits in a chunk only as it is.
    large.bytes = vec![0; (16 << 20) - 40];
    rng.fill(&mut large.bytes);
    let events = [exec(1), large.into(), exec(2)];
    let mut writer = start(Vec::new(), true).unwrap();
    for event in events.clone() {
        writer.write_event(event).unwrap();
    }
    writer.flush().unwrap();
    assert!(read(&writer.into_inner()).events == events);
}

#[test]
fn batches_can_be_unpacked_later_and_in_any_order() {
    let damage = |mut file: Vec<u8>| {
        let middle = file.len() / 2;
        (file[middle - 200], file[middle + 200]) = (0xaa, 0xaa);
        file
    };
    for file in [
        rounds(true),
        damage(rounds(true)),
        damage(rounds(false)),
        toolkit::OP.to_vec(),
        perf_data::with_stacks().to_file(),
    ] {
        let mut reader = open(&file, &Options::default()).unwrap();
        let (mut batches, mut events, mut next) = (Vec::new(), Vec::new(), OwnedBatch::default());
        while let Some(item) = reader.next_owned(&mut next).unwrap() {
            match item {
                OwnedItem::Event(event) => events.push(event),
                _ => batches.push(std::mem::take(&mut next)),
            }
        }
        for batch in batches.iter_mut().rev() {
            if let Err(warning) = batch.unpack() {
                reader.add_warning(warning);
            }
        }
        let mut found = Vec::new();
        (batches.iter_mut()).for_each(|batch| add(&mut found, batch.unpack().unwrap()));
        assert_eq!(found, samples(&file));
        let mut serial = open(&file, &Options::default()).unwrap();
        while let Some(item) = serial.next_item().unwrap() {
            if let Item::Event(event) = item {
                assert_eq!(events.remove(0), event);
            }
        }
        assert_eq!((reader.warnings(), events), (serial.warnings(), vec![]));
    }
}

#[test]
fn a_chunk_is_found_after_any_run_of_zeros() {
    // The frame of an empty chunk of this type starts with a zero, and has ten more.
    let (next, end) = (chunk(0x900, 0, b""), chunk(25, 0, b"{}"));
    for zeros in (1..70).chain(4000..4200).chain([10 << 20]) {
        let chunks = [
            chunk(1, 0, b"{}"),
            vec![0; zeros],
            next.clone(),
            end.clone(),
        ];
        let (offset, bytes) = (30, zeros as u64);
        let expected = [
            Warning::Damaged { offset, bytes },
            Warning::UnknownChunks(1),
        ];
        assert_eq!(read(&trace_of(&chunks)).warnings, expected);
    }
}
