// SPDX-License-Identifier: MIT OR GPL-2.0

//! A batch of a trace between being read and being used.

use crate::chunk::{self, Frame};
use crate::compression::Decompressor;
use crate::{stack, Engine, Warning};

/// The checksum of the batch, at the start of the payload of its stacks.
const STACKS_START: usize = size_of::<u32>();

/// Reading one is cheap. The work is in [`Self::unpack`], which another thread can do.
#[derive(Debug, Default)]
pub(super) struct StoredBatch {
    /// Until it is unpacked: its frame, and where that was in the file.
    pub(super) chunk: Option<(Frame, u64)>,
    /// The chunk's payload, and once it is unpacked, the records.
    pub(super) bytes: Vec<u8>,
    /// The payload of the chunk of stacks that came just before it.
    pub(super) stored_stacks: Vec<u8>,
    pub(super) engine: Engine,
    pub(super) record_size: usize,
    /// Its stacks, with their repeats written out.
    pub(super) stacks: Vec<u8>,
    decompressor: Decompressor,
}

impl StoredBatch {
    /// Checks and decompresses it, unless that has been done. A damaged one is left empty.
    pub(super) fn unpack(&mut self) -> Result<(), Warning> {
        let Some((frame, offset)) = self.chunk.take() else {
            return Ok(());
        };
        self.decode(frame).ok_or_else(|| {
            self.bytes.clear();
            let bytes = Frame::SIZE as u64 + u64::from(frame.length);
            Warning::Damaged { offset, bytes }
        })
    }

    fn decode(&mut self, frame: Frame) -> Option<()> {
        self.record_size = frame.record_size.into();
        self.stacks.clear();
        // The records of a batch that is cut off cannot be checked.
        if self.bytes.len() == frame.length as usize && !frame.matches(&self.bytes) {
            return None;
        }
        let stacks;
        (self.engine, stacks) = match frame.kind {
            chunk::COMPRESSED_BATCH => {
                (self.decompressor).batch(self.record_size, &mut self.bytes)?
            }
            _ => {
                let are_its_own = (self.stored_stacks).starts_with(&frame.checksum.to_le_bytes());
                let stacks = are_its_own.then_some(&self.stored_stacks[..]);
                (frame.engine()?, stacks.unwrap_or_default())
            }
        };
        stack::expand(stacks, STACKS_START, &mut self.stacks);
        Some(())
    }
}
