// SPDX-License-Identifier: MIT OR GPL-2.0

//! A lock-free ring of records that start with their own size.
//!
//! It has one producer and one consumer, and the acquire and release pairs A to D of
//! [`crate::ring`]. Its indices count words. A record never wraps: padding fills the end.
//!
//! User space may write anything to a mapped `tail` and to the words. Nothing read from them
//! reaches an index unchecked, so rubbish spoils only the stream itself.

use crate::abi::{IBS_MAX_RECORD_SIZE, IBS_MAX_STACK_RECORD_SIZE, IBS_RECORD_PAD};
use crate::ring::{pair, Atomics, Reserved, WORD};
use core::ops::Range;

/// The most words of a record that has no stack.
pub const MAX_RECORD_WORDS: usize = (IBS_MAX_RECORD_SIZE / WORD) as usize;
/// The most that a header can describe.
pub const LONGEST_RECORD_WORDS: usize = (IBS_MAX_STACK_RECORD_SIZE / WORD) as usize;

/// `struct ibs_header`, for a record of so many `words` in all.
#[inline]
pub fn header(kind: u32, misc: u16, words: usize) -> u64 {
    // CAST: No record is longer than `LONGEST_RECORD_WORDS`.
    pair(
        kind,
        u32::from(misc) | (words as u32).wrapping_mul(WORD) << 16,
    )
}

/// The arguments of [`header`].
pub fn parse_header(header: u64) -> (u32, u16, usize) {
    // CAST: These are its three members.
    let size = (header >> 48) as usize;
    (header as u32, (header >> 32) as u16, size / WORD as usize)
}

/// A view of a ring's memory.
pub struct RecordRing<'a, A: Atomics> {
    /// The next word to be written. User space cannot reach this one.
    pub head: &'a A::Index,
    /// The copy of `head` for user space.
    pub mapped_head: &'a A::Index,
    /// The next word to be read.
    pub tail: &'a A::Index,
    /// Fewer than 2^32 words.
    pub words: &'a [A::Word],
}

impl<A: Atomics> Clone for RecordRing<'_, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Atomics> Copy for RecordRing<'_, A> {}

/// Room for one record, whose header has been written.
pub struct Room<'a, A: Atomics> {
    head: &'a A::Index,
    mapped_head: &'a A::Index,
    kind: u32,
    header: &'a A::Word,
    body: &'a [A::Word],
    /// The index of the header.
    start: u32,
    next_head: u32,
    /// The words that will be in use, with this record. The consumer may have freed some since.
    /// [`RecordRing::append`] leaves this at 0.
    pub used: u32,
}

impl<A: Atomics> Reserved for Room<'_, A> {
    type Atomics = A;

    #[inline]
    fn words(&self) -> &[A::Word] {
        self.body
    }

    #[inline]
    fn is_full_size(&self) -> bool {
        true
    }
}

impl<A: Atomics> Room<'_, A> {
    /// Sets the header's `misc`, and gives back all but so many words after the header.
    #[inline]
    pub fn shorten(&mut self, misc: u16, body: usize) {
        let body = body.min(self.body.len());
        let (unused, length) = (self.body.len().wrapping_sub(body), body.wrapping_add(1));
        A::write_once(self.header, header(self.kind, misc, length));
        if unused != 0 {
            // CAST: Both are within the ring.
            self.next_head = self.start.wrapping_add(length as u32);
            self.used = self.used.saturating_sub(unused as u32);
        }
    }

    /// Gives the record to the consumer.
    #[inline]
    pub fn publish(self) {
        // (B)
        A::store_release(self.head, self.next_head);
        A::store_release(self.mapped_head, self.next_head);
    }
}

/// Whole records that are waiting to be consumed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// Their words. This is empty for padding and rubbish, which must be consumed all the same.
    pub words: Range<usize>,
    next_tail: usize,
}

