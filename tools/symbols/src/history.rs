// SPDX-License-Identifier: MIT OR GPL-2.0

//! The changes that one process made to its address space.
//!
//! A *version* is the number of changes so far. Each range of addresses is stored once, with the
//! versions in which it held one thing, so a change costs the same however long the history is.

use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Identifies a region of some process's address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegionId(pub(crate) u32);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Content {
    /// Whatever was there when the process was forked.
    #[default]
    Inherited,
    Set(Option<RegionId>),
}

/// A range of addresses during some versions.
#[derive(Clone)]
pub(crate) struct Span {
    pub addresses: Range<u64>,
    pub content: Content,
    /// What came next, if that was found by a scan of `/proc/PID/maps` and so can be older.
    pub observed_next: Option<RegionId>,
    since: u32,
}

#[derive(Default)]
pub(crate) struct History {
    /// When each change was made.
    times: Vec<u64>,
    /// The spans of the last version, by their first address, and since when they are there.
    current: BTreeMap<u64, (u64, Content, u32)>,
    /// An interval tree of the spans that have been replaced, in order of time. Each is listed under
    /// the smallest aligned block that holds it. All in one list cross the middle of that block, so
    /// only one of them existed at a time.
    past: HashMap<Block, Vec<Span>>,
    /// A bit for each order that a block in `past` has.
    orders: u128,
}

/// The base-2 logarithm of its size, and its number.
type Block = (u32, u64);

fn block(order: u32, address: u64) -> Block {
    (order, address.checked_shr(order).unwrap_or(0))
}

impl History {
    pub fn latest(&self) -> u32 {
        self.times.len() as u32
    }

    #[inline]
    pub fn version(&self, time: u64) -> u32 {
        self.times.partition_point(|&change| change <= time) as u32
    }

    /// The times that have the version of `time`.
    pub fn unchanged_around(&self, time: u64) -> Range<u64> {
        let (past, future) = self.times.split_at(self.version(time) as usize);
        *past.last().unwrap_or(&0)..*future.first().unwrap_or(&u64::MAX)
    }

    /// From `time` on, `range` holds `region`. Calls must come in order of time.
    pub fn set(&mut self, range: Range<u64>, time: u64, region: Option<RegionId>, observed: bool) {
        let (content, first) = (Content::Set(region), self.current_at(range.start));
        if first.content == content && range.end <= first.addresses.end {
            return;
        }
        self.times.push(time);
        let mut start = range.start;
        while start < range.end {
            let mut old = self.current_at(start);
            let (end, whole) = (old.addresses.end.min(range.end), old.addresses);
            self.current.remove(&whole.start);
            for rest in [whole.start..start, end..whole.end] {
                self.insert(rest, old.content, old.since);
            }
            (old.addresses, old.observed_next) = (start..end, region.filter(|_| observed));
            self.retire(old);
            start = end;
        }
        self.insert(range, content, self.latest());
    }

    fn insert(&mut self, range: Range<u64>, content: Content, since: u32) {
        if !range.is_empty() {
            (self.current).insert(range.start, (range.end, content, since));
        }
    }

    fn retire(&mut self, span: Span) {
        let Range { start, end } = span.addresses;
        let order = u64::BITS - (start ^ (end - 1)).leading_zeros();
        self.orders |= 1 << order;
        let list = self.past.entry(block(order, start));
        list.or_insert_with(|| Vec::with_capacity(1)).push(span);
    }

    #[inline]
    fn current_at(&self, address: u64) -> Span {
        let found = self.current.range(..=address).next_back();
        let (&start, &(end, content, since)) =
            found.unwrap_or((&0, &(u64::MAX, Content::Inherited, 0)));
        Span {
            addresses: start..end,
            content,
            observed_next: None,
            since,
        }
    }

    /// The span that had `address` in `version`. No span has the very last address.
    #[inline]
    pub fn at(&self, address: u64, version: u32) -> Option<Span> {
        let current = self.current_at(address);
        match current.since <= version {
            true => (address < current.addresses.end).then_some(current),
            false => self.past_at(address, version).cloned(),
        }
    }

    fn past_at(&self, address: u64, version: u32) -> Option<&Span> {
        let left =
            std::iter::successors(Some(self.orders), |bits| Some(bits & bits.checked_sub(1)?));
        let orders = left.take_while(|&bits| bits != 0).map(u128::trailing_zeros);
        let lists = orders.filter_map(|order| self.past.get(&block(order, address)));
        let begun =
            lists.filter_map(|all| all[..all.partition_point(|s| s.since <= version)].last());
        // Each address is in some span at all times, so the one that began last had not yet ended.
        let spans = begun.filter(|span| span.addresses.contains(&address));
        spans.max_by_key(|span| span.since)
    }

    #[cfg(test)]
    pub fn spans(&self) -> usize {
        self.current.len() + self.past.values().map(Vec::len).sum::<usize>()
    }
}
