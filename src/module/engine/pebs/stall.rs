// SPDX-License-Identifier: GPL-2.0

//! Notices a PEBS event that counts but gives no samples, which perf does not report.
//!
//! perf re-arms the counter only when it hands over a record. Before Skylake it drops one that it
//! cannot assign to an event, and from Haswell on it misses an overflow that comes just as it
//! leaves another event's interrupt.

/// So many periods without a sample are a stall.
const SILENT_PERIODS: u64 = 3;
/// The least that is left of a period when perf restarts the counter.
///
/// perf does that before it unmasks the interrupt. An overflow in between would be the last, and one
/// just after would sample only the interrupt. A long period can leave too little as well.
pub(super) const EVENTS_TO_LEAVE_NMI: u32 = 256;

/// The event, when a check last found new samples.
#[derive(Default)]
pub(super) struct StallDetector {
    samples: u64,
    count: u64,
}

impl StallDetector {
    /// Whether the event has stalled, given how to read its `samples` and its `count`.
    pub(super) fn check(
        &mut self,
        period: u64,
        samples: impl Fn() -> u64,
        count: impl FnOnce() -> u64,
    ) -> bool {
        let (before, count) = (samples(), count());
        let limit = SILENT_PERIODS * period.max(EVENTS_TO_LEAVE_NMI.into());
        let is_silent = before == self.samples && samples() == before;
        let has_stalled = is_silent && count.saturating_sub(self.count) > limit;
        if has_stalled || before != self.samples {
            (self.samples, self.count) = (before, count);
        }
        has_stalled
    }
}
