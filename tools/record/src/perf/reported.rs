// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the trace says that a process has mapped, so that a scan can find what perf has left out.

use std::ops::Range;
use std::path::Path;

use ibs_trace::Mapping;
use rpds::RedBlackTreeMapSync;

pub const HEAP: &str = "[heap]";

/// Ranges that do not overlap, by their first address. A forked process shares its parent's nodes.
#[derive(Clone, Default)]
pub struct Reported(RedBlackTreeMapSync<u64, Span>);

#[derive(Clone, Copy)]
struct Span {
    end: u64,
    /// When it was reported.
    tsc: u64,
    backing: Backing,
}

#[derive(Clone, Copy, PartialEq)]
enum Backing {
    Anonymous,
    Heap,
    /// A file, and the address that its first byte would have. Paths and inodes cannot be compared:
    /// perf and procfs give different ones after a rename, in a container, and on overlayfs.
    File(u64),
}

impl Backing {
    fn of(mapping: &Mapping) -> Self {
        // perf gives either a file's inode or its build id.
        match mapping.inode != 0 || !mapping.build_id.is_empty() {
            true => Self::File(mapping.start.wrapping_sub(mapping.offset)),
            false if mapping.path == Path::new(HEAP) => Self::Heap,
            false => Self::Anonymous,
        }
    }

    fn is_file(self) -> bool {
        matches!(self, Self::File(_))
    }
}

/// What the trace has at the addresses of a mapping that a scan has found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InTrace {
    /// That mapping, or one that was made after the scan began.
    Same,
    /// Not all of it. Or anonymous memory of other bounds, or that is not yet known as the heap.
    Incomplete,
    /// Something else, at some of them.
    Stale,
}

impl Reported {
    pub fn compare(&self, found: &Mapping) -> InTrace {
        let (range, backing) = (found.start..found.end, Backing::of(found));
        let mut missing = range.end - range.start;
        for (start, span) in self.overlapping(range.clone()) {
            let is_same = match backing.is_file() || span.backing.is_file() {
                _ if span.tsc >= found.tsc => true,
                true if span.backing != backing => return InTrace::Stale,
                true => true,
                false => span.backing == backing && (start..span.end) == range,
            };
            if is_same {
                missing -= span.end.min(range.end) - start.max(range.start);
            }
        }
        match missing {
            0 => InTrace::Same,
            _ => InTrace::Incomplete,
        }
    }

    pub fn map(&mut self, mapping: &Mapping) {
        let backing = Backing::of(mapping);
        self.set(mapping.start..mapping.end, mapping.tsc, Some(backing));
    }

    /// Says whether that has removed anything. The `range` must not be empty.
    pub fn unmap(&mut self, range: Range<u64>, tsc: u64) -> bool {
        let was_mapped = self
            .overlapping(range.clone())
            .any(|(_, span)| span.tsc <= tsc);
        self.set(range, tsc, None);
        was_mapped
    }

    /// Replaces only what is older than `tsc`, since a process runs on while it is scanned.
    fn set(&mut self, range: Range<u64>, tsc: u64, backing: Option<Backing>) {
        let new = |end| backing.map(|backing| Span { end, tsc, backing });
        let mut end = range.end;
        for (start, old) in Vec::from_iter(self.overlapping(range.clone())) {
            if old.tsc > tsc {
                self.insert(old.end, new(end));
                end = start;
            } else {
                self.0.remove_mut(&start);
                self.insert(range.end, Some(old));
                let end = range.start;
                self.insert(start, Some(Span { end, ..old }));
            }
        }
        self.insert(range.start, new(end));
    }

    fn insert(&mut self, start: u64, span: Option<Span>) {
        if let Some(span) = span.filter(|span| start < span.end) {
            self.0.insert_mut(start, span);
        }
    }

    /// The highest comes first.
    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Span)> + '_ {
        (self.0.range(..range.end).rev())
            .map(|(&start, &span)| (start, span))
            .take_while(move |(_, span)| span.end > range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file whose first byte is at `base`, or anonymous memory.
    fn mapping(range: Range<u64>, tsc: u64, base: Option<u64>) -> Mapping {
        let mut mapping = Mapping::default();
        (mapping.start, mapping.end, mapping.tsc) = (range.start, range.end, tsc);
        if let Some(base) = base {
            (mapping.inode, mapping.offset) = (7, range.start.wrapping_sub(base));
        }
        mapping
    }

    #[test]
    fn a_scan_is_compared_with_what_was_reported_before_it() {
        let mut reported = Reported::default();
        let mut library = mapping(10..20, 5, Some(10));
        (library.inode, library.build_id) = (0, vec![1]);
        reported.map(&library);
        reported.map(&mapping(16..20, 6, None));
        for (range, tsc, base, expected) in [
            (12..16, 9, Some(10), InTrace::Same),
            (16..20, 9, None, InTrace::Same),
            (8..16, 9, Some(10), InTrace::Incomplete),
            (20..30, 9, None, InTrace::Incomplete),
            (17..20, 9, None, InTrace::Incomplete),
            (12..16, 9, Some(12), InTrace::Stale),
            (15..30, 9, None, InTrace::Stale),
            (10..20, 9, Some(10), InTrace::Stale),
            (10..20, 6, Some(10), InTrace::Same),
        ] {
            let found = reported.compare(&mapping(range.clone(), tsc, base));
            assert_eq!(found, expected, "{range:?} at {tsc}");
        }
    }

    #[test]
    fn the_latest_mapping_of_an_address_stays_in_whatever_order_they_come() {
        let ranges = || (0..5).flat_map(|start| (start + 1..=5).map(move |end| start..end));
        let pairs = || ranges().flat_map(|a| ranges().map(move |b| [a.clone(), b]));
        for (third, [first, second]) in ranges().flat_map(|c| pairs().map(move |p| (c.clone(), p)))
        {
            let all = [first, second, third];
            for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
                let mut reported = Reported::default();
                for tsc in order {
                    reported.map(&mapping(all[tsc as usize].clone(), tsc, Some(tsc)));
                }
                for address in 0..5 {
                    let latest = all.iter().rposition(|range| range.contains(&address));
                    let spans = reported.overlapping(address..address + 1);
                    let times = Vec::from_iter(spans.map(|(_, span)| span.tsc as usize));
                    assert_eq!(times, Vec::from_iter(latest), "{all:?} in {order:?}");
                }
            }
        }
    }
}
