// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names, mappings, forks and exits: from perf's records, and from procfs where perf is silent.
//!
//! perf says nothing of what a process mapped before it was followed, nor of `munmap` and `mremap`.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use ibs_trace::perf::sample_type::{TID, TIME};
use ibs_trace::{Event, Gap, GapCause, Name};
use rustix::io::Result;

use super::events::{Events, Rings, Spec, Subject};
use super::followed::Followed;
use super::maps::{self, Files};
use super::process::Process;
use super::set_id::SetIdWatch;
use super::support::{Clock, Support};
use super::task_records::TaskRecords;
use crate::output::Output;
use crate::procfs;

/// The least time between two scans of the sampled processes.
const SCAN_INTERVAL: Duration = Duration::from_millis(100);
/// Scans take at most one part in so many of the time.
const SCAN_SHARE: u32 = 100;

pub struct Tasks {
    spec: Spec,
    events: Events,
    pub rings: Rings,
    records: TaskRecords,
    clock: Clock,
    has_data: bool,
    /// procfs has this pid namespace's numbers.
    can_scan: bool,
    files: Files,
    /// What is yet to be written.
    pending: Vec<Event>,
    /// The name of each thread that is alive.
    names: HashMap<i32, String>,
    described: HashMap<i32, Process>,
    /// The described processes that have exited since the last scan, and before that. Their last
    /// samples can arrive after their exit.
    exited: [HashSet<i32>; 2],
    /// A thread of each process that has had a sample since the last scan, and whether any of those
    /// samples was of user mode.
    sampled: HashMap<i32, (i32, bool)>,
    next_scan: Instant,
    pub followed: Followed,
    set_id: SetIdWatch,
    /// The threads that could not be followed, or that perf has let go.
    pub missed_threads: u64,
    is_stopped: bool,
}

impl Tasks {
    /// Mappings of data are reported only if the samples have data addresses, as `has_data` says.
    pub fn new(support: &Support, rings: Rings, has_data: bool) -> Self {
        let mut attr = support.dummy();
        attr.sample_type = TID | TIME;
        attr.set_sample_id_all(1);
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_mmap_data(has_data.into());
        attr.set_build_id(1);
        Self {
            spec: Spec::everywhere(attr),
            events: Events::default(),
            rings,
            records: TaskRecords::default(),
            clock: support.clock,
            has_data,
            can_scan: procfs::is_own(),
            files: Files::default(),
            pending: Vec::new(),
            names: HashMap::default(),
            described: HashMap::default(),
            exited: Default::default(),
            sampled: HashMap::default(),
            next_scan: Instant::now(),
            followed: Followed::default(),
            set_id: SetIdWatch::default(),
            missed_threads: 0,
            is_stopped: false,
        }
    }

    /// Has perf report what `subject` does.
    pub fn watch(&mut self, subject: Subject) -> Result<()> {
        self.events.add(&self.spec, subject, &self.rings)
    }

    /// Watches `subject` again on a `cpu` that has been offline.
    pub fn renew(&mut self, subject: Subject, cpu: u32) -> Result<()> {
        self.forget_mappings();
        match self.rings.get(&cpu).filter(|_| !self.is_stopped) {
            Some(ring) => self.events.renew(&self.spec, subject, cpu, Some(ring)),
            None => Ok(()),
        }
    }

    /// Records have gone missing, so each process is described again once it has a sample.
    fn forget_mappings(&mut self) {
        self.described.clear();
    }

    /// Thread `tid` is not sampled from `tsc` on.
    pub fn miss(&mut self, tid: i32, tsc: u64) {
        let mut gap = Gap::default();
        (gap.cause, gap.tid, gap.start, gap.count) = (GapCause::Unfollowed, Some(tid), tsc, 1);
        self.pending.push(gap.into());
        self.missed_threads += 1;
    }

    pub fn stop(&mut self) -> Result<()> {
        self.is_stopped = true;
        self.events.set_enabled(false)
    }

    /// Reports the names and mappings that the process of thread `tid` has now, unless it has already.
    /// Says whether the trace has its mappings, of which a process that has ended shows none.
    pub fn describe(&mut self, pid: i32, tid: i32) -> bool {
        let is_described = self.described.contains_key(&pid)
            || self.report(pid, tid, self.has_data)
            || procfs::is_kernel_thread(tid);
        if is_described {
            self.described.entry(pid).or_default();
        }
        is_described
    }

    /// Reports the names and the executable mappings that a process has now.
    pub fn describe_code(&mut self, pid: i32) {
        match self.has_data {
            true => self.report(pid, pid, false),
            false => self.describe(pid, pid),
        };
    }

    fn report(&mut self, pid: i32, tid: i32, with_data: bool) -> bool {
        if !self.can_scan {
            return false;
        }
        let (tsc, threads) = (self.clock.now(), procfs::threads(pid));
        for &tid in &threads {
            if let Some(name) = procfs::name(tid) {
                self.name(pid, tid, tsc, name);
            }
        }
        // A leader that has ended shows no mappings.
        let mut scans = [tid]
            .into_iter()
            .chain(threads)
            .map(|tid| maps::scan(pid, tid, tsc));
        let Some(mut mappings) = scans.find(|found| !found.is_empty()) else {
            return false;
        };
        if with_data {
            // The trace may have earlier mappings of the process, which have gone since.
            self.pending.extend(maps::holes(&mappings).map(Event::from));
        }
        mappings.retain(|mapping| with_data || mapping.executable);
        for mut mapping in mappings {
            self.files.identify(&mut mapping);
            if with_data {
                let process = self.described.entry(pid).or_default();
                process.reported.map(&mapping);
            }
            self.pending.push(mapping.into());
        }
        true
    }

