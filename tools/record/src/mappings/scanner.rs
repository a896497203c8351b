// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds mappings by scanning `/proc/PID/maps` of the processes that have been sampled.
//!
//! A mapping that a scan finds for the first time was made some time after the previous scan. It is
//! dated back to that scan, so that it covers every sample in between.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use ibs_core::decode::is_kernel_address;

use super::events;
use super::remaps::Remaps;
use crate::addresses::Addresses;
use crate::os::maps::{Maps, Vma};
use crate::output::Output;
use crate::{clock, procfs};

/// A periodic scan is followed by a pause of this many times its duration, so that such scans take
/// at most 2% of the time.
const PAUSE_FACTOR: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Process {
    /// The mappings that have been written to the trace, in order. Empty until the first scan.
    known: Vec<Vma>,
    /// No sample before this time needs a mapping that is not yet in the trace.
    since: u64,
    names: HashMap<i32, String>,
    /// The threads that have been sampled since the last scan.
    sampled: BTreeSet<i32>,
    /// How many of those samples are of code that is not in `known`.
    unmapped: u64,
}

pub struct Scanner {
    processes: HashMap<i32, Process>,
    /// The processes whose mappings perf reports. They are scanned only by `remaps`.
    covered: HashSet<i32>,
    remaps: Remaps,
    next_periodic: Instant,
    /// Samples whose process had exited before a scan found their code.
    pub missed: u64,
}

impl Scanner {
    pub fn new() -> Self {
        Self {
            processes: HashMap::default(),
            covered: HashSet::default(),
            remaps: Remaps::default(),
            next_periodic: Instant::now(),
            missed: 0,
        }
    }

    /// Notes that a process has been sampled, and whether the trace has a mapping for its code.
    #[inline]
    pub fn note(&mut self, sample: &Addresses) {
        let &Addresses {
            pid: pid @ 1..,
            tid: tid @ 0..,
            tsc: tsc @ 1..,
            ip,
            ..
        } = sample
        else {
            return;
        };
        if self.covered.contains(&pid) {
            return self.remaps.note(pid, tid);
        }
        let process = self.processes.entry(pid).or_insert_with(|| Process {
            since: tsc,
            ..Process::default()
        });
        if process.known.is_empty() {
            process.since = process.since.min(tsc);
        }
        process.sampled.insert(tid);
        if let Some(ip) = ip.filter(|&ip| !is_kernel_address(ip)) {
            process.unmapped += u64::from(
                overlapping(&process.known, ip, ip.saturating_add(1))
                    .next()
                    .is_none(),
            );
        }
    }

    /// Scans the processes that were sampled in unknown code, and periodically all that were
    /// sampled.
    pub fn scan_maps(&mut self, output: &mut Output) {
        let start = Instant::now();
        let is_periodic = start >= self.next_periodic;
        for (&pid, process) in &mut self.processes {
            if process.unmapped > 0 || is_periodic {
                self.missed += process.scan(pid, None, output);
            }
        }
        if is_periodic {
            self.remaps.scan_maps(output);
            self.next_periodic = start + (start.elapsed() * PAUSE_FACTOR).min(LONGEST_PAUSE);
        }
    }

    /// Makes the next [`Self::scan_maps`] cover every sampled process.
    pub fn force_periodic_scan(&mut self) {
        self.next_periodic = Instant::now();
    }

    /// Scans a process while ptrace has stopped its thread `tid`.
    pub fn scan_stopped(&mut self, pid: i32, tid: i32, output: &mut Output) {
        if let Some(process) = self.processes.get_mut(&pid) {
            self.missed += process.scan(pid, Some(tid), output);
            process.since = clock::tsc();
        }
    }

    /// Removes a range from a process that has just been scanned, and says whether a library's
    /// code was in it.
    pub fn unmap(&mut self, pid: i32, start: u64, end: u64, output: &mut Output) -> bool {
        let Some(process) = self.processes.get_mut(&pid) else {
            return false;
        };
        let is_code = |vma: &Vma| vma.executable && vma.is_file();
        let had_code = overlapping(&process.known, start, end).any(is_code);
        if overlapping(&process.known, start, end).next().is_some() {
            output.event(events::unmap(pid, process.since, start, end));
            process.since += 1;
            // The next scan finds again whatever part of these is left.
            process.known.retain(|vma| !vma.overlaps(start, end));
        }
        had_code
    }

    /// Treats the next sample with this pid as one of a new program.
    pub fn forget(&mut self, pid: i32) {
        self.missed += self
            .processes
            .remove(&pid)
            .map_or(0, |process| process.unmapped);
    }

    pub fn forget_exited(&mut self) {
        self.processes.retain(|pid, process| {
            !process.sampled.is_empty() || Path::new(&format!("/proc/{pid}")).exists()
        });
    }

