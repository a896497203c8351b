// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs a known loop under one engine.

use std::time::{Duration, Instant};

use ibs_client::{Config, Engine, Info, Sample, Stats};
use ibs_core::intel::event::MIN_KERNEL_PERIOD;

use crate::loops::{Loop, Loops};
use crate::sampler::Sampler;

/// The engine also counts the end of the interrupt handler, which must stay a small part of a period.
const SHORTEST_PERIOD: u64 = 4096;
/// The loops make about one event of PEBS in this many instructions.
const INSTRUCTIONS_PER_EVENT: u64 = 4;
/// A run with too few samples is repeated with at most so many times the rounds.
const MOST_LENGTHENING: u64 = 32;

/// One run of a loop, with its samples and their statistics.
pub struct Run {
    pub period: u64,
    pub rounds: u64,
    pub samples: Vec<Sample>,
    pub stats: Stats,
    pub tsc: std::ops::Range<u64>,
    pub elapsed: Duration,
    pub hardware_filters: bool,
}

pub struct Bench<S> {
    pub sampler: S,
    pub engine: Engine,
    pub info: Info,
    pub loops: Loops,
    /// The driver's defaults.
    pub defaults: Config,
    /// About how many samples a run takes.
    pub samples: u64,
    /// The runs so far, and what was wrong with the statistics of any.
    pub runs: u64,
    pub discrepancy: Option<String>,
}

impl<S: Sampler> Bench<S> {
    pub fn new(sampler: S, engine: Engine, info: Info, samples: u64) -> Self {
        Self {
            sampler,
            engine,
            info,
            loops: Loops::new(),
            defaults: info.default_config(),
            samples,
            runs: 0,
            discrepancy: None,
        }
    }

    /// How long so many rounds take with nothing sampled.
    pub fn time(&mut self, which: Loop, rounds: u64) -> Duration {
        time(&mut self.loops, which, rounds)
    }

    /// The shortest period that keeps this loop well under the driver's limit on the rate.
    pub fn period_for(&mut self, which: Loop) -> Result<u64, S::Error> {
        // An emulator runs the loop at another speed while it samples.
        let (rounds, mut fastest) = (20_000 / which.length(), Duration::MAX);
        self.sampler.sample(&self.defaults, 1, || {
            (0..4).for_each(|_| fastest = fastest.min(time(&mut self.loops, which, rounds)))
        })?;
        let rate = (rounds * which.length()) as f64 / fastest.as_secs_f64();
        let period = (4.0 * rate / f64::from(self.info.max_sample_rate)) as u64;
        Ok(period
            .clamp(SHORTEST_PERIOD, self.info.max_period / 4)
            .next_multiple_of(16))
    }

    /// Samples `which` about every `period` instructions, with the filters of `config`.
    pub fn run(&mut self, which: Loop, period: u64, config: &Config) -> Result<Run, S::Error> {
        self.run_with_room(which, period, config, 16 * self.samples as usize)
    }

    /// The same, with a ring that holds `room` records.
    pub fn run_with_room(
        &mut self,
        which: Loop,
        period: u64,
        config: &Config,
        room: usize,
    ) -> Result<Run, S::Error> {
        let rounds = self.samples * period / which.length();
        let mut config = config.clone();
        if self.engine != Engine::Pebs {
            config.period = period;
            return self.run_rounds(which, rounds, &config, room);
        }
        // A PEBS period is not randomised. It must have no factor in common with the events in a
        // round of the loop, or the same instruction would be sampled every time.
        let out_of_step = |period: u64| period.max(MIN_KERNEL_PERIOD).next_multiple_of(6) + 1;
        config.period = out_of_step(period / INSTRUCTIONS_PER_EVENT);
        let run = self.run_rounds(which, rounds, &config, room)?;
        if run.stats.taken >= self.samples / 4 || run.stats.events == 0 {
            return Ok(run);
        }
        // The load event counts only the loads that the CPU tags. Shorten the period as far as the
        // driver allows, and make up the rest with more rounds.
        let wanted = (config.period * (run.stats.taken + 1)).div_ceil(self.samples);
        config.period = out_of_step(wanted);
        let longer = (config.period / wanted).clamp(1, MOST_LENGTHENING);
        self.run_rounds(which, rounds * longer, &config, room)
    }

    fn run_rounds(
        &mut self,
        which: Loop,
        rounds: u64,
        config: &Config,
        room: usize,
    ) -> Result<Run, S::Error> {
        let mut elapsed = Duration::ZERO;
        let work = || elapsed = time(&mut self.loops, which, rounds);
        let taken = self.sampler.sample(config, room, work)?;
        let run = Run {
            period: config.period,
            rounds,
            samples: taken.samples,
            stats: taken.stats,
            tsc: taken.tsc,
            elapsed,
            hardware_filters: taken.hardware_filters,
        };
        self.audit(&run);
        Ok(run)
    }

    fn audit(&mut self, Run { stats, samples, .. }: &Run) {
        self.runs += 1;
        let sum = stats.stored + stats.lost + stats.all_filtered() + stats.all_discarded();
        if stats.taken != sum {
            self.discrepancy = Some(format!(
                "{} samples were taken, but {sum} are accounted for",
                stats.taken
            ));
        } else if stats.stored != samples.len() as u64 {
            self.discrepancy = Some(format!(
                "{} samples were stored, but {} arrived",
                stats.stored,
                samples.len()
            ));
        }
    }
}

fn time(loops: &mut Loops, which: Loop, rounds: u64) -> Duration {
    let start = Instant::now();
    loops.run(which, rounds);
    start.elapsed()
}
