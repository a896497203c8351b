// SPDX-License-Identifier: MIT OR GPL-2.0

//! Loads by the level of memory that served them.

use crate::counts::source_name;
use crate::latency::{Latencies, Latency};
use ibs_trace::Source;
use serde::Serialize;
use std::collections::BTreeMap;

/// The loads that one level of memory served.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Level {
    /// Such as `l2` or `remote_dram`; `unknown` where the hardware did not say.
    pub level: &'static str,
    /// The level is `peer_cache`, and has the hits in L3 too. Zen 1 to 3 cannot tell them apart.
    pub may_be_l3: bool,
    /// How many.
    pub loads: u64,
    /// Their latencies. IBS gives none for a hit in L1.
    pub latency: Option<Latency>,
}

#[derive(Default)]
pub(crate) struct Levels(BTreeMap<(Option<Source>, bool), (u64, Latencies)>);

impl Levels {
    /// A `level` is a source, and whether that may as well be L3.
    #[inline]
    pub fn add(&mut self, level: (Option<Source>, bool), cycles: Option<u32>) {
        let (loads, latencies) = self.0.entry(level).or_default();
        *loads += 1;
        latencies.extend(cycles);
    }

    pub fn merge(&mut self, other: Self) {
        for (level, more) in other.0 {
            let (loads, latencies) = self.0.entry(level).or_default();
            *loads += more.0;
            latencies.merge(more.1);
        }
    }

    pub fn finish(&self) -> Vec<Level> {
        let nearest = (Some(Source::L1), false);
        let unknown_last = self.0.range(nearest..).chain(self.0.range(..nearest));
        let levels = unknown_last.map(|(&(source, may_be_l3), (loads, latencies))| Level {
            level: source.map_or("unknown", source_name),
            may_be_l3,
            loads: *loads,
            latency: latencies.summary(),
        });
        levels.collect()
    }
}
