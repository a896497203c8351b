// SPDX-License-Identifier: MIT OR GPL-2.0

//! Seeded mutation of good files. `IBS_FUZZ_ROUNDS` makes it run longer.

use crate::{
    adaptive, chunk, compressed, native, open, pebs, perf_data, perf_export, read_with, toolkit,
    trace_of,
};
use fastrand::Rng;
use ibs_trace::{Options, Stack};

const TOKENS: &[&[u8]] = &[
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\n",
    b"\r",
    b":",
    b"\"",
    b"\\u",
    b"-",
    b"0x",
    b"[[[[",
    b"null",
    b"1e999",
    b"18446744073709551615",
    "é".as_bytes(),
];

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.usize(1..5) {
        // Half of the changes go to the start, where the headers are.
        let reach = if rng.bool() {
            bytes.len().min(700)
        } else {
            bytes.len()
        };
        let start = rng.usize(..=reach);
        let end = bytes.len().min(start + rng.usize(..9));
        let new = match rng.u8(..8) {
            0 => bytes[rng.usize(..=start)..start].to_vec(),
            1..=3 => TOKENS[rng.usize(..TOKENS.len())].to_vec(),
            _ => (start..end).map(|_| rng.u8(..)).collect(),
        };
        bytes.splice(start..end, new);
    }
    if rng.u8(..4) == 0 {
        bytes.truncate(rng.usize(..=bytes.len()));
    }
}

fn rounds() -> u64 {
    std::env::var("IBS_FUZZ_ROUNDS").map_or(1500, |text| text.parse().unwrap())
}

/// Reads what `make` makes from each seed, both ways, and gives the share that opened.
fn fuzz(make: impl Fn(&mut Rng) -> (Vec<u8>, Options)) -> f64 {
    let rounds = rounds();
    let opened = (0..rounds).filter(|&seed| {
        let (file, options) = make(&mut Rng::with_seed(seed));
        let all = match read_with(&file, &options) {
            Ok(all) => all,
            Err(error) => {
                assert!(
                    !error.to_string().contains(char::is_control),
                    "seed {seed}: {error:?}"
                );
                return false;
            }
        };
        let smallest = options.pebs.map_or(64, |dump| dump.record_size());
        assert!(all.records.len() * smallest <= file.len(), "seed {seed}");
        let mut reader = open(&file, &options).unwrap();
        let events = std::iter::from_fn(|| reader.next_event().unwrap());
        assert!(events.eq(all.events), "seed {seed}");
        true
    });
    opened.count() as f64 / rounds as f64
}

fn mutated(rng: &mut Rng, file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    mutate(rng, &mut file);
    file
}

#[test]
fn damaged_traces() {
    assert!(fuzz(|rng| (mutated(rng, native::GOLDEN), Options::default())) > 0.05);
}

/// Checksums would keep plain damage away from the parsers behind them.
fn mutated_chunks(rng: &mut Rng, trace: &[u8]) -> Vec<u8> {
    let (mut rest, mut chunks) = (&trace[12..], Vec::new());
    while !rest.is_empty() {
        let [kind, size, length] = [0, 2, 4].map(|at| u16::from_le_bytes([rest[at], rest[at + 1]]));
        let payload = &rest[16..][..length.into()];
        rest = &rest[16 + payload.len()..];
        chunks.push(match rng.u8(..8) {
            0 => chunk(rng.u16(..30), rng.u16(..300), payload),
            1 | 2 => chunk(kind, size, &mutated(rng, payload)),
            _ => chunk(kind, size, payload),
        });
    }
    trace_of(&chunks)
}

#[test]
fn damaged_traces_with_correct_checksums() {
    assert!(fuzz(|rng| (mutated_chunks(rng, native::GOLDEN), Options::default())) > 0.5);
}

#[test]
fn damaged_compressed_traces_with_correct_checksums() {
    let trace = compressed::rounds(true);
    assert!(fuzz(|rng| (mutated_chunks(rng, &trace), Options::default())) > 0.5);
}