impl<'a, A: Atomics> RecordRing<'a, A> {
    /// Room for a record with so many words after its header, unless the ring is full.
    #[inline(always)]
    pub fn reserve(self, kind: u32, misc: u16, body: usize) -> Option<Room<'a, A>> {
        let length = body.wrapping_add(1);
        let head = A::read_once(self.head) as usize;
        let size = self.words.len();
        // (A)
        let tail = size.min(A::load_acquire(self.tail) as usize);
        let (mut start, mut end) = (head, head.wrapping_add(length));
        let mut next_head = end;
        // The head never catches up with the tail, or the ring would look empty.
        let used = if tail > head {
            size.wrapping_sub(tail.checked_sub(end).filter(|&free| free != 0)?)
        } else if end < size {
            end.wrapping_sub(tail)
        } else if end == size && tail != 0 {
            next_head = 0;
            end.wrapping_sub(tail)
        } else if end > size && length < tail {
            let padding = header(IBS_RECORD_PAD, 0, size.wrapping_sub(head));
            A::write_once(self.words.get(head)?, padding);
            (start, end, next_head) = (0, length, length);
            size.wrapping_sub(tail).wrapping_add(length)
        } else {
            return None;
        };
        let (first, body) = self.words.get(start..end)?.get(..length)?.split_first()?;
        A::write_once(first, header(kind, misc, length));
        // CAST: All are within the ring.
        let (start, next_head, used) = (start as u32, next_head as u32, used as u32);
        Some(Room {
            head: self.head,
            mapped_head: self.mapped_head,
            kind,
            header: first,
            body,
            start,
            next_head,
            used,
        })
    }

    /// How many words can be added without reaching the ring's end, or `watermark` words in use.
    pub fn budget(self, watermark: u32) -> u32 {
        let to_end = self
            .words
            .len()
            .saturating_sub(A::read_once(self.head) as usize);
        // (A) is in `used`.
        let to_watermark = (watermark as usize).saturating_sub(self.used());
        // CAST: It is at most `watermark`.
        to_end.min(to_watermark).saturating_sub(1) as u32
    }

    /// [`Self::reserve`] within a [`Self::budget`]. This does not touch the consumer's cache line.
    #[inline(always)]
    pub fn append(self, kind: u32, body: usize) -> Option<Room<'a, A>> {
        let (head, length) = (A::read_once(self.head) as usize, body.wrapping_add(1));
        let end = head.wrapping_add(length);
        let (first, body) = self.words.get(head..end)?.split_first()?;
        A::write_once(first, header(kind, 0, length));
        Some(Room {
            head: self.head,
            mapped_head: self.mapped_head,
            kind,
            header: first,
            body,
            // CAST: Both are within the ring.
            start: head as u32,
            next_head: end as u32,
            used: 0,
        })
    }

    /// Writes a whole record, and gives [`Room::used`]. The ring must not be written meanwhile.
    pub fn push(
        self,
        kind: u32,
        misc: u16,
        body: impl Iterator<Item = u64> + Clone,
    ) -> Option<u32> {
        let room = self.reserve(kind, misc, body.clone().count())?;
        (room.body.iter().zip(body)).for_each(|(word, value)| A::write_once(word, value));
        let used = room.used;
        room.publish();
        Some(used)
    }

    fn indices(self) -> (usize, usize) {
        let within = |index: u32| Some(index as usize).filter(|&index| index < self.words.len());
        // (A)
        let tail = within(A::load_acquire(self.tail)).unwrap_or(0);
        // (C)
        (tail, within(A::load_acquire(self.head)).unwrap_or(0))
    }

    /// The words that are waiting.
    pub fn used(self) -> usize {
        let (tail, head) = self.indices();
        let wrapped = if head < tail { self.words.len() } else { 0 };
        head.wrapping_add(wrapped).wrapping_sub(tail)
    }

    /// The oldest records that lie side by side and fit in `limit` words, if there are any.
    pub fn peek(self, limit: usize) -> Option<Batch> {
        self.peek_records_of(MAX_RECORD_WORDS, limit)
    }

    /// [`Self::peek`], where a record can have as many as `longest` words.
    pub fn peek_records_of(self, longest: usize, limit: usize) -> Option<Batch> {
        let (tail, head) = self.indices();
        let last = if head < tail { self.words.len() } else { head };
        let mut end = tail;
        while end < last {
            let (kind, _, length) = parse_header(A::read_word(&self.words[end]));
            let is_whole = (1..=longest.min(last - end)).contains(&length);
            if !is_whole || kind == IBS_RECORD_PAD {
                let (words, next_tail) = (tail..end, last);
                return Some(Batch { words, next_tail });
            }
            if end + length - tail > limit {
                break;
            }
            end += length;
        }
        let (words, next_tail) = (tail..end, end);
        (end != tail).then_some(Batch { words, next_tail })
    }

    /// Gives the words of `batch` back to the producer.
    pub fn consume(self, batch: &Batch) {
        // (D)
        A::store_release(self.tail, (batch.next_tail % self.words.len()) as u32);
    }
}
