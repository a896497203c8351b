// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns `CLOCK_MONOTONIC`, which workers and JIT compilers use, into the samples' clock.

use rustix::time::ClockId;

use crate::backend::Backend;
use crate::clock;

const SECOND: u64 = 1_000_000_000;

/// `CLOCK_MONOTONIC`, in nanoseconds.
pub fn now() -> u64 {
    clock::nanoseconds(ClockId::Monotonic) as u64
}

/// What `clock` read `nanoseconds`, on `CLOCK_MONOTONIC`. It is 0 for a time before that began.
pub fn from_clock(clock: ClockId, nanoseconds: i64) -> u64 {
    let age = clock::nanoseconds(clock).saturating_sub(nanoseconds);
    now().saturating_add_signed(age.saturating_neg())
}

/// NTP steers `CLOCK_MONOTONIC` and not the samples' clock, so the two are compared each second.
pub struct Timebase {
    /// Nanoseconds, and the samples' time then. There is at least one.
    moments: Vec<(u64, u64)>,
    khz: u32,
}

impl Timebase {
    pub fn new(backend: &dyn Backend) -> Self {
        let (moments, khz) = (vec![moment(backend)], backend.clock_khz());
        Self { moments, khz }
    }

    pub fn update(&mut self, backend: &dyn Backend) {
        if (self.moments.last()).is_some_and(|last| now() > last.0 + SECOND) {
            self.moments.push(moment(backend));
        }
    }

    /// The samples' time at `nanoseconds`. 0 stays 0, which means before the recording.
    pub fn tsc(&self, nanoseconds: u64) -> u64 {
        if nanoseconds == 0 {
            return 0;
        }
        let after = self.moments.partition_point(|at| at.0 <= nanoseconds);
        let (then, tsc) = self.moments[after.saturating_sub(1)];
        let ticks = (i128::from(nanoseconds) - i128::from(then)) * i128::from(self.khz) / 1_000_000;
        // A later time must not give an earlier result.
        let limit = self.moments.get(after).map_or(u64::MAX, |next| next.1);
        (i128::from(tsc) + ticks).clamp(0, limit.into()) as u64
    }
}

fn moment(backend: &dyn Backend) -> (u64, u64) {
    let (tsc, nanoseconds) = clock::now_and(|| backend.now(), ClockId::Monotonic);
    (nanoseconds as u64, tsc)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_reckoned_from_the_last_comparison_before_it() {
        let (moments, khz) = (vec![(1000, 500), (2000, 2490)], 2_000_000);
        let timebase = Timebase { moments, khz };
        let times = [0, 1, 900, 1500, 1999, 2000, 3000].map(|time| timebase.tsc(time));
        assert_eq!(times, [0, 0, 300, 1500, 2490, 2490, 4490]);
    }
}
