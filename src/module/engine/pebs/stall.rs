// SPDX-License-Identifier: GPL-2.0

//! Notices a PEBS event that counts but gives no samples, which perf does not report.
//!
//! From Haswell on, perf restarts the counters before it unmasks their interrupt, and so misses an
//! overflow in between. Intel does not promise another interrupt for a buffer that is already past
//! its threshold.

/// So many periods without a sample are a stall.
const SILENT_PERIODS: u64 = 3;
/// Events between a record and its interrupt count too, so a very short period is no measure.
const MIN_PERIOD: u64 = 256;

/// The event, when a check last found new samples.
#[derive(Default)]
pub(crate) struct StallDetector {
    samples: u64,
    count: u64,
}

impl StallDetector {
    /// Whether the event has stalled, given its `count`, and its samples `before` and `after` that
    /// was read.
    pub(crate) fn check(&mut self, period: u64, before: u64, count: u64, after: u64) -> bool {
        let limit = SILENT_PERIODS * period.max(MIN_PERIOD);
        let is_silent = before == self.samples && after == before;
        let has_stalled = is_silent && count.saturating_sub(self.count) > limit;
        if has_stalled || before != self.samples {
            (self.samples, self.count) = (before, count);
        }
        has_stalled
    }
}
