// SPDX-License-Identifier: GPL-2.0

//! What one CPU counts for the tests, in the order of `model.h`.

use std::ops::{Index, IndexMut};

use strum::{EnumCount, EnumIter, FromRepr, IntoStaticStr};

#[derive(Clone, Copy, EnumCount, EnumIter, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    OpSamples,
    OpPlain,
    OpBranch,
    OpHit,
    OpMiss,
    OpRejected,
    OpRipInvalid,
    FetchSamples,
    FetchRejected,
    FetchBogus,
    LateSamples,
    MsrReads,
    MsrWrites,
    Nmis,
    Storms,
    Violations,
    OpsCounted,
    FetchesCounted,
    PebsRecords,
}

/// A bit number in [`Counter::Violations`].
#[derive(Clone, Copy, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Violation {
    AbsentMsr,
    ReservedBit,
    ShortPeriod,
    StartAboveMax,
    NoInterrupt,
    ResetRunning,
    Zen1LsCfg,
    Zen1Cc6,
    Zen1LiveSibling,
}

#[derive(Default)]
pub struct Counters([u64; Counter::COUNT]);

impl Counters {
    pub fn add(&mut self, counter: Counter, amount: usize) {
        self[counter] = self[counter].wrapping_add(amount as u64);
    }

    pub fn flag(&mut self, violation: Violation) {
        self[Counter::Violations] |= 1 << violation as u32;
    }
}

impl Index<Counter> for Counters {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counters {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}
