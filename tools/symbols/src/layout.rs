// SPDX-License-Identifier: MIT OR GPL-2.0

//! The history of one address space.

use std::collections::BTreeMap;
use std::ops::Range;

/// Identifies a region of some process's address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegionId(pub(crate) u32);

/// How many spans [`Layout::below`] and [`Layout::above`] search. A binary has about five.
const NEIGHBOURS: usize = 16;

#[derive(Clone, Copy)]
struct Change {
    time: u64,
    region: Option<RegionId>,
    /// It was found by a scan of `/proc/PID/maps`, and so can be older than `time`.
    observed: bool,
}

/// What a span of addresses has held, in order of time.
#[derive(Clone, Default)]
struct History(Vec<Change>);

impl History {
    fn now(&self) -> Option<RegionId> {
        self.0.last()?.region
    }

    #[inline]
    fn at(&self, time: u64) -> Option<RegionId> {
        let (past, future) = self.0.split_at(self.0.partition_point(|c| c.time <= time));
        let not_yet_seen = || future.first().filter(|next| next.observed)?.region;
        past.last()
            .and_then(|change| change.region)
            .or_else(not_yet_seen)
    }
}

/// Spans by their first address. Each reaches to the next.
#[derive(Clone, Default)]
pub(crate) struct Layout(BTreeMap<u64, History>);

impl Layout {
    /// From `time` on, `range` holds `region`. Calls must come in order of time.
    pub fn set(&mut self, range: Range<u64>, time: u64, region: Option<RegionId>, observed: bool) {
        self.split(range.start);
        self.split(range.end);
        for (_, history) in self.0.range_mut(range) {
            if history.now() != region {
                history.0.push(Change {
                    time,
                    region,
                    observed,
                });
            }
        }
    }

    fn split(&mut self, address: u64) {
        if !self.0.contains_key(&address) {
            let history = self.span(address).cloned().unwrap_or_default();
            self.0.insert(address, history);
        }
    }

    #[inline]
    fn span(&self, address: u64) -> Option<&History> {
        Some(self.0.range(..=address).next_back()?.1)
    }

    /// The layout of a child that is forked now: the current mappings, without their history.
    pub fn inherited(&self) -> Self {
        let mut spans: Vec<_> = self
            .0
            .iter()
            .map(|(&start, span)| (start, span.now()))
            .collect();
        spans.dedup_by_key(|&mut (_, region)| region);
        let history = |region| {
            History(vec![Change {
                time: 0,
                region,
                observed: false,
            }])
        };
        Self(
            spans
                .into_iter()
                .map(|(start, region)| (start, history(region)))
                .collect(),
        )
    }

    pub fn now_within(&self, range: Range<u64>) -> Vec<RegionId> {
        let spans = self
            .span(range.start)
            .into_iter()
            .chain(self.0.range(range).map(|s| s.1));
        spans.filter_map(History::now).collect()
    }

    #[inline]
    pub fn at(&self, address: u64, time: u64) -> Option<RegionId> {
        self.span(address)?.at(time)
    }

    /// The regions just below `address`, the nearest first.
    pub fn below(&self, address: u64, time: u64) -> impl Iterator<Item = RegionId> + '_ {
        let spans = self.0.range(..address).rev().take(NEIGHBOURS);
        spans.filter_map(move |(_, history)| history.at(time))
    }

    /// The regions from `address` on.
    pub fn above(&self, address: u64, time: u64) -> impl Iterator<Item = RegionId> + '_ {
        let spans = self.0.range(address..).take(NEIGHBOURS);
        spans.filter_map(move |(_, history)| history.at(time))
    }
}

#[cfg(test)]
mod tests {
    use super::{Layout, RegionId};

    fn id(number: u32) -> Option<RegionId> {
        Some(RegionId(number))
    }

    #[test]
    fn a_mapping_replaces_only_what_it_overlaps_and_only_from_its_time() {
        let mut layout = Layout::default();
        layout.set(0x1000..0x4000, 10, id(1), false);
        layout.set(0x2000..0x3000, 20, id(2), false);
        layout.set(0x1000..0x2800, 30, None, false);
        let row =
            |time| [0xfff, 0x1000, 0x2000, 0x2800, 0x3000, 0x4000].map(|a| layout.at(a, time));
        assert_eq!(row(9), [None; 6]);
        assert_eq!(row(10), [None, id(1), id(1), id(1), id(1), None]);
        assert_eq!(row(29), [None, id(1), id(2), id(2), id(1), None]);
        assert_eq!(row(30), [None, None, None, id(2), id(1), None]);
    }

    #[test]
    fn an_observed_mapping_reaches_back_to_the_last_unmap() {
        let mut layout = Layout::default();
        layout.set(0x1000..0x2000, 10, id(1), true);
        layout.set(0x1000..0x2000, 20, None, false);
        layout.set(0x1000..0x2000, 30, id(2), true);
        let regions = [5, 19, 25].map(|time| layout.at(0x1000, time));
        assert_eq!(regions, [id(1), id(1), id(2)]);
    }
}
