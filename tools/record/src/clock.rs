// SPDX-License-Identifier: MIT OR GPL-2.0

//! The samples' clock, and its relation to the system's clocks.

use rustix::time::{clock_gettime, ClockId};

/// The time-stamp counter. It is the samples' clock, unless Linux has found it unstable.
pub fn tsc() -> u64 {
    // SAFETY: Every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// A clock, in nanoseconds.
pub fn nanoseconds(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// One moment, on the samples' clock, which `now` reads, and in nanoseconds of `clock`.
pub fn now_and(now: impl Fn() -> u64, clock: ClockId) -> (u64, i64) {
    // An interrupt can come between two readings, so keep the closest of a few.
    let bracket = || (now(), nanoseconds(clock), now());
    let width = |(before, _, after): (u64, i64, u64)| after.wrapping_sub(before);
    let mut best = bracket();
    for other in [bracket(), bracket()] {
        if width(other) < width(best) {
            best = other;
        }
    }
    (best.0, best.1)
}
