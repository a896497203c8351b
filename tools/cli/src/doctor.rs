// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs doctor`: whether sampling will work here and, if not, why and what to do.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use ibs_client::{Engine, Error, Info, State};
use ibs_core::cpu::Cpu;
use ibs_core::pebs_events::MemoryEvents;
use ibs_record::procfs::read_value;
use ibs_record::{CpuList, Machine};
use ibs_selftest::{PerfSurvey, Survey};
use ibs_trace::printable;

use crate::problem::Problem;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<ExitCode> {
    let machine = Machine::this();
    let mut out = io::stdout().lock();
    let mut line = |label: &str, text: &str| writeln!(out, "{label:<10}{}", printable(text));
    line("CPU", &describe_cpu(&machine))?;
    line("Kernel", &machine.kernel_release)?;

    let perf = PerfSurvey::take(machine.engines());
    let mut can_record = perf.is_ok();
    let mut problems = if machine.has_driver() {
        let cpus = CpuList::online().context("cannot list the online CPUs")?;
        let survey = Survey::take(&machine, &cpus);
        if let Some(info) = survey.info {
            line("Driver", &describe_driver(&info))?;
            line("Access", describe_access(&info))?;
            for (label, text) in caveats(&info.decoder(), machine.is_intel()) {
                line(label, &text)?;
            }
        }
        if !survey.recordable.is_empty() {
            line(
                "Record",
                &format!("/dev/ibs works with {}", names(&survey.recordable)),
            )?;
            can_record = true;
        }
        for (engine, cpus) in &survey.working {
            line("Engine", &format!("{} works on CPUs {cpus}", engine.name()))?;
        }
        let failures = survey.failures.into_iter();
        failures
            .map(|(error, devices)| diagnose(&machine, error, devices))
            .collect()
    } else {
        vec![Problem::no_driver(&machine)]
    };
    let has_cpu_clock = !can_record && PerfSurvey::take(&[Engine::Perf]).is_ok();
    match perf {
        Ok(perf) if machine.has_driver() => line("Perf", &describe_perf(&perf))?,
        Ok(perf) => {
            line(
                "Driver",
                &format!(
                    "optional, for cheaper samples and exact mappings: {}",
                    problems.remove(0)
                ),
            )?;
            line("Perf", &describe_perf(&perf))?;
            line("Access", describe_perf_access(&perf.info))?;
            for (label, text) in caveats(&perf.info.decoder(), machine.is_intel()) {
                line(label, &text)?;
            }
        }
        Err(error) => {
            let problem = Problem::of_perf_error(&machine, error);
            if can_record {
                line(
                    "Perf",
                    &format!("not needed, and not usable: {}", problem.cause),
                )?;
            } else if problems.iter().all(|known| known.cause != problem.cause) {
                problems.push(problem);
            }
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
    let verdict = match can_record {
        true => "`ibs record` will run, but not everything will work until that is dealt with",
        false if has_cpu_clock => {
            "sampling will not work until that is dealt with, but `ibs record -e cpu-clock` will \
             profile the code"
        }
        false => "sampling will not work until that is dealt with",
    };
    line("Verdict", verdict)?;
    Ok(ExitCode::FAILURE)
}

fn names(engines: &[Engine]) -> String {
    Vec::from_iter(engines.iter().map(|engine| engine.name())).join(" and ")
}

fn describe_perf(perf: &PerfSurvey) -> String {
    let how = match perf.samples_other_tasks {
        true => ", by sampling whole CPUs: before Linux 6.2 IBS cannot follow a task",
        false => "",
    };
    format!("perf_event_open works with {}{how}", names(&perf.engines))
}

pub fn describe_perf_access(info: &Info) -> &'static str {
    match info.is(State::CONFINED) {
        true => "confined to your own user-mode code, by kernel.perf_event_paranoid",
        false => "user-mode and kernel code",
    }
}

/// What the driver has assumed of a CPU that is newer than its tables, and what it leaves unused.
fn caveats(cpu: &Cpu, is_intel: bool) -> Vec<(&'static str, String)> {
    let assumed = if is_intel {
        (!MemoryEvents::is_listed(cpu)).then_some("the load and store events of Sapphire Rapids")
    } else {
        (!cpu.is_listed()).then_some("the features that its capability bits show, and no errata")
    };
    let mut lines = Vec::from_iter(assumed.map(|what| {
        let text = format!("this model is newer than the driver, which takes it to have {what}");
        ("Assumed", text + "; `ibs selftest` checks its samples")
    }));
    if cpu.capabilities.memory_profiler() {
        let text = "the IBS Memory Profiler is present, and the driver does not use it";
        lines.push(("Unused", text.into()));
    }
    if let bits @ 1.. = cpu.capabilities.unknown() {
        let text = format!("the driver does not know the capability bits {bits:#x}");
        lines.push(("Unused", text));
    }
    lines
}

/// The problem behind an error that so many `devices` gave.
fn diagnose(machine: &Machine, error: Error, devices: usize) -> Problem {
    let mut problem =
        Problem::of_device(machine, &error).unwrap_or_else(|| Problem::unexpected(error));
    if devices > 1 {
        problem.cause += &format!(" (the first of {devices} such devices)");
    }
    problem
}

pub fn describe_cpu(machine: &Machine) -> String {
    let Machine {
        name,
        family,
        model,
        stepping,
        ..
    } = machine;
    let place = if machine.hypervisor {
        ", under a hypervisor"
    } else {
        ""
    };
    format!("{name} (family {family:X}h, model {model:02X}h, stepping {stepping}){place}")
}

pub fn describe_driver(info: &Info) -> String {
    let zen1 = if info.is(State::ZEN1_ENABLED) {
        ", IBS turned on by zen1_enable"
    } else {
        ""
    };
    format!(
        "ABI {}, capabilities {:#x}, errata {:#x}, at most {} samples a second{zen1}",
        info.abi_version, info.capabilities, info.errata, info.max_sample_rate
    )
}

pub fn describe_access(info: &Info) -> &'static str {
    let lockdown = read_value("/sys/kernel/security/lockdown").unwrap_or_default();
    if !info.is(State::CONFINED) {
        "full: every task, the kernel and physical addresses"
    } else if lockdown.contains("[confidentiality]") {
        "confined to your own user-mode code, since the kernel is locked down"
    } else {
        "confined to your own user-mode code; CAP_PERFMON would show everything"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_model_beyond_the_tables_has_assumptions() {
        for (family, model, capabilities, expected) in [
            (0x1a, 0x02, 0x8_1bff, ""),
            (0x1a, 0x50, 0xd_fbff, "Unused"),
            (0x1a, 0xf0, 0x9_fbff, "Assumed"),
            (0x1b, 0x00, 0xb_fbff, "Assumed Unused"),
            (6, 0x5e, 0, ""),
            (6, 0x8f, 0, ""),
            (6, 0xf0, 0, "Assumed"),
            (20, 1, 0, "Assumed"),
        ] {
            let lines = caveats(&Cpu::new(family, model, capabilities), capabilities == 0);
            let labels = Vec::from_iter(lines.iter().map(|line| line.0));
            assert_eq!(labels.join(" "), expected, "{family:x} {model:x}");
        }
    }
}
