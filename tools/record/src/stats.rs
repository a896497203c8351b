// SPDX-License-Identifier: MIT OR GPL-2.0

//! A back end's statistics, counters and gaps, for the trace and for the caller.

use std::collections::BTreeMap;

use ibs_client::Engine;
use ibs_trace::{Account, RecordingStats};

use crate::backend::{Backend, Totals};
use crate::error::Error;
use crate::gaps::{self, GapWatch};
use crate::hotplug::Hotplug;
use crate::options::Options;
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

/// Writes the totals so far, again and again, and the gaps since the last time.
pub struct StatsWriter<'a> {
    options: &'a Options,
    written: BTreeMap<(Engine, u32), Account>,
    gaps: GapWatch,
    hotplug: Hotplug,
    /// Those of single threads. Each covers the thread's whole time, so only the last are written.
    thread_gaps: Vec<ibs_trace::Gap>,
}

impl<'a> StatsWriter<'a> {
    /// Call this before the back end starts.
    pub fn new(options: &'a Options, backend: &dyn Backend) -> Self {
        Self {
            options,
            written: BTreeMap::new(),
            hotplug: Hotplug::new(options, backend),
            gaps: GapWatch::new(backend.now()),
            thread_gaps: Vec::new(),
        }
    }

    pub fn write(&mut self, backend: &mut dyn Backend, output: &Output) -> Result<Stats, Error> {
        let (mut stats, reading) = (Stats::default(), backend.now());
        for cpu in self.hotplug.poll(backend) {
            self.gaps.add_offline(cpu);
        }
        self.thread_gaps.clear();
        for engine in backend.setups().iter().map(|setup| setup.engine) {
            let totals = backend.totals(engine, true)?;
            self.write_cpus(engine, backend.cpus(), &totals, output);
            let threads = totals.threads.iter();
            (self.thread_gaps).extend(threads.filter_map(|time| gaps::of_thread(engine, time)));

            let (all, samples) = (RecordingStats::new(engine, &totals.all), totals.all.samples);
            (self.gaps).add_totals(&all, backend.samples_whole_cpus(&self.options.scope));
            self.gaps.add_threads(engine, &totals);
            stats.taken += samples.taken;
            stats.lost += samples.lost;
            stats.filtered += samples.filtered.iter().sum::<u64>();
            stats.throttles += samples.throttles;
            stats.engines.push(all.clone());
            output.event(all);
        }
        if !self.options.counters.is_empty() {
            for (name, mut counter) in self.options.counters.iter().zip(backend.counters()?) {
                counter.name = name.trim().into();
                counter.cpu = backend.cpus()[0];
                output.event(counter);
            }
        }
        for gap in self.gaps.end_interval(reading, backend.now()) {
            output.event(gap);
        }
        Ok(stats)
    }

    /// Writes for the last time.
    pub fn finish(mut self, backend: &mut dyn Backend, output: &Output) -> Result<Stats, Error> {
        let stats = self.write(backend, output)?;
        (self.thread_gaps.into_iter()).for_each(|gap| output.event(gap));
        Ok(stats)
    }

    fn write_cpus(&mut self, engine: Engine, cpus: &[u32], totals: &Totals, output: &Output) {
        for (&cpu, own) in cpus.iter().zip(&totals.cpus) {
            let mut account = Account::new(engine, cpu, &own.samples);
            (account.enabled_ns, account.running_ns) = (own.enabled_ns, own.running_ns);
            // Where threads are followed, the driver knows only the total of events.
            let is_first = cpu == cpus[0];
            account.events = u64::from(is_first) * totals.all.samples.events;
            // On a large machine, most CPUs have nothing new to tell.
            let is_used = is_first || account.taken > 0 || account.enabled_ns > 0;
            if is_used && self.written.get(&(engine, cpu)) != Some(&account) {
                self.gaps.add_cpu(&account);
                output.event(account.clone());
                self.written.insert((engine, cpu), account);
            }
        }
    }
}
