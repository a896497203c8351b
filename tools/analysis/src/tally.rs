// SPDX-License-Identifier: MIT OR GPL-2.0

//! Counts a few samples in a sixth of the memory of [`Counts`], so that the hot instructions of a
//! program fit into a core's cache.

use std::mem::take;

use ibs_trace::{Engine, Sample, Tlb};

use crate::counts::{cycles, is_access, is_load, is_store, Counts, Ratio};

/// The places of the counters. A ratio has two: its count, and then what that is out of.
const SAMPLES: usize = 0;
const LOADS: usize = 1;
const STORES: usize = 2;
const TIMED: usize = 3;
const CACHE_MISSES: usize = 4;
const L2_MISSES: usize = 6;
const L3_MISSES: usize = 8;
const OP_CACHE_MISSES: usize = 10;
const TLB_MISSES: usize = 12;
const TLB_WALKS: usize = 14;
const REFILLS: usize = 16;
const BRANCHES: usize = 17;
const MISPREDICTED: usize = 18;
const TAKEN: usize = 19;

/// A multiple of 4, for [`Tally::merge`].
const COUNTERS: usize = 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    counters: [u8; COUNTERS],
    tlb_refill_cycles: u32,
    cycles: u64,
}

impl Tally {
    #[inline(always)]
    pub fn of(sample: &Sample) -> Self {
        let mut tally = Self::default();
        tally.counters[SAMPLES] = 1;
        if let Some(branch) = sample.branch {
            tally.counters[BRANCHES] = 1;
            tally.counters[MISPREDICTED] = branch.mispredicted.into();
            tally.counters[TAKEN] = branch.taken.into();
        }
        if sample.engine != Engine::Fetch && !is_access(sample) {
            return tally;
        }
        tally.counters[LOADS] = is_load(sample).into();
        tally.counters[STORES] = is_store(sample).into();
        tally.counters[TIMED] = cycles(sample).is_some().into();
        tally.cycles = cycles(sample).unwrap_or(0).into();
        tally.set_ratio(CACHE_MISSES, sample.cache_miss);
        tally.set_ratio(L2_MISSES, sample.l2_miss);
        tally.set_ratio(L3_MISSES, sample.l3_miss);
        tally.set_ratio(OP_CACHE_MISSES, sample.op_cache_miss);
        tally.set_ratio(TLB_MISSES, sample.tlb.map(|tlb| tlb != Tlb::L1Hit));
        tally.set_ratio(TLB_WALKS, sample.tlb.map(|tlb| tlb == Tlb::Miss));
        if let Some((tlb, cycles)) = sample.tlb.zip(sample.tlb_refill_latency) {
            tally.counters[REFILLS] = 1;
            tally.tlb_refill_cycles = u32::from(tlb != Tlb::L1Hit) * u32::from(cycles);
        }
        tally
    }

    #[inline(always)]
    fn set_ratio(&mut self, place: usize, happened: Option<bool>) {
        self.counters[place] = (happened == Some(true)).into();
        self.counters[place + 1] = happened.is_some().into();
    }

    /// Moves the counts of branches into a tally without samples.
    #[inline(always)]
    pub fn take_branches(&mut self) -> Self {
        let mut branches = Self::default();
        branches.counters[BRANCHES] = take(&mut self.counters[BRANCHES]);
        branches.counters[MISPREDICTED] = take(&mut self.counters[MISPREDICTED]);
        branches.counters[TAKEN] = take(&mut self.counters[TAKEN]);
        branches
    }

    /// No other counter can be greater than both of these.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.counters[SAMPLES] == u8::MAX || self.counters[BRANCHES] == u8::MAX
    }

    /// `self` must not be full, and `one` must be of one sample.
    #[inline]
    pub fn merge(&mut self, one: &Self) {
        // No counter overflows into the next, so four at a time can be added as one number.
        let word = |bytes: &[u8]| u32::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        for (own, more) in (self.counters.chunks_exact_mut(4)).zip(one.counters.chunks_exact(4)) {
            let sum = word(own) + word(more);
            own.copy_from_slice(&sum.to_ne_bytes());
        }
        self.tlb_refill_cycles += one.tlb_refill_cycles;
        self.cycles += one.cycles;
    }

    pub fn to_counts(self) -> Counts {
        let count = |place: usize| u64::from(self.counters[place]);
        let ratio = |place, of| Ratio {
            count: count(place),
            of: count(of),
        };
        Counts {
            samples: count(SAMPLES),
            loads: count(LOADS),
            stores: count(STORES),
            timed: count(TIMED),
            cycles: self.cycles,
            cache_misses: ratio(CACHE_MISSES, CACHE_MISSES + 1),
            l2_misses: ratio(L2_MISSES, L2_MISSES + 1),
            l3_misses: ratio(L3_MISSES, L3_MISSES + 1),
            op_cache_misses: ratio(OP_CACHE_MISSES, OP_CACHE_MISSES + 1),
            tlb_misses: ratio(TLB_MISSES, TLB_MISSES + 1),
            tlb_walks: ratio(TLB_WALKS, TLB_WALKS + 1),
            tlb_refill_cycles: (count(REFILLS) > 0).then_some(self.tlb_refill_cycles.into()),
            mispredicted: ratio(MISPREDICTED, BRANCHES),
            taken: ratio(TAKEN, BRANCHES),
        }
    }
}
