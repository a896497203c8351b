// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the samples of a known loop must look like.
//!
//! The bounds leave room for silicon, which fuses ops, fetches ahead and does not tag every op of
//! a dispatch group equally often. A fault such as a doubled period is still far outside them.

use std::ops::Range;

use ibs_client::{Config, Engine, Flags, PebsEvent, Sample};

use crate::bench::{Bench, Run};
use crate::check::Check;
use crate::loops::{self, Loop};
use crate::sampler::Sampler;

pub fn of_op<S: Sampler>(bench: &mut Bench<S>) -> Result<Vec<Check>, S::Error> {
    let config = bench.defaults.clone();
    let run = unthrottled(bench, Loop::Steady, &config)?;
    let code = loops::steady_code();
    let inside = within(&run, &code);
    let accesses = inside
        .iter()
        .filter(|sample| sample.load == Some(true) || sample.store == Some(true));
    let loads = Share::of(accesses, |sample| sample.load == Some(true));
    // Four standard deviations, beside the hardware's bias.
    let slack =
        0.1 + 4.0 * (loops::LOAD_SHARE * (1.0 - loops::LOAD_SHARE) / loads.all as f64).sqrt();
    let share = Check::new(
        "load share",
        (loads.ratio() - loops::LOAD_SHARE).abs() < slack.min(0.35),
        format!("{loads} accesses are loads; 75% expected"),
    );

    let counted = (inside.len() as u64 * run.period) as f64;
    let rate = if config.flags.contains(Flags::COUNT_CYCLES) {
        // Without a count of ops there is only the time-stamp counter, which ignores the core's speed.
        let cycles = run.elapsed.as_secs_f64() * f64::from(bench.info.tsc_khz) * 1e3;
        rate(
            &run,
            counted / cycles,
            0.0..2.0,
            "the time-stamp counter's cycles",
        )
    } else {
        rate(
            &run,
            counted / (run.rounds * Loop::Steady.length()) as f64,
            0.7..1.3,
            "the loop's instructions",
        )
    };
    Ok(vec![
        instructions(bench, &run, &code),
        data(bench, &inside),
        share,
        rate,
    ])
}

pub fn of_fetch<S: Sampler>(bench: &mut Bench<S>) -> Result<Vec<Check>, S::Error> {
    let run = unthrottled(bench, Loop::Jumps, &bench.defaults.clone())?;
    let code = loops::jumps_code();
    let counted = within(&run, &code).len() as u64 * run.period;
    let ratio = counted as f64 / (run.rounds * Loop::Jumps.length()) as f64;
    // A jump takes one fetch, and then as many as the CPU makes before it sees the jump.
    Ok(vec![
        instructions(bench, &run, &code),
        rate(&run, ratio, 0.7..12.0, "the loop's jumps"),
    ])
}

pub fn of_pebs<S: Sampler>(bench: &mut Bench<S>) -> Result<Vec<Check>, S::Error> {
    let code = loops::steady_code();
    let mut config = bench.defaults.clone();
    let loads = unthrottled(bench, Loop::Steady, &config)?;
    (config.event, config.min_latency) = (PebsEvent::Stores, 0);
    let stores = unthrottled(bench, Loop::Steady, &config)?;

    let (of_loads, of_stores) = (within(&loads, &code), within(&stores, &code));
    let are_loads = Share::of(of_loads.iter(), |sample| sample.load == Some(true));
    let are_stores = Share::of(of_stores.iter(), |sample| sample.store == Some(true));
    let kinds = Check::new(
        "load share",
        are_loads.is_nearly_all() && are_stores.is_nearly_all(),
        format!("{are_loads} samples of loads are loads, {are_stores} of stores are stores"),
    );
    // The load event counts only the loads that hardware picks, so the loop's own count is no guide.
    let ratio = (loads.stats.taken * loads.period) as f64 / loads.stats.events as f64;
    Ok(vec![
        instructions(bench, &loads, &code),
        data(bench, &[of_loads, of_stores].concat()),
        kinds,
        rate(&loads, ratio, 0.85..1.1, "the event's count"),
    ])
}

