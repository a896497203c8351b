// SPDX-License-Identifier: MIT OR GPL-2.0

//! The sums that a thread, a CPU, a node or a stretch of time has.

use ibs_trace::{Engine, Sample, Source};
use serde::Serialize;

use crate::counts::{cycles, is_access, Ratio};

/// The op or PEBS samples of something. In a trace of nothing but fetches, it is those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// All of them.
    pub samples: u64,
    /// The loads or fetches that have a latency.
    pub timed: u64,
    /// The sum of those latencies.
    pub cycles: u64,
    /// Misses in the first-level cache.
    pub cache_misses: Ratio,
    /// Loads from the memory of the loading CPU's node.
    pub local_dram: u64,
    /// Loads from another node's.
    pub remote_dram: u64,
    /// Loads from CXL memory.
    pub cxl: u64,
}

impl Activity {
    #[inline(always)]
    pub(crate) fn add(&mut self, sample: &Sample) {
        self.samples += 1;
        if sample.engine != Engine::Fetch && !is_access(sample) {
            return;
        }
        if let Some(cycles) = cycles(sample) {
            self.timed += 1;
            self.cycles += u64::from(cycles);
        }
        self.cache_misses.add(sample.cache_miss);
        let from = |source| u64::from(sample.source == Some(source));
        self.local_dram += from(Source::LocalDram);
        self.remote_dram += from(Source::RemoteDram);
        self.cxl += from(Source::Cxl);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.samples += other.samples;
        self.timed += other.timed;
        self.cycles += other.cycles;
        self.cache_misses.merge(other.cache_misses);
        self.local_dram += other.local_dram;
        self.remote_dram += other.remote_dram;
        self.cxl += other.cxl;
    }
}
