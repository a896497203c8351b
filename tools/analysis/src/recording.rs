// SPDX-License-Identifier: MIT OR GPL-2.0

//! What was sampled, how, and what became of the samples.

use crate::data::Process;
use crate::seen::{Seen, SeenSamples};
use crate::settings::{counts_tagged_loads, filters, true_period, unit};
use crate::unmeasured::unmeasured;
use ibs_core::intel::event::store_period;
use ibs_symbols::AddressSpaces;
use ibs_trace::{Account, Coverage, Engine, Event, GapCause, GapTotal, Header};
use ibs_trace::{RecordingStats, Sample, Warning};
use serde::Serialize;
use std::collections::BTreeMap;

/// What was recorded, and with which settings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Recording {
    /// The command that was run, if any.
    pub command: Vec<String>,
    /// The running processes that were followed, with their descendants. The command then only
    /// set how long to record, as it does for threads and a cgroup.
    pub processes: Vec<Process>,
    /// The threads that were followed, each with its id as `pid`.
    pub threads: Vec<Process>,
    /// The cgroup that was followed.
    pub cgroup: Option<String>,
    /// Threads that could not be followed, or that gained privileges and were let go.
    pub missed_threads: u64,
    /// Names, mappings, forks and exits that the recorder lost.
    pub lost_task_records: u64,
    /// How long the threads of a lossless recording waited for the recorder, in all.
    pub waited_ns: u64,
    /// All that the recording has missed, by cause.
    pub gaps: Vec<GapTotal>,
    /// For how long the user had sampling paused, which is no gap.
    pub paused_seconds: Option<f64>,
    /// The CPU's name, or its family and model.
    pub cpu: Option<String>,
    /// The time from the first sample to the last.
    pub seconds: Option<f64>,
    /// The recorder saw only its user's own user-mode code.
    pub confined: bool,
    /// The engines.
    pub samplers: Vec<Sampler>,
    /// The totals of `ibs record --count`.
    pub counters: Vec<Counter>,
}

/// One engine, over all CPUs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sampler {
    /// The engine.
    pub engine: Engine,
    /// perf's name of the event, or of several, if perf took the samples.
    pub event: Option<String>,
    /// Its samples in the file.
    pub samples: u64,
    /// Those whose address is that of the next instruction.
    pub inexact: u64,
    /// Those of a KVM guest.
    pub guest: u64,
    /// The mean period.
    pub period: Option<u64>,
    /// The period was changed meanwhile, to keep the rate of samples steady.
    pub period_changed: bool,
    /// The part of the time for which the recording had the engine, from 0 to 1.
    pub share: Option<f64>,
    /// The share is low enough to show that something else had the engine.
    pub took_turns: bool,
    /// What the period counts: `ops`, `cycles`, `fetches`, `loads`, `stores`, `ns` or `events`.
    pub unit: Option<&'static str>,
    /// The period counts only the loads that the CPU tagged at random, an unknown part of all.
    pub tagged_loads: bool,
    /// If PEBS sampled stores beside the loads: their mean period.
    pub store_period: Option<u64>,
    /// What its samples do not measure on this CPU, in words. The counts of those are 0.
    pub unmeasured: Vec<&'static str>,
    /// The filters, in words.
    pub filters: Vec<String>,
    /// The hardware dropped samples without counting them.
    pub hardware_filters: bool,
    /// The driver's statistics, or perf's losses. Other tools' files have none.
    pub accounts: Option<Stats>,
    /// How many `unit`s the samples stand for: (stored + lost) times the mean period, over the
    /// share, CPU by CPU if whole CPUs were sampled. There is no estimate without statistics, after
    /// throttling, an eviction or many collisions, with a hardware filter, for tagged loads, or
    /// from a `perf.data`.
    pub estimated_total: Option<u64>,
}

