// SPDX-License-Identifier: MIT OR GPL-2.0

//! The time-stamp counter, and its relation to the system's clocks.

use rustix::time::{clock_gettime, ClockId};

/// The time-stamp counter, which is the samples' clock.
pub fn tsc() -> u64 {
    // SAFETY: Every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// A clock, in nanoseconds.
fn nanoseconds(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// One moment, as the time-stamp counter and in nanoseconds of `clock`.
pub fn tsc_and(clock: ClockId) -> (u64, i64) {
    // An interrupt can come between two readings, so keep the closest of a few.
    let bracket = || (tsc(), nanoseconds(clock), tsc());
    let width = |(before, _, after): (u64, i64, u64)| after.wrapping_sub(before);
    let mut best = bracket();
    for other in [bracket(), bracket()] {
        if width(other) < width(best) {
            best = other;
        }
    }
    (best.0, best.1)
}
