// SPDX-License-Identifier: MIT OR GPL-2.0

//! The mappings of all address spaces. A forked one keeps only its own changes, and refers to its
//! parent's for the rest.

use crate::history::{Content, History, RegionId};
use std::iter::successors;
use std::ops::Range;

/// How many spans [`View::below`] and [`View::above`] search. A binary has about five.
const NEIGHBOURS: usize = 16;

/// How many spans [`View::within`] searches.
const MAX_OVERLAPPED: usize = 64;

/// After so many generations that have each changed their mappings, a process gets a copy of what it
/// inherited. That bounds the time of a lookup.
const MAX_ANCESTORS: usize = 32;

/// Identifies the mappings of one address space.
#[derive(Clone, Copy)]
pub(crate) struct LayoutId(u32);

/// A layout, and a version of its history.
type Version = (LayoutId, u32);

struct Layout {
    own: History,
    inherited: Option<Version>,
}

#[derive(Default)]
pub(crate) struct Layouts(Vec<Layout>);

impl Layouts {
    #[inline]
    fn get(&self, id: LayoutId) -> &Layout {
        &self.0[id.0 as usize]
    }

    fn add(&mut self, own: History, inherited: Option<Version>) -> LayoutId {
        self.0.push(Layout { own, inherited });
        LayoutId(self.0.len() as u32 - 1)
    }

    pub fn empty(&mut self) -> LayoutId {
        self.add(History::default(), None)
    }

    /// The layout of a child that `parent` forks now.
    pub fn fork(&mut self, parent: LayoutId) -> LayoutId {
        let first = self.get(parent).inherited;
        let ancestors = successors(first, |&(id, _)| self.get(id).inherited).count();
        if let Some(version) = first.filter(|_| ancestors >= MAX_ANCESTORS) {
            self.0[parent.0 as usize].inherited = Some(self.copy(version));
        }
        let inherited = match self.get(parent).own.latest() {
            0 => self.get(parent).inherited,
            latest => Some((parent, latest)),
        };
        self.add(History::default(), inherited)
    }

    fn copy(&mut self, version: Version) -> Version {
        let (layouts, mut own) = (&*self, History::default());
        for (range, region) in (View { layouts, version }).upwards(0) {
            own.set(range, 0, region, false);
        }
        let latest = own.latest();
        (self.add(own, None), latest)
    }

    /// Changes to it must come in order of time.
    pub fn history_mut(&mut self, id: LayoutId) -> &mut History {
        &mut self.0[id.0 as usize].own
    }

    /// The times at which `id` has the mappings that it has at `time`.
    pub fn unchanged_around(&self, id: LayoutId, time: u64) -> Range<u64> {
        self.get(id).own.unchanged_around(time)
    }

    #[inline]
    pub fn view(&self, id: LayoutId, time: u64) -> View<'_> {
        View {
            layouts: self,
            version: (id, self.get(id).own.version(time)),
        }
    }
}

/// An address space at one time.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    layouts: &'a Layouts,
    version: Version,
}

type Span = (Range<u64>, Option<RegionId>);

impl<'a> View<'a> {
    /// What is at `address` and around it, and what a later scan of the process found there.
    #[inline]
    fn find(self, address: u64) -> Option<(Span, Option<RegionId>)> {
        let mut layout = self.layouts.get(self.version.0);
        let own = layout.own.at(address, self.version.1)?;
        let (mut range, mut content) = (own.addresses, own.content);
        while let (Content::Inherited, Some((id, version))) = (content, layout.inherited) {
            layout = self.layouts.get(id);
            let span = layout.own.at(address, version)?;
            range = range.start.max(span.addresses.start)..range.end.min(span.addresses.end);
            content = span.content;
        }
        let region = match content {
            Content::Set(region) => region,
            Content::Inherited => None,
        };
        Some(((range, region), own.observed_next))
    }

    #[inline]
    pub fn span(self, address: u64) -> Option<Span> {
        let ((range, region), observed) = self.find(address)?;
        Some((range, region.or(observed)))
    }

    #[inline]
    pub fn at(self, address: u64) -> Option<RegionId> {
        self.span(address)?.1
    }

