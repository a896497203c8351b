// SPDX-License-Identifier: MIT OR GPL-2.0

//! Replays allocations, frees and samples in order of time, and notes which blocks were touched.

use std::collections::VecDeque;

use foldhash::HashMap;
use ibs_trace::{Event, HeapBlock, HeapBlocks, HeapKind, HeapStats};

use crate::live::Live;
use crate::notice::{Notice, What};
use crate::process::Process;
use crate::ranges::Block;
use crate::record::{kind, Cursor, Record};
use crate::stacks::Stacks;

const MAX_PROCESSES: usize = 1 << 16;
/// The most memory for all processes together, in blocks. Inherited ones do not count.
const MAX_WEIGHT: usize = 1 << 27;
/// The most forks whose children have yet to report.
const MAX_FORKS: usize = 256;
const BLOCKS_PER_EVENT: usize = 10_000;

/// A process's blocks just before it forked.
struct Fork {
    parent: i32,
    token: u64,
    live: Live,
    /// How many calls of [`Replay::expire_forks`] it has outlasted.
    age: u32,
}

#[derive(Default)]
pub struct Replay {
    processes: HashMap<i32, Process>,
    forks: VecDeque<Fork>,
    stacks: Stacks,
    weight: usize,
    /// The first and last sample of each block that has had some since the last write.
    touched: HashMap<(i32, HeapKind, Block), (u64, u64)>,
    pub stats: HeapStats,
}

