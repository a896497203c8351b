// SPDX-License-Identifier: MIT OR GPL-2.0

//! Builds a stack that does not come from the driver.

use super::view::{StackEnd, HEADER, WORD};
use ibs_core::abi;

/// The most frames of one kind, and the most bytes of a copy.
const MAX_COUNT: usize = u16::MAX as usize;

/// What a [`crate::Stack`] gives, under the same names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "see Stack")]
pub struct StackParts<'a> {
    pub kernel_frames: &'a [u64],
    pub user_frames: &'a [u64],
    pub kernel_end: StackEnd,
    pub user_end: StackEnd,
    pub is_32_bit: bool,
    pub registers: [Option<u64>; 16],
    pub copy: &'a [u8],
}

impl StackParts<'_> {
    /// Appends the bytes of the stack. It keeps 65,535 frames of each kind, and as many bytes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (kernel, kernel_end) = shorten(self.kernel_frames, self.kernel_end);
        let (user, user_end) = shorten(self.user_frames, self.user_end);
        let copy = &self.copy[..self.copy.len().min(MAX_COUNT)];
        let mask = (self.registers.iter().rev()).fold(0, |mask, register| {
            mask << 1 | usize::from(register.is_some())
        });
        let words = kernel.len() + user.len() + mask.count_ones() as usize;
        let size = HEADER + WORD * words + copy.len().next_multiple_of(WORD);
        let flags = if self.is_32_bit {
            abi::IBS_STACK_32_BIT as usize
        } else {
            0
        };

        let end = out.len() + size;
        out.reserve(size);
        out.extend((size as u32).to_le_bytes());
        for member in [kernel.len(), user.len(), mask, copy.len(), flags] {
            out.extend((member as u16).to_le_bytes());
        }
        out.extend([kernel_end as u8, user_end as u8]);
        for word in kernel
            .iter()
            .chain(user)
            .chain(self.registers.iter().flatten())
        {
            out.extend(word.to_le_bytes());
        }
        out.extend(copy);
        out.resize(end, 0);
    }
}

fn shorten(frames: &[u64], end: StackEnd) -> (&[u64], StackEnd) {
    match frames.len() > MAX_COUNT {
        true => (&frames[..MAX_COUNT], StackEnd::TooDeep),
        false => (frames, end),
    }
}
