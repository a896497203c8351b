// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds mappings by looking at the processes that have been sampled.
//!
//! What a look finds new was not there at the look before, so it is dated back to that one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use ibs_client::Sample;

use super::events;
use super::remaps::Remaps;
use crate::os::maps::{Maps, Region};
use crate::record::output::Output;
use crate::{os, processes};

/// Looks that no sample calls for take at most one part in this many of the time.
const ROUTINE_SHARE: u32 = 50;
const LONGEST_ROUTINE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Process {
    /// What the trace says, in order. Empty until the first look.
    known: Vec<Region>,
    /// No sample before this time needs a mapping that is not yet in the trace.
    since: u64,
    names: HashMap<i32, String>,
    /// The threads that have been sampled since the last look.
    sampled: BTreeSet<i32>,
    /// How many of those samples are of code that is not in `known`.
    unexplained: u64,
}

pub struct Watcher {
    processes: HashMap<i32, Process>,
    /// The processes that perf reports on.
    covered: HashSet<i32>,
    remaps: Remaps,
    next_routine: Instant,
    /// Samples whose process had gone before their code was found.
    pub missed: u64,
}

impl Watcher {
    pub fn new() -> Self {
        Self {
            processes: HashMap::new(),
            covered: HashSet::new(),
            remaps: Remaps::default(),
            next_routine: Instant::now(),
            missed: 0,
        }
    }

