// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs selftest`: checks the driver and the hardware against loops whose behaviour is known.

mod bench;
mod checks;
mod cost;
mod filters;
mod loops;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{anyhow, Result};
use ibs_client::Engine;
use rustix::thread::{self, CpuSet};

use crate::machine::{setting, Machine};
use crate::{doctor, number, terminal};
use bench::Bench;
use loops::Loops;

#[derive(clap::Args)]
pub struct Args {
    /// The CPU to test [default: the one that this starts on]
    #[arg(short = 'C', long)]
    cpu: Option<u32>,

    /// About how many samples each loop is run for
    #[arg(long, value_name = "N", default_value = "2000", value_parser = samples)]
    samples: u64,
}

fn samples(text: &str) -> Result<u64, String> {
    let count = number::parse(text)?;
    (100..=20_000)
        .contains(&count)
        .then_some(count)
        .ok_or("it must be from 100 to 20000".into())
}

struct Check {
    name: &'static str,
    passed: bool,
    detail: String,
}

impl Check {
    fn new(name: &'static str, passed: bool, detail: String) -> Self {
        Self {
            name,
            passed,
            detail,
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let machine = Machine::this();
    doctor::require_driver(&machine)?;
    let cpu = args.cpu.unwrap_or_else(|| thread::sched_getcpu() as u32);
    pin(cpu)?;

    let mut out = io::stdout().lock();
    let mut loops = Loops::new();
    let (mut passed, mut failed) = (0, 0);
    for (index, engine) in machine.engines_to_try(cpu).into_iter().enumerate() {
        let mut bench = Bench::new(engine, cpu, args.samples, &mut loops)?;
        if index == 0 {
            introduce(&mut out, &machine, &bench)?;
        }
        let mut line = |name: &str, verdict: &str, detail: &str| {
            writeln!(out, "{:<6}{name:<13}{verdict:<7}{detail}", engine.name())
        };
        for check in check_engine(&mut bench)? {
            *(if check.passed {
                &mut passed
            } else {
                &mut failed
            }) += 1;
            line(
                check.name,
                if check.passed { "ok" } else { "FAILED" },
                &check.detail,
            )?;
        }
        if engine != Engine::Fetch {
            line("time", "", &cost::measure(&mut bench)?)?;
        }
    }
    if machine.hypervisor {
        writeln!(
            out,
            "The times include a hypervisor's or an emulator's work."
        )?;
    }
    writeln!(out, "selftest: {passed} passed, {failed} failed")?;
    Ok(if failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn check_engine(bench: &mut Bench<'_>) -> Result<Vec<Check>> {
    let mut checks = match bench.engine {
        Engine::Op => checks::of_op(bench)?,
        Engine::Fetch => checks::of_fetch(bench)?,
        _ => checks::of_pebs(bench)?,
    };
    checks.extend(filters::check(bench)?);
    checks.push(checks::accounts(bench)?);
    Ok(checks)
}

fn pin(cpu: u32) -> Result<()> {
    let mut set = CpuSet::new();
    if (cpu as usize) < CpuSet::MAX_CPU {
        set.set(cpu as usize);
    }
    thread::sched_setaffinity(None, &set)
        .map_err(|_| anyhow!("CPU {cpu} is not online, or not one that you may run on"))
}

fn introduce(out: &mut impl Write, machine: &Machine, bench: &Bench<'_>) -> io::Result<()> {
    let cpu = bench.info.cpu;
    let microcode = setting(format!(
        "/sys/devices/system/cpu/cpu{cpu}/microcode/version"
    ));
    let microcode = microcode
        .map(|version| format!(", microcode {version}"))
        .unwrap_or_default();
    writeln!(
        out,
        "ibs {} selftest on CPU {cpu}; * is a filter in hardware",
        env!("CARGO_PKG_VERSION")
    )?;
    for (label, text) in [
        ("CPU", machine.describe_cpu() + &microcode),
        ("Kernel", machine.kernel_release.clone()),
        ("Driver", doctor::describe_driver(&bench.info)),
        ("Access", doctor::describe_access(&bench.info).into()),
    ] {
        writeln!(out, "{label:<8}{}", terminal::safe(&text))?;
    }
    Ok(())
}
