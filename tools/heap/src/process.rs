// SPDX-License-Identifier: MIT OR GPL-2.0

//! One address space, as its tracker's records describe it.

use foldhash::HashMap;
use ibs_trace::HeapKind;

use crate::clock::Clock;
use crate::live::Live;
use crate::ranges::Block;
use crate::recent::Recent;
use crate::record::{kind, Record};
use crate::stacks::Stacks;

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

    /// Adds the block that `record` allocates to its stack's totals, and gives it.
    #[inline(always)]
    pub fn count(&mut self, record: &Record, stacks: &mut Stacks) -> Option<Block> {
        let block = Block {
            start: record.word(0)?,
            size: record.word(1)?,
            stack: self.recent_stacks.get(record.word(2)?, &self.stacks)?,
            allocated: record.time,
        };
        block.start.checked_add(block.size)?;
        stacks.count(block.stack, block.size);
        Some(block)
    }

    /// `None` if the record is malformed, or if it would take memory and that is not allowed.
    #[inline]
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
                let block = self.count(record, stacks)?;
                if block.size > 0 {
                    self.live.insert(kind, block);
                }
            }
        }
        Some(())
    }
}
