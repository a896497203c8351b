// SPDX-License-Identifier: MIT OR GPL-2.0

//! The blocks that one process has now.

use std::ops::Range;

use ibs_trace::HeapKind;

use crate::ranges::{Block, Ranges};
use crate::small::{self, SmallBlocks};

const PAGE_BYTES: u64 = 4096;

/// A clone shares the blocks until either side changes them.
#[derive(Clone, Default)]
pub struct Live {
    small: SmallBlocks,
    large: Ranges,
    mappings: Ranges,
    pooled: Ranges,
}

fn whole_pages(range: Range<u64>) -> Range<u64> {
    range.start
        ..range
            .end
            .checked_next_multiple_of(PAGE_BYTES)
            .unwrap_or(u64::MAX)
}

impl Live {
    /// A measure of its memory, in blocks.
    pub fn weight(&self) -> usize {
        self.small.weight() + self.large.len() + self.mappings.len() + self.pooled.len()
    }

    #[inline(always)]
    pub fn insert(&mut self, kind: HeapKind, block: Block) {
        match kind {
            HeapKind::Malloc if block.size <= small::MAX_SIZE => self.small.insert(block),
            HeapKind::Malloc => self.large.insert(block),
            HeapKind::Mmap => {
                self.unmap(block.range(), u64::MAX);
                self.mappings.insert(block);
            }
            _ => self.pooled.insert(block),
        }
    }

    /// Ends the block of `malloc` at `start`, if that is no newer than `time`.
    #[inline(always)]
    pub fn free(&mut self, start: u64, time: u64) {
        let freed = self.small.remove(start, time).or_else(|| {
            let is_meant = |block: &Block| block.start == start && block.allocated <= time;
            let block = self.large.find(start).filter(is_meant)?;
            self.large.remove(block.range(), time);
            Some(block)
        });
        if let Some(block) = freed {
            self.pooled.remove(block.range(), time);
        }
    }

    /// Ends what was mapped in `range` at `time`.
    pub fn unmap(&mut self, range: Range<u64>, time: u64) {
        self.mappings.cut(whole_pages(range.clone()), time);
        self.pooled.remove(whole_pages(range), time);
    }

    pub fn has_no_pools(&self) -> bool {
        self.pooled.len() == 0
    }

    pub fn free_pooled(&mut self, range: Range<u64>) {
        self.pooled.remove(range, u64::MAX);
    }

    /// The innermost block that has `address`.
    pub fn find(&self, address: u64) -> Option<(HeapKind, Block)> {
        let malloc = || {
            let found = self.small.find(address).chain(self.large.find(address));
            // If there are several, the older ones were freed in a way that has no hook.
            found.max_by_key(|block| block.allocated)
        };
        (Some(HeapKind::Pool).zip(self.pooled.find(address)))
            .or_else(|| Some(HeapKind::Malloc).zip(malloc()))
            .or_else(|| Some(HeapKind::Mmap).zip(self.mappings.find(address)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(live: &mut Live, kind: HeapKind, range: Range<u64>, allocated: u64) {
        let block = Block {
            start: range.start,
            size: range.end - range.start,
            stack: 0,
            allocated,
        };
        live.insert(kind, block);
    }

    fn times<const N: usize>(live: &Live, addresses: [u64; N]) -> [u64; N] {
        addresses.map(|address| live.find(address).map_or(0, |(_, block)| block.allocated))
    }

    #[test]
    fn a_late_free_spares_the_next_block_at_its_address() {
        for size in [16, 5000] {
            let mut live = Live::default();
            add(&mut live, HeapKind::Malloc, 0x1000..0x1000 + size, 1);
            add(&mut live, HeapKind::Malloc, 0x1000..0x1000 + size, 3);
            live.free(0x1000, 2);
            assert_eq!(times(&live, [0x1000]), [3]);
            live.free(0x1000, 4);
            assert_eq!(times(&live, [0x1000]), [0]);
        }
    }

    #[test]
    fn the_newest_block_wins_over_one_whose_free_was_missed() {
        let mut live = Live::default();
        add(&mut live, HeapKind::Malloc, 0x1000..0x3000, 1);
        add(&mut live, HeapKind::Malloc, 0x1400..0x1410, 2);
        add(&mut live, HeapKind::Malloc, 0x13f0..0x1420, 3);
        assert_eq!(times(&live, [0x13ef, 0x1400, 0x141f, 0x1420]), [1, 3, 3, 1]);
    }
}
