// SPDX-License-Identifier: MIT OR GPL-2.0

//! The pass over the samples. Each thread reads some batches, and checks, decodes and sums them.

use std::mem::take;
use std::sync::{Mutex, PoisonError};

use ibs_symbols::{AddressSpaces, Locator, Site, Symbolizer};
use ibs_trace::{Clock, Error, OwnedBatch, OwnedItem, Reader, Sample, Stack, Warning};

use crate::heap::Heap;
use crate::mem_op::{MemOp, Packed};
use crate::op_log::{self, OpLog, Part};
use crate::options::Options;
use crate::pipeline::{self, lock};
use crate::recording::RecordingBuilder;
use crate::selection::{Selected, Selector};
use crate::sums::Sums;

/// A job takes short batches until it has this much of the file, or this many of them.
const JOB_BYTES: u64 = 64 << 10;
const JOB_BATCHES: usize = 32;

/// A thread hands its sums in at this size, so that a large table is not kept once for each core.
const THREAD_ROWS: usize = 1 << 15;

/// Batches that follow each other in the file.
#[derive(Default)]
pub(crate) struct Job {
    batches: Vec<OwnedBatch>,
    /// Where they end.
    pub position: u64,
    /// Whether the filters kept each sample. It is empty if there are none.
    kept: Vec<bool>,
    pub ops: Vec<MemOp>,
    logged: Option<Part>,
    damage: Vec<Warning>,
}

impl Job {
    /// Gives false at the end of the file.
    fn read(&mut self, reader: &mut Reader) -> Result<bool, Error> {
        // Only the last can be long, so only its memory is worth keeping.
        let mut batch = self.batches.pop().unwrap_or_default();
        self.batches.clear();
        let start = reader.position();
        while let Some(item) = reader.next_owned(&mut batch)? {
            if matches!(item, OwnedItem::Batch) {
                self.batches.push(take(&mut batch));
                self.position = reader.position();
                if self.position.abs_diff(start) >= JOB_BYTES || self.batches.len() == JOB_BATCHES {
                    break;
                }
            }
        }
        Ok(!self.batches.is_empty())
    }

    /// Decodes the kept samples again, which takes little time beside unwinding them.
    pub fn for_each_stack(&mut self, mut visit: impl FnMut(&Sample, Option<Stack>)) {
        let mut kept = self.kept.iter();
        for batch in self.batches.iter_mut().flat_map(OwnedBatch::unpack) {
            let mut stacks = batch.stacks();
            batch.for_each_sample(|sample| {
                let stack = stacks.next().flatten();
                if kept.next() != Some(&false) {
                    visit(sample, stack);
                }
            });
        }
    }
}

/// What one thread keeps from job to job.
struct Worker<'a> {
    locator: Locator<'a>,
    selector: Selector,
    sums: Sums,
    ops: Vec<MemOp>,
    encoded: Vec<u8>,
}

/// What the threads share.
pub(crate) struct Scanner<'a> {
    pub spaces: &'a AddressSpaces,
    pub heap: &'a Heap,
    pub clock: Clock,
    pub recording: &'a RecordingBuilder,
    pub options: &'a Options,
    pub log: &'a OpLog,
    pub threads: usize,
}

impl Scanner<'_> {
    /// Gives the sums of the samples, the parts of the log that have their accesses, and what the
    /// filters did. `in_order` gets each job on the caller's thread.
    pub fn run(
        &self,
        reader: &mut Reader,
        mut in_order: impl FnMut(&mut Job),
    ) -> Result<(Sums, Vec<Part>, Option<Selected>), Error> {
        let (total, mut parts, mut damage) = (Mutex::new(Sums::default()), Vec::new(), Vec::new());
        let (selection, header) = (&self.options.selection, &reader.header().clone());
        // The filters have a symbolizer of their own, so that no thread waits for the caller's.
        let new_symbols = || Mutex::new(Symbolizer::new(self.spaces, &self.options.search));
        let symbols = (!selection.keeps_all()).then(new_symbols);
        let new_worker = || Worker {
            locator: Locator::new(self.spaces),
            selector: Selector::new(selection, header),
            sums: Sums::default(),
            ops: Vec::new(),
            encoded: Vec::new(),
        };
        let work = |worker: &mut Worker, job: &mut Job| {
            self.scan(worker, job, symbols.as_ref());
            if worker.sums.rows() >= THREAD_ROWS {
                lock(&total).merge(take(&mut worker.sums));
            } else {
                // These are just the tallies that have filled up, which in time all do.
                lock(&total).ops.merge(take(&mut worker.sums.ops));
            }
        };
        let finish = |job: &mut Job| {
            parts.extend(job.logged.take());
            damage.append(&mut job.damage);
            in_order(job);
        };
        let read = |job: &mut Job| job.read(reader);
        let workers = pipeline::run(self.threads, new_worker, read, work, finish)?;

        damage.into_iter().for_each(|w| reader.add_warning(w));
        let mut total = total.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut selector = Selector::new(selection, header);
        for worker in workers {
            total.merge(worker.sums);
            selector.merge(worker.selector);
        }
        let selected = symbols.and_then(|symbols| selector.finish(&mut lock(&symbols)));
        Ok((total, parts, selected))
    }

    /// There are `symbols` only if there are filters.
    fn scan(&self, worker: &mut Worker, job: &mut Job, symbols: Option<&Mutex<Symbolizer>>) {
        let (ops, kept) = (&mut take(&mut worker.ops), &mut job.kept);
        kept.clear();
        for batch in &mut job.batches {
            match (batch.unpack(), symbols) {
                (Err(damage), _) => job.damage.push(damage),
                // All that gets the sample here is inlined, so that it never has to be in memory.
                (Ok(batch), None) => batch.for_each_sample(
                    #[inline(always)]
                    |sample| {
                        worker.sums.seen.add(sample, self.recording.period(sample));
                        let site = worker.locator.site(sample);
                        self.add(sample, site, worker, ops);
                    },
                ),
                (Ok(batch), Some(symbols)) => batch.for_each_sample(|sample| {
                    kept.push(self.add_if_kept(sample, symbols, worker, ops));
                }),
            }
        }
        if !ops.is_empty() {
            op_log::encode(ops.iter().map(|op| &op.packed), &mut worker.encoded);
            job.logged = Some(self.log.write(&worker.encoded));
        }
        pipeline::hand_over(ops, &mut job.ops);
        worker.ops = take(ops);
    }

    #[inline(never)]
    fn add_if_kept(
        &self,
        sample: &Sample,
        symbols: &Mutex<Symbolizer>,
        worker: &mut Worker,
        ops: &mut Vec<MemOp>,
    ) -> bool {
        let (period, site) = (self.recording.period(sample), worker.locator.site(sample));
        worker.sums.seen.add(sample, period);
        let locate = &mut |site| lock(symbols).locate(site);
        let keeps = (worker.selector).judge((sample, period), site, self.spaces, locate);
        if keeps {
            self.add(sample, site, worker, ops);
        }
        keeps
    }

    #[inline(always)]
    fn add(&self, sample: &Sample, site: Site, worker: &mut Worker, ops: &mut Vec<MemOp>) {
        let sums = &mut worker.sums;
        sums.add(sample, site);
        sums.add_to_breakdown(sample, site, &self.clock);
        if self.options.annotate.is_some() {
            sums.site_levels.add_sample(site, sample);
        }
        if let Some(packed) = Packed::of(sample) {
            ops.push(packed.locate(sample, site, &mut worker.locator, self.heap));
            sums.add_op(&ops[ops.len() - 1]);
        }
    }
}
