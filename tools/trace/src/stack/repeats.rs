// SPDX-License-Identifier: MIT OR GPL-2.0

//! Stores a stack that recurs in a chunk only once.
//!
//! The samples of a hot loop have one stack, but for its first frame. Such a repeat is stored as a size
//! of 0, the offset of the earlier stack in the chunk's payload, and its own first frame.

use super::view::{HEADER, WORD};
use crate::chunk::BATCH_RECORDS;
use std::ops::RangeInclusive;

const REPEAT: usize = 16;
/// The sizes of the stacks that may be repeated. The upper one bounds what a reader expands a chunk to.
const SIZES: RangeInclusive<usize> = HEADER + 3 * WORD..=4096;
/// Where a stack goes on after its first frame.
const REST: usize = HEADER + WORD;
const SLOT_BITS: u32 = 10;

/// The offsets of some of the stacks in a payload, by a hash of their start.
#[derive(Clone, Debug)]
pub(crate) struct Repeats(Box<[u32; 1 << SLOT_BITS]>);

impl Repeats {
    pub(crate) fn new() -> Self {
        Self(Box::new([u32::MAX; 1 << SLOT_BITS]))
    }

    pub(crate) fn clear(&mut self) {
        self.0.fill(u32::MAX);
    }

    /// Appends `stacks` to `chunk`, whose payload starts at `payload`.
    #[inline]
    pub(crate) fn extend<'a>(
        &mut self,
        chunk: &mut Vec<u8>,
        payload: usize,
        mut stacks: impl Iterator<Item = &'a [u8]>,
    ) {
        let mut next = stacks.next();
        while let Some(first) = next {
            let Some(offset) = self.push(chunk, payload, first) else {
                next = stacks.next();
                continue;
            };
            // A stack that has recurred is likely to come next too, and then needs no look-up.
            next = stacks.find(|stack| {
                let is_repeat = are_alike(first, stack);
                if is_repeat {
                    push_repeat(chunk, offset, stack);
                }
                !is_repeat
            });
        }
    }

    /// Appends one stack. If it is a repeat, gives the offset of the earlier one.
    #[inline]
    pub(crate) fn push(
        &mut self,
        chunk: &mut Vec<u8>,
        payload: usize,
        stack: &[u8],
    ) -> Option<u32> {
        if SIZES.contains(&stack.len()) {
            let key = word(stack, 0) ^ word(stack, REST) ^ word(stack, REST + WORD).rotate_left(32);
            let slot = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
            let offset = &mut self.0[slot as usize];
            let start = payload + *offset as usize;
            let old = chunk.get(start..start + stack.len());
            if old.is_some_and(|old| are_alike(old, stack)) {
                push_repeat(chunk, *offset, stack);
                return Some(*offset);
            }
            *offset = (chunk.len() - payload) as u32;
        }
        chunk.extend_from_slice(stack);
        None
    }
}

/// Whether `stack` differs from `old`, which has one of the `SIZES`, at most in its first frame.
#[inline]
fn are_alike(old: &[u8], stack: &[u8]) -> bool {
    old.len() == stack.len() && old[..HEADER] == stack[..HEADER] && old[REST..] == stack[REST..]
}

#[inline]
fn push_repeat(chunk: &mut Vec<u8>, offset: u32, stack: &[u8]) {
    let repeat = u128::from(offset) << 32 | u128::from(word(stack, HEADER)) << 64;
    chunk.extend_from_slice(&repeat.to_le_bytes());
}

#[inline]
fn word(bytes: &[u8], offset: usize) -> u64 {
    (bytes[offset..].first_chunk()).map_or(0, |&word| u64::from_le_bytes(word))
}

fn number(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// Appends the stacks in `payload` from `offset` on, with their repeats written out. It gives up, with
/// `None`, at the first that makes no sense.
pub(crate) fn expand(payload: &[u8], mut offset: usize, out: &mut Vec<u8>) -> Option<()> {
    let stack_at = |offset| payload.get(offset..offset + number(payload, offset)?);
    for _ in 0..BATCH_RECORDS {
        let stack = stack_at(offset)?;
        if stack.is_empty() {
            let frame = payload.get(offset + WORD..offset + REPEAT)?;
            let old = stack_at(number(payload, offset + size_of::<u32>())?)?;
            let old = Some(old).filter(|old| SIZES.contains(&old.len()))?;
            [&old[..HEADER], frame, &old[REST..]]
                .iter()
                .for_each(|part| out.extend_from_slice(part));
            offset += REPEAT;
        } else {
            out.extend_from_slice(stack);
            offset += stack.len();
        }
    }
    Some(())
}
