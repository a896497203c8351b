// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs selftest`: checks the driver, perf and the hardware against loops whose behaviour is known.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{anyhow, ensure, Result};
use ibs_client::Engine;
use ibs_record::procfs::read_value;
use ibs_record::{BackendChoice, Machine};
use ibs_selftest::{pin_to_cpu, Check, Cost, Overhead, PerfSelftest, PerfSurvey, Selftest};
use ibs_trace::printable;

use crate::problem::{self, Problem};
use crate::{doctor, number, record};

#[derive(clap::Args)]
pub struct Args {
    /// The CPU to test [default: the one that this starts on]
    #[arg(short = 'C', long)]
    cpu: Option<u32>,

    /// About how many samples each loop is run for
    #[arg(long, value_name = "N", default_value = "2000", value_parser = samples)]
    samples: u64,

    /// What to test: the ibs module or perf_event_open; auto takes the module if it is loaded
    #[arg(long, value_name = "auto|driver|perf", default_value = "auto", value_parser = record::backend)]
    backend: BackendChoice,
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
    let cpu = args
        .cpu
        .unwrap_or_else(|| rustix::thread::sched_getcpu() as u32);
    pin_to_cpu(cpu)
        .map_err(|_| anyhow!("CPU {cpu} is not online, or not one that you may run on"))?;

    let is_auto = args.backend == BackendChoice::Auto;
    let tests_driver = args.backend == BackendChoice::Driver || is_auto && machine.has_driver();
    let table = match tests_driver {
        true => test_driver(&machine, cpu, args.samples)?,
        false => test_perf(&machine, cpu, args.samples)?,
    };

    let (mut out, Table { passed, failed }) = (io::stdout(), table);
    if machine.hypervisor && tests_driver {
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

fn test_driver(machine: &Machine, cpu: u32, samples: u64) -> Result<Table> {
    ensure!(machine.has_driver(), problem::no_driver());
    let mut table = Table::default();
    for (index, engine) in machine.engines_to_try(cpu).into_iter().enumerate() {
        let mut test = Selftest::new(engine, cpu, samples).map_err(problem::explain)?;
        if index == 0 {
            write_heading(machine, cpu)?;
            write_fact("Driver", &doctor::describe_driver(test.info()))?;
            write_fact("Access", doctor::describe_access(test.info()))?;
        }
        table.add(engine, &test.checks().map_err(problem::explain)?)?;
        if let Some(cost) = test.cost().map_err(problem::explain)? {
            write_row(engine, "time", "", &describe_cost(cost))?;
        }
    }
    Ok(table)
}

fn test_perf(machine: &Machine, cpu: u32, samples: u64) -> Result<Table> {
    let explain = |error| anyhow!("{}", Problem::of_perf_error(machine, error));
    let survey = PerfSurvey::take(machine.engines()).map_err(explain)?;
    let mut table = Table::default();
    for (index, engine) in survey.engines.into_iter().enumerate() {
        let mut test = PerfSelftest::new(engine, cpu, samples).map_err(explain)?;
        if index == 0 {
            write_heading(machine, cpu)?;
            let (rate, access) = (
                test.info().max_sample_rate,
                doctor::describe_perf_access(test.info()),
            );
            write_fact(
                "Perf",
                &format!("at most {rate} samples a second; {access}"),
            )?;
        }
        table.add(engine, &test.checks().map_err(explain)?)?;
    }
    Ok(table)
}

/// The count of the checks that have been shown.
#[derive(Default)]
struct Table {
    passed: u32,
    failed: u32,
}

impl Table {
    fn add(&mut self, engine: Engine, checks: &[Check]) -> io::Result<()> {
        for check in checks {
            let (count, verdict) = match check.passed {
                true => (&mut self.passed, "ok"),
                false => (&mut self.failed, "FAILED"),
            };
            *count += 1;
            write_row(engine, check.name, verdict, &check.detail)?;
        }
        Ok(())
    }
}

fn write_row(engine: Engine, name: &str, verdict: &str, detail: &str) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "{:<6}{name:<13}{verdict:<7}{detail}",
        engine.name()
    )
}

fn write_fact(label: &str, text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{label:<8}{}", printable(text))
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

fn write_heading(machine: &Machine, cpu: u32) -> io::Result<()> {
    let microcode = read_value(format!(
        "/sys/devices/system/cpu/cpu{cpu}/microcode/version"
    ));
    let microcode = microcode
        .map(|version| format!(", microcode {version}"))
        .unwrap_or_default();
    writeln!(
        io::stdout(),
        "ibs {} selftest on CPU {cpu}; * marks a filter that the hardware applies",
        env!("CARGO_PKG_VERSION")
    )?;
    write_fact("CPU", &(doctor::describe_cpu(machine) + &microcode))?;
    write_fact("Kernel", &machine.kernel_release)
}