/// Fills a small ring, and judges the statistics of that and every earlier run.
pub fn statistics<S: Sampler>(bench: &mut Bench<S>) -> Result<Check, S::Error> {
    const ROOM: usize = 4;
    let which = if bench.engine == Engine::Fetch {
        Loop::Jumps
    } else {
        Loop::Steady
    };
    let period = bench.period_for(which)?;
    let run = bench.run_with_room(which, period, &bench.defaults.clone(), ROOM)?;
    let (kept, lost) = (run.samples.len(), run.stats.lost);
    Ok(match bench.discrepancy.take() {
        Some(discrepancy) => Check::new("statistics", false, discrepancy),
        None => Check::new(
            "statistics",
            S::overflows_so(ROOM, kept, lost),
            format!(
                "add up in {} runs; a small ring kept {kept} and lost {lost}",
                bench.runs
            ),
        ),
    })
}

/// A run with a period long enough for the rate to be judged.
fn unthrottled<S: Sampler>(
    bench: &mut Bench<S>,
    which: Loop,
    config: &Config,
) -> Result<Run, S::Error> {
    let period = bench.period_for(which)?.max(8192);
    let run = bench.run(which, period, config)?;
    if run.stats.throttles == 0 {
        return Ok(run);
    }
    bench.run(which, 4 * period, config)
}

fn within<'a>(run: &'a Run, code: &Range<u64>) -> Vec<&'a Sample> {
    run.samples
        .iter()
        .filter(|sample| sample.ip.is_some_and(|ip| code.contains(&ip)))
        .collect()
}

fn instructions(bench: &Bench<impl Sampler>, run: &Run, code: &Range<u64>) -> Check {
    let pid = std::process::id() as i32;
    let is_labelled = |sample: &&Sample| {
        (sample.pid, sample.cpu) == (Some(pid), Some(bench.info.cpu))
            && sample.tsc.is_some_and(|tsc| run.tsc.contains(&tsc))
    };
    if let Some(Sample { pid, cpu, tsc, .. }) =
        run.samples.iter().find(|sample| !is_labelled(sample))
    {
        return Check::new(
            "instructions",
            false,
            format!("a sample has pid {pid:?}, CPU {cpu:?} and time {tsc:?}"),
        );
    }
    let user = run
        .samples
        .iter()
        .filter(|sample| !sample.kernel)
        .filter_map(|sample| sample.ip);
    let inside = Share::of(user, |ip| code.contains(ip));
    Check::new(
        "instructions",
        inside.ratio() > 0.9,
        format!("{inside} user-mode samples are in the loop"),
    )
}

fn data(bench: &Bench<impl Sampler>, samples: &[&Sample]) -> Check {
    let (loaded, stored) = (bench.loops.loaded(), bench.loops.stored());
    let accesses = samples
        .iter()
        .filter_map(|sample| Some((sample.store == Some(true), sample.data_address?)));
    let right = Share::of(accesses, |(is_store, address)| {
        if *is_store { &stored } else { &loaded }.contains(address)
    });
    Check::new(
        "data",
        right.is_nearly_all(),
        format!("{right} addresses are those that the loop uses"),
    )
}

fn rate(run: &Run, ratio: f64, bounds: Range<f64>, what: &str) -> Check {
    let throttled = if run.stats.throttles > 0 {
        ", throttled"
    } else {
        ""
    };
    let detail = format!(
        "samples x {} is {:.0}% of {what}{throttled}",
        run.period,
        100.0 * ratio
    );
    Check::new("rate", bounds.start < ratio && ratio < bounds.end, detail)
}

/// How many of some things pass a test.
struct Share {
    passing: usize,
    all: usize,
}

impl Share {
    fn of<T>(things: impl Iterator<Item = T>, test: impl Fn(&T) -> bool) -> Self {
        let (passing, all) = things.fold((0, 0), |(passing, all), thing| {
            (passing + usize::from(test(&thing)), all + 1)
        });
        Self { passing, all }
    }

    /// Not a number, which fails every comparison, if there was nothing to test.
    fn ratio(&self) -> f64 {
        self.passing as f64 / self.all as f64
    }

    fn is_nearly_all(&self) -> bool {
        self.ratio() >= 0.99
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.passing, self.all)
    }
}
