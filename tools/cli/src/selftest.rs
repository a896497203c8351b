// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs selftest`: checks the driver and the hardware against loops whose behaviour is known.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{anyhow, ensure, Result};
use ibs_client::Info;
use ibs_record::procfs::read_value;
use ibs_record::Machine;
use ibs_selftest::{pin_to_cpu, Cost, Overhead, Selftest};
use ibs_trace::printable;

use crate::{doctor, number, problem};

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

pub fn run(args: Args) -> Result<ExitCode> {
    let machine = Machine::this();
    ensure!(machine.has_driver(), problem::no_driver());
    let cpu = args
        .cpu
        .unwrap_or_else(|| rustix::thread::sched_getcpu() as u32);
    pin_to_cpu(cpu)
        .map_err(|_| anyhow!("CPU {cpu} is not online, or not one that you may run on"))?;

    let mut out = io::stdout().lock();
    let (mut passed, mut failed) = (0, 0);
    for (index, engine) in machine.engines_to_try(cpu).into_iter().enumerate() {
        let mut test = Selftest::new(engine, cpu, args.samples).map_err(problem::explain)?;
        if index == 0 {
            write_heading(&mut out, &machine, test.info())?;
        }
        let mut line = |name: &str, verdict: &str, detail: &str| {
            writeln!(out, "{:<6}{name:<13}{verdict:<7}{detail}", engine.name())
        };
        for check in test.checks().map_err(problem::explain)? {
            let (count, verdict) = match check.passed {
                true => (&mut passed, "ok"),
                false => (&mut failed, "FAILED"),
            };
            *count += 1;
            line(check.name, verdict, &check.detail)?;
        }
        if let Some(cost) = test.cost().map_err(problem::explain)? {
            line("time", "", &describe_cost(cost))?;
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

fn describe_cost(cost: Cost) -> String {
    let describe = |overhead| match overhead {
        Overhead::PerSample(time) => format!("{} ns", time.as_nanos()),
        Overhead::BelowNoise => "below the noise".into(),
        Overhead::NoSamples => "no samples".into(),
    };
    let perf = cost
        .perf
        .map_or_else(|error| format!("not measured, {error}"), describe);
    format!("a sample: {}; with perf: {perf}", describe(cost.driver))
}

fn write_heading(out: &mut impl Write, machine: &Machine, info: &Info) -> io::Result<()> {
    let cpu = info.cpu;
    let microcode = read_value(format!(
        "/sys/devices/system/cpu/cpu{cpu}/microcode/version"
    ));
    let microcode = microcode
        .map(|version| format!(", microcode {version}"))
        .unwrap_or_default();
    writeln!(
        out,
        "ibs {} selftest on CPU {cpu}; * marks a filter that the hardware applies",
        env!("CARGO_PKG_VERSION")
    )?;
    for (label, text) in [
        ("CPU", doctor::describe_cpu(machine) + &microcode),
        ("Kernel", machine.kernel_release.clone()),
        ("Driver", doctor::describe_driver(info)),
        ("Access", doctor::describe_access(info).into()),
    ] {
        writeln!(out, "{label:<8}{}", printable(&text))?;
    }
    Ok(())
}
