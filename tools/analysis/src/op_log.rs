// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps the accesses for the tables that cannot be begun until the totals are known.
//!
//! Which lines are contended, or what type a site's blocks have, shows only after the last sample.
//! Sums by address, thread and instruction would grow with the samples, so the accesses are packed
//! into a temporary file instead.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::OnceLock;

use crate::mem_op::Packed;

/// A log of up to this size needs no file.
const MEMORY_BYTES: u64 = 4 << 20;

/// Each access starts with 4 bits for the length of each word.
const LENGTHS_BYTES: usize = Packed::WORDS.div_ceil(2);

/// Whole words are read and written, so a part ends with room for one.
const PADDING: usize = size_of::<u64>();

/// Replaces `out` with the `ops`. Of each word it keeps the low bytes that differ from the last op's.
pub(crate) fn encode<'a>(ops: impl ExactSizeIterator<Item = &'a Packed>, out: &mut Vec<u8>) {
    out.resize(
        ops.len() * (LENGTHS_BYTES + size_of::<Packed>()) + PADDING,
        0,
    );
    let (mut previous, mut end) = (Packed::default(), 0);
    for op in ops {
        let (start, mut lengths) = (end, 0);
        end += LENGTHS_BYTES;
        for index in 0..Packed::WORDS {
            let change = op.0[index] ^ previous.0[index];
            let length = 8 - change.leading_zeros() / 8;
            out[end..end + PADDING].copy_from_slice(&change.to_le_bytes());
            end += length as usize;
            lengths |= length << (4 * index);
        }
        out[start..start + LENGTHS_BYTES].copy_from_slice(&lengths.to_le_bytes()[..LENGTHS_BYTES]);
        previous = *op;
    }
    out.truncate(end + PADDING);
}

/// The ops that [`encode`] has put into `bytes`.
pub(crate) fn decode(bytes: &[u8]) -> impl Iterator<Item = Packed> + '_ {
    let word_at = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let (mut op, mut at) = (Packed::default(), 0);
    std::iter::from_fn(move || {
        let lengths = word_at(at).filter(|_| at + PADDING < bytes.len())?;
        at += LENGTHS_BYTES;
        for (index, word) in op.0.iter_mut().enumerate() {
            let length = (lengths >> (4 * index)) % 16;
            *word ^= word_at(at)? & ((1u128 << (8 * length)) - 1) as u64;
            at += length as usize;
        }
        Some(op)
    })
}

/// Where the encoded accesses of some batches are.
pub(crate) enum Part {
    Memory(Vec<u8>),
    File { offset: u64, length: usize },
}

/// Threads can write and read parts at the same time.
#[derive(Default)]
pub(crate) struct OpLog {
    file: OnceLock<Option<File>>,
    length: AtomicU64,
}

impl OpLog {
    /// A part stays in memory if the file cannot take it, so that a full disk costs no report.
    pub fn write(&self, bytes: &[u8]) -> Part {
        let length = bytes.len();
        let start = self.length.fetch_add(length as u64, Ordering::Relaxed);
        let stored = start.checked_sub(MEMORY_BYTES).and_then(|offset| {
            let file = self.file.get_or_init(|| tempfile::tempfile().ok());
            file.as_ref()?.write_all_at(bytes, offset).ok()?;
            Some(Part::File { offset, length })
        });
        stored.unwrap_or_else(|| Part::Memory(bytes.into()))
    }

    /// Replaces `out` with the bytes of `part`.
    pub fn read(&self, part: Part, out: &mut Vec<u8>) -> io::Result<()> {
        match part {
            Part::Memory(bytes) => *out = bytes,
            Part::File { offset, length } => {
                let file = self.file.get().and_then(Option::as_ref);
                out.resize(length, 0);
                (file.expect("the part was written to it")).read_exact_at(out, offset)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_every_length_come_back_from_memory_and_from_the_file() {
        let word = |n: u64| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 64)) * (n % 5).min(1);
        let op = |n: u64| Packed(std::array::from_fn(|index| word(n / 2 * 7 + index as u64)));
        let (log, mut bytes) = (OpLog::default(), Vec::new());
        let all = [0, 1, 400_000, 2, 0, 1000].map(|count| Vec::from_iter((0..count).map(op)));
        let parts = all.each_ref().map(|ops| {
            encode(ops.iter(), &mut bytes);
            log.write(&bytes)
        });
        assert!(matches!(parts, [Part::Memory(_), .., Part::File { .. }]));
        for (part, ops) in parts.into_iter().zip(&all) {
            log.read(part, &mut bytes).unwrap();
            let decoded = decode(&bytes);
            assert!(decoded.map(|op| op.0).eq(ops.iter().map(|op| op.0)));
        }
    }
}
