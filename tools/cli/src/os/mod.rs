// SPDX-License-Identifier: MIT OR GPL-2.0

//! Thin, safe wrappers for the system calls that the standard library and rustix lack.

pub mod maps;
pub mod perf;
pub mod process;
pub mod ptrace;
pub mod signals;

use std::io;

use rustix::time::{clock_gettime, ClockId};

/// The time-stamp counter, which is the samples' clock.
pub fn tsc() -> u64 {
    // SAFETY: Every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// A clock, in nanoseconds.
pub fn nanoseconds(clock: ClockId) -> i64 {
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

/// Turns a C function's -1 into `errno`.
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}
