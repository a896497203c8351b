// SPDX-License-Identifier: MIT OR GPL-2.0

//! The time that one sample takes from the program, with this driver and with perf.

use std::io;
use std::time::Duration;

use ibs_client::{Config, Engine, Error, Flags, Info};
use ibs_core::pebs_events::{MemoryEvents, LOADS_AUXILIARY};
use ibs_core::registers::OpCtl;
use ibs_record::{procfs::read_value, CpuList};
use perf_event::data::Record;
use perf_event::events::Raw;
use perf_event::{Builder, SampleFlag, SampleSkid};
use rustix::io::Errno;

use crate::bench::Bench;
use crate::loops::Loop;
use crate::sampler::PerCpuDevice;

const REPEATS: usize = 3;

/// How much longer a loop takes for each sample, best of three. Reading the ring is not included.
#[derive(Debug)]
#[non_exhaustive]
pub struct Cost {
    /// With this driver.
    pub driver: Overhead,
    /// With perf taking the same details, or why perf could not be measured.
    pub perf: io::Result<Overhead>,
}

/// The outcome of one measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overhead {
    /// Each sample took this long.
    PerSample(Duration),
    /// The loop was no slower than without sampling.
    BelowNoise,
    /// No sample was taken.
    NoSamples,
}

/// A run's time, and its samples.
type Timing = (Duration, u64);

pub fn measure(bench: &mut Bench<PerCpuDevice>) -> Result<Cost, Error> {
    let config = bench.defaults.clone();
    let period = bench.period_for(Loop::Steady)?;
    let runs = (0..REPEATS)
        .map(|_| bench.run(Loop::Steady, period, &config))
        .collect::<Result<Vec<_>, _>>()?;
    let (period, rounds) = (runs[0].period, runs[0].rounds);
    let bare = (0..REPEATS)
        .map(|_| bench.time(Loop::Steady, rounds))
        .min()
        .unwrap_or_default();
    let per_sample = |timings: Vec<Timing>| match timings.into_iter().min() {
        Some((elapsed, 1..)) if elapsed <= bare => Overhead::BelowNoise,
        Some((elapsed, samples @ 1..)) => {
            Overhead::PerSample((elapsed - bare).div_f64(samples as f64))
        }
        _ => Overhead::NoSamples,
    };

    let ours = per_sample(
        runs.iter()
            .map(|run| (run.elapsed, run.stats.taken))
            .collect(),
    );
    let with_perf = (0..REPEATS)
        .map(|_| time_perf(bench, &config, period, rounds))
        .collect::<io::Result<_>>();
    Ok(Cost {
        driver: ours,
        perf: with_perf.map(per_sample),
    })
}

/// Samples the same event with the same details into perf's ring.
fn time_perf(
    bench: &mut Bench<PerCpuDevice>,
    config: &Config,
    period: u64,
    rounds: u64,
) -> io::Result<Timing> {
    let cpu = bench.info.cpu as usize;
    let mut builder = match bench.engine {
        Engine::Pebs => pebs_event(config, &bench.info)?,
        _ => ibs_op_event(config)?,
    };
    // IBS refuses an event that excludes anything.
    builder
        .include_kernel()
        .include_hv()
        .one_cpu(cpu)
        .sample_period(period)
        .sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::CPU);
    let mut leader;
    let event = match builder.build() {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NODATA) => {
            let mut auxiliary = Builder::new(Raw::new(LOADS_AUXILIARY));
            leader = auxiliary.one_cpu(cpu).enabled(true).build()?;
            builder.build_with_group(&mut leader)?
        }
        event => event?,
    };
    let mut ring = event.sampled(bench.samples as usize * 256)?;
    ring.enable()?;
    let elapsed = bench.time(Loop::Steady, rounds);
    // Until then, some PEBS records are still in the hardware's buffer.
    ring.disable()?;

    let mut samples = 0;
    while let Some(record) = ring.next_record() {
        match record.parse_record().map_err(io::Error::other)? {
            Record::Sample(_) => samples += 1,
            Record::Throttle(_) => {
                return Err(io::Error::other(
                    "kernel.perf_event_max_sample_rate throttled it",
                ))
            }
            _ => {}
        }
    }
    Ok((elapsed, samples))
}

fn pmu_value<T: std::str::FromStr>(pmu: &str, name: &str) -> Option<T> {
    let text = read_value(format!("/sys/bus/event_source/devices/{pmu}/{name}"))?;
    text.parse().ok()
}

fn pebs_event(config: &Config, info: &Info) -> io::Result<Builder<'static>> {
    let has_cpu = |cpus: CpuList| cpus.0.contains(&info.cpu);
    let e_core_pmu = ["cpu_atom", "cpu_lowpower"]
        .into_iter()
        .find(|pmu| pmu_value(pmu, "cpus").is_some_and(has_cpu))
        .and_then(|pmu| pmu_value(pmu, "type"));
    let events = e_core_pmu.map_or(MemoryEvents::of(&info.decoder()), |_| MemoryEvents::E_CORE);
    let loads = events.loads.ok_or(io::ErrorKind::Unsupported)?;
    let mut builder = Builder::new(Raw::new(loads).config1(config.min_latency.max(3).into()));
    builder.attrs_mut().type_ = e_core_pmu.unwrap_or(builder.attrs().type_);
    builder
        .precise_ip(SampleSkid::RequestZero)
        .sample(SampleFlag::ADDR | SampleFlag::WEIGHT | SampleFlag::DATA_SRC);
    Ok(builder)
}

fn ibs_op_event(config: &Config) -> io::Result<Builder<'static>> {
    let pmu = pmu_value("ibs_op", "type");
    let control = OpCtl::new().with_cnt_ctl(!config.flags.contains(Flags::COUNT_CYCLES));
    let mut builder = Builder::new(Raw::new(control.into()));
    builder.attrs_mut().type_ =
        pmu.ok_or_else(|| io::Error::other("Linux has no IBS driver here"))?;
    builder.sample(SampleFlag::RAW);
    Ok(builder)
}
