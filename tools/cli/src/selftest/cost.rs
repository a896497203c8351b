// SPDX-License-Identifier: MIT OR GPL-2.0

//! The time that one sample takes from the program, with this driver and with perf.

use std::io;
use std::time::Duration;

use anyhow::Result;
use ibs_client::{Config, Engine, Flags};
use ibs_core::registers::OpCtl;

use super::bench::Bench;
use super::loops::Loop;
use crate::machine::setting;
use crate::os::perf::{self, abi, Event};

const REPEATS: usize = 3;

/// A run's time, and its samples.
type Timing = (Duration, u64);

pub fn measure(bench: &mut Bench<'_>) -> Result<String> {
    let config = bench.defaults.clone();
    let period = bench.period_for(Loop::Steady)?;
    let runs = (0..REPEATS)
        .map(|_| bench.run(Loop::Steady, period, &config))
        .collect::<Result<Vec<_>>>()?;
    let (period, rounds) = (runs[0].period, runs[0].rounds);
    let bare = (0..REPEATS)
        .map(|_| bench.time(Loop::Steady, rounds))
        .min()
        .unwrap_or_default();
    let per_sample = |timings: Vec<Timing>| match timings.into_iter().min() {
        Some((elapsed, 1..)) if elapsed <= bare => "below the noise".into(),
        Some((elapsed, samples @ 1..)) => {
            format!("{} ns", (elapsed - bare).as_nanos() / u128::from(samples))
        }
        _ => "no samples".into(),
    };

    let ours = per_sample(
        runs.iter()
            .map(|run| (run.elapsed, run.stats.taken))
            .collect(),
    );
    let with_perf = (0..REPEATS)
        .map(|_| time_perf(bench, &config, period, rounds))
        .collect::<io::Result<_>>();
    let perfs = with_perf.map_or_else(|error| format!("not measured, {error}"), per_sample);
    Ok(format!("a sample: {ours}; with perf: {perfs}"))
}

/// Samples the same event with the same details into perf's ring.
fn time_perf(
    bench: &mut Bench<'_>,
    config: &Config,
    period: u64,
    rounds: u64,
) -> io::Result<Timing> {
    let basics =
        abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_CPU;
    let mut attr = abi::perf_event_attr {
        sample_type: basics as _,
        ..Default::default()
    };
    attr.sample_period = period;
    attr.set_disabled(1);
    if bench.engine == Engine::Pebs {
        const LOAD_LATENCY: u64 = 0x1cd;
        (attr.type_, attr.config, attr.config1) = (
            abi::PERF_TYPE_RAW,
            LOAD_LATENCY,
            config.min_latency.max(3).into(),
        );
        attr.sample_type |=
            (abi::PERF_SAMPLE_ADDR | abi::PERF_SAMPLE_WEIGHT | abi::PERF_SAMPLE_DATA_SRC) as u64;
        attr.set_precise_ip(2);
    } else {
        let pmu = setting("/sys/bus/event_source/devices/ibs_op/type")
            .and_then(|number| number.parse().ok());
        attr.type_ = pmu.ok_or_else(|| io::Error::other("Linux has no IBS driver here"))?;
        attr.config = OpCtl::new()
            .with_cnt_ctl(!config.flags.contains(Flags::COUNT_CYCLES))
            .into();
        attr.sample_type |= abi::PERF_SAMPLE_RAW as u64;
    }
    let size = (bench.samples as usize * 256).next_power_of_two();
    let mut ring = Event::open(&attr, Some(0), bench.info.cpu)?.map(size)?;
    ring.enable()?;
    let elapsed = bench.time(Loop::Steady, rounds);
    // Until then, some PEBS records are still in the hardware's buffer.
    ring.disable()?;
    let mut bytes = Vec::new();
    ring.drain(&mut bytes);
    let count = |kind| {
        perf::records(&bytes)
            .filter(|record| record.kind == kind)
            .count()
    };
    if count(abi::PERF_RECORD_THROTTLE) > 0 {
        return Err(io::Error::other(
            "kernel.perf_event_max_sample_rate throttled it",
        ));
    }
    Ok((elapsed, count(abi::PERF_RECORD_SAMPLE) as u64))
}
