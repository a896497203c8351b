// SPDX-License-Identifier: MIT OR GPL-2.0

//! The thresholds that all kinds of advice share.

use crate::counts::Traffic;

/// Fewer samples than this are no evidence.
pub(super) const LEAST_SAMPLES: u64 = 50;

/// Whether `part` is at least that percentage of `whole`.
pub(super) fn reaches(part: u64, percent: u64, whole: u64) -> bool {
    u128::from(part) * 100 >= u128::from(whole) * u128::from(percent)
}

/// Whether so many slow loads, with that much latency, are worth a change to the program. A share
/// of the latency would not do alone, since it is of next to nothing in a program that seldom misses.
pub(super) fn is_costly(samples: u64, cycles: u64, all: &Traffic) -> bool {
    let is_frequent = samples >= LEAST_SAMPLES.max(all.accesses / 1000);
    is_frequent && cycles > 0 && reaches(cycles, 5, all.cycles)
}
