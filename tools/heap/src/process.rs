// SPDX-License-Identifier: MIT OR GPL-2.0

//! One address space, as its tracker's records describe it.

use foldhash::HashMap;
use ibs_trace::HeapKind;

use crate::clock::Clock;
use crate::live::Live;
use crate::ranges::Block;
use crate::recent::Recent;
use crate::record::{kind, Cursor, Record};
use crate::stacks::Stacks;

/// The limit on memory is checked after so many.
const RUN_BLOCKS: u32 = 1000;

#[derive(Default)]
pub struct Process {
    /// When it began, as far as is known.
    pub since: u64,
    pub live: Live,
    /// The part of its [`Self::weight`] that it has not inherited.
    pub own_weight: usize,
    /// It has run a program in which no tracker has started.
    pub is_untracked: bool,
    /// The ids of the keys that its tracker has defined.
    binaries: HashMap<u64, u32>,
    stacks: HashMap<u64, u32>,
    recent_stacks: Recent,
}

impl Process {
    pub fn new(since: u64, live: Live) -> Self {
        Self {
            since,
            live,
            ..Self::default()
        }
    }

    /// A measure of its memory, in blocks.
    pub fn weight(&self) -> usize {
        self.live.weight() + self.binaries.len() + self.stacks.len()
    }

    /// Adds a block to its stack's totals, and gives it.
    #[inline(always)]
    fn count(
        &mut self,
        time: u64,
        [start, size, key]: [u64; 3],
        stacks: &mut Stacks,
    ) -> Option<Block> {
        let stack = self.recent_stacks.get(key, &self.stacks)?;
        start.checked_add(size)?;
        stacks.count(stack, size);
        Some(Block {
            start,
            size,
            stack,
            allocated: time,
        })
    }

    /// Takes the plain calls of `malloc` and `free` that are next in `cursor` and older than `end`, which
    /// most records are. Gives how many were malformed.
    pub fn apply_usual(
        &mut self,
        pid: i32,
        cursor: &mut Cursor,
        end: u64,
        stacks: &mut Stacks,
    ) -> u64 {
        let mut malformed = 0;
        for _ in 0..RUN_BLOCKS {
            let allocation = cursor.peek_if(kind::MALLOC, pid, end);
            let mut block = None;
            if let Some((time, words)) = allocation {
                cursor.skip(3);
                block = self.count(time, words, stacks);
                malformed += u64::from(block.is_none());
            }
            let free = cursor
                .peek_if(kind::FREE, pid, end)
                .map(|(_, [start])| start);
            if free.is_some() {
                cursor.skip(1);
            } else if allocation.is_none() {
                break;
            }
            if let Some(block) = block.filter(|block| block.size > 0) {
                // If no sample came between a block and its free, the block need only be counted.
                if free == Some(block.start) && self.live.has_no_pools() {
                    continue;
                }
                self.live.insert(HeapKind::Malloc, block);
            }
            if let Some(start) = free {
                self.live.free(start, u64::MAX);
            }
        }
        malformed
    }

    /// `None` if the record is malformed, or if it would take memory and that is not allowed.
    pub fn apply(
        &mut self,
        record: &Record,
        stacks: &mut Stacks,
        clock: &Clock,
        may_grow: bool,
    ) -> Option<()> {
        let first = record.word(0)?;
        let range = || Some(first..first.checked_add(record.word(1)?)?);
        let time = |index| record.word(index).map(|time| clock.convert(time));
        match record.kind {
            kind::FREE => self.live.free(first, time(1).unwrap_or(u64::MAX)),
            kind::MUNMAP => self.live.unmap(range()?, time(2)?),
            kind::POOL_FREE => self.live.free_pooled(range()?),
            _ if !may_grow => return None,
            kind::BINARY => {
                self.binaries.insert(first, stacks.add_binary(record)?);
            }
            kind::STACK => {
                let id = stacks.add_stack(record, &self.binaries)?;
                self.stacks.insert(first, id);
            }
            other => {
                let kind = match other {
                    kind::MALLOC => HeapKind::Malloc,
                    kind::MMAP => HeapKind::Mmap,
                    kind::POOL_ALLOC => HeapKind::Pool,
                    _ => return None,
                };
                let words = [first, record.word(1)?, record.word(2)?];
                let block = self.count(record.time, words, stacks)?;
                if block.size > 0 {
                    self.live.insert(kind, block);
                }
            }
        }
        Some(())
    }
}
