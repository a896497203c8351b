// SPDX-License-Identifier: MIT OR GPL-2.0

//! Checks what `IBS_SET_STACKS` asks for, and says how much room that takes.

use super::plan::Plan;
use super::ring::LONGEST_RECORD_WORDS;
use crate::abi::{self, ibs_stack, ibs_stack_config, pebs_record};
use crate::refusal::Refusal;
use crate::ring::WORD;

/// The words of a `struct ibs_stack`.
pub const HEADER_WORDS: usize = size_of::<ibs_stack>() / WORD as usize;
/// Those of the longest kind of sample, with its header.
pub const SAMPLE_WORDS: usize = 1 + size_of::<pebs_record>() / WORD as usize;
const PAGE: u64 = 4096;

/// A `struct ibs_stack_config` that has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackOptions {
    max_frames: u16,
    copy_words: u16,
    words: u16,
    frame_pointers: bool,
}

impl StackOptions {
    /// Checks `wanted`, and shortens the copy so that any sample fits a record.
    pub fn new(wanted: &ibs_stack_config) -> Result<Self, Refusal> {
        let (frames, bytes) = (
            (1, abi::IBS_MAX_FRAMES.into()),
            (0, abi::IBS_MAX_STACK_COPY.into()),
        );
        Refusal::unless_bits("flags", wanted.flags.into(), abi::IBS_FRAME_POINTERS.into())?;
        Refusal::unless_within("max_frames", wanted.max_frames.into(), frames, 1)?;
        Refusal::unless_within("copy_size", wanted.copy_size.into(), bytes, WORD.into())?;
        let frame_pointers = wanted.flags & abi::IBS_FRAME_POINTERS != 0;
        let max_frames = wanted.max_frames as usize;
        let frames_and_registers = if frame_pointers {
            max_frames + 2
        } else {
            1 + 16
        };
        let others = SAMPLE_WORDS + HEADER_WORDS + max_frames + frames_and_registers;
        let copy_words = ((wanted.copy_size / WORD) as usize).min(LONGEST_RECORD_WORDS - others);
        // CAST: None is above `LONGEST_RECORD_WORDS`.
        Ok(Self {
            max_frames: max_frames as u16,
            copy_words: copy_words as u16,
            words: (others - SAMPLE_WORDS + copy_words) as u16,
            frame_pointers,
        })
    }

    /// The most frames of each kind. It is not 0.
    pub fn max_frames(&self) -> u16 {
        self.max_frames
    }

    /// The most words of the user stack that are copied.
    pub fn copy_words(&self) -> u16 {
        self.copy_words
    }

    /// Whether user frames are walked. If not, all registers are kept.
    pub fn frame_pointers(&self) -> bool {
        self.frame_pointers
    }

    /// The most words of one stack.
    pub fn words(&self) -> usize {
        self.words.into()
    }

    /// The most words of a sample's record.
    pub fn record_words(&self) -> usize {
        SAMPLE_WORDS + self.words()
    }

    /// Refuses rings that are too small for such records.
    ///
    /// With its padding, a record can take twice its size. That must fit a CPU's ring that is up to half
    /// full, and the empty task ring, through which a lossless recording may pass it.
    pub fn check_rings(&self, plan: &Plan) -> Result<(), Refusal> {
        let check = |field, size: u32, records: u64| {
            let least = records * self.record_words() as u64 * u64::from(WORD);
            let sizes = (least.next_multiple_of(PAGE), abi::IBS_MAX_RING_SIZE.into());
            Refusal::unless_within(field, size.into(), sizes, PAGE)
        };
        check("ring_size", plan.ring_size, 4)?;
        check(
            "task_ring_size",
            plan.task_ring_size,
            if plan.is_lossless { 3 } else { 0 },
        )
    }
}

/// A `struct ibs_stack` that has no frames of either kind, for the reason `end`.
#[inline]
pub fn empty_stack(end: u32) -> [u64; HEADER_WORDS] {
    [
        size_of::<ibs_stack>() as u64,
        u64::from(end) << 48 | u64::from(end) << 56,
    ]
}
