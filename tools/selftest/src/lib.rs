// SPDX-License-Identifier: MIT OR GPL-2.0

//! Checks that sampling works on this machine. [`Survey`] is behind `ibs doctor`, and [`Selftest`]
//! and [`PerfSelftest`] behind `ibs selftest`; `docs/recording.md` lists the checks.
//!
//! ```no_run
//! use ibs_client::Engine;
//! use ibs_selftest::{pin_to_cpu, Selftest};
//!
//! pin_to_cpu(0)?;
//! for check in Selftest::new(Engine::Op, 0, 2000)?.checks()? {
//!     assert!(check.passed, "{}: {}", check.name, check.detail);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod bench;
mod check;
mod checks;
mod cost;
mod filters;
mod loops;
mod recording;
mod sampler;
mod survey;

use std::io;

use ibs_client::{Device, Engine, Error, Info};
use ibs_record::PerfProbe;
use rustix::thread::{sched_setaffinity, CpuSet};

use crate::bench::Bench;
use crate::sampler::{PerCpuDevice, Sampler};

pub use check::Check;
pub use cost::{Cost, Overhead};
pub use survey::{PerfSurvey, Survey};

/// Samples loops whose behaviour is known, with one engine of one CPU.
pub struct Selftest(Bench<PerCpuDevice>);

impl Selftest {
    /// Prepares to take about `samples` samples of each loop; the checks need at least 100.
    ///
    /// The loops run in the calling thread, which must have been [pinned](pin_to_cpu) to `cpu`.
    pub fn new(engine: Engine, cpu: u32, samples: u64) -> Result<Self, Error> {
        let info = Device::open(engine, cpu)?.info()?;
        let device = PerCpuDevice { engine, info };
        Ok(Self(Bench::new(device, engine, info, samples)))
    }

    /// What the device says of itself.
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// Runs every check that applies to the engine. An error means that a device failed.
    pub fn checks(&mut self) -> Result<Vec<Check>, Error> {
        let mut checks = check_samples(&mut self.0)?;
        checks.push(recording::check(&mut self.0)?);
        Ok(checks)
    }

    /// Times a sample, with this driver and with perf. Fetch samples are not timed.
    pub fn cost(&mut self) -> Result<Option<Cost>, Error> {
        let is_timed = self.0.engine != Engine::Fetch;
        is_timed.then(|| cost::measure(&mut self.0)).transpose()
    }
}

/// The checks of [`Selftest`], on samples that come through perf. It needs no driver.
pub struct PerfSelftest(Bench<PerfProbe>);

impl PerfSelftest {
    /// As [`Selftest::new`]. Fails if perf lacks the engine, or refuses this user.
    pub fn new(engine: Engine, cpu: u32, samples: u64) -> Result<Self, ibs_record::Error> {
        let probe = PerfProbe::new(engine, cpu)?;
        let info = *probe.info();
        Ok(Self(Bench::new(probe, engine, info, samples)))
    }

    /// What the driver would say of the engine, but with perf's limits.
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// Runs every check that applies to the engine. An error means that a perf event failed.
    pub fn checks(&mut self) -> Result<Vec<Check>, ibs_record::Error> {
        let mut checks = check_samples(&mut self.0)?;
        let events = self.0.sampler.run(&self.0.defaults, 1, || {})?.events;
        let code = loops::steady_code().start;
        let is_mapped = events.iter().any(|event| recording::maps_code(event, code));
        let detail = format!(
            "the trace {} the loop's file",
            if is_mapped { "has" } else { "lacks" }
        );
        checks.push(Check::new("mapping", is_mapped, detail));
        Ok(checks)
    }
}

fn check_samples<S: Sampler>(bench: &mut Bench<S>) -> Result<Vec<Check>, S::Error> {
    let mut checks = match bench.engine {
        Engine::Op => checks::of_op(bench)?,
        Engine::Fetch => checks::of_fetch(bench)?,
        _ => checks::of_pebs(bench)?,
    };
    checks.extend(filters::check(bench)?);
    checks.push(checks::statistics(bench)?);
    Ok(checks)
}

/// Keeps the calling thread on `cpu`. Fails if that is offline, or not one that it may run on.
pub fn pin_to_cpu(cpu: u32) -> io::Result<()> {
    let mut set = CpuSet::new();
    if (cpu as usize) < CpuSet::MAX_CPU {
        set.set(cpu as usize);
    }
    Ok(sched_setaffinity(None, &set)?)
}