    fn name(&mut self, pid: i32, tid: i32, tsc: u64, text: String) {
        self.names.insert(tid, text.clone());
        let mut name = Name::default();
        (name.tsc, name.pid, name.tid, name.name) = (tsc, pid, tid, text);
        self.pending.push(name.into());
    }

    pub fn note_sample(&mut self, pid: i32, tid: i32, is_user: bool) {
        if pid > 0 {
            let noted = self.sampled.entry(pid).or_default();
            *noted = (tid, is_user || noted.1);
        }
    }

    /// Takes what is in the rings now.
    pub fn read(&mut self) {
        let lost_before = self.records.lost;
        for record in self.records.read(&mut self.rings, &self.clock) {
            self.apply(record.event, record.parent_tid);
        }
        if self.records.lost != lost_before {
            self.forget_mappings();
        }
    }

    fn apply(&mut self, mut event: Event, parent_tid: i32) {
        self.followed.note(&event);
        let is_set_id = self.set_id.note(&event);
        let mut inherited_name = None;
        match &mut event {
            Event::Mapping(mapping) => {
                self.files.identify(mapping);
                if let Some(process) = self.described.get_mut(&mapping.pid) {
                    process.name_heap(mapping);
                    process.reported.map(mapping);
                }
            }
            Event::Name(name) => drop(self.names.insert(name.tid, name.name.clone())),
            Event::Exec(exec) => {
                self.described
                    .insert(exec.pid, Process::after_exec(exec.tsc));
            }
            Event::Fork(fork) => {
                let parent = self.described.get(&fork.parent);
                if let Some(parent) = parent.filter(|_| fork.pid != fork.parent) {
                    self.described.insert(fork.pid, parent.fork());
                }
                let name = self.names.get(&parent_tid).cloned();
                inherited_name = name.map(|name| (fork.pid, fork.tid, fork.tsc, name));
            }
            Event::Exit(exit) => {
                // Whole CPUs' events go on sampling it. After a loss, any exec can look like this.
                if is_set_id && self.followed.was_seen(exit.tid) && self.lost() == Ok(0) {
                    self.miss(exit.tid, exit.tsc);
                }
                self.names.remove(&exit.tid);
                if self.described.remove(&exit.tid).is_some() && self.can_scan {
                    self.exited[0].insert(exit.tid);
                }
            }
            _ => {}
        }
        self.pending.push(event);
        if let Some((pid, tid, tsc, name)) = inherited_name {
            self.name(pid, tid, tsc, name);
        }
    }

    /// Writes all that is new.
    pub fn write(&mut self, output: &Output) {
        self.pending.drain(..).for_each(|event| output.event(event));
    }

    /// Looks at the processes that have had samples, if that is due.
    pub fn scan_sampled(&mut self) {
        let start = Instant::now();
        if (start >= self.next_scan || self.is_stopped) && self.can_scan {
            for (pid, (tid, is_user)) in std::mem::take(&mut self.sampled) {
                let was_described = self.exited.iter().any(|exited| exited.contains(&pid));
                if !self.scan(pid, tid) && is_user && !was_described {
                    let mut gap = Gap::default();
                    (gap.cause, gap.tid, gap.count) = (GapCause::Unscanned, Some(tid), 1);
                    gap.end = self.clock.now();
                    self.pending.push(gap.into());
                }
            }
            self.exited[1] = std::mem::take(&mut self.exited[0]);
            self.next_scan = start + SCAN_INTERVAL.max(SCAN_SHARE * start.elapsed());
        }
    }

    /// Finds what has gone or moved, or all of a process that has not been described. Says whether
    /// the trace has the process's mappings.
    fn scan(&mut self, pid: i32, tid: i32) -> bool {
        if !self.described.contains_key(&pid) {
            return self.describe(pid, tid);
        }
        if self.has_data {
            self.report_changes(pid, tid);
        }
        true
    }

    fn report_changes(&mut self, pid: i32, tid: i32) {
        let mappings = maps::scan(pid, tid, self.clock.now());
        // perf reports a mapping under the lock that procfs takes, so by now it has reported all that it will.
        self.read();
        let Some(process) = self.described.get_mut(&pid) else {
            return;
        };
        for mut event in process.changes(&mappings) {
            match &mut event {
                Event::Mapping(mapping) => self.files.identify(mapping),
                // After the stop, a mapping can be newer than every sample.
                Event::Gap(_) if self.is_stopped => continue,
                _ => {}
            }
            self.pending.push(event);
        }
    }

    /// How many records have found a ring full.
    pub fn lost(&self) -> Result<u64> {
        Ok(self.events.totals()?.all.lost.max(self.records.lost))
    }
}
