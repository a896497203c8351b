// SPDX-License-Identifier: MIT OR GPL-2.0

//! The writer and the readers, through the library's public interface.

mod adaptive;
mod compressed;
mod coverage;
mod fuzz;
mod joined;
mod limits;
mod native;
mod pebs;
mod perf_data;
mod perf_export;
mod perf_file;
mod perf_records;
mod recordings;
mod stacks;
mod toolkit;

use ibs_trace::{Error, Event, Header, Item, Options, Reader, Record, Sample, Warning};
use std::io::Cursor;

/// All that a reader gives.
#[derive(Debug, Default, PartialEq)]
struct Contents {
    header: Header,
    records: Vec<Record>,
    samples: Vec<Sample>,
    events: Vec<Event>,
    warnings: Vec<Warning>,
}

fn open(bytes: &[u8], options: &Options) -> Result<Reader, Error> {
    Reader::new(Cursor::new(bytes.to_vec()), options)
}

fn read_with(bytes: &[u8], options: &Options) -> Result<Contents, Error> {
    let (mut reader, mut all) = (open(bytes, options)?, Contents::default());
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Batch(batch) => {
                all.records.extend(batch.records());
                all.samples.extend(batch.samples());
            }
            Item::Event(event) => all.events.push(event),
            other => panic!("unexpected {other:?}"),
        }
    }
    assert_eq!(reader.position(), bytes.len() as u64);
    all.header = reader.header().clone();
    all.warnings = reader.warnings().to_vec();
    Ok(all)
}

fn read(bytes: &[u8]) -> Contents {
    read_with(bytes, &Options::default()).unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], options: &Options, cause: &str) {
    let message = read_with(bytes, options).unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
}

/// A chunk, framed by the format's description and not by the writer.
fn chunk(kind: u16, record_size: u16, payload: &[u8]) -> Vec<u8> {
    [
        &frame(
            kind,
            record_size,
            payload.len() as u32,
            crc32fast::hash(payload),
        ),
        payload,
    ]
    .concat()
}

fn frame(kind: u16, record_size: u16, length: u32, checksum: u32) -> Vec<u8> {
    let mut frame = [kind.to_le_bytes(), record_size.to_le_bytes()].concat();
    frame.extend([length.to_le_bytes(), checksum.to_le_bytes()].concat());
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    frame
}

/// A trace of `chunks`, the first of which should be its header.
fn trace_of(chunks: &[Vec<u8>]) -> Vec<u8> {
    [b"IBSTRACE\x01\0\0\0".to_vec(), chunks.concat()].concat()
}
