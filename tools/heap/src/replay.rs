// SPDX-License-Identifier: MIT OR GPL-2.0

//! Replays allocations, frees and samples in order of time, and notes which blocks were touched.

use std::collections::hash_map::Entry;
use std::collections::VecDeque;

use foldhash::HashMap;
use ibs_trace::{Event, HeapBlock, HeapBlocks, HeapKind, HeapStats};

use crate::clock::Clock;
use crate::live::Live;
use crate::notice::{Notice, What};
use crate::ranges::Block;
use crate::record::{kind, Record};
use crate::stacks::Stacks;

const MAX_PROCESSES: usize = 1 << 16;
/// The most live blocks and keys, of all processes together. Inherited blocks do not count.
const MAX_ENTRIES: usize = 1 << 27;
/// The most forks whose children have yet to report.
const MAX_FORKS: usize = 256;
const BLOCKS_PER_EVENT: usize = 10_000;

#[derive(Default)]
struct Process {
    /// When this address space began, as far as is known.
    since: u64,
    live: Live,
    /// The ids of the keys that its tracker has defined.
    binaries: HashMap<u64, u32>,
    stacks: HashMap<u64, u32>,
    /// Its part of [`Replay::entries`].
    entries: usize,
    /// It has run a program in which no tracker has started.
    is_untracked: bool,
}

/// A process's blocks just before it forked.
struct Fork {
    parent: i32,
    token: u64,
    live: Live,
    /// How many calls of [`Replay::expire_forks`] it has outlasted.
    age: u32,
}

pub struct Replay {
    clock: Clock,
    processes: HashMap<i32, Process>,
    forks: VecDeque<Fork>,
    stacks: Stacks,
    entries: usize,
    /// The first and last sample of each block that has had some since the last write.
    touched: HashMap<(i32, HeapKind, Block), (u64, u64)>,
    pub stats: HeapStats,
}

impl Replay {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            processes: HashMap::default(),
            forks: VecDeque::new(),
            stacks: Stacks::default(),
            entries: 0,
            touched: HashMap::default(),
            stats: HeapStats::default(),
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = i32> + '_ {
        self.processes.keys().copied()
    }

    /// Gives `pid` a new address space.
    pub fn begin(&mut self, pid: i32, since: u64, live: Live) -> Option<&mut bool> {
        self.end(pid);
        if self.processes.len() == MAX_PROCESSES {
            return None;
        }
        let process = self.processes.entry(pid).or_default();
        (process.since, process.live) = (since, live);
        Some(&mut process.is_untracked)
    }

    pub fn end(&mut self, pid: i32) {
        if let Some(process) = self.processes.remove(&pid) {
            self.entries -= process.entries;
            self.stats.untracked_programs += u64::from(process.is_untracked);
        }
    }

    /// Call this if a free may have been missed. No block is better than a wrong one.
    pub fn forget_blocks(&mut self) {
        self.forks.clear();
        self.entries = 0;
        for process in self.processes.values_mut() {
            process.live = Live::default();
            process.entries = process.binaries.len() + process.stacks.len();
            self.entries += process.entries;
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

    #[inline]
    pub fn record(&mut self, record: &Record) {
        let outcome = match record.kind {
            kind::START | kind::FORK | kind::CHILD => self.apply_to_process(record),
            _ => self.apply_to_blocks(record),
        };
        self.stats.dropped += u64::from(outcome.is_none());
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
            if record.kind == kind::CHILD && process.entries > 0 {
                return Some(());
            }
        }
        self.begin(record.pid, record.time, live).map(drop)
    }

    /// `None` if the record is malformed or past a limit.
    #[inline]
    fn apply_to_blocks(&mut self, record: &Record) -> Option<()> {
        let has_room = self.processes.len() < MAX_PROCESSES;
        let process = match self.processes.entry(record.pid) {
            Entry::Occupied(known) => known.into_mut(),
            // The kernel's record of its fork was lost, or is late.
            Entry::Vacant(new) if has_room => new.insert(Process {
                since: record.time,
                ..Process::default()
            }),
            Entry::Vacant(_) => return None,
        };
        let size = |p: &Process| p.live.len() + p.binaries.len() + p.stacks.len();
        let (first, before) = (record.word(0)?, size(process));
        let range = || Some(first..first.checked_add(record.word(1)?)?);
        let time = |index| record.word(index).map(|time| self.clock.convert(time));

        match record.kind {
            kind::FREE => process.live.free(first, time(1).unwrap_or(u64::MAX)),
            kind::MUNMAP => process.live.unmap(range()?, time(2)?),
            kind::POOL_FREE => process.live.free_pooled(range()?),
            _ if self.entries >= MAX_ENTRIES => return None,
            kind::BINARY => drop((process.binaries).insert(first, self.stacks.add_binary(record)?)),
            kind::STACK => {
                let id = self.stacks.add_stack(record, &process.binaries)?;
                process.stacks.insert(first, id);
            }
            other => {
                let kind = match other {
                    kind::MALLOC => HeapKind::Malloc,
                    kind::MMAP => HeapKind::Mmap,
                    kind::POOL_ALLOC => HeapKind::Pool,
                    _ => return None,
                };
                let block = Block {
                    start: first,
                    size: range()?.end - first,
                    stack: *process.stacks.get(&record.word(2)?)?,
                    allocated: record.time,
                };
                self.stacks.count(block.stack, block.size);
                self.stats.allocations += 1;
                if block.size > 0 {
                    process.live.insert(kind, block);
                }
            }
        }
        let entries = (process.entries + size(process)).saturating_sub(before);
        self.entries = self.entries - process.entries + entries;
        process.entries = entries;
        Some(())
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
