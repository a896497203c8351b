// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a stack can be weighted by.

use std::ops::AddAssign;

use ibs_trace::{Engine, Sample};
use serde::Serialize;

use crate::counts::{cycles, is_access};

/// One of the figures of [`Weights`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weight {
    /// The number of samples.
    #[default]
    Samples,
    /// The cycles of loads or fetches.
    Latency,
    /// Misses in the first-level cache.
    Misses,
}

/// The sums of some samples. Each agrees with its namesake in [`crate::Counts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Weights {
    /// All of them.
    pub samples: u64,
    /// The sum of the latencies of their loads or fetches.
    pub cycles: u64,
    /// Those that missed the first-level cache.
    pub cache_misses: u64,
}

impl Weights {
    /// Those of one sample.
    pub fn of(sample: &Sample) -> Self {
        let uses_cache = sample.engine == Engine::Fetch || is_access(sample);
        Self {
            samples: 1,
            cycles: cycles(sample).filter(|_| uses_cache).map_or(0, u64::from),
            cache_misses: u64::from(uses_cache && sample.cache_miss == Some(true)),
        }
    }

    /// One of the three.
    pub fn get(&self, weight: Weight) -> u64 {
        match weight {
            Weight::Samples => self.samples,
            Weight::Latency => self.cycles,
            Weight::Misses => self.cache_misses,
        }
    }
}

impl AddAssign for Weights {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.cycles += other.cycles;
        self.cache_misses += other.cache_misses;
    }
}
