// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads a ring's records. Any word can be false, and can change between two reads.

use std::array;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::clock::Clock;
use crate::shared::Ring;

/// As `enum kind`.
pub mod kind {
    pub const START: u8 = 1;
    pub const FORK: u8 = 2;
    pub const CHILD: u8 = 3;
    pub const BINARY: u8 = 4;
    pub const STACK: u8 = 5;
    pub const MALLOC: u8 = 6;
    pub const MMAP: u8 = 7;
    pub const POOL_ALLOC: u8 = 8;
    pub const FREE: u8 = 9;
    pub const MUNMAP: u8 = 10;
    pub const POOL_FREE: u8 = 11;
}

/// The words before a record's own, and the most that it has in all.
const HEADER_WORDS: u64 = 2;
const MAX_WORDS: u64 = 1024;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u8,
    pub pid: i32,
    /// On the samples' clock.
    pub time: u64,
    /// How many words follow the header.
    pub len: u64,
    data: &'a [std::sync::atomic::AtomicU64],
    position: u64,
}

impl Record<'_> {
    #[inline]
    pub fn word(&self, index: u64) -> Option<u64> {
        let position = self.position.wrapping_add(index) as usize;
        (index < self.len).then(|| self.data[position & (self.data.len() - 1)].load(Relaxed))
    }

    /// The bytes of its words from `first` on.
    pub fn bytes(&self, first: u64) -> impl Iterator<Item = u8> + '_ {
        let words = (first..self.len).filter_map(|index| self.word(index));
        words.flat_map(u64::to_le_bytes)
    }

    /// The same, up to a zero.
    pub fn text(&self, first: u64) -> Vec<u8> {
        self.bytes(first).take_while(|&byte| byte != 0).collect()
    }
}

/// The records that a ring had at one moment.
pub struct Cursor<'a> {
    ring: Ring<'a>,
    pub clock: Clock,
    /// The recorder's own copy of the ring's tail.
    tail: &'a mut u64,
    head: u64,
    /// No record can be newer than this.
    now: u64,
    /// It met something that no tracker writes, and has skipped the rest.
    pub is_damaged: bool,
}

impl<'a> Cursor<'a> {
    /// `None` if the ring is empty. `skew` is how far the clocks of two CPUs might differ.
    pub fn new(ring: Ring<'a>, tail: &'a mut u64, clock: Clock, skew: u64) -> Option<Self> {
        let head = ring.head.load(Acquire);
        if head == *tail {
            ring.tail.store(head, Release);
            return None;
        }
        Some(Self {
            ring,
            clock,
            tail,
            head,
            now: clock.now().saturating_add(skew),
            is_damaged: false,
        })
    }

    pub fn peek(&mut self) -> Option<Record<'a>> {
        let (data, tail) = (self.ring.data, *self.tail);
        let queued = self.head.wrapping_sub(tail);
        if queued == 0 {
            return None;
        }
        let word = |index| data[tail.wrapping_add(index) as usize & (data.len() - 1)].load(Relaxed);
        let (header, time) = (word(0), self.clock.convert(word(1)));
        let words = (header as u32 >> 8).into();
        let fits = (HEADER_WORDS..=queued.min(MAX_WORDS)).contains(&words);
        if !fits || queued > data.len() as u64 || time > self.now {
            (*self.tail, self.is_damaged) = (self.head, true);
            return None;
        }
        Some(Record {
            kind: header as u8,
            pid: (header >> 32) as i32,
            time,
            len: words - HEADER_WORDS,
            data,
            position: tail.wrapping_add(HEADER_WORDS),
        })
    }

    /// The time and words of the next record, if it has this kind, process and length and is older than
    /// `end`. For the usual records this is much quicker than [`Self::peek`], which must have been called.
    #[inline(always)]
    pub fn peek_if<const LEN: usize>(
        &self,
        kind: u8,
        pid: i32,
        end: u64,
    ) -> Option<(u64, [u64; LEN])> {
        let (data, tail, words) = (self.ring.data, *self.tail, HEADER_WORDS + LEN as u64);
        let word = |index| data[tail.wrapping_add(index) as usize & (data.len() - 1)].load(Relaxed);
        let header = (pid as u64) << 32 | words << 8 | u64::from(kind);
        if self.head.wrapping_sub(tail) < words || word(0) != header {
            return None;
        }
        let time = self.clock.convert(word(1));
        (time < end).then(|| {
            (
                time,
                array::from_fn(|index| word(HEADER_WORDS + index as u64)),
            )
        })
    }

    /// Moves past the next record, which has `len` words of its own.
    #[inline(always)]
    pub fn skip(&mut self, len: u64) {
        *self.tail = self.tail.wrapping_add(HEADER_WORDS + len);
    }
}

impl Drop for Cursor<'_> {
    /// Gives the room back.
    fn drop(&mut self) {
        self.ring.tail.store(*self.tail, Release);
    }
}
