// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs record`: samples a command, a process or the whole machine into a trace.

mod args;
mod collector;
mod command;
mod destination;
mod devices;
mod job;
mod kernel;
mod mappings;
mod output;
mod plan;
mod session;

use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{bail, ensure, Context, Result};
use ibs_client::Target;
use ibs_trace::{End, Header};
use rustix::process::{self, Pid, PidfdFlags, Resource};
use rustix::time::ClockId;

pub use args::Args;
pub use mappings::describe as describe_mappings;
pub use plan::hardware_filters;

use crate::cpus::CpuList;
use crate::machine::Machine;
use crate::number::grouped;
use crate::{doctor, errors, os, processes};
use args::Event;
use collector::Collector;
use command::Command;
use destination::Destination;
use devices::Devices;
use job::Job;
use mappings::Informant;
use output::Output;
use session::Session;

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        !args.command.is_empty() || args.all_cpus || args.pid.is_some() || args.cpus.is_some(),
        "say what to sample: `ibs record -- COMMAND`, `ibs record -p PID` or `ibs record -a`"
    );
    ensure!(
        args.output != Path::new("-"),
        "standard output is the command's; give -o a file or a named pipe"
    );
    let machine = Machine::this();
    let engines = plan::engines(&args, &machine)?;
    let cpus = choose_cpus(&args)?;
    let program = match args.command.first().map(|name| (name, command::find(name))) {
        Some((name, Err(error))) => return Ok(command::cannot_run(name, &error).into()),
        found => found.and_then(|(_, program)| program.ok()),
    };
    doctor::require_driver(&machine)?;

    let destination = Destination::new(&args.output)?;
    let command = program
        .map(|program| Command::prepare(&program, &args.command))
        .transpose();
    let mut command = command.context("cannot start the command")?;
    let command_pid = command.as_ref().map(|command| command.pid);
    process::set_child_subreaper(Some(process::getpid()))?;
    raise_descriptor_limit();

    // With -a or -p, a command may be there only to say how long to record.
    let root = args.pid.or(command_pid.filter(|_| !args.all_cpus));
    let target = match (args.pid, root) {
        (Some(pid), _) => Target::Process(pid),
        (None, Some(_)) => Target::Descendants(std::process::id() as i32),
        (None, None) => Target::All,
    };
    let target_exit = args.pid.map(open_process).transpose()?;
    let mut devices = Devices::open(&args, &engines, &cpus, target)?;
    check_rights(&args, &devices, root)?;
    if !args.counts.is_empty() {
        ensure!(
            args.pid.is_none_or(|pid| processes::family(pid)
                .into_iter()
                .flat_map(processes::threads)
                .count()
                <= 1),
            "--count can follow one thread and what it starts later, but this process already has \
             several threads or children; run it under `ibs record`, or use -a"
        );
        devices.count(&args.counts, root)?;
    }
    let sampled_command = command_pid.filter(|_| args.pid.is_none());
    let informant = Informant::start(args.mappings, root, sampled_command)?;
    let is_traced = matches!(informant, Informant::Tracer(_)) && sampled_command.is_some();
    let job = Job::new(
        command_pid,
        is_traced,
        sampled_command.is_some() && !args.leave_orphans,
    )?;

    // Whatever can be refused has been tried before the earlier trace is moved.
    let header = header(&args, &machine, &devices, &cpus, root);
    devices.enable()?;
    let output = Output::create(destination, &header)?;
    let mut collector = Collector::new(devices, output);
    introduce(&mut collector, &informant, root);
    let mut session = Session {
        collector,
        informant,
        job,
        target: target_exit,
    };
    if let Some(command) = &mut command {
        command.release();
    }
    session.run()?;
    if command.as_mut().is_some_and(Command::has_failed) && session.collector.output.withdraw() {
        return Ok((session.job.status.unwrap_or(1) as u8).into());
    }
    finish(session, &args)
}

fn choose_cpus(args: &Args) -> Result<CpuList> {
    let online = CpuList::online()?;
    let Some(cpus) = args.cpus.clone() else {
        return Ok(online);
    };
    if let Some(cpu) = cpus.0.difference(&online.0).next() {
        bail!("CPU {cpu} is not online; choose from {online}");
    }
    Ok(cpus)
}

/// A large machine has more devices than the usual soft limit of 1,024 descriptors allows.
fn raise_descriptor_limit() {
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If it fails and the limit matters, opening a device will say so.
    let _ = process::setrlimit(Resource::Nofile, limit);
}

