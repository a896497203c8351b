// SPDX-License-Identifier: MIT OR GPL-2.0

//! The blocks that one process has now.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use ibs_trace::HeapKind;

use crate::ranges::{Block, Ranges};

/// Most blocks are small, and a tree of them would be slow. They are filed under their start divided
/// by this, and are no larger, so each lies in its own bucket and perhaps the next.
const BUCKET_BYTES: u64 = 1024;
const PAGE_BYTES: u64 = 4096;
/// So many empty buckets may be kept beyond one for each block, to be used again.
const SPARE_BUCKETS: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Small {
    allocated: u64,
    stack: u32,
    offset: u16,
    size: u16,
}

impl Small {
    fn in_bucket(self, number: u64) -> Block {
        Block {
            start: number * BUCKET_BYTES + u64::from(self.offset),
            size: self.size.into(),
            stack: self.stack,
            allocated: self.allocated,
        }
    }
}

/// A clone shares the blocks until either side changes them, as a forked child shares its pages.
#[derive(Clone, Default)]
pub struct Live {
    /// Each bucket is in order of address.
    buckets: Rc<HashMap<u64, Rc<Vec<Small>>>>,
    small_blocks: usize,
    large: Ranges,
    mappings: Ranges,
    pooled: Ranges,
}

fn split(address: u64) -> (u64, u16) {
    (address / BUCKET_BYTES, (address % BUCKET_BYTES) as u16)
}

fn whole_pages(range: Range<u64>) -> Range<u64> {
    range.start
        ..range
            .end
            .checked_next_multiple_of(PAGE_BYTES)
            .unwrap_or(u64::MAX)
}

impl Live {
    pub fn len(&self) -> usize {
        self.small_blocks + self.large.len() + self.mappings.len() + self.pooled.len()
    }

    #[inline]
    pub fn insert(&mut self, kind: HeapKind, block: Block) {
        match kind {
            HeapKind::Malloc if block.size <= BUCKET_BYTES => self.insert_small(block),
            HeapKind::Malloc => self.large.insert(block),
            HeapKind::Mmap => {
                self.unmap(block.range(), u64::MAX);
                self.mappings.insert(block);
            }
            _ => self.pooled.insert(block),
        }
    }

    #[inline]
    fn insert_small(&mut self, block: Block) {
        let (buckets, (number, offset)) = (Rc::make_mut(&mut self.buckets), split(block.start));
        if buckets.len() > 2 * self.small_blocks + SPARE_BUCKETS {
            buckets.retain(|_, bucket| !bucket.is_empty());
        }
        let bucket = Rc::make_mut(buckets.entry(number).or_default());
        let new = Small {
            allocated: block.allocated,
            stack: block.stack,
            offset,
            size: block.size as u16,
        };
        // Whatever it overlaps was freed in a way that has no hook.
        let index = bucket.partition_point(|old| old.offset + old.size <= offset);
        while (bucket.get(index)).is_some_and(|old| old.offset < offset + new.size) {
            bucket.remove(index);
            self.small_blocks -= 1;
        }
        bucket.insert(index, new);
        self.small_blocks += 1;
    }

    /// Ends the block of `malloc` at `start`, if that is no newer than `time`.
    #[inline]
    pub fn free(&mut self, start: u64, time: u64) {
        let freed = self.free_small(start, time).or_else(|| {
            let is_meant = |block: &Block| block.start == start && block.allocated <= time;
            let block = self.large.find(start).filter(is_meant)?;
            self.large.remove(block.range(), time);
            Some(block)
        });
        if let Some(block) = freed {
            self.pooled.remove(block.range(), time);
        }
    }

    #[inline]
    fn free_small(&mut self, start: u64, time: u64) -> Option<Block> {
        let (number, offset) = split(start);
        let bucket = Rc::make_mut(&mut self.buckets).get_mut(&number)?;
        let index = (bucket.binary_search_by_key(&offset, |old| old.offset)).ok()?;
        (bucket[index].allocated <= time).then(|| {
            self.small_blocks -= 1;
            Rc::make_mut(bucket).remove(index).in_bucket(number)
        })
    }

    /// Ends what was mapped in `range` at `time`.
    pub fn unmap(&mut self, range: Range<u64>, time: u64) {
        self.mappings.cut(whole_pages(range.clone()), time);
        self.pooled.remove(whole_pages(range), time);
    }

    pub fn free_pooled(&mut self, range: Range<u64>) {
        self.pooled.remove(range, u64::MAX);
    }

    /// The innermost block that has `address`.
    pub fn find(&self, address: u64) -> Option<(HeapKind, Block)> {
        let small = |number| {
            let blocks = self.buckets.get(&number)?.iter();
            let mut blocks = blocks.map(|small| small.in_bucket(number));
            blocks.find(|block| block.range().contains(&address))
        };
        let malloc = || {
            let (number, _) = split(address);
            let found = [small(number), small(number.wrapping_sub(1))];
            let found = found.into_iter().chain([self.large.find(address)]);
            // If there are several, the older ones were freed in a way that has no hook.
            found.flatten().max_by_key(|block| block.allocated)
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
            assert_eq!((times(&live, [0x1000]), live.len()), ([3], 1));
            live.free(0x1000, 4);
            assert_eq!((times(&live, [0x1000]), live.len()), ([0], 0));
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

    #[test]
    fn empty_buckets_do_not_pile_up() {
        let mut live = Live::default();
        for start in (0..3 * SPARE_BUCKETS as u64).map(|number| number * BUCKET_BYTES) {
            add(&mut live, HeapKind::Malloc, start..start + 8, 1);
            live.free(start, 2);
        }
        assert!(live.buckets.len() <= SPARE_BUCKETS + 1);
    }
}
