// SPDX-License-Identifier: GPL-2.0

//! Call stacks. No content of a stack can make these functions fault or loop.

use super::atomics::{Atomic, Lkmm};
use super::c;
use super::context::{IrqContext, KERNEL_REGS};
use ibs_core::abi::IBS_STACK_NO_REGISTERS;
use ibs_core::recording::stacks::{empty_stack, StackOptions, HEADER_WORDS};
use ibs_core::ring::Atomics;
use kernel::prelude::*;

/// How stacks are taken.
///
/// # Invariants
///
/// `limits.max_frames` is not 0, and the helpers write at most `words` words within `limits`.
#[derive(Clone, Copy)]
pub(crate) struct StackWalker {
    limits: c::ibs_stack_limits,
    words: usize,
}

/// A stack that has been written.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taken {
    /// How many words it has.
    pub(crate) words: usize,
    /// Its first user frame, or 0.
    pub(crate) user_ip: u64,
}

impl StackWalker {
    pub(crate) fn new(options: StackOptions, kernel_frames: bool) -> Self {
        let limits = c::ibs_stack_limits {
            max_frames: options.max_frames(),
            copy_words: options.copy_words(),
            frame_pointers: options.frame_pointers(),
            kernel_frames,
        };
        // INVARIANT: `StackOptions` has at least one frame, and counts the words as the helpers do.
        let words = options.words();
        Self { limits, words }
    }

    /// The most words of one stack.
    #[inline]
    pub(crate) fn words(&self) -> usize {
        self.words
    }

    /// Writes the `struct ibs_stack` of the interrupted code, if `room` has [`Self::words`]. An NMI
    /// may call this.
    #[inline(always)]
    pub(crate) fn take(&self, context: IrqContext<'_>, room: &[Atomic<u64>]) -> Taken {
        if room.len() < self.words || core::ptr::eq(context.regs(), &KERNEL_REGS) {
            return take_none(room, IBS_STACK_NO_REGISTERS);
        }
        let words = room.as_ptr().cast::<u64>().cast_mut();
        // SAFETY: These are the interrupted registers, and `context` has interrupts off. `room` has
        // the words that the limits can need, and C may write atomics through a shared reference.
        let taken = unsafe { c::ibs_take_stack(context.regs(), words, &self.limits) };
        Taken {
            words: taken.words,
            user_ip: taken.user_ip,
        }
    }

    /// Every number in the user part of the caller's stack, as a sample would have it now. Any return
    /// address that a reader can find is among them.
    pub(crate) fn own_numbers(&self) -> Result<KVVec<u64>> {
        let mut words = KVVec::from_elem(0, self.words, GFP_KERNEL_ACCOUNT)?;
        // SAFETY: `words` is as long as the limits can need.
        if unsafe { c::ibs_take_own_stack(words.as_mut_ptr(), &self.limits) } {
            for index in HEADER_WORDS..self.words {
                let word = words[index];
                words[index] = word & u64::from(u32::MAX);
                words.push(word >> u32::BITS, GFP_KERNEL_ACCOUNT)?;
            }
        }
        words[..HEADER_WORDS].fill(0);
        Ok(words)
    }
}

/// Writes a `struct ibs_stack` that has no frames, for the reason `end`.
#[cold]
pub(crate) fn take_none(room: &[Atomic<u64>], end: u32) -> Taken {
    for (word, value) in room.iter().zip(empty_stack(end)) {
        Lkmm::write_once(word, value);
    }
    Taken {
        words: HEADER_WORDS,
        user_ip: 0,
    }
}