impl Replay {
    pub fn pids(&self) -> impl Iterator<Item = i32> + '_ {
        self.processes.keys().copied()
    }

    /// Gives `pid` a new address space.
    pub fn begin(&mut self, pid: i32, since: u64, live: Live) -> Option<&mut bool> {
        self.end(pid);
        if self.processes.len() == MAX_PROCESSES {
            return None;
        }
        let process = self
            .processes
            .entry(pid)
            .or_insert(Process::new(since, live));
        Some(&mut process.is_untracked)
    }

    pub fn end(&mut self, pid: i32) {
        if let Some(process) = self.processes.remove(&pid) {
            self.weight -= process.own_weight;
            self.stats.untracked_programs += u64::from(process.is_untracked);
        }
    }

    /// Call this if a free may have been missed. No block is better than a wrong one.
    pub fn forget_blocks(&mut self) {
        self.forks.clear();
        self.weight = 0;
        for process in self.processes.values_mut() {
            process.live = Live::default();
            process.own_weight = process.weight();
            self.weight += process.own_weight;
        }
    }

    /// Drops the copies for forks that must have failed, since they have outlasted `age` calls.
    pub fn expire_forks(&mut self, age: u32) {
        self.forks.iter_mut().for_each(|fork| fork.age += 1);
        self.forks.retain(|fork| fork.age <= age);
    }

    pub fn notice(&mut self, Notice { time, pid, what }: Notice) {
        let process = self.processes.get(&pid);
        // A notice can be late, when the tracker has already told of what followed.
        if process.is_some_and(|process| process.since > time) {
            return;
        }
        match (what, process) {
            (What::Fork { parent }, _) => match self.processes.get(&parent) {
                Some(parent) => drop(self.begin(pid, time, parent.live.clone())),
                None => self.end(pid),
            },
            (What::Exec, Some(_)) => {
                if let Some(is_untracked) = self.begin(pid, time, Live::default()) {
                    *is_untracked = true;
                }
            }
            (What::Access { address }, Some(process)) => {
                let found = process.live.find(address);
                if let Some((kind, block)) = found.filter(|found| found.1.allocated <= time) {
                    let span = self.touched.entry((pid, kind, block));
                    let (first, last) = span.or_insert((time, time));
                    (*first, *last) = (time.min(*first), time.max(*last));
                }
            }
            (_, None) => {}
        }
    }

    /// Takes a ring's first record, and those after it that are older than `end`.
    pub fn take(&mut self, cursor: &mut Cursor, end: u64) {
        let mut next = cursor.peek();
        while let Some(record) = next {
            cursor.skip(record.len);
            let is_new = !self.processes.contains_key(&record.pid);
            if matches!(record.kind, kind::START | kind::FORK | kind::CHILD) {
                self.stats.dropped += u64::from(self.apply_to_process(&record).is_none());
            } else if is_new
                && self
                    .begin(record.pid, record.time, Live::default())
                    .is_none()
            {
                self.stats.dropped += 1;
            } else {
                self.apply_to_blocks(&record, cursor, end);
            }
            next = cursor.peek().filter(|next| next.time < end);
        }
    }

    fn apply_to_process(&mut self, record: &Record) -> Option<()> {
        let live = match record.kind {
            kind::FORK => {
                let (parent, token) = (record.pid, record.word(0)?);
                let live = self.processes.get(&parent)?.live.clone();
                self.forks.truncate(MAX_FORKS - 1);
                self.forks.push_front(Fork {
                    parent,
                    token,
                    live,
                    age: 0,
                });
                return Some(());
            }
            kind::CHILD => {
                let wanted = (record.word(0)? as i32, record.word(1)?);
                let mut forks = self.forks.iter();
                let index = forks.position(|fork| (fork.parent, fork.token) == wanted);
                match index.and_then(|index| self.forks.remove(index)) {
                    Some(fork) => fork.live,
                    None => return Some(()),
                }
            }
            _ => Live::default(),
        };
        if let Some(process) = self.processes.get_mut(&record.pid) {
            process.is_untracked = false;
            // Handlers that were registered before the tracker's have run in the child already.
            if record.kind == kind::CHILD && process.own_weight > 0 {
                return Some(());
            }
        }
        self.begin(record.pid, record.time, live).map(drop)
    }

    /// Applies `first` and the usual records of its process that follow, so that it is looked up once.
    fn apply_to_blocks(&mut self, first: &Record, cursor: &mut Cursor, end: u64) {
        let Some(process) = self.processes.get_mut(&first.pid) else {
            return;
        };
        let (before, may_grow) = (process.weight(), self.weight < MAX_WEIGHT);
        let outcome = process.apply(first, &mut self.stacks, &cursor.clock, may_grow);
        self.stats.dropped += u64::from(outcome.is_none());
        if may_grow {
            self.stats.dropped += process.apply_usual(first.pid, cursor, end, &mut self.stacks);
        }
        let own_weight = (process.own_weight + process.weight()).saturating_sub(before);
        self.weight = self.weight - process.own_weight + own_weight;
        process.own_weight = own_weight;
    }

    pub fn totals(&self) -> HeapStats {
        let mut stats = self.stats.clone();
        stats.allocations = self.stacks.blocks;
        stats
    }

    /// Writes the blocks that have been touched, after their stacks.
    pub fn write(&mut self, write: &mut dyn FnMut(Event)) {
        let describe = |((pid, kind, live), (first, last)): ((_, _, Block), _)| {
            self.stacks.introduce(live.stack, write);
            let mut block = HeapBlock::default();
            (block.pid, block.kind, block.stack) = (pid, kind, live.stack);
            (block.start, block.size, block.allocated) = (live.start, live.size, live.allocated);
            (block.first, block.last) = (first, last);
            block
        };
        let mut blocks = Vec::from_iter(self.touched.drain().map(describe));
        blocks.sort_unstable_by_key(|block| block.first);
        for some in blocks.chunks(BLOCKS_PER_EVENT) {
            let mut event = HeapBlocks::default();
            event.blocks = some.to_vec();
            write(event.into());
        }
    }

    /// Call this before [`Self::finish`] for a process that runs on. If its program began after
    /// `recently`, its tracker may be yet to start.
    pub fn excuse(&mut self, pid: i32, recently: u64) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.is_untracked &= process.since < recently;
        }
    }

    pub fn finish(&mut self, write: &mut dyn FnMut(Event)) {
        Vec::from_iter(self.pids())
            .into_iter()
            .for_each(|pid| self.end(pid));
        self.write(write);
        self.stacks.finish(write);
    }
}