impl Sampler {
    /// How many [`unit`](Self::unit)s one of its samples stands for, allowing for the gaps. Every
    /// estimate is a count of samples times this. Without it, none may be made.
    pub fn events_per_sample(&self) -> Option<f64> {
        let total = self.estimated_total.filter(|_| self.samples > 0)?;
        Some(total as f64 / self.samples as f64)
    }
}

/// What became of the samples that the hardware delivered.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// All of them.
    pub taken: u64,
    /// Those that reached the ring.
    pub stored: u64,
    /// Those that found it full.
    pub lost: u64,
    /// Those that a filter dropped, such as other programs'.
    pub filtered: u64,
    /// Those that the driver could not use: they came while the engine was being stopped or set
    /// up, or an erratum spoiled them.
    pub discarded: u64,
    /// How often the driver throttled an engine for sampling too fast.
    pub throttles: u64,
    /// The time that engines were throttled, summed over the CPUs.
    pub throttled_ns: u64,
}

/// A core counter, over all CPUs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Counter {
    /// The event, as the user named it.
    pub name: String,
    /// What was counted.
    pub value: u64,
    /// That, scaled to the whole time. There is none if it never ran.
    pub scaled: Option<u64>,
    /// How long it was enabled.
    pub enabled_ns: u64,
    /// How much of that time it had a hardware counter.
    pub running_ns: u64,
}

/// Collects a [`Recording`].
pub(crate) struct RecordingBuilder {
    coverage: Coverage,
    /// By name, in the order of the user's options, and then by CPU.
    counters: Vec<(String, BTreeMap<u32, ibs_trace::Counter>)>,
    /// Each engine's period from a time on.
    periods: BTreeMap<(Engine, u64), u64>,
}

impl RecordingBuilder {
    pub fn new(header: &Header) -> Self {
        let streams = header.streams.iter();
        Self {
            coverage: Coverage::default(),
            periods: streams.map(|s| ((s.engine, 0), s.period)).collect(),
            counters: Vec::new(),
        }
    }

    /// Takes the next event, and gives it back if it is about something else.
    pub fn add_event(&mut self, event: Event) -> Option<Event> {
        self.coverage.add(&event);
        match event {
            Event::Account(_) | Event::RecordingStats(_) | Event::Gap(_) | Event::Pause(_) => {}
            Event::Counter(counter) => self.add_counter(counter),
            Event::Period(new) => drop(self.periods.insert((new.engine, new.tsc), new.period)),
            other => return Some(other),
        }
        None
    }

    /// Takes what a reader has found wrong with the whole file.
    pub fn add_warnings(&mut self, warnings: &[Warning]) {
        (warnings.iter()).for_each(|warning| self.coverage.add_warning(warning));
    }

