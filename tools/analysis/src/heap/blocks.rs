// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds a block by process, address and time.
//!
//! A block of 2^N up to 2^(N+1) bytes is filed under its start divided by 2^N. Two such blocks of one
//! kind would overlap, so those in one cell follow each other in time.

use std::collections::BTreeSet;

use foldhash::HashMap;
use ibs_trace::{HeapBlock, HeapKind};

/// Identifies the call stack that allocated a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StackId(pub u32);

/// One allocation. It is the same in a child that has inherited it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Block {
    pub start: u64,
    /// The bytes that were asked for.
    pub size: u64,
    pub kind: HeapKind,
    pub stack: StackId,
    /// When.
    pub allocated: u64,
}

/// A block, from its first sample to its last.
struct Span {
    block: Block,
    first: u64,
    last: u64,
}

/// A kind, and the N of a size.
type Class = (HeapKind, u32);

#[derive(Default)]
pub(super) struct Blocks {
    classes: BTreeSet<Class>,
    cells: HashMap<(i32, Class, u64), Vec<Span>>,
}

impl Blocks {
    pub fn add(&mut self, found: &HeapBlock) {
        let Some(shift) = found.size.checked_ilog2() else {
            return;
        };
        let block = Block {
            start: found.start,
            size: found.size,
            kind: found.kind,
            stack: StackId(found.stack),
            allocated: found.allocated,
        };
        let class = (block.kind, shift);
        self.classes.insert(class);
        let cell = self.cells.entry((found.pid, class, block.start >> shift));
        let spans = cell.or_insert_with(|| Vec::with_capacity(1));
        let (first, last) = (found.first, found.last);
        match spans.last_mut().filter(|span| span.block == block) {
            Some(span) => (span.first, span.last) = (span.first.min(first), span.last.max(last)),
            None => spans.push(Span { block, first, last }),
        }
    }

    /// Call this between adding and finding.
    pub fn sort(&mut self) {
        for spans in self.cells.values_mut() {
            spans.sort_unstable_by_key(|span| (span.first, span.block));
        }
    }

    /// The innermost block: a pool's before the one that the pool was cut from.
    pub fn find(&self, pid: i32, address: u64, time: u64) -> Option<&Block> {
        self.classes.iter().rev().find_map(|&class| {
            let cell = address >> class.1;
            (cell.saturating_sub(2)..=cell).find_map(|cell| {
                let spans = self.cells.get(&(pid, class, cell))?;
                let begun = spans.partition_point(|span| span.first <= time);
                let Span { block, last, .. } = spans[..begun].last()?;
                let offset = address.checked_sub(block.start)?;
                (time <= *last && offset < block.size).then_some(block)
            })
        })
    }
}
