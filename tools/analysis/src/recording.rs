// SPDX-License-Identifier: MIT OR GPL-2.0

//! What was sampled, how, and what became of the samples.

use crate::counts::source_name;
use ibs_core::abi;
use ibs_trace::{Account, Engine, Header, Sample, Source, Stream};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// What was recorded, and with which settings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Recording {
    /// The command that was run, if any.
    pub command: Vec<String>,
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
    /// Its samples in the file.
    pub samples: u64,
    /// Those whose address is that of the next instruction.
    pub inexact: u64,
    /// The mean period.
    pub period: Option<u64>,
    /// What the period counts: `ops`, `cycles`, `fetches`, `loads`, `stores` or `events`.
    pub unit: Option<&'static str>,
    /// The filters, in words.
    pub filters: Vec<String>,
    /// The hardware dropped samples without counting them.
    pub hardware_filters: bool,
    /// The driver's statistics, which only an ibs trace has.
    pub accounts: Option<Stats>,
    /// How many `unit`s the samples stand for: (stored + lost) times the period. There is no
    /// estimate without statistics, after throttling, or with a hardware filter.
    pub estimated_total: Option<u64>,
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

#[derive(Clone, Copy, Default)]
struct Seen {
    samples: u64,
    inexact: u64,
    periods: u64,
}

/// Collects a [`Recording`].
pub(crate) struct RecordingBuilder {
    stats: BTreeMap<(Engine, u32), Account>,
    /// By name, in the order of the user's options, and then by CPU.
    counters: Vec<(String, BTreeMap<u32, ibs_trace::Counter>)>,
    seen: BTreeMap<Engine, Seen>,
    /// Empty until a sample has a time.
    pub times: RangeInclusive<u64>,
}

impl RecordingBuilder {
    pub fn new() -> Self {
        Self {
            stats: BTreeMap::new(),
            counters: Vec::new(),
            seen: BTreeMap::new(),
            times: RangeInclusive::new(u64::MAX, 0),
        }
    }

    pub fn add_stats(&mut self, account: Account) {
        self.stats.insert((account.engine, account.cpu), account);
    }

    pub fn add_counter(&mut self, counter: ibs_trace::Counter) {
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

    pub fn add(&mut self, sample: &Sample) {
        let seen = self.seen.entry(sample.engine).or_default();
        seen.samples += 1;
        seen.inexact += u64::from(sample.exact_ip == Some(false));
        seen.periods += u64::from(sample.period.unwrap_or(0));
        if let Some(tsc) = sample.tsc {
            self.times = tsc.min(*self.times.start())..=tsc.max(*self.times.end());
        }
    }

    pub fn finish(mut self, header: &Header) -> Recording {
        for stream in &header.streams {
            self.seen.entry(stream.engine).or_default();
        }
        let ticks = self.times.end().checked_sub(*self.times.start());
        let hertz = f64::from(header.clock.tsc_khz) * 1e3;
        let processor = &header.processor;
        Recording {
            command: header.command.clone(),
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
            samplers: (self.seen.iter())
                .map(|(&engine, &seen)| self.sampler(engine, seen, header.stream(engine)))
                .collect(),
            counters: self
                .counters
                .iter()
                .map(|(name, cpus)| counter(name, cpus))
                .collect(),
        }
    }

    fn stats(&self, engine: Engine) -> Option<Stats> {
        let devices = || {
            self.stats
                .values()
                .filter(|account| account.engine == engine)
        };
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

    fn sampler(&self, engine: Engine, seen: Seen, stream: Option<&Stream>) -> Sampler {
        let mean_period = seen
            .periods
            .checked_div(seen.samples)
            .filter(|&period| period > 0);
        let period = mean_period
            .or(stream.map(|stream| stream.period))
            .filter(|&p| p > 0);
        let hardware_filters = stream.is_some_and(|stream| stream.hardware_filters);
        let stats = self.stats(engine);
        let complete = stats.filter(|stats| stats.throttles == 0 && !hardware_filters);
        Sampler {
            engine,
            samples: seen.samples,
            inexact: seen.inexact,
            period,
            unit: stream.map(unit),
            filters: stream.map(filters).unwrap_or_default(),
            hardware_filters,
            accounts: stats,
            estimated_total: complete.zip(period).and_then(|(stats, period)| {
                // The statistics of a recording that was killed are older than its last samples.
                let stored = stats.stored.max(seen.samples);
                stored.checked_add(stats.lost)?.checked_mul(period)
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

fn unit(stream: &Stream) -> &'static str {
    match (stream.engine, stream.event_type) {
        (Engine::Op, _) if stream.flags & abi::IBS_COUNT_CYCLES != 0 => "cycles",
        (Engine::Op, _) => "ops",
        (Engine::Fetch, _) => "fetches",
        (Engine::Pebs, abi::PEBS_EVENT_LOADS) => "loads",
        (Engine::Pebs, abi::PEBS_EVENT_STORES) => "stores",
        _ => "events",
    }
}

fn filters(stream: &Stream) -> Vec<String> {
    let required = [
        (abi::IBS_REQUIRE_USER, "user code"),
        (abi::IBS_REQUIRE_KERNEL, "kernel code"),
        (abi::IBS_REQUIRE_NOT_IDLE, "not idle"),
        (abi::IBS_REQUIRE_MISS, "L1 misses"),
        (abi::IBS_REQUIRE_L3_MISS, "L3 misses"),
        (abi::IBS_REQUIRE_ADDRESSES, "valid addresses"),
        (abi::IBS_REQUIRE_REGISTERED, "registered threads"),
    ];
    let kinds = [
        (abi::IBS_KIND_LOAD, "loads"),
        (abi::IBS_KIND_STORE, "stores"),
        (abi::IBS_KIND_BRANCH, "branches"),
        (abi::IBS_KIND_LOCKED, "locked ops"),
        (abi::IBS_KIND_STREAMING_STORE, "streaming stores"),
    ];
    let sources = {
        use Source::*;
        [
            L1,
            L2,
            L3,
            PeerCache,
            RemoteCache,
            LocalDram,
            RemoteDram,
            Persistent,
            Cxl,
            Io,
            Other,
        ]
    };
    let sources = sources.map(|source| (source as u32, source_name(source)));
    let names = |bits: u32, all: &[(u32, &str)], joint| {
        let set = all.iter().filter(|(bit, _)| bits & bit != 0);
        set.map(|(_, name)| *name).collect::<Vec<_>>().join(joint)
    };
    let range =
        |what, start: u64, end: u64| (end != 0).then(|| format!("{what} in {start:#x}-{end:#x}"));

    let mut filters: Vec<_> = required
        .iter()
        .map(|one| names(stream.require, &[*one], ""))
        .collect();
    filters.push(names(stream.kinds, &kinds, " or "));
    filters.extend(
        (stream.sources != 0).then(|| format!("from {}", names(stream.sources, &sources, " or "))),
    );
    filters.extend(
        (stream.min_latency != 0).then(|| format!("at least {} cycles", stream.min_latency)),
    );
    filters.extend(range("code", stream.code_start, stream.code_end));
    filters.extend(range("data", stream.data_start, stream.data_end));
    // A raw dump does not name its event.
    if stream.engine == Engine::Pebs
        && stream.event_type == abi::PEBS_EVENT_RAW
        && stream.event != 0
    {
        filters.push(format!("event {:#x}", stream.event));
    }
    filters.retain(|filter| !filter.is_empty());
    filters
}
