// SPDX-License-Identifier: MIT OR GPL-2.0

//! Batches that can go to other threads.

use super::batch::Batch;
use super::stored::StoredBatch;
use crate::{Engine, Event, PebsDump, Processor, Warning};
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
        let batch = Batch::of_stored(&self.stored, &self.cpu);
        Ok(Batch {
            engine: self.engine.unwrap_or(batch.engine),
            dump: self.dump,
            ..batch
        })
    }
}