    /// The spans from `address` on, without what was only observed later.
    fn upwards(self, mut address: u64) -> impl Iterator<Item = Span> + 'a {
        std::iter::from_fn(move || {
            let ((range, region), _) = self.find(address)?;
            let start = std::mem::replace(&mut address, range.end);
            Some((start..range.end, region))
        })
    }

    pub fn within(self, range: Range<u64>) -> Vec<RegionId> {
        let spans = self.upwards(range.start).take(MAX_OVERLAPPED);
        let spans = spans.take_while(|span| span.0.start < range.end);
        spans.filter_map(|span| span.1).collect()
    }

    /// The regions just below `address`, the nearest first.
    pub fn below(self, mut address: u64) -> impl Iterator<Item = RegionId> + 'a {
        let spans = std::iter::from_fn(move || {
            let (range, region) = self.span(address.checked_sub(1)?)?;
            address = range.start;
            Some(region)
        });
        spans.take(NEIGHBOURS).flatten()
    }

    /// The regions that start at `address` or just above it.
    pub fn above(self, address: u64) -> impl Iterator<Item = RegionId> + 'a {
        let mut next = address;
        let spans = std::iter::from_fn(move || {
            let (range, region) = self.span(next)?;
            next = range.end;
            Some(region.filter(|_| range.start >= address))
        });
        spans.take(NEIGHBOURS).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::{Layouts, RegionId, MAX_ANCESTORS};

    fn id(number: u32) -> Option<RegionId> {
        Some(RegionId(number))
    }

    fn spans(layouts: &Layouts) -> usize {
        layouts.0.iter().map(|layout| layout.own.spans()).sum()
    }

    #[test]
    fn an_observed_mapping_reaches_back_to_the_last_unmap_but_not_into_a_child() {
        let mut layouts = Layouts::default();
        let parent = layouts.empty();
        (layouts.history_mut(parent)).set(0x1000..0x2000, 10, id(1), true);
        (layouts.history_mut(parent)).set(0x1000..0x2000, 20, None, false);
        let child = layouts.fork(parent);
        (layouts.history_mut(parent)).set(0x1000..0x2000, 30, id(2), true);
        let regions = [5, 19, 25].map(|time| layouts.view(parent, time).at(0x1000));
        assert_eq!(regions, [id(1), id(1), id(2)]);
        assert_eq!(layouts.view(child, 40).at(0x1000), None);
    }

    #[test]
    fn every_version_equals_a_plain_copy() {
        const SIZE: usize = 40;
        let mut seed = 1u64;
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) as usize % limit
        };
        let mut layouts = Layouts::default();
        let (mut processes, mut copies) = (vec![(layouts.empty(), [None; SIZE])], Vec::new());
        for time in 0..100 * MAX_ANCESTORS as u64 {
            // Mostly the youngest acts, so that the family gets many generations.
            let index = processes.len() - 1 - below(processes.len().min(2)) * below(2);
            let (layout, plain) = &mut processes[index];
            let start = below(SIZE);
            let (longest, region) = (1 + below(SIZE - start), id(below(5) as u32));
            let end = start + 1 + below(longest);
            let region = region.filter(|region| region.0 > 0);
            (layouts.history_mut(*layout)).set(start as u64..end as u64, time, region, false);
            plain[start..end].fill(region);
            copies.push((*layout, time, *plain));
            if below(10) == 0 {
                let child = (layouts.fork(*layout), *plain);
                processes.push(child);
            }
        }
        assert!(layouts.0.len() > processes.len(), "some were copied");
        for (layout, time, plain) in copies {
            let view = layouts.view(layout, time);
            assert_eq!(std::array::from_fn(|at| view.at(at as u64)), plain);
            assert_eq!(view.at(u64::MAX), None);
            let (low, high) = plain.split_at(8);
            assert_eq!(view.below(8).next(), low.iter().flatten().last().copied());
            assert_eq!(view.within(8..99).last(), high.iter().flatten().last());
        }
    }

    #[test]
    fn a_change_costs_a_few_spans_whatever_came_before() {
        let mut layouts = Layouts::default();
        let parent = layouts.empty();
        let mut changes = 0;
        let mut set = |layouts: &mut Layouts, layout, range, region| {
            (layouts.history_mut(layout)).set(range, changes, region, false);
            changes += 1;
            assert!(changes % 100 != 0 || spans(layouts) <= 4 * changes as usize);
        };
        for n in 1..=1000 {
            // A heap that grows, files that take turns in one hole, and mappings side by side.
            set(&mut layouts, parent, 0..n, id(0));
            set(
                &mut layouts,
                parent,
                5000 + n * 37 % 1009..7000,
                id(n as u32),
            );
            set(&mut layouts, parent, 9000 + 2 * n..9001 + 2 * n, id(1));
            let child = layouts.fork(parent);
            set(&mut layouts, child, 0..20000, None);
        }
    }
}
