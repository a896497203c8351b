// SPDX-License-Identifier: MIT OR GPL-2.0

//! Remembers the mappings that samples have hit, since the next ones mostly hit them again.

use std::ops::Range;

use ibs_trace::Sample;

use crate::history::RegionId;
use crate::site::{Code, Site};
use crate::spaces::{AddressSpaces, Neighbours, Place, SpaceId};

/// How many processes are remembered, each in the slot that its id gives.
const SLOTS: usize = 64;

/// How many mappings of one process are remembered.
const MAX_SPANS: usize = 256;

/// Addresses that lie in one mapping, or in none.
struct Span {
    addresses: Range<u64>,
    region: Option<RegionId>,
    /// The site of its first address, unless a JIT compiler may have code in it.
    site: Option<Site>,
    /// They are found at the first access to data.
    neighbours: Option<Neighbours>,
}

/// A process, for as long as its mappings stay as they are.
#[derive(Default)]
struct Process {
    space: SpaceId,
    times: Range<u64>,
    /// In order of address.
    spans: Vec<Span>,
}

/// Gives the answers of [`AddressSpaces`] faster. Each thread needs its own.
pub struct Locator<'a> {
    spaces: &'a AddressSpaces,
    processes: Box<[Process; SLOTS]>,
}

impl<'a> Locator<'a> {
    /// It remembers nothing yet.
    pub fn new(spaces: &'a AddressSpaces) -> Self {
        Self {
            spaces,
            processes: Box::new(std::array::from_fn(|_| Process::default())),
        }
    }

    /// As [`AddressSpaces::site`].
    #[inline(always)]
    pub fn site(&mut self, sample: &Sample) -> Site {
        let Some(ip) = sample.ip else {
            return Site::new(Code::Invalid);
        };
        let spaces = self.spaces;
        let (place, span) = self.find(sample, ip);
        match span.and_then(|span| Some((span.site?, span.addresses.start))) {
            Some((site, start)) => site.moved(ip - start),
            None => spaces.site_at(place),
        }
    }

    /// As [`AddressSpaces::place`].
    #[inline(always)]
    pub fn place(&mut self, sample: &Sample, address: u64) -> Place {
        let spaces = self.spaces;
        let (mut place, span) = self.find(sample, address);
        // A search from the first address of a span starts in the span below, and can differ.
        if let Some(span) = span.filter(|span| span.addresses.start < address) {
            if span.neighbours.is_none() {
                span.neighbours = Some(spaces.neighbours(place));
            }
            place.neighbours = span.neighbours;
        }
        place
    }

    #[inline(always)]
    fn find(&mut self, sample: &Sample, address: u64) -> (Place, Option<&mut Span>) {
        let mut place = Place::unmapped(sample, address);
        let Some(pid) = place.space.pid else {
            return (place, None);
        };
        let process = &mut self.processes[pid as usize % SLOTS];
        if process.space.pid != Some(pid) || !process.times.contains(&place.time) {
            (process.space, process.times) = self.spaces.unchanged_around(pid, place.time);
            process.spans.clear();
        }
        place.space = process.space;
        let mut index = (process.spans).partition_point(|span| span.addresses.end <= address);
        if (process.spans.get(index)).is_none_or(|span| address < span.addresses.start) {
            index = process.insert(index, self.spaces, place);
        }
        let span = &mut process.spans[index];
        place.region = span.region;
        (place, Some(span))
    }
}

impl Process {
    /// Gives the index that the span has got.
    #[cold]
    fn insert(&mut self, mut index: usize, spaces: &AddressSpaces, mut place: Place) -> usize {
        if self.spans.len() == MAX_SPANS {
            self.spans.clear();
            index = 0;
        }
        let addresses;
        (addresses, place.region) = spaces.span(&place);
        let to_start = addresses.start.wrapping_sub(place.address);
        let site =
            (!spaces.may_have_generated(&place)).then(|| spaces.site_at(place).moved(to_start));
        let span = Span {
            addresses,
            region: place.region,
            site,
            neighbours: None,
        };
        self.spans.insert(index, span);
        index
    }
}

#[cfg(test)]
mod tests {
    use ibs_trace::{Event, Exec, Fork, Mapping, Unmap};

    use super::*;

    #[test]
    fn every_answer_is_that_of_the_address_spaces() {
        let mut seed = 1u64;
        let mut below = |limit: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) % limit
        };
        // Two of the processes share a slot.
        let pids = [1, 2, 1 + SLOTS as i32];
        let events = (0..300).map(|index| -> Event {
            let (tsc, pid, start) = (index * 2, pids[below(3) as usize], below(60));
            let mut mapping = Mapping::default();
            (mapping.tsc, mapping.pid) = (tsc, pid);
            (mapping.start, mapping.end) = (start, start + 1 + below(6));
            mapping.path = ["", "/a", "/b"][below(3) as usize].into();
            (mapping.executable, mapping.observed) = (below(2) == 0, below(4) == 0);
            let (mut fork, mut exec, mut unmap) = <(Fork, Exec, Unmap)>::default();
            (fork.tsc, fork.pid, fork.parent) = (tsc, pid, 1);
            (exec.tsc, exec.pid) = (tsc, pid);
            (unmap.tsc, unmap.pid, unmap.start, unmap.end) = (tsc, pid, start, mapping.end);
            match below(50) {
                0 => exec.into(),
                1 | 2 => fork.into(),
                3..10 => unmap.into(),
                _ => mapping.into(),
            }
        });
        let spaces = AddressSpaces::new(events.collect());
        let (mut locator, mut sample) = (Locator::new(&spaces), Sample::default());
        let mut beside_code = 0;
        for index in 0..20_000 {
            sample.tsc = (below(100) > 0).then(|| index / 30 + below(4));
            sample.pid = (below(100) > 0).then(|| [1, 2, 2, 3, pids[2]][below(5) as usize]);
            sample.ip = (below(100) > 0).then(|| below(70));
            let address = below(71).wrapping_sub(1);
            let facts = |at: Place| (at.space, at.region, spaces.neighbours(at));
            let expected = facts(spaces.place(&sample, address));
            assert_eq!(facts(locator.place(&sample, address)), expected);
            assert_eq!(locator.site(&sample), spaces.site(&sample));
            beside_code += u32::from(expected.2.of_binary.is_some());
        }
        assert!(beside_code > 1000);
    }
}