    pub fn note(&mut self, sample: &Sample) {
        let (Some(pid @ 1..), Some(tid), Some(tsc)) = (sample.pid, sample.tid, sample.tsc) else {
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
        if let Some(ip) = sample.ip.filter(|_| !sample.kernel) {
            process.unexplained += u64::from(
                overlapping(&process.known, ip, ip.saturating_add(1))
                    .next()
                    .is_none(),
            );
        }
    }

    /// Looks at the processes that ran unknown code, and now and then at all that ran.
    pub fn look_around(&mut self, output: &mut Output) {
        let start = Instant::now();
        let is_routine = start >= self.next_routine;
        for (&pid, process) in &mut self.processes {
            if process.unexplained > 0 || is_routine {
                self.missed += process.settle(pid, None, output);
            }
        }
        if is_routine {
            self.remaps.look_around(output);
            self.next_routine =
                start + (start.elapsed() * ROUTINE_SHARE).min(LONGEST_ROUTINE_PAUSE);
        }
    }

    /// Makes the next [`Self::look_around`] leave nothing out.
    pub fn hurry(&mut self) {
        self.next_routine = Instant::now();
    }

    /// Explains a process's samples so far, while its thread `tid` is held.
    pub fn settle(&mut self, pid: i32, tid: i32, output: &mut Output) {
        if let Some(process) = self.processes.get_mut(&pid) {
            self.missed += process.settle(pid, Some(tid), output);
            process.since = os::tsc();
        }
    }

    /// Takes a range out of a settled process, and says whether a library's code was in it.
    pub fn unmap(&mut self, pid: i32, start: u64, end: u64, output: &mut Output) -> bool {
        let Some(process) = self.processes.get_mut(&pid) else {
            return false;
        };
        let is_code = |region: &Region| region.executable && region.is_file();
        let had_code = overlapping(&process.known, start, end).any(is_code);
        if overlapping(&process.known, start, end).next().is_some() {
            output.event(events::unmap(pid, process.since, start, end));
            process.since += 1;
            // The next look finds again whatever part of these is left.
            process.known.retain(|region| !region.overlaps(start, end));
        }
        had_code
    }

    /// Treats the next sample with this pid as one of a new program.
    pub fn forget(&mut self, pid: i32) {
        self.missed += self
            .processes
            .remove(&pid)
            .map_or(0, |process| process.unexplained);
    }

    pub fn forget_the_dead(&mut self) {
        self.processes.retain(|pid, process| {
            !process.sampled.is_empty() || Path::new(&format!("/proc/{pid}")).exists()
        });
    }

    /// Writes all of a process as it is before recording begins, and leaves the rest to perf.
    pub fn introduce(&mut self, pid: i32, output: &mut Output) {
        let sampled = processes::threads(pid).into_iter().collect();
        Process {
            sampled,
            ..Process::default()
        }
        .settle(pid, None, output);
        self.cover(pid);
    }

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
    /// Looks, if the process has been sampled. Gives the number of samples that it was too late for.
    fn settle(&mut self, pid: i32, held: Option<i32>, output: &mut Output) -> u64 {
        if self.sampled.is_empty() {
            return 0;
        }
        let sampled = std::mem::take(&mut self.sampled);
        let unexplained = std::mem::take(&mut self.unexplained);
        let now = os::tsc();
        // Any thread will do, and the first one may have ended.
        let found = held.iter().chain(&sampled).chain([&pid]).find_map(|&tid| {
            let maps = Maps::open(tid).ok()?;
            Some((maps.regions().ok()?, maps))
        });
        if self.known.is_empty() && found.is_some() && self.since > 0 {
            output.event(events::exec(pid, self.since - 1));
        }
        for &tid in &sampled {
            if let Some(name) =
                processes::name(tid).filter(|name| self.names.get(&tid) != Some(name))
            {
                output.event(events::name(pid, tid, self.since, name.clone()));
                self.names.insert(tid, name);
            }
        }
        let Some((current, maps)) = found else {
            return unexplained;
        };
        for change in changes(&self.known, &current) {
            match change {
                Change::Gone(region) => {
                    output.event(events::unmap(pid, now, region.start, region.end))
                }
                Change::New(region) | Change::Replaced(region) => {
                    let mut from = self.since;
                    if change == Change::Replaced(region) {
                        output.event(events::unmap(pid, self.since, region.start, region.end));
                        from = now;
                    }
                    let build_id = if region.is_file() {
                        maps.build_id(region)
                    } else {
                        Vec::new()
                    };
                    output.event(events::mapping(pid, from, region, build_id));
                }
            }
        }
        (self.known, self.since) = (current, now);
        0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change<'a> {
    Gone(&'a Region),
    New(&'a Region),
    /// Another file was here at the last look. A sample since then could be of either, and no
    /// symbol is better than a wrong one.
    Replaced(&'a Region),
}

fn changes<'a>(old: &'a [Region], new: &'a [Region]) -> impl Iterator<Item = Change<'a>> {
    let under = |regions, region: &Region| overlapping(regions, region.start, region.end);
    let gone = old
        .iter()
        .filter(move |region| under(new, region).next().is_none());
    let come = new
        .iter()
        .filter(move |&region| under(old, region).next() != Some(region));
    gone.map(Change::Gone).chain(come.map(move |region| {
        let is_rival = |other: &Region| other.is_file() && other.inode != region.inode;
        if under(old, region).any(is_rival) {
            Change::Replaced(region)
        } else {
            Change::New(region)
        }
    }))
}

fn overlapping(regions: &[Region], start: u64, end: u64) -> impl Iterator<Item = &Region> {
    let first = regions.partition_point(|region| region.end <= start);
    regions[first..]
        .iter()
        .take_while(move |region| region.start < end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn region(start: u64, end: u64, inode: u64, path: &str) -> Region {
        Region {
            start,
            end,
            inode,
            path: path.into(),
            ..Region::default()
        }
    }

    #[test]
    fn only_a_change_of_file_leaves_a_gap() {
        let old = [
            region(0, 1, 1, "/kept"),
            region(2, 3, 0, "[heap]"),
            region(5, 6, 2, "/closed"),
            region(7, 9, 3, "/first"),
        ];
        let new = [
            region(0, 1, 1, "/kept"),
            region(2, 5, 0, "[heap]"),
            region(8, 10, 4, "/second"),
            region(10, 11, 5, "/opened"),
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
