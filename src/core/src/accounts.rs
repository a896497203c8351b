// SPDX-License-Identifier: MIT OR GPL-2.0

//! Where every sample ended.

use crate::abi;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A total that one context at a time adds to, and that anyone may read.
#[derive(Default)]
pub struct Total(AtomicU64);

impl Total {
    /// Adds to the total. With a single writer this needs no locked instruction.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    /// The total so far.
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The test that a sample failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "see IBS_FILTERED_*")]
pub enum Filtered {
    Confined = abi::IBS_FILTERED_CONFINED,
    Task = abi::IBS_FILTERED_TASK,
    Mode = abi::IBS_FILTERED_MODE,
    Code = abi::IBS_FILTERED_CODE,
    Kind = abi::IBS_FILTERED_KIND,
    Miss = abi::IBS_FILTERED_MISS,
    Latency = abi::IBS_FILTERED_LATENCY,
    Data = abi::IBS_FILTERED_DATA,
    Source = abi::IBS_FILTERED_SOURCE,
}

/// Why a sample was never looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "see IBS_DISCARDED_*")]
pub enum Discarded {
    Stopped = abi::IBS_DISCARDED_STOPPED,
    Erratum = abi::IBS_DISCARDED_ERRATUM,
    Collision = abi::IBS_DISCARDED_COLLISION,
}

/// The totals of one open device.
#[derive(Default)]
pub struct Accounts {
    /// Samples that reached the ring.
    pub stored: Total,
    /// Samples that found it full.
    pub lost: Total,
    filtered: [Total; 16],
    discarded: [Total; 8],
    /// Times that the engine was made to rest.
    pub throttles: Total,
    /// How long it rested.
    pub throttled_ns: Total,
    /// Wake-ups that the interrupt handler asked for.
    pub wakeups: Total,
    /// Signals sent.
    pub signals: Total,
}

impl Accounts {
    /// Counts a sample that a filter dropped.
    #[inline(always)]
    pub fn filter(&self, reason: Filtered) {
        if let Some(total) = self.filtered.get(reason as usize) {
            total.add(1);
        }
    }

    /// Counts a sample that was thrown away.
    #[inline(always)]
    pub fn discard(&self, reason: Discarded) {
        if let Some(total) = self.discarded.get(reason as usize) {
            total.add(1);
        }
    }

    /// The samples thrown away for `reason`.
    pub fn discarded(&self, reason: Discarded) -> u64 {
        self.discarded.get(reason as usize).map_or(0, Total::get)
    }

    /// The totals. They balance even while samples arrive, because `taken` is their sum.
    pub fn stats(&self) -> abi::ibs_stats {
        let (stored, lost) = (self.stored.get(), self.lost.get());
        let filtered = self.filtered.each_ref().map(Total::get);
        let discarded = self.discarded.each_ref().map(Total::get);
        abi::ibs_stats {
            taken: stored + lost + filtered.iter().chain(&discarded).sum::<u64>(),
            stored,
            lost,
            filtered,
            discarded,
            throttles: self.throttles.get(),
            throttled_ns: self.throttled_ns.get(),
            wakeups: self.wakeups.get(),
            signals: self.signals.get(),
            ..Default::default()
        }
    }
}
