// SPDX-License-Identifier: GPL-2.0

//! Tells the reader about a thread: its name, its program, and the mappings that its samples touch.

use super::maps::{Maps, Sampled};
use super::session::{Origin, Thread, Told};
use crate::os::address_space::Mapping;
use crate::os::atomics::Lkmm;
use crate::os::task::Scope;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use ibs_core::abi::{IBS_RECORD_EXEC, IBS_RECORD_FORK, IBS_RECORD_NAME};
use ibs_core::recording::records::{MappingRecord, Name, TaskRecord};
use ibs_core::recording::reported::{needs_mapping, Version};
use ibs_core::recording::ring::{parse_header, LONGEST_RECORD_WORDS};
use ibs_core::ring::Atomics;
use ibs_core::writer::Touched;
use kernel::sync::Arc;

/// Whether the caller can afford to block on a thread's address space and files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookups {
    Allowed,
    Forbidden,
}

impl Thread {
    /// Whether it is made to wait for a slow reader.
    pub(super) fn may_wait(&self) -> bool {
        let (session, task) = (&self.session, self.task());
        let starter = &session.starter;
        // An exiting thread only leaves its last records behind, and may no longer say whose it is.
        let may_stop = || task.with(|task| task.is_exiting() || session.creds.owns(task));
        session.plan.is_lossless
            && task.address() != starter.task.address()
            && (starter.may_stop_any_task || may_stop())
            && !starter.process.has_exited(Scope::Process)
    }

    pub(super) fn write(&self, kind: (u32, u16), body: impl Iterator<Item = u64> + Clone) -> bool {
        self.session.output.push(kind, body, self.may_wait())
    }

    /// Writes its first record. The names of thousands of threads may have to wait for room.
    pub(super) fn introduce(&self, told: &mut Told) {
        let kind = match self.origin {
            _ if told.has_name => return,
            Origin::Forked(_) => IBS_RECORD_FORK,
            Origin::Found { .. } if self.session.output.has_task_room() => IBS_RECORD_NAME,
            Origin::Found { .. } | Origin::Parent => return,
        };
        self.write((kind, 0), told.record.words().into_iter());
        told.has_name = true;
    }

    /// Tells the reader that it had `name` and had made so many `execs` at the time `tsc`.
    ///
    /// Gives its ids and its process's mappings, unless it is no longer followed.
    fn report_state(&self, tsc: u64, execs: u32, name: Name) -> Option<(u64, Arc<Maps>)> {
        let mut told = self.told.lock();
        let told = (*told).as_mut()?;
        let maps = Arc::clone(told.maps.as_ref()?);
        let has_execed = execs.wrapping_sub(told.execs) as i32 > 0;
        let is_renamed = name != told.record.name && tsc >= told.record.tsc;
        if has_execed || is_renamed || !told.has_name {
            // A thread that execs takes over its process's id.
            let ids = self.task().with(|task| self.session.creds.ids(task));
            told.record = TaskRecord {
                tsc,
                ids: if ids == 0 { told.record.ids } else { ids },
                parent_ids: 0,
                name,
            };
            if has_execed {
                told.execs = execs;
                maps.clear();
            }
            let kind = if has_execed {
                IBS_RECORD_EXEC
            } else {
                IBS_RECORD_NAME
            };
            told.has_name = self.write((kind, 0), told.record.words().into_iter());
            self.reported.forget_name();
        }
        Some((told.record.ids, maps))
    }

