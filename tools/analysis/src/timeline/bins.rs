// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums by time, in bounded memory. The result does not depend on the order of the samples.

use std::collections::{BTreeMap, BinaryHeap};
use std::hash::BuildHasher;
use std::mem::take;
use std::ops::Range;

use foldhash::quality::FixedState;
use ibs_symbols::Site;
use ibs_trace::Sample;

use crate::activity::Activity;

/// Bins become ten times as wide when the samples span more than so many.
const BINS: u64 = 200;

/// How many samples a bin keeps, to tell its functions from.
const DRAWS: usize = 256;

/// A sample's instruction, with a pseudo-random number. Those with the least numbers are a fair draw
/// of a bin's samples, and the least of two such draws are a fair draw of both.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Draw {
    pub hash: u64,
    pub site: Site,
}

impl Draw {
    #[inline(always)]
    pub fn new(sample: &Sample, site: Site) -> Self {
        let key = (sample.tsc.unwrap_or(0), sample.cpu.unwrap_or(0));
        Self {
            hash: FixedState::default().hash_one(key),
            site,
        }
    }
}

#[derive(Default)]
pub(super) struct Bin {
    pub activity: Activity,
    pub draws: BinaryHeap<Draw>,
}

impl Bin {
    fn draw(&mut self, draw: Draw) {
        self.draws.push(draw);
        if self.draws.len() > DRAWS {
            self.draws.pop();
        }
    }

    fn threshold(&self) -> u64 {
        let greatest = self.draws.peek().filter(|_| self.draws.len() == DRAWS);
        greatest.map_or(u64::MAX, |draw| draw.hash)
    }

    fn merge(&mut self, other: Self) {
        self.activity.merge(&other.activity);
        other.draws.into_iter().for_each(|draw| self.draw(draw));
    }
}

pub(crate) struct Bins {
    pub(super) width_ns: u64,
    /// By their start, divided by the width.
    bins: BTreeMap<u64, Bin>,
}

impl Default for Bins {
    fn default() -> Self {
        Self {
            width_ns: 1000,
            bins: BTreeMap::new(),
        }
    }
}

impl Bins {
    fn at(&mut self, time: u64) -> &mut Bin {
        self.bins.entry(time / self.width_ns).or_default()
    }

    /// Makes room for `time`. Gives the times of its bin, and the greatest hash that the bin takes.
    pub fn open(&mut self, time: u64) -> (Range<u64>, u64) {
        self.at(time);
        self.limit();
        let start = time - time % self.width_ns;
        (start..start + self.width_ns, self.at(time).threshold())
    }

    /// Gives the greatest hash that the bin still takes.
    pub fn draw(&mut self, time: u64, draw: Draw) -> u64 {
        let bin = self.at(time);
        bin.draw(draw);
        bin.threshold()
    }

    pub fn add(&mut self, time: u64, activity: &Activity) {
        self.at(time).activity.merge(activity);
    }

    pub fn merge(&mut self, other: Self) {
        let factor = other.width_ns / self.width_ns;
        *self = take(self).widened(factor.max(1));
        for (index, bin) in other.bins {
            self.at(index * other.width_ns).merge(bin);
        }
        self.limit();
    }

    fn limit(&mut self) {
        while self.span() > BINS {
            *self = take(self).widened(10);
        }
    }

    /// The number of bins from the first to the last.
    pub(super) fn span(&self) -> u64 {
        let ends = self.bins.keys().next().zip(self.bins.keys().next_back());
        ends.map_or(0, |(first, last)| last - first + 1)
    }

    pub(super) fn widened(self, factor: u64) -> Self {
        if factor == 1 {
            return self;
        }
        let mut wider = Self {
            width_ns: self.width_ns * factor,
            bins: BTreeMap::new(),
        };
        for (index, bin) in self.bins {
            wider.at(index * self.width_ns).merge(bin);
        }
        wider
    }

    /// The start of each bin from the first to the last, and the bin unless it is empty.
    pub(super) fn in_order(&self) -> Option<Vec<(u64, Option<&Bin>)>> {
        let first = *self.bins.keys().next()?;
        let bin = |index| (index * self.width_ns, self.bins.get(&index));
        Some((first..first + self.span()).map(bin).collect())
    }
}
