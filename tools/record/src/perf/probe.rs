// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples the calling thread through the perf back end, for `ibs doctor` and `ibs selftest`.

use std::fs::File;
use std::io::{self, Seek};
use std::ops::Range;

use ibs_client::{abi, Config, Engine, Info, Stats};
use ibs_trace::{Event, Header, Item, Reader, Sample};
use rustix::fs::{memfd_create, MemfdFlags};

use super::backend::Perf;
use super::plan;
use super::support::{Need, Support};
use crate::backend::Backend;
use crate::cpus::{CpuList, Cpus};
use crate::error::Error;
use crate::machine::Machine;
use crate::options::{Options, Scope};
use crate::output::Output;
use crate::setup::Setup;

/// One engine of one CPU, as perf offers it to the calling thread.
pub struct PerfProbe {
    engine: Engine,
    machine: Machine,
    support: Support,
    info: Info,
}

/// What a trace of some work has in it.
#[non_exhaustive]
pub struct Probed {
    /// Its samples.
    pub samples: Vec<Sample>,
    /// Its names and mappings.
    pub events: Vec<Event>,
    /// What became of all samples.
    pub stats: Stats,
    /// When the work was done, on the samples' clock.
    pub time: Range<u64>,
    /// The hardware applied a filter.
    pub hardware_filters: bool,
    /// The whole CPU was sampled, because the engine cannot follow a thread.
    pub sampled_other_tasks: bool,
}

impl PerfProbe {
    /// Fails if perf lacks `engine`, or if this user may not use it.
    pub fn new(engine: Engine, cpu: u32) -> Result<Self, Error> {
        let machine = Machine::this();
        plan::check_engine(engine)?;
        let support = Support::probe(Need::of(&Options::default(), engine, &machine))?;
        let info = *support.info(engine, &machine);
        Ok(Self {
            engine,
            machine,
            support,
            info: abi::ibs_info { cpu, ..info }.into(),
        })
    }

    /// The CPU's kind and the engine's limits, as the driver would give them.
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// Samples `work` into a ring of `ring_size` bytes, which is read only afterwards.
    pub fn run(
        &self,
        config: &Config,
        ring_size: usize,
        work: impl FnOnce(),
    ) -> Result<Probed, Error> {
        let one = CpuList([self.info.cpu].into());
        let cpus = Cpus {
            sampled: one.clone(),
            with_ring: one,
            usable: 1,
        };
        let options = Options {
            scope: Scope::Threads(vec![rustix::thread::gettid().as_raw_nonzero().get()]),
            buffer_size: Some(ring_size),
            ..Options::default()
        };
        let setups = vec![Setup {
            engine: self.engine,
            config: config.clone(),
            info: self.info,
            hardware_filters: false,
        }];
        let mut perf = Perf::with_setups(setups, &options, &self.machine, self.support, &cpus)?;
        let start = perf.now();
        perf.attach(&options, &cpus, None)?;
        work();
        perf.stop()?;
        let time = start..perf.now();
        let (samples, events) = through_a_trace(&mut perf).map_err(Error::system("use a trace"))?;
        Ok(Probed {
            samples,
            events,
            stats: perf.totals(self.engine, false)?.all.samples.into(),
            time,
            hardware_filters: perf.setups()[0].hardware_filters,
            sampled_other_tasks: perf.samples_other_tasks(),
        })
    }
}

/// Drains the rings into a trace in memory, and reads that back.
fn through_a_trace(perf: &mut Perf) -> io::Result<(Vec<Sample>, Vec<Event>)> {
    let mut file = File::from(memfd_create("trace", MemfdFlags::CLOEXEC)?);
    let mut header = Header::default();
    perf.setups()[0].describe(&mut header.processor);
    let output = Output::in_file(file.try_clone()?, &header)?;
    perf.drain(&output);
    output.close().2.map_or(Ok(()), Err)?;

    file.rewind()?;
    let mut reader = Reader::new(file, &Default::default()).map_err(io::Error::other)?;
    let (mut samples, mut events) = (Vec::new(), Vec::new());
    while let Some(item) = reader.next_item().map_err(io::Error::other)? {
        match item {
            Item::Batch(batch) => samples.extend(batch.samples()),
            Item::Event(event) => events.push(event),
            _ => {}
        }
    }
    Ok((samples, events))
}
