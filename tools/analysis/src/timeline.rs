// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples over time, and the phases that they show.

mod bins;
mod phases;

use ibs_symbols::Symbolizer;
use serde::Serialize;

use crate::activity::Activity;

pub(crate) use bins::{Bins, Draw};
pub use phases::{Phase, PhaseFunction};

/// A timeline has at most about so many slices, which fit a terminal.
const SLICES: u64 = 40;

/// The time from the first sample to the last. Times are in nanoseconds since recording began.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// The length of a slice: 1, 2 or 5 times a power of ten.
    pub slice_ns: u64,
    /// Every slice, in order.
    pub slices: Vec<Slice>,
    /// The same time, divided where the functions or their latency change.
    pub phases: Vec<Phase>,
}

/// One of the equal parts of a [`Timeline`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Slice {
    /// When it starts.
    pub start_ns: u64,
    /// Its samples.
    #[serde(flatten)]
    pub activity: Activity,
}

impl Timeline {
    /// There is none if no sample has a time.
    pub(crate) fn new(bins: Bins, symbols: &mut Symbolizer) -> Option<Self> {
        let factor = [1, 2].into_iter().find(|f| bins.span() <= f * SLICES);
        let bins = bins.widened(factor.unwrap_or(5));
        let all = bins.in_order()?;
        let slices = all.iter().map(|&(start_ns, bin)| Slice {
            start_ns,
            activity: bin.map(|bin| bin.activity).unwrap_or_default(),
        });
        Some(Self {
            slice_ns: bins.width_ns,
            slices: slices.collect(),
            phases: phases::find(&all, bins.width_ns, symbols),
        })
    }
}
