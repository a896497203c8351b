// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads a stack where it lies.

use ibs_core::abi::{self, ibs_stack};
use std::mem::offset_of;

pub(super) const HEADER: usize = size_of::<ibs_stack>();
pub(super) const WORD: usize = size_of::<u64>();
const SIZE_FIELD: usize = size_of::<u32>();

/// Why the kernel's or the user's part of a stack has no more frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum StackEnd {
    /// The outermost frame was reached, or there is no such part.
    #[default]
    Complete = abi::IBS_STACK_COMPLETE as u8,
    /// There were more than [`crate::CallGraph::max_frames`].
    TooDeep = abi::IBS_STACK_TOO_DEEP as u8,
    /// The next frame is not in ordinary memory that is present.
    Unreadable = abi::IBS_STACK_UNREADABLE as u8,
    /// The next frame makes no sense, as in code without frame pointers.
    Broken = abi::IBS_STACK_BROKEN as u8,
    /// Only the first frame is given. The others come from unwinding [`Stack::copy`].
    NotWalked = abi::IBS_STACK_NOT_WALKED as u8,
    /// The thread was entering or leaving the kernel, so its user registers were not at hand.
    NoRegisters = abi::IBS_STACK_NO_REGISTERS as u8,
    /// The sample is of a KVM guest, whose stack is not read.
    Guest = abi::IBS_STACK_GUEST as u8,
    /// The source does not say. perf never does.
    Unknown = u8::MAX,
}

impl StackEnd {
    fn from_byte(byte: u8) -> Self {
        use StackEnd::*;
        let known = [
            Complete,
            TooDeep,
            Unreadable,
            Broken,
            NotWalked,
            NoRegisters,
            Guest,
        ];
        (known.into_iter().find(|&end| end as u8 == byte)).unwrap_or(Unknown)
    }
}

/// The call stack that a sample's interrupt found.
///
/// The interrupt comes a little after the sampled instruction, which may therefore be in a
/// caller or a callee of the first frame.
///
/// Frames come innermost first. The first of the kernel's and the first of the user's are the
/// addresses of instructions that were about to run, and the others are return addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack<'a>(
    /// As long as its header says, and long enough for all the parts that the header lists.
    &'a [u8],
);

impl<'a> Stack<'a> {
    /// The frame pointer's number for [`Self::register`].
    pub const BP: usize = abi::IBS_REGISTER_BP as usize;
    /// The stack pointer's.
    pub const SP: usize = abi::IBS_REGISTER_SP as usize;

    /// The stack at the start of `bytes`, unless they hold no whole one.
    #[inline]
    pub fn from_bytes(bytes: &'a [u8]) -> Option<Self> {
        let stack = Self(
            bytes
                .get(..size(bytes)?)
                .filter(|all| all.len() >= HEADER)?,
        );
        let end = stack.copy_offset() + stack.member(offset_of!(ibs_stack, copy_size));
        (end <= stack.0.len()).then_some(stack)
    }

    /// The `struct ibs_stack`, with all that follows it.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// Where the interrupt came, which need not be [`crate::Sample::ip`].
    pub fn interrupted_ip(self) -> Option<u64> {
        self.kernel_frames().chain(self.user_frames()).next()
    }

    /// The kernel's frames. There are none in user mode, or in a confined recording.
    #[inline]
    pub fn kernel_frames(
        self,
    ) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + Clone + 'a {
        words(&self.0[HEADER..self.user_offset()])
    }

    /// The user's frames. A kernel thread has none.
    #[inline]
    pub fn user_frames(
        self,
    ) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + Clone + 'a {
        words(&self.0[self.user_offset()..self.registers_offset()])
    }

    /// Why there are no more kernel frames.
    pub fn kernel_end(self) -> StackEnd {
        StackEnd::from_byte(self.0[offset_of!(ibs_stack, kernel_end)])
    }

    /// Why there are no more user frames.
    pub fn user_end(self) -> StackEnd {
        StackEnd::from_byte(self.0[offset_of!(ibs_stack, user_end)])
    }

    /// Whether the user code is 32-bit, so that the words in [`Self::copy`] have 4 bytes.
    pub fn is_32_bit(self) -> bool {
        self.member(offset_of!(ibs_stack, flags)) & abi::IBS_STACK_32_BIT as usize != 0
    }

    /// A user register as of the first user frame, by its number in x86-64's DWARF: AX, DX, CX, BX,
    /// SI, DI, BP, SP, and R8 to R15. The numbers are the same for 32-bit code.
    pub fn register(self, number: usize) -> Option<u64> {
        let mask = self.member(offset_of!(ibs_stack, register_mask));
        let bit = (number < u16::BITS as usize).then(|| 1 << number)?;
        let index = (mask & bit != 0).then(|| (mask & (bit - 1)).count_ones())?;
        words(&self.0[self.registers_offset()..]).nth(index as usize)
    }

    /// The user stack, from [`Self::SP`] upwards.
    pub fn copy(self) -> &'a [u8] {
        &self.0[self.copy_offset()..][..self.member(offset_of!(ibs_stack, copy_size))]
    }

    /// A 16-bit member of the header.
    #[inline]
    fn member(self, offset: usize) -> usize {
        u16::from_le_bytes([self.0[offset], self.0[offset + 1]]).into()
    }

    #[inline]
    fn user_offset(self) -> usize {
        HEADER + WORD * self.member(offset_of!(ibs_stack, kernel_frames))
    }

    #[inline]
    fn registers_offset(self) -> usize {
        self.user_offset() + WORD * self.member(offset_of!(ibs_stack, user_frames))
    }

    #[inline]
    fn copy_offset(self) -> usize {
        let mask = self.member(offset_of!(ibs_stack, register_mask));
        self.registers_offset() + WORD * mask.count_ones() as usize
    }
}

#[inline]
fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + Clone + '_ {
    (bytes.chunks_exact(WORD)).map(|word| {
        word.first_chunk()
            .map_or(0, |&word| u64::from_le_bytes(word))
    })
}

#[inline]
fn size(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

/// Appends what stands for a record without a stack: a size, and nothing else.
#[inline]
pub(crate) fn push_none(stacks: &mut Vec<u8>) {
    stacks.extend((SIZE_FIELD as u32).to_le_bytes());
}

/// The stacks of so many `records`, which lie end to end in `stacks`.
pub(crate) fn split(
    mut stacks: &[u8],
    records: usize,
) -> impl ExactSizeIterator<Item = Option<Stack<'_>>> {
    (0..records).map(move |_| {
        let first;
        (first, stacks) = stacks.split_at_checked(size(stacks)?)?;
        Stack::from_bytes(first)
    })
}
