// SPDX-License-Identifier: MIT OR GPL-2.0

//! NMIs that arrive after their cause is gone.
//!
//! Hardware sets Val before its NMI is delivered. If the sample is consumed during some other
//! NMI, or wiped by a stop, its own NMI finds nothing, and Linux would call it unknown. Such an
//! NMI cannot be told from a foreign one, so a few are claimed, for a short while.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// One late NMI for each engine, and two foreign ones that may overtake them.
pub const ALLOWANCE: u32 = 4;

/// What one CPU may still claim. Only that CPU uses it.
#[derive(Default)]
pub struct LateNmis {
    allowance: AtomicU32,
    since: AtomicU64,
}

impl LateNmis {
    /// Notes a sample or a stop at time `now`.
    #[inline]
    pub fn expect(&self, now: u64) {
        self.since.store(now, Relaxed);
        self.allowance.store(ALLOWANCE, Relaxed);
    }

    /// Whether to claim an NMI that found no sample. The allowance lapses after `window`.
    pub fn claim(&self, now: u64, window: u64) -> bool {
        let left = self.allowance.load(Relaxed).checked_sub(1);
        let left = left.filter(|_| now.wrapping_sub(self.since.load(Relaxed)) <= window);
        self.allowance.store(left.unwrap_or(0), Relaxed);
        left.is_some()
    }
}
