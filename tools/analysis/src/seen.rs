// SPDX-License-Identifier: MIT OR GPL-2.0

//! How many samples each engine took, and when.

use std::ops::RangeInclusive;

use ibs_trace::{Engine, Sample};

use crate::unmeasured::Fields;

/// The samples of one engine.
#[derive(Clone, Copy, Default)]
pub(crate) struct Seen {
    pub samples: u64,
    pub inexact: u64,
    pub guest: u64,
    pub periods: u64,
    pub fields: Fields,
}

pub(crate) struct SeenSamples {
    pub engines: Vec<(Engine, Seen)>,
    first: u64,
    last: u64,
}

impl Default for SeenSamples {
    fn default() -> Self {
        Self {
            engines: Vec::new(),
            first: u64::MAX,
            last: 0,
        }
    }
}

impl SeenSamples {
    #[inline]
    fn of(&mut self, engine: Engine) -> &mut Seen {
        let known = self.engines.iter().position(|&(own, _)| own == engine);
        let index = known.unwrap_or_else(|| {
            self.engines.push((engine, Seen::default()));
            self.engines.len() - 1
        });
        &mut self.engines[index].1
    }

    /// `period` is the one that led to the sample, or 0.
    #[inline(always)]
    pub fn add(&mut self, sample: &Sample, period: u64) {
        let seen = self.of(sample.engine);
        seen.samples += 1;
        seen.fields.add(sample);
        seen.inexact += u64::from(sample.exact_ip == Some(false));
        seen.guest += u64::from(sample.guest);
        seen.periods = seen.periods.saturating_add(period);
        if let Some(tsc) = sample.tsc {
            (self.first, self.last) = (self.first.min(tsc), self.last.max(tsc));
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (engine, more) in other.engines {
            let seen = self.of(engine);
            seen.samples += more.samples;
            seen.fields.merge(more.fields);
            seen.inexact += more.inexact;
            seen.guest += more.guest;
            seen.periods = seen.periods.saturating_add(more.periods);
        }
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
    }

    /// It is empty if no sample has a time.
    pub fn times(&self) -> RangeInclusive<u64> {
        self.first..=self.last
    }
}
