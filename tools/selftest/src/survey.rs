// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tries a recording and every device once.

use std::collections::BTreeMap;

use ibs_client::{Device, Engine, Error, Follow, Info, Recording, StartOptions};
use ibs_record::{CpuList, Machine, PerfProbe};
use rustix::io::Errno;
use rustix::thread::gettid;

/// The outcome of starting a recording, and of opening, enabling and disabling every device.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// What the first device that could be opened says of itself.
    pub info: Option<Info>,
    /// The engines that a recording can use.
    pub recordable: Vec<Engine>,
    /// The CPUs on which each engine's device works.
    pub working: BTreeMap<Engine, CpuList>,
    /// The first error of each kind, and how many devices gave it.
    pub failures: Vec<(Error, usize)>,
}

/// The outcome of sampling this thread through perf.
#[derive(Debug)]
#[non_exhaustive]
pub struct PerfSurvey {
    /// The engines that work. There is at least one.
    pub engines: Vec<Engine>,
    /// What the driver would say of the first, but with perf's limits.
    pub info: Info,
    /// Whole CPUs are sampled, because the engines cannot follow a task.
    pub samples_other_tasks: bool,
}

impl PerfSurvey {
    /// Tries each of `engines`, and fails if the first does not work.
    pub fn take(engines: &[Engine]) -> Result<Self, ibs_record::Error> {
        let try_engine = |engine| -> Result<_, ibs_record::Error> {
            let probe = PerfProbe::new(engine, rustix::thread::sched_getcpu() as u32)?;
            let probed = probe.run(&probe.info().default_config(), 1, || {})?;
            Ok((*probe.info(), probed.sampled_other_tasks))
        };
        let (info, samples_other_tasks) = try_engine(engines[0])?;
        let others = engines[1..]
            .iter()
            .filter(|&&engine| try_engine(engine).is_ok());
        Ok(Self {
            engines: engines[..1].iter().chain(others).copied().collect(),
            info,
            samples_other_tasks,
        })
    }
}

impl Survey {
    /// Tries the engines of `machine` on each of `cpus`.
    pub fn take(machine: &Machine, cpus: &CpuList) -> Self {
        let (mut survey, mut failures) = (Self::default(), BTreeMap::new());
        let mut failed = |error: Error| {
            let step = match error {
                Error::System { action, .. } => action,
                _ => "",
            };
            let kind = (step, error.raw_os_error());
            failures.entry(kind).or_insert((error, 0)).1 += 1;
        };
        for (index, &engine) in machine.engines().iter().enumerate() {
            match survey.try_recording(engine) {
                Ok(()) => survey.recordable.push(engine),
                // A CPU may lack its second engine.
                Err(error)
                    if index > 0 && error.raw_os_error() == Some(Errno::NODEV.raw_os_error()) => {}
                Err(error) => {
                    failed(error);
                    break;
                }
            }
        }
        for cpu in cpus.iter() {
            for engine in machine.engines_to_try(cpu) {
                match survey.try_device(engine, cpu) {
                    Ok(()) => drop(survey.working.entry(engine).or_default().0.insert(cpu)),
                    Err(error) => failed(error),
                }
            }
        }
        survey.failures = failures.into_values().collect();
        survey
    }

    fn try_recording(&mut self, engine: Engine) -> Result<(), Error> {
        let mut recording = Recording::open()?;
        let info = recording.info(engine)?;
        self.info.get_or_insert(info);
        recording.sample(engine, &info.default_config())?;
        let mut options = StartOptions::default();
        options.ring_size = 4096;
        let this_thread = [gettid().as_raw_nonzero().get()];
        recording.start(Follow::Threads(&this_thread), &options)?;
        recording.disable()
    }

    fn try_device(&mut self, engine: Engine, cpu: u32) -> Result<(), Error> {
        let device = Device::open(engine, cpu)?;
        self.info.get_or_insert(device.info()?);
        device.enable()?;
        device.disable()
    }
}
