// SPDX-License-Identifier: MIT OR GPL-2.0

//! The small blocks of one process. There are many and they change fast, so they are filed as a page
//! table files pages: by the upper bits of their start in a chunk, and by the next bits in a bucket.

use std::rc::Rc;

use foldhash::HashMap;

use crate::ranges::Block;
use crate::recent::Recent;

/// The largest that it takes.
pub const MAX_SIZE: u64 = 4096;
const BUCKET_BYTES: u64 = 512;
const BUCKETS: usize = 256;
const CHUNK_BYTES: u64 = BUCKET_BYTES * BUCKETS as u64;
/// Empty chunks are kept, to be used again, until there are so many more than twice those in use.
const SPARE_CHUNKS: usize = 256;

#[derive(Clone, Copy)]
struct Entry {
    allocated: u64,
    stack: u32,
    /// From its bucket's first address.
    offset: u16,
    size: u16,
}

impl Entry {
    /// `address` is any in its bucket.
    fn block(self, address: u64) -> Block {
        Block {
            start: address - address % BUCKET_BYTES + u64::from(self.offset),
            size: self.size.into(),
            stack: self.stack,
            allocated: self.allocated,
        }
    }
}

type Chunk = [Vec<Entry>; BUCKETS];

/// A clone shares each chunk until either side changes it, as a forked child shares its pages.
#[derive(Clone, Default)]
pub struct SmallBlocks {
    chunks: Vec<(u64, Rc<Chunk>)>,
    /// Where the chunk of each number is.
    indices: HashMap<u64, u32>,
    recent: Recent,
    blocks: usize,
    /// The chunks that the last sweep left.
    swept: usize,
}

fn bucket_of(address: u64) -> usize {
    (address / BUCKET_BYTES) as usize % BUCKETS
}

impl SmallBlocks {
    /// A measure of its memory, in blocks.
    pub fn weight(&self) -> usize {
        self.blocks + self.chunks.len() * BUCKETS
    }

    #[inline]
    fn index(&mut self, address: u64) -> Option<usize> {
        let index = self.recent.get(address / CHUNK_BYTES, &self.indices)?;
        Some(index as usize)
    }

    #[cold]
    fn add_chunk(&mut self, number: u64) -> usize {
        if self.chunks.len() >= 2 * self.swept + SPARE_CHUNKS {
            (self.chunks).retain(|(_, chunk)| chunk.iter().any(|bucket| !bucket.is_empty()));
            self.indices = self.chunks.iter().map(|chunk| chunk.0).zip(0..).collect();
            (self.swept, self.recent) = (self.chunks.len(), Recent::default());
        }
        self.indices.insert(number, self.chunks.len() as u32);
        (self.chunks).push((number, Rc::new([const { Vec::new() }; BUCKETS])));
        self.chunks.len() - 1
    }

    #[inline(always)]
    pub fn insert(&mut self, block: Block) {
        let index = self.index(block.start);
        let index = index.unwrap_or_else(|| self.add_chunk(block.start / CHUNK_BYTES));
        let bucket = &mut Rc::make_mut(&mut self.chunks[index].1)[bucket_of(block.start)];
        let new = Entry {
            allocated: block.allocated,
            stack: block.stack,
            offset: (block.start % BUCKET_BYTES) as u16,
            size: block.size as u16,
        };
        // Whatever it overlaps was freed in a way that has no hook.
        let overlaps = |old: &Entry| {
            (old.offset < new.offset + new.size) & (new.offset < old.offset + old.size)
        };
        while let Some(stale) = bucket.iter().position(overlaps) {
            bucket.swap_remove(stale);
            self.blocks -= 1;
        }
        bucket.push(new);
        self.blocks += 1;
    }

    /// Removes the block at `start`, if that is no newer than `time`.
    #[inline(always)]
    pub fn remove(&mut self, start: u64, time: u64) -> Option<Block> {
        let index = self.index(start)?;
        let bucket = &mut Rc::make_mut(&mut self.chunks[index].1)[bucket_of(start)];
        let offset = (start % BUCKET_BYTES) as u16;
        let found =
            (bucket.iter()).position(|old| old.offset == offset && old.allocated <= time)?;
        self.blocks -= 1;
        Some(bucket.swap_remove(found).block(start))
    }

    /// The blocks that have `address`. If there are several, the older ones are stale.
    pub fn find(&self, address: u64) -> impl Iterator<Item = Block> + '_ {
        let buckets = (0..=MAX_SIZE / BUCKET_BYTES).filter_map(move |back| {
            let near = address.checked_sub(back * BUCKET_BYTES)?;
            let (_, chunk) = &self.chunks[*self.indices.get(&(near / CHUNK_BYTES))? as usize];
            Some((chunk[bucket_of(near)].iter()).map(move |entry| entry.block(near)))
        });
        (buckets.flatten()).filter(move |block| block.range().contains(&address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(start: u64, size: u64) -> Block {
        Block {
            start,
            size,
            stack: 0,
            allocated: 1,
        }
    }

    #[test]
    fn the_largest_block_is_found_from_the_next_chunk() {
        let (mut blocks, start) = (SmallBlocks::default(), CHUNK_BYTES - 1);
        blocks.insert(block(start, MAX_SIZE));
        let addresses = [start - 1, start, start + MAX_SIZE - 1, start + MAX_SIZE];
        assert_eq!(addresses.map(|at| blocks.find(at).count()), [0, 1, 1, 0]);
    }

    #[test]
    fn empty_chunks_do_not_pile_up() {
        let (mut blocks, kept) = (SmallBlocks::default(), 10 * CHUNK_BYTES);
        for start in (0..5 * SPARE_CHUNKS as u64).map(|number| number * CHUNK_BYTES) {
            blocks.insert(block(start, 8));
            assert!(start == kept || blocks.remove(start, 1).is_some());
        }
        assert!(blocks.chunks.len() <= SPARE_CHUNKS + 2);
        assert_eq!(blocks.remove(kept, 1), Some(block(kept, 8)));
    }
}