    /// The periods that `engine` had up to `tsc`, the latest first.
    fn periods_until(&self, engine: Engine, tsc: u64) -> impl Iterator<Item = u64> + '_ {
        let periods = self.periods.range((engine, 0)..=(engine, tsc));
        periods.rev().map(|(_, &period)| period)
    }

    fn add_counter(&mut self, counter: ibs_trace::Counter) {
        match self
            .counters
            .iter_mut()
            .find(|(name, _)| *name == counter.name)
        {
            Some((_, cpus)) => drop(cpus.insert(counter.cpu, counter)),
            None => self
                .counters
                .push((counter.name.clone(), [(counter.cpu, counter)].into())),
        }
    }

    /// The period that led to `sample`, or 0.
    #[inline(always)]
    pub fn period(&self, sample: &Sample) -> u64 {
        // A PEBS record does not say which period led to it.
        let time = sample.tsc.unwrap_or(0);
        let engine = sample.engine;
        let in_force = move || self.periods_until(engine, time).next();
        sample.period.map(u64::from).or_else(in_force).unwrap_or(0)
    }

    pub fn finish(
        self,
        samples: &SeenSamples,
        header: &Header,
        spaces: &AddressSpaces,
    ) -> Recording {
        let (mut seen, times) = (
            BTreeMap::from_iter(samples.engines.clone()),
            samples.times(),
        );
        for stream in &header.streams {
            seen.entry(stream.engine).or_default();
        }
        let ticks = times.end().checked_sub(*times.start());
        let hertz = f64::from(header.clock.tsc_khz) * 1e3;
        let processor = &header.processor;
        let named = |&id: &i32| Process {
            pid: Some(id),
            command: spaces.task_name(id).map(String::from),
        };
        let total = |field: fn(&RecordingStats) -> u64| self.coverage.totals().map(field).max();
        let gaps = self.coverage.gaps(&header.clock);
        Recording {
            command: header.command.clone(),
            processes: header.tasks.processes.iter().map(named).collect(),
            threads: header.tasks.threads.iter().map(named).collect(),
            cgroup: header.tasks.cgroup.clone(),
            missed_threads: total(|totals| totals.missed_threads).unwrap_or(0),
            lost_task_records: total(|totals| totals.lost_task_records).unwrap_or(0),
            waited_ns: total(|totals| totals.waited_ns).unwrap_or(0),
            paused_seconds: self.coverage.paused_seconds(&header.clock),
            cpu: match (processor.name.trim(), processor.family) {
                ("", 0) => None,
                ("", family) => Some(format!(
                    "family {family:X}h, model {:02X}h",
                    processor.model
                )),
                (name, _) => Some(name.into()),
            },
            seconds: ticks
                .filter(|_| hertz > 0.0)
                .map(|ticks| ticks as f64 / hertz),
            confined: header.confined,
            samplers: (seen.iter())
                .map(|(&engine, &seen)| self.sampler(engine, seen, header, &gaps))
                .collect(),
            counters: self
                .counters
                .iter()
                .map(|(name, cpus)| counter(name, cpus))
                .collect(),
            gaps,
        }
    }

    fn stats(&self, engine: Engine) -> Option<Stats> {
        let devices = || self.coverage.accounts(engine);
        let total = |field: fn(&Account) -> u64| sum(devices().map(field));
        devices().next().map(|_| Stats {
            taken: total(|account| account.taken),
            stored: total(|account| account.stored),
            lost: total(|account| account.lost),
            filtered: total(|account| sum(account.filtered.iter().copied())),
            discarded: total(|account| sum(account.discarded.iter().copied())),
            throttles: total(|account| account.throttles),
            throttled_ns: total(|account| account.throttled_ns),
        })
    }

    /// Scales what was `sampled` to the whole time for which `engine` was wanted.
    fn allow_for_turns(&self, engine: Engine, sampled: u64) -> Option<u64> {
        let allow = |value, enabled_ns: u64, running_ns| match enabled_ns {
            0 => Some(value),
            _ => scale(value, enabled_ns, enabled_ns.min(running_ns)),
        };
        let cpus = self.coverage.accounts(engine);
        let samples = |cpu: &Account| cpu.stored.saturating_add(cpu.lost);
        let all = sum(cpus.clone().map(samples));
        if all == 0 || cpus.clone().all(|cpu| cpu.enabled_ns == 0) {
            let totals = self.coverage.totals().find(|t| t.engine == engine);
            return totals.map_or(Some(sampled), |t| {
                allow(sampled, t.enabled_ns, t.running_ns)
            });
        }
        // Turns on an idle CPU say nothing of a busy one, so each CPU has its own share.
        let mut busy = cpus.filter(|cpu| samples(cpu) > 0);
        busy.try_fold(0, |total: u64, cpu| {
            let own = scale(sampled, samples(cpu), all)?;
            total.checked_add(allow(own, cpu.enabled_ns, cpu.running_ns)?)
        })
    }

    fn sampler(&self, engine: Engine, seen: Seen, header: &Header, gaps: &[GapTotal]) -> Sampler {
        let stream = header.stream(engine);
        let mean_period = seen
            .periods
            .checked_div(seen.samples)
            .filter(|&period| period > 0);
        let period = mean_period
            .or(stream.map(|stream| stream.period))
            .filter(|&p| p > 0);
        let has_stores = stream.is_some_and(|stream| stream.with_stores);
        // perf gives loads and stores unrelated periods, and their mean is that of neither.
        let period = period.filter(|_| !(has_stores && header.imported));
        let store_period = period.filter(|_| has_stores).map(store_period);
        let period = period.map(|p| stream.map_or(p, |stream| true_period(p, stream, header)));
        let tagged_loads = stream.is_some_and(|stream| counts_tagged_loads(stream, header));
        let hardware_filters = stream.is_some_and(|stream| stream.hardware_filters);
        let stats = self.stats(engine);
        let is_counted = !(hardware_filters || tagged_loads || has_stores || header.imported);
        // perf's rings come before the filters, so nobody knows how many lost samples would have passed.
        let lost_unfiltered = |s: &Stats| header.backend == "perf" && s.lost > 0 && s.filtered > 0;
        let has_gap = |cause| (gaps.iter()).any(|g| g.cause == cause && g.engine == Some(engine));
        // The samples that are left say nothing of what happened in these.
        let is_biased = [GapCause::Collision, GapCause::Throttled, GapCause::Evicted].map(has_gap);
        let complete =
            stats.filter(|s| is_counted && !is_biased.contains(&true) && !lost_unfiltered(s));
        let totals = self.coverage.totals().find(|t| t.engine == engine);
        Sampler {
            engine,
            event: stream
                .map(|s| s.name.clone())
                .filter(|name| !name.is_empty()),
            period_changed: self.periods_until(engine, u64::MAX).nth(1).is_some()
                || header.imported && period.is_some() && stream.is_some_and(|s| s.period == 0),
            share: totals.and_then(RecordingStats::share),
            took_turns: has_gap(GapCause::Shared) || has_gap(GapCause::Evicted),
            samples: seen.samples,
            inexact: seen.inexact,
            guest: seen.guest,
            period,
            unit: stream.map(unit),
            tagged_loads,
            store_period,
            unmeasured: unmeasured(engine, header, seen.fields),
            filters: stream.map(filters).unwrap_or_default(),
            hardware_filters,
            accounts: stats,
            estimated_total: complete.zip(period).and_then(|(stats, period)| {
                // The statistics of a recording that was killed are older than its last samples.
                let stored = stats.stored.max(seen.samples);
                let sampled = stored.checked_add(stats.lost)?.checked_mul(period)?;
                self.allow_for_turns(engine, sampled)
            }),
        }
    }
}

