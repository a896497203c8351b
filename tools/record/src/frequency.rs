// SPDX-License-Identifier: MIT OR GPL-2.0

//! Steers each engine's period towards a rate of samples, as `perf record -F` does.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use ibs_client::Engine;
use ibs_trace::Period;

use crate::backend::Backend;
use crate::defaults;
use crate::error::Error;
use crate::options::Scope;
use crate::output::Output;
use crate::setup::Setup;
use crate::warning::{Warn, Warning};

/// The first period is a guess, so the time between corrections starts short, and doubles.
const FIRST_INTERVAL: Duration = Duration::from_millis(4);
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);
/// A rate is judged once this many samples have been taken, or should have been.
const ENOUGH_SAMPLES: f64 = 32.0;
/// A rate that is this near the aim is left alone.
const TOLERANCE: RangeInclusive<f64> = 0.9..=1.1;
/// After a quiet spell the next burst would be throttled, so a period shrinks only step by step.
const LARGEST_CUT: f64 = 8.0;

pub struct Governor {
    hertz: u32,
    /// How many whole CPUs are sampled, if any. Their time includes idling, so the busiest one counts.
    whole_cpus: Option<usize>,
    engines: Vec<Steered>,
    interval: Duration,
    pub due: Instant,
}

struct Steered {
    engine: Engine,
    period: u64,
    limits: RangeInclusive<u64>,
    /// As of the last time that the rate was judged.
    reading: Reading,
    has_warned: bool,
}

#[derive(Default)]
struct Reading {
    running_ns: u64,
    /// The samples of each whole CPU, or else of all threads together.
    taken: Vec<u64>,
}

impl Governor {
    pub fn new(hertz: u32, backend: &dyn Backend, scope: &Scope, cpus: usize) -> Self {
        let steer = |setup: &Setup| Steered {
            engine: setup.engine,
            period: setup.config.period,
            limits: defaults::period_limits(setup.engine, &setup.info, setup.config.random_mask),
            reading: Reading::default(),
            has_warned: false,
        };
        Self {
            hertz,
            whole_cpus: (*scope == Scope::System && !backend.is_confined()).then_some(cpus),
            engines: backend.setups().iter().map(steer).collect(),
            interval: FIRST_INTERVAL,
            due: Instant::now() + FIRST_INTERVAL,
        }
    }

    /// Corrects each period whose rate has been off since the last correction.
    pub fn steer(
        &mut self,
        backend: &mut dyn Backend,
        output: &Output,
        warn: Warn,
    ) -> Result<(), Error> {
        self.interval = (2 * self.interval).min(LONGEST_INTERVAL);
        self.due = Instant::now() + self.interval;
        for steered in &mut self.engines {
            let engine = steered.engine;
            let reading = Reading::take(backend, engine, self.whole_cpus)?;
            let Some(excess) = reading.excess_since(&steered.reading, self.hertz) else {
                continue;
            };
            steered.reading = reading;
            let period = corrected(engine, steered.period, excess, &steered.limits);
            if period != steered.period {
                let mut change = Period::default();
                (change.tsc, change.engine, change.period) = (backend.now(), engine, period);
                backend.set_period(engine, period)?;
                output.event(change);
                steered.period = period;
            } else if !(0.5..2.0).contains(&excess) && !steered.has_warned {
                // Whole CPUs give few samples whenever they idle, which is no fault.
                steered.has_warned = excess > 1.0 || self.whole_cpus.is_none();
                if steered.has_warned {
                    warn(Warning::FrequencyOutOfReach { engine, period });
                }
            }
        }
        Ok(())
    }
}

impl Reading {
    fn take(backend: &dyn Backend, engine: Engine, cpus: Option<usize>) -> Result<Self, Error> {
        let totals = backend.totals(engine, cpus.is_some())?;
        let taken = match cpus {
            Some(_) => totals.cpus.iter().map(|cpu| cpu.samples.taken).collect(),
            None => vec![totals.all.samples.taken],
        };
        Ok(Self {
            running_ns: totals.all.running_ns / cpus.unwrap_or(1) as u64,
            taken,
        })
    }

    /// The rate since `earlier`, as a multiple of `hertz`. There is none if it is too soon to say.
    fn excess_since(&self, earlier: &Self, hertz: u32) -> Option<f64> {
        let before = earlier.taken.iter().chain(std::iter::repeat(&0));
        let counts = self.taken.iter().zip(before);
        let taken = counts.map(|(now, then)| now.saturating_sub(*then)).max()? as f64;
        let seconds = self.running_ns.saturating_sub(earlier.running_ns) as f64 / 1e9;
        let wanted = seconds * f64::from(hertz);
        (wanted > 0.0 && taken.max(wanted) >= ENOUGH_SAMPLES).then(|| taken / wanted)
    }
}

/// The period to use after `period` has given `excess` times the wanted rate.
fn corrected(engine: Engine, period: u64, excess: f64, limits: &RangeInclusive<u64>) -> u64 {
    if TOLERANCE.contains(&excess) {
        return period;
    }
    let wanted = (period as f64 * excess.max(1.0 / LARGEST_CUT)) as u64;
    defaults::valid_period(engine, wanted, limits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_follows_the_rate_within_its_limits() {
        let after = |excess| corrected(Engine::Op, 80_000, excess, &(4096..=1_000_000));
        assert_eq!([1.05, 2.0, 0.5].map(after), [80_000, 160_000, 40_000]);
        assert_eq!([0.0, 1e30].map(after), [10_000, 1_000_000]);
        assert_eq!(corrected(Engine::Pebs, 101, 2.0, &(32..=1000)), 211);
    }

    #[test]
    fn the_busiest_cpu_gives_the_rate_once_there_is_enough_to_judge() {
        let reading = |milliseconds: u64, taken: [u64; 2]| Reading {
            running_ns: milliseconds * 1_000_000,
            taken: taken.into(),
        };
        let excess = |later: Reading| later.excess_since(&reading(1000, [5000, 0]), 1000);
        assert_eq!(excess(reading(1500, [5001, 1000])), Some(2.0));
        assert_eq!(excess(reading(1500, [5000, 0])), Some(0.0));
        assert_eq!(excess(reading(1010, [5020, 0])), None);
        assert_eq!(excess(reading(1000, [6000, 0])), None);
    }
}