#[test]
fn damaged_toolkit_files() {
    let files = [toolkit::OP, toolkit::FETCH, &toolkit::fork()];
    let opened = fuzz(|rng| {
        let mut options = Options::default();
        options.record_size = [None, None, Some(104), Some(120)][rng.usize(..4)];
        let file = &files[rng.usize(..files.len())][..2500];
        (mutated(rng, file), options)
    });
    assert!(opened > 0.2);
}

#[test]
fn damaged_pebs_dumps() {
    let opened = fuzz(|rng| {
        let file = pebs::record(rng.u8(..4), rng.u64(..), rng.u64(..2)).repeat(4);
        (mutated(rng, &file), pebs::options(rng.u8(..4), None, None))
    });
    assert!(opened > 0.9);
}

#[test]
fn damaged_adaptive_dumps() {
    let opened = fuzz(|rng| {
        let records =
            (0..4).flat_map(|_| adaptive::record(rng.u64(..16), rng.u64(..), rng.u64(..)));
        let file = Vec::from_iter(records);
        (mutated(rng, &file), pebs::options(4, None, None))
    });
    assert!(opened > 0.5);
}

/// Overwrites a few fields. That leaves the others in place, so the damage gets past the framing.
fn overwrite(rng: &mut Rng, bytes: &mut [u8]) {
    for _ in 0..rng.usize(1..4) {
        let width = 1 << rng.usize(..4);
        let at = rng.usize(..bytes.len() / width) * width;
        let values = [
            0,
            1,
            u64::MAX,
            u64::MAX >> 1,
            1 << rng.u32(..64),
            rng.u64(..90),
        ];
        let value = rng
            .choice(values)
            .filter(|_| rng.bool())
            .unwrap_or(rng.u64(..));
        bytes[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
}

/// The frames and the copy of each stack, without the flags that have no meaning.
fn stack_contents(stacks: &[Option<Vec<u8>>]) -> Vec<Option<(Vec<u64>, &[u8])>> {
    let stacks = stacks.iter().map(|bytes| {
        let stack = Stack::from_bytes(bytes.as_ref()?)?;
        let frames = stack.kernel_frames().chain(stack.user_frames());
        Some((frames.collect(), stack.copy()))
    });
    stacks.collect()
}

/// Whatever can be read must also survive an export unchanged.
#[test]
fn damaged_perf_data() {
    let (ibs, stacks) = (perf_data::ibs(), perf_data::with_stacks());
    let files = [
        ibs.to_file(),
        ibs.to_pipe(),
        stacks.to_file(),
        perf_data::intel().to_pipe(),
        perf_export::export(&stacks.to_file(), None),
    ];
    let opened = (0..rounds()).filter(|&seed| {
        let rng = &mut Rng::with_seed(seed);
        let mut file = files[rng.usize(..files.len())].clone();
        match rng.u8(..8) {
            0 => mutate(rng, &mut file),
            1 | 2 => {
                // The records inside a compressed stream, or that stream itself.
                let mut inner = ibs.clone();
                overwrite(rng, &mut inner.data);
                file = inner.compressed(81, 40).to_file();
                if rng.bool() {
                    overwrite(rng, &mut file);
                }
            }
            _ => overwrite(rng, &mut file),
        }
        let all = match perf_data::try_read(&file, None) {
            Ok(all) => all,
            Err(error) => {
                assert!(!error.to_string().contains(char::is_control), "seed {seed}");
                return false;
            }
        };
        let again = perf_data::read(&perf_export::export(&file, None));
        assert_eq!(all.records, again.records, "seed {seed}");
        assert_eq!(
            stack_contents(&all.stacks),
            stack_contents(&again.stacks),
            "seed {seed}"
        );
        true
    });
    assert!(opened.count() as u64 > rounds() / 2);
}