/// The figures come from a file, so they can be absurd.
fn sum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::saturating_add)
}

fn scale(value: u64, whole: u64, part: u64) -> Option<u64> {
    let scaled = (u128::from(value) * u128::from(whole)).checked_div(part.into())?;
    scaled.try_into().ok()
}

fn counter(name: &str, cpus: &BTreeMap<u32, ibs_trace::Counter>) -> Counter {
    let value = sum(cpus.values().map(|cpu| cpu.value));
    let enabled_ns = sum(cpus.values().map(|cpu| cpu.enabled_ns));
    let running_ns = sum(cpus.values().map(|cpu| cpu.running_ns));
    // perf multiplexes counters on each CPU apart, so scale each CPU by its own running time. A CPU
    // that never ran the event is assumed to have had the others' rate.
    let ran = || cpus.values().filter(|cpu| cpu.running_ns > 0);
    let scaled = ran()
        .try_fold(0, |total: u64, cpu| {
            total.checked_add(scale(cpu.value, cpu.enabled_ns, cpu.running_ns)?)
        })
        .and_then(|total| scale(total, enabled_ns, sum(ran().map(|cpu| cpu.enabled_ns))));
    Counter {
        name: name.into(),
        value,
        scaled,
        enabled_ns,
        running_ns,
    }
}
