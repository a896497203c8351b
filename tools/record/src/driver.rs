// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sets up the driver's recording: its engines, its counters and what it follows.

use std::os::fd::AsFd;

use ibs_client::{Config, Engine, Follow, Info, Recording, StartOptions, State};
use ibs_trace::Stream;
use rustix::io::Errno;

use crate::cpus::Cpus;
use crate::error::{Conflict, CounterError, Error};
use crate::options::{Delay, Options, Scope};
use crate::{defaults, plan, targets};

/// One engine of a recording.
pub struct Setup {
    pub engine: Engine,
    pub config: Config,
    pub info: Info,
}

/// A recording, with the settings of its engines.
pub struct Engines {
    pub recording: Recording,
    /// There is at least one.
    pub setups: Vec<Setup>,
}

impl Engines {
    /// Opens a recording, and gives it `engines` and the counters.
    pub fn open(options: &Options, engines: &[Engine], cpus: &Cpus) -> Result<Self, Error> {
        let recording = Recording::open()?;
        let set_up = |&engine: &Engine| {
            let info = recording.info(engine)?;
            if options.frequency > Some(info.max_sample_rate) {
                return Err(Error::FrequencyTooHigh(info.max_sample_rate));
            }
            let mut config = info.default_config();
            let mut period = defaults::period(engine, cpus.usable, config.period);
            if engine == Engine::Pebs {
                config.event = options.pebs_event(defaults::pebs_event(&info));
                period = period.max(defaults::unthrottled_pebs_period(config.event, &info));
            } else {
                period = period.max(defaults::unthrottled_ibs_period(engine, &info));
            }
            if let Some(hertz) = options.frequency {
                period = defaults::period_for_frequency(engine, hertz, &info);
            }
            let limits = defaults::period_limits(engine, &info, options.random_mask.unwrap_or(0));
            config.period = defaults::valid_period(engine, period, &limits);
            let config = options.config(engine, config);
            let setup = Setup {
                engine,
                config,
                info,
            };
            match recording.sample(engine, &setup.config) {
                Ok(()) => Ok(setup),
                Err(error) => Err(setup.error(error)),
            }
        };
        let setups = engines.iter().map(set_up).collect::<Result<_, Error>>()?;
        let engines = Self { recording, setups };
        if !options.counters.is_empty() {
            let words = plan::counter_words(&options.counters, engines.info())?;
            let set = engines.recording.set_counters(&words);
            set.map_err(|error| counter_error(error, &options.counters))?;
        }
        Ok(engines)
    }

    /// Starts sampling. With [`Scope::Command`], the calling thread must fork the command next.
    pub fn start(&mut self, options: &Options, cpus: &Cpus) -> Result<(), Error> {
        if options.filters.kernel && self.is_confined() {
            return Err(Error::KernelNotPermitted);
        }
        if options.lossless && options.scope == Scope::System && !self.is_confined() {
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
        start.ring_size = defaults::ring_size(options.buffer_size, cpus.with_ring.0.len());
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

    /// What the driver says of the machine and the opener.
    pub fn info(&self) -> &Info {
        &self.setups[0].info
    }

    pub fn is_confined(&self) -> bool {
        self.info().is(State::CONFINED)
    }
}

impl Setup {
    pub fn stream(&self) -> Stream {
        let in_hardware = plan::uses_hardware_filters(self.engine, &self.config, &self.info);
        Stream::new(self.engine, &self.config.to_abi(), in_hardware)
    }

    fn error(&self, source: ibs_client::Error) -> Error {
        Error::Setup {
            engine: self.engine,
            config: Box::new(self.config.clone()),
            source,
        }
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
