// SPDX-License-Identifier: MIT OR GPL-2.0

//! Batches that can go to other threads.

use super::batch::Batch;
use super::stored::StoredBatch;
use crate::{stack, Engine, Event, PebsDump, Processor, Sample, Warning};
use ibs_core::cpu::Cpu;

/// What [`crate::Reader::next_owned`] has read.
#[derive(Debug)]
#[non_exhaustive]
pub enum OwnedItem {
    /// A batch, which is now in the caller's [`OwnedBatch`].
    Batch,
    /// Anything else.
    Event(Event),
}

/// A batch that does not borrow from its reader. Use one many times, since it keeps its memory.
#[derive(Debug)]
pub struct OwnedBatch {
    pub(super) stored: StoredBatch,
    /// The engine, where that need not be the one whose form the records have.
    pub(super) engine: Option<Engine>,
    pub(super) cpu: Cpu,
    pub(super) dump: Option<PebsDump>,
}

impl Default for OwnedBatch {
    fn default() -> Self {
        Self {
            stored: StoredBatch::default(),
            engine: None,
            cpu: Processor::default().cpu(),
            dump: None,
        }
    }
}

impl OwnedBatch {
    /// About how many bytes of the file it has, until it is unpacked.
    pub fn stored_bytes(&self) -> usize {
        self.stored.bytes.len() + self.stored.stored_stacks.len()
    }

    /// Checks and decompresses the batch. Give an error to [`crate::Reader::add_warning`].
    ///
    /// A further call costs nothing, and after an error it gives no records.
    pub fn unpack(&mut self) -> Result<Batch<'_>, Warning> {
        self.stored.unpack()?;
        Ok(self.batch())
    }

    /// Replaces its content with the samples of `all` that `keeps` accepts, and gives those.
    pub fn select(&mut self, all: &Batch, mut keeps: impl FnMut(&Sample) -> bool) -> Batch<'_> {
        self.empty_like(all);
        let records = all.bytes.chunks_exact(all.size).zip(all.stacks());
        for ((record, stack), _) in records.zip(all.samples()).filter(|one| keeps(&one.1)) {
            self.stored.bytes.extend_from_slice(record);
            match stack {
                Some(stack) => self.stored.stacks.extend_from_slice(stack.as_bytes()),
                None => stack::push_none(&mut self.stored.stacks),
            }
        }
        self.batch()
    }

    pub(super) fn copy(&mut self, batch: &Batch) {
        self.empty_like(batch);
        self.stored.bytes.extend_from_slice(batch.bytes);
        self.stored.stacks.extend_from_slice(batch.stacks);
    }

    fn empty_like(&mut self, batch: &Batch) {
        (self.engine, self.dump, self.cpu) = (Some(batch.engine), batch.dump, *batch.cpu);
        let stored = &mut self.stored;
        (stored.chunk, stored.engine, stored.record_size) = (None, batch.form, batch.size);
        stored.bytes.clear();
        stored.stacks.clear();
    }

    fn batch(&self) -> Batch<'_> {
        let batch = Batch::of_stored(&self.stored, &self.cpu);
        Batch {
            engine: self.engine.unwrap_or(batch.engine),
            dump: self.dump,
            ..batch
        }
    }
}
