// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples by instruction, and the rows of the tables of code.

use crate::counts::{is_access, Counts};
use crate::tally::Tally;
use foldhash::HashMap;
use ibs_symbols::{Address, Location, Site};
use ibs_trace::Sample;
use serde::Serialize;
use std::mem::take;

/// A function, including the code inlined into it. All of an object's code that has neither a
/// symbol nor call frame information counts as one function without a name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name.
    pub name: Option<String>,
    /// As in [`Location::object`].
    pub object: String,
    /// As [`Location::entry`], if that is known.
    pub address: Option<Address>,
    /// As [`Location::label`].
    #[serde(skip)]
    pub label: String,
    /// Its samples.
    #[serde(flatten)]
    pub counts: Counts,
}

/// A source line, or an instruction that has no line. A line of an inlined function gets one of
/// these for each place where it was inlined.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// Where it is.
    #[serde(flatten)]
    pub location: Location,
    /// Its samples.
    #[serde(flatten)]
    pub counts: Counts,
}

/// A fused branch has its compare's `site`. Only the compare's access to memory belongs there.
#[inline(always)]
fn for_each_tally(mut site: Site, sample: &Sample, mut visit: impl FnMut(Site, Tally)) {
    let mut tally = Tally::of(sample);
    if sample.fused == Some(true) {
        match is_access(sample) {
            true => visit(site.fused_branch(), tally.take_branches()),
            false => site = site.fused_branch(),
        }
    }
    visit(site, tally);
}

/// Samples by instruction.
#[derive(Default)]
pub(crate) struct Sites {
    /// The counts are large, so they are kept apart from the map and its empty buckets.
    indexes: HashMap<Site, u32>,
    counts: Vec<Counts>,
}

impl Sites {
    #[inline]
    pub fn add(&mut self, site: Site, sample: &Sample) {
        for_each_tally(site, sample, |site, tally| self.add_tally(site, tally));
    }

    #[inline(never)]
    fn add_tally(&mut self, site: Site, tally: Tally) {
        self.at(site).merge(&tally.to_counts());
    }

    #[inline]
    fn at(&mut self, site: Site) -> &mut Counts {
        let index = self.indexes.entry(site).or_insert_with(|| {
            self.counts.push(Counts::default());
            self.counts.len() as u32 - 1
        });
        &mut self.counts[*index as usize]
    }

    pub fn merge(&mut self, other: Self) {
        if self.counts.is_empty() {
            *self = other;
        } else {
            (other.iter()).for_each(|(site, counts)| self.at(site).merge(counts));
        }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// In no particular order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Site, &Counts)> {
        (self.indexes.iter()).map(|(&site, &index)| (site, &self.counts[index as usize]))
    }

    pub fn samples(&self) -> impl Iterator<Item = (Site, u64)> + '_ {
        self.iter().map(|(site, counts)| (site, counts.samples))
    }

    pub fn totals(&self) -> Counts {
        Counts::sum(&self.counts)
    }
}

/// Stands before some [`Sites`], and passes samples on to them only now and then.
#[derive(Default)]
pub(crate) struct RecentSites {
    tallies: HashMap<Site, Tally>,
    /// These are looked up in one short loop, in which the CPU can overlap the cache misses.
    queue: Vec<(Site, Tally)>,
}

impl RecentSites {
    const QUEUE_LENGTH: usize = 128;

    #[inline(always)]
    pub fn add(&mut self, site: Site, sample: &Sample, sites: &mut Sites) {
        for_each_tally(
            site,
            sample,
            #[inline(always)]
            |site, tally| self.queue.push((site, tally)),
        );
        if self.queue.len() >= Self::QUEUE_LENGTH {
            self.drain_queue(sites);
        }
    }

    #[inline(never)]
    fn drain_queue(&mut self, sites: &mut Sites) {
        for (site, more) in &self.queue {
            let tally = self.tallies.entry(*site).or_default();
            tally.merge(more);
            if tally.is_full() {
                sites.add_tally(*site, take(tally));
            }
        }
        self.queue.clear();
    }

    pub fn flush(self, sites: &mut Sites) {
        let all = self.tallies.into_iter().chain(self.queue);
        all.for_each(|(site, tally)| sites.add_tally(site, tally));
    }

    pub fn len(&self) -> usize {
        self.tallies.len()
    }
}
