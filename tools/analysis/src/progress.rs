// SPDX-License-Identifier: MIT OR GPL-2.0

//! How far an analysis has got.

use std::ops::Range;

/// The percentages that each stage takes up, roughly as on a long trace of ops.
pub(crate) const SAMPLES: Range<u32> = 0..75;
pub(crate) const DETAILS: Range<u32> = 75..95;
pub(crate) const NAMES: Range<u32> = 95..100;

pub(crate) struct Progress {
    tell: Option<fn(u32)>,
    told: Option<u32>,
}

impl Progress {
    pub fn new(tell: Option<fn(u32)>) -> Self {
        Self { tell, told: None }
    }

    /// A file that is still being written can have more `done` than its `total`.
    pub fn set(&mut self, stage: Range<u32>, done: u64, total: u64) {
        let part = u128::from(done.min(total)) * stage.len() as u128 / u128::from(total.max(1));
        let percent = stage.start + part as u32;
        if let Some(tell) = self.tell.filter(|_| Some(percent) > self.told) {
            self.told = Some(percent);
            tell(percent);
        }
    }
}
