// SPDX-License-Identifier: MIT OR GPL-2.0

//! Gathers records into a chunk, so that each is copied only once on its way to the file.

use crate::chunk::{self, Frame};
use crate::{stack, Engine, Record, Stack};

/// The frame of a chunk of stacks, and its batch's checksum.
const STACKS_START: usize = Frame::SIZE + size_of::<u32>();
/// The bytes of stacks that make a batch full.
const FULL_STACKS: usize = 1 << 20;

/// Records of one engine that are yet to be written.
///
/// Several threads can each fill and seal one, and share a [`crate::Writer`] only for the write.
#[derive(Clone, Debug)]
pub struct BatchBuffer {
    engine: Engine,
    /// Room for the frame, and then the records. It never shrinks, so it is zeroed only once.
    chunk: Vec<u8>,
    records: usize,
    /// Likewise for the chunk of stacks, which has those of the first `stacked` records.
    stacks: Vec<u8>,
    stacked: usize,
    repeats: stack::Repeats,
}

/// A batch with its checksum, for [`crate::Writer::write_sealed`].
#[derive(Clone, Copy, Debug)]
pub struct SealedBatch<'a> {
    pub(crate) engine: Engine,
    pub(crate) stacks: Option<&'a [u8]>,
    pub(crate) records: &'a [u8],
}

impl BatchBuffer {
    /// No records yet.
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            chunk: vec![0; Frame::SIZE],
            records: 0,
            stacks: vec![0; STACKS_START],
            stacked: 0,
            repeats: stack::Repeats::new(),
        }
    }

    /// How many records it has.
    pub fn len(&self) -> usize {
        self.records
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// Whether it must be written before it gets more: it has 4,096 records, or 1 MiB of stacks.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.records >= chunk::BATCH_RECORDS || self.stacks.len() >= FULL_STACKS
    }

    /// Forgets them, and keeps the memory.
    pub fn clear(&mut self) {
        if self.stacked != 0 {
            self.repeats.clear();
        }
        (self.records, self.stacked) = (0, 0);
        self.stacks.truncate(STACKS_START);
    }

    /// Appends records, as the driver wrote them.
    ///
    /// # Panics
    ///
    /// If `SIZE` is not [`Engine::record_size`], or the batch would have over 4,096 records.
    #[inline]
    pub fn extend<'a, const SIZE: usize>(
        &mut self,
        records: impl ExactSizeIterator<Item = &'a [u8; SIZE]>,
    ) {
        assert_eq!(SIZE, self.engine.record_size());
        let start = self.end();
        self.records += records.len();
        assert!(self.records <= chunk::BATCH_RECORDS);
        let end = self.end();
        if self.chunk.len() < end {
            self.chunk.resize(end, 0);
        }
        for (room, record) in self.chunk[start..end].chunks_exact_mut(SIZE).zip(records) {
            room.copy_from_slice(record);
        }
    }

    /// Appends one record.
    ///
    /// # Panics
    ///
    /// If `record` is not of [`Engine::record_size`], or the batch [is full](Self::is_full).
    #[inline]
    pub fn push(&mut self, record: &[u8]) {
        assert!(record.len() == self.engine.record_size() && !self.is_full());
        self.chunk.truncate(self.end());
        self.chunk.extend_from_slice(record);
        self.records += 1;
    }

    /// Appends a record and its stack.
    ///
    /// # Panics
    ///
    /// If `record` is not of [`Engine::record_size`], or the batch [is full](Self::is_full).
    #[inline]
    pub fn push_with_stack(&mut self, record: &[u8], stack: Stack<'_>) {
        self.push(record);
        (self.stacked + 1..self.records).for_each(|_| stack::push_none(&mut self.stacks));
        (self.repeats).push(&mut self.stacks, Frame::SIZE, stack.as_bytes());
        self.stacked = self.records;
    }

    /// Its records, for a recorder that has to look at them.
    pub fn records(&self) -> impl Iterator<Item = Record> + '_ {
        let records = self.chunk[Frame::SIZE..self.end()].chunks_exact(self.engine.record_size());
        records.map(|bytes| Record::from_bytes(self.engine, bytes))
    }

    /// Gives the last records their `stacks`, each a `struct ibs_stack` as the driver wrote it.
    ///
    /// # Panics
    ///
    /// If fewer records than that have been added since the last stack.
    #[inline]
    pub fn extend_stacks<'a>(&mut self, stacks: impl ExactSizeIterator<Item = &'a [u8]>) {
        assert!(stacks.len() <= self.records - self.stacked);
        (self.stacked..self.records - stacks.len())
            .for_each(|_| stack::push_none(&mut self.stacks));
        self.repeats.extend(&mut self.stacks, Frame::SIZE, stacks);
        self.stacked = self.records;
    }

    /// Computes the checksum.
    pub fn seal(&mut self) -> SealedBatch<'_> {
        let end = self.end();
        let (frame, payload) = self.chunk[..end].split_at_mut(Frame::SIZE);
        let batch = Frame::batch(self.engine, payload);
        frame.copy_from_slice(&batch.to_bytes());
        if self.stacked != 0 {
            self.stacks[Frame::SIZE..STACKS_START].copy_from_slice(&batch.checksum.to_le_bytes());
            let (frame, payload) = self.stacks.split_at_mut(Frame::SIZE);
            frame.copy_from_slice(&Frame::new(chunk::STACKS, 0, payload).to_bytes());
        }
        SealedBatch {
            engine: self.engine,
            stacks: (self.stacked != 0).then_some(&self.stacks),
            records: &self.chunk[..end],
        }
    }

    #[inline]
    fn end(&self) -> usize {
        Frame::SIZE + self.records * self.engine.record_size()
    }
}
