// SPDX-License-Identifier: MIT OR GPL-2.0

//! A back end's statistics and counters, for the trace and for the caller.

use std::collections::BTreeMap;

use ibs_client::Engine;
use ibs_trace::{Account, RecordingStats};

use crate::backend::{Backend, Totals};
use crate::error::Error;
use crate::output::Output;

/// The driver's statistics, summed over all engines and CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Samples that the hardware delivered.
    pub taken: u64,
    /// Those that found a ring full.
    pub lost: u64,
    /// Those that failed a filter, or were not this user's to see.
    pub filtered: u64,
    /// How often the driver throttled an engine for sampling too fast.
    pub throttles: u64,
    /// For each engine: its share of the time, and the threads and task records that are missing.
    pub engines: Vec<RecordingStats>,
}

/// Writes the totals so far, again and again.
pub struct StatsWriter<'a> {
    counters: &'a [String],
    written: BTreeMap<(Engine, u32), Account>,
}

impl<'a> StatsWriter<'a> {
    pub fn new(counters: &'a [String]) -> Self {
        Self {
            counters,
            written: BTreeMap::new(),
        }
    }

    pub fn write(&mut self, backend: &dyn Backend, output: &Output) -> Result<Stats, Error> {
        let mut stats = Stats::default();
        for engine in backend.setups().iter().map(|setup| setup.engine) {
            let Totals { all: total, cpus } = backend.totals(engine, true)?;
            for (&cpu, own) in backend.cpus().iter().zip(&cpus) {
                let mut account = Account::new(engine, cpu, own);
                // Where threads are followed, the driver knows only the total of events.
                let is_first = cpu == backend.cpus()[0];
                account.events = if is_first { total.samples.events } else { 0 };
                // On a large machine, most CPUs have nothing new to tell.
                let is_used = is_first || own.taken > 0;
                if is_used && self.written.get(&(engine, cpu)) != Some(&account) {
                    output.event(account.clone());
                    self.written.insert((engine, cpu), account);
                }
            }
            stats.taken += total.samples.taken;
            stats.lost += total.samples.lost;
            stats.filtered += total.samples.filtered.iter().sum::<u64>();
            stats.throttles += total.samples.throttles;
            stats.engines.push(RecordingStats::new(engine, &total));
            output.event(RecordingStats::new(engine, &total));
        }
        if !self.counters.is_empty() {
            for (name, mut counter) in self.counters.iter().zip(backend.counters()?) {
                counter.name = name.trim().into();
                counter.cpu = backend.cpus()[0];
                output.event(counter);
            }
        }
        Ok(stats)
    }
}
