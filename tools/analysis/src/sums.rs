// SPDX-License-Identifier: MIT OR GPL-2.0

//! The sums that need no names and no order, so that any thread can make them.

use ibs_symbols::Site;
use ibs_trace::{Clock, Engine, Sample};

use crate::annotate::SiteLevels;
use crate::breakdown::Breakdown;
use crate::code::{RecentSites, Sites};
use crate::counts::{cycles, is_access, is_load};
use crate::data::Pages;
use crate::latency::Latencies;
use crate::levels::Levels;
use crate::mem_op::MemOp;
use crate::seen::SeenSamples;

/// Which samples a thread gets is a matter of chance, so no sum here may depend on that.
#[derive(Default)]
pub(crate) struct Sums {
    pub seen: SeenSamples,
    /// [`Self::merge`] flushes those of the other sums, so a total has none.
    recent_ops: RecentSites,
    pub ops: Sites,
    pub fetches: Sites,
    pub fetch_latencies: Latencies,
    pub levels: Levels,
    pub pages: Pages,
    pub breakdown: Breakdown,
    pub fetch_breakdown: Breakdown,
    /// Only for annotation.
    pub site_levels: SiteLevels,
}

impl Sums {
    #[inline(always)]
    pub fn add(&mut self, sample: &Sample, site: Site) {
        if sample.engine == Engine::Fetch {
            self.fetches.add(site, sample);
            self.fetch_latencies.extend(cycles(sample));
            return;
        }
        self.recent_ops.add(site, sample, &mut self.ops);
        if is_access(sample) && is_load(sample) {
            let level = (sample.source, sample.may_be_l3 == Some(true));
            self.levels.add(level, cycles(sample));
        }
    }

    #[inline(always)]
    pub fn add_to_breakdown(&mut self, sample: &Sample, site: Site, clock: &Clock) {
        match sample.engine {
            Engine::Fetch => self.fetch_breakdown.add(sample, site, clock),
            _ => self.breakdown.add(sample, site, clock),
        }
    }

    /// Its sample has been added too.
    #[inline(always)]
    pub fn add_op(&mut self, op: &MemOp) {
        self.pages.add(op);
    }

    pub fn merge(&mut self, other: Self) {
        self.seen.merge(other.seen);
        self.ops.merge(other.ops);
        other.recent_ops.flush(&mut self.ops);
        self.fetches.merge(other.fetches);
        self.fetch_latencies.merge(other.fetch_latencies);
        self.levels.merge(other.levels);
        self.pages.merge(other.pages);
        self.breakdown.merge(other.breakdown);
        self.fetch_breakdown.merge(other.fetch_breakdown);
        self.site_levels.merge(other.site_levels);
    }

    /// The rows of the tables that can have very many.
    pub fn rows(&self) -> usize {
        let sites = self.recent_ops.len() + self.ops.len() + self.fetches.len();
        sites + self.breakdown.tasks() + self.pages.len()
    }
}