    /// Writes the names and mappings that a process has before recording begins. perf reports
    /// only later changes.
    pub fn synthesize(&mut self, pid: i32, output: &mut Output) {
        let sampled = procfs::threads(pid).into_iter().collect();
        Process {
            sampled,
            ..Process::default()
        }
        .scan(pid, None, output);
        self.cover(pid);
    }

    /// Notes that perf reports this process's mappings from now on.
    pub fn cover(&mut self, pid: i32) {
        self.processes.remove(&pid);
        self.remaps.forget(pid);
        self.covered.insert(pid);
    }

    pub fn uncover(&mut self, pid: i32) {
        self.remaps.forget(pid);
        self.covered.remove(&pid);
    }

    pub fn uncover_all(&mut self) {
        self.remaps = Remaps::default();
        self.covered.clear();
    }
}

impl Process {
    /// Writes what has changed, if the process has been sampled since the last scan. If it has
    /// exited, gives the number of samples that are left without a mapping.
    fn scan(&mut self, pid: i32, stopped: Option<i32>, output: &mut Output) -> u64 {
        if self.sampled.is_empty() {
            return 0;
        }
        let sampled = std::mem::take(&mut self.sampled);
        let unmapped = std::mem::take(&mut self.unmapped);
        let now = clock::tsc();
        // Any thread will do, and the first one may have ended.
        let found = stopped
            .iter()
            .chain(&sampled)
            .chain([&pid])
            .find_map(|&tid| {
                let maps = Maps::open(tid).ok()?;
                Some((maps.vmas().ok()?, maps))
            });
        if self.known.is_empty() && found.is_some() && self.since > 0 {
            output.event(events::exec(pid, self.since - 1));
        }
        for &tid in &sampled {
            if let Some(name) = procfs::name(tid).filter(|name| self.names.get(&tid) != Some(name))
            {
                output.event(events::name(pid, tid, self.since, name.clone()));
                self.names.insert(tid, name);
            }
        }
        let Some((current, maps)) = found else {
            return unmapped;
        };
        for change in changes(&self.known, &current) {
            match change {
                Change::Gone(vma) => output.event(events::unmap(pid, now, vma.start, vma.end)),
                Change::New(vma) | Change::Replaced(vma) => {
                    let mut from = self.since;
                    if change == Change::Replaced(vma) {
                        output.event(events::unmap(pid, self.since, vma.start, vma.end));
                        from = now;
                    }
                    let build_id = if vma.is_file() {
                        maps.build_id(vma)
                    } else {
                        Vec::new()
                    };
                    output.event(events::mapping(pid, from, vma, build_id));
                }
            }
        }
        (self.known, self.since) = (current, now);
        0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change<'a> {
    Gone(&'a Vma),
    New(&'a Vma),
    /// Another file was here at the last scan. A sample since then could be of either, and no
    /// symbol is better than a wrong one.
    Replaced(&'a Vma),
}

fn changes<'a>(old: &'a [Vma], new: &'a [Vma]) -> impl Iterator<Item = Change<'a>> {
    let under = |vmas, vma: &Vma| overlapping(vmas, vma.start, vma.end);
    let gone = old
        .iter()
        .filter(move |vma| under(new, vma).next().is_none());
    let added = new
        .iter()
        .filter(move |&vma| under(old, vma).next() != Some(vma));
    gone.map(Change::Gone).chain(added.map(move |vma| {
        let is_other_file = |other: &Vma| other.is_file() && other.inode != vma.inode;
        if under(old, vma).any(is_other_file) {
            Change::Replaced(vma)
        } else {
            Change::New(vma)
        }
    }))
}

fn overlapping(vmas: &[Vma], start: u64, end: u64) -> impl Iterator<Item = &Vma> {
    let first = vmas.partition_point(|vma| vma.end <= start);
    vmas[first..].iter().take_while(move |vma| vma.start < end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vma(start: u64, end: u64, inode: u64, path: &str) -> Vma {
        Vma {
            start,
            end,
            inode,
            path: path.into(),
            ..Vma::default()
        }
    }

    #[test]
    fn only_a_change_of_file_leaves_a_gap() {
        let old = [
            vma(0, 1, 1, "/kept"),
            vma(2, 3, 0, "[heap]"),
            vma(5, 6, 2, "/closed"),
            vma(7, 9, 3, "/first"),
        ];
        let new = [
            vma(0, 1, 1, "/kept"),
            vma(2, 5, 0, "[heap]"),
            vma(8, 10, 4, "/second"),
            vma(10, 11, 5, "/opened"),
        ];
        assert_eq!(
            changes(&old, &new).collect::<Vec<_>>(),
            [
                Change::Gone(&old[2]),
                Change::New(&new[1]),
                Change::Replaced(&new[2]),
                Change::New(&new[3])
            ]
        );
    }
}
