// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples by instruction, and the rows of the tables of code.

use crate::counts::{is_access, Counts};
use foldhash::HashMap;
use ibs_symbols::{Address, Location, Site};
use ibs_trace::Sample;
use serde::Serialize;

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

/// Samples by instruction.
#[derive(Default)]
pub(crate) struct Sites {
    /// The counts are large, so they are kept apart from the map and its empty buckets.
    indexes: HashMap<Site, u32>,
    counts: Vec<Counts>,
}

impl Sites {
    /// A fused branch has its compare's `site`. Only the compare's access to memory belongs there.
    #[inline]
    pub fn add(&mut self, site: Site, sample: &Sample) {
        if sample.fused != Some(true) {
            self.at(site).add(sample);
        } else if is_access(sample) {
            let mut compare = *sample;
            self.at(site.fused_branch())
                .add_branch(compare.branch.take());
            self.at(site).add(&compare);
        } else {
            self.at(site.fused_branch()).add(sample);
        }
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
