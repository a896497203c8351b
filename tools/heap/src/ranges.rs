// SPDX-License-Identifier: MIT OR GPL-2.0

//! Blocks that do not overlap, in order of address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// A block that has not been freed. Its end does not overflow, and its size is not 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub start: u64,
    pub size: u64,
    pub stack: u32,
    pub allocated: u64,
}

impl Block {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.size
    }
}

/// A clone shares the blocks until either side changes them.
#[derive(Clone, Default)]
pub struct Ranges(Rc<BTreeMap<u64, Block>>);

impl Ranges {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn find(&self, address: u64) -> Option<Block> {
        let (_, block) = self.0.range(..=address).next_back()?;
        block.range().contains(&address).then_some(*block)
    }

    /// Removes whatever `block` overlaps, and adds it.
    pub fn insert(&mut self, block: Block) {
        self.remove(block.range(), u64::MAX);
        Rc::make_mut(&mut self.0).insert(block.start, block);
    }

    /// Removes the blocks that overlap `range` and are no newer than `time`.
    #[inline]
    pub fn remove(&mut self, range: Range<u64>, time: u64) {
        if !self.0.is_empty() {
            self.take(range, time, |_, _| {});
        }
    }

    /// The same, but their parts outside `range` stay, as blocks of their own.
    pub fn cut(&mut self, range: Range<u64>, time: u64) {
        self.take(range.clone(), time, |blocks, old| {
            for Range { start, end } in [old.start..range.start, range.end..old.range().end] {
                if let Some(size @ 1..) = end.checked_sub(start) {
                    blocks.insert(start, Block { start, size, ..old });
                }
            }
        });
    }

    fn take(
        &mut self,
        Range { start, mut end }: Range<u64>,
        time: u64,
        taken: impl Fn(&mut BTreeMap<u64, Block>, Block),
    ) {
        while start < end {
            let last = self.0.range(..end).next_back();
            let Some((_, &block)) = last.filter(|(_, block)| block.range().end > start) else {
                return;
            };
            end = block.start;
            if block.allocated <= time {
                let blocks = Rc::make_mut(&mut self.0);
                blocks.remove(&block.start);
                taken(blocks, block);
            }
        }
    }
}
