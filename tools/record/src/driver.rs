// SPDX-License-Identifier: MIT OR GPL-2.0

//! The back end that samples with the ibs module, through a recording on `/dev/ibs`.

mod rings;

use std::os::fd::{AsFd, BorrowedFd};

use ibs_client::{Count, Engine, Follow, Recording, StartOptions, State};
use ibs_trace::Counter;
use rustix::io::Errno;

use self::rings::Rings;
use crate::backend::{Backend, Totals};
use crate::cpus::Cpus;
use crate::error::{Conflict, CounterError, Error};
use crate::options::{Delay, Options, Scope};
use crate::output::Output;
use crate::setup::Setup;
use crate::{clock, defaults, plan, stack_sizes, targets};

/// A recording, with the settings of its engines.
pub struct Driver {
    recording: Recording,
    /// There is at least one.
    setups: Vec<Setup>,
    rings: Rings,
}

impl Driver {
    /// Opens a recording, and gives it `engines` and the counters.
    pub fn open(options: &Options, engines: &[Engine], cpus: &Cpus) -> Result<Self, Error> {
        let recording = Recording::open()?;
        let set_up = |&engine: &Engine| {
            let info = recording.info(engine)?;
            if options.frequency > Some(info.max_sample_rate) {
                return Err(Error::FrequencyTooHigh(info.max_sample_rate));
            }
            let setup = Setup::new(options, engine, info, cpus);
            match recording.sample(engine, &setup.config) {
                Ok(()) => Ok(setup),
                Err(error) => Err(setup.error(error)),
            }
        };
        let setups: Vec<_> = engines.iter().map(set_up).collect::<Result<_, Error>>()?;
        if let Some(call_graph) = &options.call_graph {
            recording.set_call_graph(call_graph)?;
        }
        if !options.counters.is_empty() {
            let words = plan::counter_words(&options.counters, &setups[0].info)?;
            let set = recording.set_counters(&words);
            set.map_err(|error| counter_error(error, &options.counters))?;
        }
        Ok(Self {
            recording,
            setups,
            rings: Rings::default(),
        })
    }
}

impl Backend for Driver {
    fn is_perf(&self) -> bool {
        false
    }

    fn setups(&self) -> &[Setup] {
        &self.setups
    }

    fn is_confined(&self) -> bool {
        self.setups[0].info.is(State::CONFINED)
    }

    /// A driver that cannot be asked uses the time-stamp counter.
    fn now(&self) -> u64 {
        self.recording.time().unwrap_or_else(|_| clock::tsc())
    }

    fn clock_khz(&self) -> u32 {
        self.setups[0].info.tsc_khz
    }

    fn start(&mut self, options: &Options, cpus: &Cpus) -> Result<(), Error> {
        if options.filters.kernel && self.is_confined() {
            return Err(Error::KernelNotPermitted);
        }
        if options.lossless && self.samples_whole_cpus(&options.scope) {
            return Err(Conflict::LosslessCpus.into());
        }
        let cgroup;
        let follow = match &options.scope {
            Scope::Command => Follow::Children,
            Scope::Processes(pids) => Follow::Processes(pids),
            Scope::Threads(tids) => Follow::Threads(tids),
            Scope::Cgroup(path) => {
                cgroup = targets::open_cgroup(path)?;
                Follow::Cgroup(cgroup.as_fd())
            }
            Scope::System => Follow::Cpus,
        };
        let mut start = StartOptions::default();
        start.cpus = options.cpus.iter().flat_map(|cpus| cpus.iter()).collect();
        let plain = defaults::ring_size(options.buffer_size, cpus.with_ring.0.len());
        start.ring_size =
            stack_sizes::ring_size(options.call_graph, plain, options.buffer_size.is_some());
        start.task_ring_size = defaults::task_ring_size(start.ring_size, cpus.sampled.0.len());
        start.paused = options.delay != Delay::None;
        start.lossless = options.lossless;

        let started = self.recording.start(follow, &start);
        started.map_err(|error| match error {
            ibs_client::Error::Target { id, source, .. } => {
                let task = options.scope.task(id);
                match Errno::from_io_error(&source) {
                    Some(Errno::PERM) => Error::ForeignTask(task),
                    _ => Error::NoTask(task),
                }
            }
            error => self.setups[0].error(error),
        })
    }

    fn attach(&mut self, options: &Options, cpus: &Cpus, _: Option<i32>) -> Result<(), Error> {
        self.rings = Rings::map(&mut self.recording, &cpus.with_ring, options.lossless)?;
        Ok(())
    }

    fn cpus(&self) -> &[u32] {
        &self.rings.cpus
    }

    fn samples_whole_cpus(&self, scope: &Scope) -> bool {
        *scope == Scope::System && !self.is_confined()
    }

    /// The driver does that by itself.
    fn renew_cpu(&mut self, _: u32) -> bool {
        true
    }

    fn pause(&mut self) -> Result<(), Error> {
        Ok(self.recording.pause()?)
    }

    fn resume(&mut self) -> Result<(), Error> {
        Ok(self.recording.resume()?)
    }

    fn stop(&mut self) -> Result<(), Error> {
        Ok(self.recording.disable()?)
    }

    fn has_ended(&mut self, hung_up: bool) -> bool {
        hung_up
    }

    fn drain(&mut self, output: &Output) {
        self.rings.drain(output);
    }

    fn keeps_frequency(&self) -> bool {
        false
    }

    fn set_period(&mut self, engine: Engine, period: u64) -> Result<(), Error> {
        Ok(self.recording.set_period(engine, period)?)
    }

    fn totals(&self, engine: Engine, wanted_by_cpu: bool) -> Result<Totals, Error> {
        let of_cpu = |&cpu| Ok(*self.recording.stats(engine, Some(cpu))?);
        let cpus = if wanted_by_cpu { self.cpus() } else { &[] };
        Ok(Totals {
            all: *self.recording.stats(engine, None)?,
            cpus: cpus.iter().map(of_cpu).collect::<Result<_, Error>>()?,
            threads: Vec::new(),
        })
    }

    fn counters(&self) -> Result<Vec<Counter>, Error> {
        let total = |count: &Count| {
            let mut counter = Counter::default();
            (counter.event, counter.value) = (count.event, count.value);
            (counter.enabled_ns, counter.running_ns) = (count.enabled_ns, count.running_ns);
            counter
        };
        Ok(self.recording.counters()?.iter().map(total).collect())
    }

    fn has_used_threads(&self) -> bool {
        self.rings.uses_threads
    }
}

impl AsFd for Driver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.recording.as_fd()
    }
}

/// Names the event that the driver refused, if it refused one.
fn counter_error(error: ibs_client::Error, names: &[String]) -> Error {
    let refused = match &error {
        ibs_client::Error::Refused(refusal) => {
            (0..names.len()).find(|index| refusal.field.starts_with(&format!("counters[{index}]")))
        }
        _ => None,
    };
    match refused {
        Some(index) => CounterError::Refused.about(&names[index..=index]),
        None => CounterError::Device(error).about(names),
    }
}