fn open_process(pid: i32) -> Result<OwnedFd> {
    match processes::process_of(pid) {
        None => bail!("there is no process {pid}"),
        Some(process) if process != pid => bail!("{pid} is a thread; its process is {process}"),
        Some(_) => {}
    }
    let id = Pid::from_raw(pid).context("a pid is above 0")?;
    process::pidfd_open(id, PidfdFlags::empty())
        .with_context(|| format!("cannot follow process {pid}"))
}

/// Refuses what could only give an empty trace.
fn check_rights(args: &Args, devices: &Devices, root: Option<i32>) -> Result<()> {
    if !devices.is_confined() {
        return Ok(());
    }
    ensure!(
        !args.filters.kernel,
        "--kernel needs CAP_PERFMON, and a kernel that is not locked down"
    );
    match root {
        Some(pid) if args.pid.is_some() && os::maps::Maps::open(pid).is_err() => {
            bail!("process {pid} is not yours to inspect; sampling it needs CAP_PERFMON")
        }
        None => errors::warn("without CAP_PERFMON, only your own user-mode code is sampled"),
        Some(_) => {}
    }
    Ok(())
}

fn header(
    args: &Args,
    machine: &Machine,
    devices: &Devices,
    cpus: &CpuList,
    root: Option<i32>,
) -> Header {
    let info = &devices.info;
    let mut header = Header::default();
    header.writer = concat!("ibs ", env!("CARGO_PKG_VERSION")).into();
    header.processor.vendor = machine.vendor.clone();
    header.processor.name = machine.name.clone();
    header.processor.family = info.family;
    header.processor.model = info.model;
    header.processor.stepping = info.stepping;
    header.processor.capabilities = info.capabilities;
    header.host.name = machine.host_name.clone();
    header.host.kernel_release = machine.kernel_release.clone();
    header.command = args
        .command
        .iter()
        .map(|word| word.to_string_lossy().into())
        .collect();
    header.target = root;
    header.cpus = cpus.iter().collect();
    header.clock.tsc_khz = info.tsc_khz;
    (header.clock.tsc, header.clock.unix_ns) = os::tsc_and(ClockId::Realtime);
    header.confined = devices.is_confined();
    header.streams = devices.streams();
    header
}

/// Writes what was there before recording began.
fn introduce(collector: &mut Collector, informant: &Informant, root: Option<i32>) {
    if !collector.devices.is_confined() {
        collector.output.event(kernel::identity());
    }
    if let Informant::SideBand(_) = informant {
        for pid in root.map_or_else(processes::all, processes::family) {
            collector.watcher.introduce(pid, &mut collector.output);
            // Going through a large machine takes longer than the rings last.
            collector.take_samples();
        }
    }
}

fn finish(session: Session, args: &Args) -> Result<ExitCode> {
    let path = &args.output;
    let Collector {
        devices,
        mut output,
        watcher,
        kernel,
        ..
    } = session.collector;
    let totals = devices.write_accounts(&mut output)?;
    let mut end = End::default();
    (end.tsc, end.exit_status) = (os::tsc(), session.job.status);
    kernel.write_symbols(&mut output);
    output.event(end);

    // Linux takes almost any code, and one that the CPU lacks just never occurs.
    if let ([Event::Raw(code)], 0) = (&args.events[..], totals.taken) {
        errors::warn(format_args!(
            "event r{code:x} gave no sample; check that this CPU has it and that PEBS can sample it, \
             or try a shorter --period"
        ));
    }
    if totals.lost > 0 {
        errors::warn("samples were lost to full rings; try a larger --buffer or a longer --period");
    }
    if totals.throttles > 0 && totals.taken > 0 {
        errors::warn("the driver throttled sampling, so busy phases are under-counted; try a longer --period");
    }
    if watcher.missed > output.samples / 100 && !matches!(session.informant, Informant::SideBand(_))
    {
        let missed = grouped(watcher.missed);
        errors::warn(format_args!(
            "{missed} samples lack symbols: their programs ended before they could be looked at"
        ));
    }
    let mut status = session.job.status.unwrap_or(0) as u8;
    if let Some(error) = output.failure() {
        errors::note(format_args!(
            "cannot write {}: {error}; what came before is kept",
            path.display()
        ));
        status = status.max(1);
    }
    errors::note(format_args!(
        "{} samples, {} lost, {} filtered, in {}",
        grouped(output.samples),
        grouped(totals.lost),
        grouped(totals.filtered),
        path.display()
    ));
    Ok(status.into())
}
