// SPDX-License-Identifier: MIT OR GPL-2.0

//! The records that a reader gives at one time.

use super::stored::StoredBatch;
use crate::record::Bytes;
use crate::sample_cache::SampleCache;
use crate::{stack, Engine, PebsDump, PerfRecord, Record, Sample, Stack};
use ibs_core::abi::ibs_op;
use ibs_core::cpu::Cpu;
use ibs_core::decode::Op;

/// Records of one engine.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    pub(super) engine: Engine,
    /// [`Record::engine`] of its records.
    pub(super) form: Engine,
    pub(super) cpu: &'a Cpu,
    pub(super) dump: Option<PebsDump>,
    pub(super) size: usize,
    pub(super) bytes: &'a [u8],
    /// The records' stacks, end to end.
    pub(super) stacks: &'a [u8],
}

impl<'a> Batch<'a> {
    /// `stored` must have been unpacked.
    pub(super) fn of_stored(stored: &'a StoredBatch, cpu: &'a Cpu) -> Self {
        Self {
            engine: stored.engine,
            form: stored.engine,
            cpu,
            dump: None,
            // One that has no records may have no size either.
            size: stored.record_size.max(1),
            bytes: &stored.bytes,
            stacks: &stored.stacks,
        }
    }

    /// The engine.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The records, raw.
    #[inline]
    pub fn records(&self) -> impl ExactSizeIterator<Item = Record> + 'a {
        let Self { form, dump, .. } = *self;
        let records = self.bytes.chunks_exact(self.size);
        records.map(move |bytes| match &dump {
            None => Record::from_bytes(form, bytes),
            Some(dump) => Record::Pebs(dump.convert(bytes)),
        })
    }

    /// The records, decoded.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample> + 'a {
        let cpu = self.cpu;
        self.records().map(move |record| Sample::new(cpu, &record))
    }

    /// Gives each of [`Self::samples`] to `visit`, which is faster.
    #[inline]
    pub fn for_each_sample(&self, mut visit: impl FnMut(&Sample)) {
        if self.form == Engine::Op && self.size >= size_of::<ibs_op>() {
            // All of this is inlined, so the fields that `visit` does not use are not decoded.
            for bytes in self.bytes.chunks_exact(self.size) {
                let raw = ibs_op::take(&mut &bytes[..size_of::<ibs_op>()]);
                // Most ops access no memory, and then nothing in OpData3 is valid. With a constant
                // there, the compiler drops all that `visit` does for accesses.
                match Op::new(self.cpu, &raw).accesses_memory() {
                    true => visit(&Sample::of_op(self.cpu, &raw)),
                    false => visit(&Sample::of_op(self.cpu, &ibs_op { op_data3: 0, ..raw })),
                }
            }
            return;
        }
        if self.form != Engine::Perf {
            return (self.records()).for_each(|record| visit(&Sample::new(self.cpu, &record)));
        }
        let mut cache = SampleCache::default();
        for bytes in self.bytes.chunks_exact(self.size) {
            let mut bytes = &bytes[..size_of::<PerfRecord>()];
            visit(cache.decode(self.cpu, &PerfRecord::take(&mut bytes)));
        }
    }

    /// The call stack of each record, if it has one.
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = Option<Stack<'a>>> + 'a {
        stack::split(self.stacks, self.bytes.len() / self.size)
    }
}
