// SPDX-License-Identifier: MIT OR GPL-2.0

//! Counts the PEBS records that perf has dropped.
//!
//! perf calls a kernel event back only for the last record that an interrupt finds, and for none that
//! a read of the count finds. It still adds a period to the count for each, so the count tells how
//! many callbacks there should have been.

/// The narrowest counters, those of Core 2, have so many bits.
const COUNTER_BITS: u32 = 40;

/// Compares one event's count with its callbacks. Update it before the count has grown by 2^39.
#[derive(Default)]
pub struct DropCounter {
    /// perf's count at the last update.
    count: u64,
    events: u64,
    /// The events that have not yet made a whole period.
    remainder: u64,
    /// The periods that have ended, less the records that have been counted as dropped.
    periods: u64,
    /// How many more counters than one add to the count.
    other_counters: u64,
    has_new_period: bool,
}

impl DropCounter {
    /// For a count that is the sum of so many `counters`, as a thread's is on a hybrid CPU.
    pub fn new(counters: usize) -> Self {
        Self {
            other_counters: counters.saturating_sub(1) as u64,
            ..Self::default()
        }
    }

    /// How often the event had occurred at the last update.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// Has the next update count no drops, since it cannot know which events were in which period.
    pub fn period_changed(&mut self) {
        self.has_new_period = true;
    }

    /// The records that have been dropped since the last call, given perf's `count`, and the
    /// callbacks `before` and `after` that was read.
    pub fn update(&mut self, period: u64, before: u64, count: u64, after: u64) -> u64 {
        let events = self.advance(count);
        self.events += events;
        if core::mem::take(&mut self.has_new_period) {
            (self.remainder, self.periods) = (0, before);
            return 0;
        }
        self.remainder += events;
        // The last event of a period only arms the counter. The next one gives the record.
        let ended = self.remainder.saturating_sub(1).checked_div(period);
        let ended = ended.unwrap_or(0);
        self.remainder -= ended * period;
        self.periods += ended;
        // The unfinished periods of several counters can add up to whole ones.
        let dropped = self.periods.saturating_sub(after + self.other_counters);
        self.periods -= dropped;
        dropped
    }

    /// The events since the last `count`.
    fn advance(&mut self, count: u64) -> u64 {
        // If an event leaves its counter just after a reload, perf takes the reload for a wrap and
        // adds nearly the counter's whole range. In the low bits alone that is a small step back.
        let events = count.wrapping_sub(self.count) % (1 << COUNTER_BITS);
        self.count = count;
        match events >> (COUNTER_BITS - 1) {
            0 => events,
            _ => 0,
        }
    }
}
