// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a selection kept.

use ibs_trace::Engine;
use serde::Serialize;

/// What the filters of a [`Selection`](crate::Selection) did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Selected {
    /// The filters, in words.
    pub filters: Vec<String>,
    /// Each engine that has samples in the file.
    pub samplers: Vec<SelectedSamples>,
    /// A sentence for each value that no sample has, which says what the samples do have. If
    /// nothing was kept, there is at least one.
    pub unmatched: Vec<String>,
    /// The filters can drop some accesses to a piece of data and keep others of the same time.
    #[serde(skip)]
    pub hides_accesses: bool,
}

/// The samples of one engine that were kept.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SelectedSamples {
    /// The engine.
    pub engine: Engine,
    /// How many were kept.
    pub samples: u64,
    /// How many the file has.
    pub of: u64,
    /// Their part of [`Sampler::estimated_total`](crate::Sampler::estimated_total). Only a
    /// [`Report`](crate::Report) has it.
    pub estimated_total: Option<u64>,
    /// The sums of the periods of those that were kept, and of all.
    #[serde(skip)]
    pub(crate) periods: (u64, u64),
}

impl Selected {
    /// The samples that were kept, of all engines.
    pub fn samples(&self) -> u64 {
        self.samplers.iter().map(|sampler| sampler.samples).sum()
    }
}
