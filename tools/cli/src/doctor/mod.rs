// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs doctor`: whether sampling will work here and, if not, why and what to do.

mod problem;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{anyhow, Result};
use ibs_client::{Device, Engine, Error, Info, State};

use crate::cpus::CpuList;
use crate::machine::{setting, Machine};
use crate::{record, terminal};
use problem::Problem;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<ExitCode> {
    let machine = Machine::this();
    let mut out = io::stdout().lock();
    let mut line = |label: &str, text: &str| writeln!(out, "{label:<10}{}", terminal::safe(text));
    line("CPU", &machine.describe_cpu())?;
    line("Kernel", &machine.kernel_release)?;

    let mut problems = Vec::new();
    match Problem::of_machine(&machine) {
        Some(problem) => problems.push(problem),
        None => {
            let survey = Survey::take(&machine)?;
            if let Some(info) = survey.info {
                line("Driver", &describe_driver(&info))?;
                line("Access", describe_access(&info))?;
                line("Mappings", record::describe_mappings())?;
            }
            for (engine, cpus) in &survey.working {
                line("Engine", &format!("{} works on CPUs {cpus}", engine.name()))?;
            }
            problems = survey.problems(&machine);
        }
    }
    for problem in &problems {
        line("Problem", &problem.cause)?;
        line("To do", &problem.remedy)?;
    }
    if problems.is_empty() {
        line("Verdict", "sampling will work")?;
        return Ok(ExitCode::SUCCESS);
    }
    line("Verdict", "sampling will not work until that is dealt with")?;
    Ok(ExitCode::FAILURE)
}

/// Fails, with the doctor's advice, on a machine that has no devices.
pub fn require_driver(machine: &Machine) -> Result<()> {
    Problem::of_machine(machine).map_or(Ok(()), |problem| Err(anyhow!("{problem}")))
}

/// Puts the doctor's advice in the place of a device's error, where there is any.
pub fn explain(error: Error) -> anyhow::Error {
    match Problem::of_device(&Machine::this(), &error) {
        Some(problem) => anyhow!("{problem}"),
        None => error.into(),
    }
}

/// The outcome of trying every device.
#[derive(Default)]
struct Survey {
    info: Option<Info>,
    working: BTreeMap<Engine, CpuList>,
    /// The first error of each kind, and how many devices gave it.
    failures: BTreeMap<(&'static str, Option<i32>), (Error, usize)>,
}

impl Survey {
    fn take(machine: &Machine) -> Result<Self> {
        let mut survey = Self::default();
        for cpu in CpuList::online()?.iter() {
            for engine in machine.engines_to_try(cpu) {
                match survey.try_device(engine, cpu) {
                    Ok(()) => drop(survey.working.entry(engine).or_default().0.insert(cpu)),
                    Err(error) => {
                        let step = match error {
                            Error::System { action, .. } => action,
                            _ => "",
                        };
                        let kind = (step, error.raw_os_error());
                        survey.failures.entry(kind).or_insert((error, 0)).1 += 1;
                    }
                }
            }
        }
        Ok(survey)
    }

    fn try_device(&mut self, engine: Engine, cpu: u32) -> Result<(), Error> {
        let device = Device::open(engine, cpu)?;
        self.info.get_or_insert(device.info()?);
        device.enable()?;
        device.disable()
    }

    fn problems(self, machine: &Machine) -> Vec<Problem> {
        let problem = |(error, devices): (Error, usize)| {
            let mut problem =
                Problem::of_device(machine, &error).unwrap_or_else(|| Problem::unexpected(error));
            if devices > 1 {
                problem.cause += &format!(" (the first of {devices} such devices)");
            }
            problem
        };
        self.failures.into_values().map(problem).collect()
    }
}

pub fn describe_driver(info: &Info) -> String {
    let unhidden = if info.is(State::ZEN1_ENABLED) {
        ", IBS unhidden"
    } else {
        ""
    };
    format!(
        "ABI {}, capabilities {:#x}, errata {:#x}, at most {} samples a second{unhidden}",
        info.abi_version, info.capabilities, info.errata, info.max_sample_rate
    )
}

pub fn describe_access(info: &Info) -> &'static str {
    let lockdown = setting("/sys/kernel/security/lockdown").unwrap_or_default();
    if !info.is(State::CONFINED) {
        "full: every task, the kernel and physical addresses"
    } else if lockdown.contains("[confidentiality]") {
        "confined to your own user-mode code, since the kernel is locked down"
    } else {
        "confined to your own user-mode code; CAP_PERFMON would show everything"
    }
}