    /// Writes the records that its queued samples need, and passes on those in its overflow ring.
    pub(super) fn report_samples(&self, lookups: Lookups) {
        let mut process = None;
        while let Some((place, sample)) = self.reported.peek() {
            let Touched { tsc, code, data } = sample.touched;
            process = self.report_state(tsc, sample.version.execs(), sample.name);
            let Some(process) = &process else { return };
            for address in [code, data].into_iter().filter(|&at| needs_mapping(at)) {
                self.report_mapping(process, address, (tsc, sample.version), lookups);
            }
            self.reported.pop(place);
        }
        if let (Some(process), Some((tsc, version, addresses))) =
            (&process, self.reported.take_unqueued())
        {
            // They are of one system call, which seldom has more than two buffers side by side.
            let ranges = addresses
                .map(|address| self.report_mapping(process, address, (tsc, version), lookups));
            let is_whole = matches!(ranges, [Some(lower), Some(upper)] if lower.end >= upper.start);
            (self.session.output.tasks.lost).fetch_add((!is_whole).into(), Relaxed);
        }
        if lookups == Lookups::Allowed {
            self.report_callers();
        }
        self.drain_overflow_ring();
    }

    /// Makes the reader right about `address` at some time and version. Gives the range that it is in.
    fn report_mapping(
        &self,
        (ids, maps): &(u64, Arc<Maps>),
        address: u64,
        (tsc, then): (u64, Version),
        lookups: Lookups,
    ) -> Option<Range<u64>> {
        let thread = SampledThread {
            thread: self,
            ids: *ids,
            execs: then.execs(),
            lookups,
        };
        let (version, range) = maps.resolve(&thread, address, (tsc, then))?;
        if self.task().is_calling() {
            self.reported.add(version, range.clone());
        }
        Some(range)
    }

    /// [`Self::report_samples`], and then the name and the program that it has now.
    pub(super) fn report(&self, lookups: Lookups) {
        // Any sample that is earlier than this time is in the queue, and is reported first.
        let (execs, name) = self.task().with(|task| (task.execs(), task.name()));
        let tsc = self.session.clock.now();
        self.report_samples(lookups);
        self.report_state(tsc, execs, name);
    }

    fn drain_overflow_ring(&self) {
        let ring = self.overflow_ring.as_ref().map(|ring| ring.records());
        let Some(ring) = ring.filter(|ring| ring.used() != 0) else {
            return;
        };
        // The ring may have only one consumer.
        let _told = self.told.lock();
        while let Some(batch) = ring.peek_records_of(LONGEST_RECORD_WORDS, ring.words.len()) {
            let mut words = &ring.words[batch.words.clone()];
            while let Some((first, rest)) = words.split_first() {
                let (kind, misc, length) = parse_header(Lkmm::read_word(first));
                let body;
                (body, words) = rest.split_at(length - 1);
                self.write((kind, misc), body.iter().map(Lkmm::read_word));
            }
            ring.consume(&batch);
        }
    }
}

pub(super) struct SampledThread<'a> {
    thread: &'a Thread,
    ids: u64,
    execs: u32,
    lookups: Lookups,
}

impl<'a> SampledThread<'a> {
    /// `thread` and its process's mappings, if the last that the reader has heard is of so many `execs`.
    pub(super) fn of_program(thread: &'a Thread, execs: u32) -> Option<(Self, Arc<Maps>)> {
        let told = thread.told.lock();
        let told = (*told).as_ref().filter(|told| told.execs == execs)?;
        let (ids, lookups) = (told.record.ids, Lookups::Allowed);
        Some((
            Self {
                thread,
                ids,
                execs,
                lookups,
            },
            Arc::clone(told.maps.as_ref()?),
        ))
    }
}

impl Sampled for SampledThread<'_> {
    fn find(&self, address: u64) -> Option<Mapping> {
        let (task, creds) = (self.thread.task(), &self.thread.session.creds);
        let mapping = (self.lookups == Lookups::Allowed).then(|| Mapping::find(task, address))?;
        // Checking last leaves no gap, if the caller is another thread.
        let is_same = task.with(|task| task.execs() == self.execs && creds.may_see_task(task));
        mapping.ok().filter(|_| is_same)
    }

    fn write(&self, kind: u32, record: MappingRecord<'_>) -> bool {
        let ids = self.ids;
        self.thread
            .write((kind, 0), MappingRecord { ids, ..record }.words())
    }
}
