// SPDX-License-Identifier: MIT OR GPL-2.0

//! Statistics: how many samples ended in each way.

use crate::abi;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A total that one context at a time adds to, and that anyone may read.
#[derive(Default)]
pub struct Stat(AtomicU64);

impl Stat {
    /// Adds to the total. With a single writer this needs no locked instruction.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    /// The total so far.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The filter that a sample failed.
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

/// Why a sample never reached the subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "see IBS_DISCARDED_*")]
pub enum Discarded {
    Stopped = abi::IBS_DISCARDED_STOPPED,
    Erratum = abi::IBS_DISCARDED_ERRATUM,
    Collision = abi::IBS_DISCARDED_COLLISION,
}

/// What an engine counts.
// The alignment keeps two CPUs' totals out of one cache line.
#[derive(Default)]
#[repr(align(64))]
pub struct EngineStats {
    discarded: [Stat; 8],
    /// Times that the engine was throttled.
    pub throttles: Stat,
    /// For how long, where the driver did it.
    pub throttled_ns: Stat,
}

impl EngineStats {
    /// Counts a sample that the engine threw away.
    #[inline]
    pub fn discard(&self, reason: Discarded) {
        if let Some(total) = self.discarded.get(reason as usize) {
            total.add(1);
        }
    }

    /// The samples thrown away for `reason`.
    pub fn discarded(&self, reason: Discarded) -> u64 {
        self.discarded.get(reason as usize).map_or(0, Stat::get)
    }
}

/// What a subscriber counts.
#[derive(Default)]
pub struct SubscriberStats {
    /// Samples that reached the ring.
    pub stored: Stat,
    /// Samples that found it full.
    pub lost: Stat,
    filtered: [Stat; 16],
    /// Wake-ups that the interrupt handler asked for.
    pub wakeups: Stat,
    /// Signals sent.
    pub signals: Stat,
}

impl SubscriberStats {
    /// Counts a sample that a filter dropped.
    #[inline]
    pub fn filter(&self, reason: Filtered) {
        if let Some(total) = self.filtered.get(reason as usize) {
            total.add(1);
        }
    }
}

/// Both sets of totals. They balance even while samples arrive, because `taken` is their sum.
pub fn combine(engine: &EngineStats, subscriber: &SubscriberStats) -> abi::ibs_stats {
    let (stored, lost) = (subscriber.stored.get(), subscriber.lost.get());
    let filtered = subscriber.filtered.each_ref().map(Stat::get);
    let discarded = engine.discarded.each_ref().map(Stat::get);
    abi::ibs_stats {
        taken: stored + lost + filtered.iter().chain(&discarded).sum::<u64>(),
        stored,
        lost,
        filtered,
        discarded,
        throttles: engine.throttles.get(),
        throttled_ns: engine.throttled_ns.get(),
        wakeups: subscriber.wakeups.get(),
        signals: subscriber.signals.get(),
        ..Default::default()
    }
}

/// Adds `count` PEBS records that perf has dropped. No interrupt handler has seen those.
pub fn add_dropped(sum: &mut abi::ibs_stats, count: u64) {
    sum.taken += count;
    sum.discarded[Discarded::Collision as usize] += count;
}

/// Adds the totals in `part` to those in `sum`.
pub fn add(sum: &mut abi::ibs_stats, part: &abi::ibs_stats) {
    sum.taken += part.taken;
    sum.stored += part.stored;
    sum.lost += part.lost;
    let reasons = sum.filtered.iter_mut().chain(&mut sum.discarded);
    for (sum, part) in reasons.zip(part.filtered.iter().chain(&part.discarded)) {
        *sum += part;
    }
    sum.throttles += part.throttles;
    sum.throttled_ns += part.throttled_ns;
    sum.wakeups += part.wakeups;
    sum.signals += part.signals;
    sum.events += part.events;
}
