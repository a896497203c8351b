// SPDX-License-Identifier: MIT OR GPL-2.0

//! Gathers converted samples into batches, in the order of the file.

use crate::{stack, Engine, Record};

/// A batch ends at this many bytes, so that it is still in the cache when it is decoded.
const BATCH_BYTES: usize = 128 << 10;

/// Records of one kind, with their stacks.
#[derive(Default)]
pub(in crate::reader) struct Staged {
    /// What took the samples.
    pub(in crate::reader) engine: Engine,
    /// [`Record::engine`] of each.
    pub(in crate::reader) form: Engine,
    pub(in crate::reader) records: Vec<u8>,
    pub(in crate::reader) stacks: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Batches {
    filling: Staged,
    ready: Staged,
    is_ready: bool,
}

impl Batches {
    pub(super) fn has_any(&self) -> bool {
        !self.filling.records.is_empty()
    }

    /// Adds a record with its stack, if that is not empty. Gives whether that has ended a batch,
    /// which must be taken before the next call.
    #[inline(always)]
    pub(super) fn push(&mut self, record: &Record, stack: &[u8]) -> bool {
        let (engine, form) = (record.sampled_by(), record.engine());
        let so_far = &self.filling;
        let is_full = so_far.records.len() + so_far.stacks.len() >= BATCH_BYTES;
        if is_full || (so_far.engine, so_far.form) != (engine, form) {
            self.seal();
            (self.filling.engine, self.filling.form) = (engine, form);
        }
        record.append_to(&mut self.filling.records);
        match stack {
            [] => stack::push_none(&mut self.filling.stacks),
            _ => self.filling.stacks.extend_from_slice(stack),
        }
        self.is_ready
    }

    /// Ends the batch, unless the last one is still to be taken.
    pub(super) fn seal(&mut self) {
        if self.has_any() && !self.is_ready {
            std::mem::swap(&mut self.filling, &mut self.ready);
            self.filling.records.clear();
            self.filling.stacks.clear();
            self.is_ready = true;
        }
    }

    /// Whether [`Self::ready`] has a new batch. With `is_last`, that need not be full.
    pub(super) fn take_ready(&mut self, is_last: bool) -> bool {
        if is_last {
            self.seal();
        }
        std::mem::take(&mut self.is_ready)
    }

    pub(super) fn ready(&self) -> &Staged {
        &self.ready
    }
}
