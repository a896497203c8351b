// SPDX-License-Identifier: MIT OR GPL-2.0

//! A recording from start to end.

use std::io;
use std::os::fd::OwnedFd;

use ibs_client::Target;
use ibs_trace::{End, Header};
use rustix::process::{self, Pid, PidfdFlags, Resource};
use rustix::time::ClockId;

use crate::collector::Collector;
use crate::command::{self, Command};
use crate::cpus::CpuList;
use crate::destination::Destination;
use crate::devices::{online_cpus, Devices, Stats};
use crate::error::{Conflict, CounterError, Error};
use crate::job::Job;
use crate::machine::Machine;
use crate::mappings::MmapSource;
use crate::options::{Options, Scope};
use crate::os::maps::Maps;
use crate::output::Output;
use crate::session::Session;
use crate::warning::{Warn, Warning};
use crate::{clock, kernel, procfs};

/// How a recording went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The samples that are in the trace.
    pub samples: u64,
    /// What became of the others.
    pub stats: Stats,
    /// Samples that will lack symbols, because their process exited before its mappings were read.
    /// They are counted only where perf does not report mappings.
    pub unmapped_samples: u64,
    /// The command's status as a shell gives it: 128 + N after signal N.
    pub exit_status: Option<i32>,
    /// Why the command was found but did not start, if there was no earlier trace. With one, that
    /// is put back and the result is [`Error::Exec`].
    pub exec_error: Option<io::Error>,
    /// Why writing stopped early. What was written before can be read.
    pub write_error: Option<io::Error>,
}

/// Records until the command or the process ends, or a signal arrives. `warn` is called meanwhile.
///
/// Whatever can be refused is tried before the command starts and an earlier trace is renamed.
///
/// This changes the calling process, and does not change it back. The process becomes a subreaper,
/// reaps all of its children, raises its limit of open files, ignores SIGXFSZ, and blocks SIGCHLD
/// and the signals that end or suspend a job. To run a command, it must have only one thread.
pub fn record(options: &Options, mut warn: impl FnMut(Warning)) -> Result<Summary, Error> {
    let warn: Warn = &mut warn;
    if options.scope == Scope::Command && options.command.is_empty() {
        return Err(Conflict::NoCommand.into());
    }
    let machine = Machine::this();
    let engines = options.engines(&machine)?;
    let cpus = choose_cpus(options)?;
    let cannot_run = |source| Error::Exec {
        program: options.command[0].clone(),
        source,
    };
    let program = options.command.first().map(|name| command::find(name));
    let program = program.transpose().map_err(cannot_run)?;
    if !machine.has_driver() {
        return Err(Error::NoDriver);
    }

    let destination = Destination::new(&options.output)?;
    let command = program.map(|program| Command::prepare(&program, &options.command));
    let mut command = command
        .transpose()
        .map_err(Error::system("start the command"))?;
    let command_pid = command.as_ref().map(|command| command.pid);
    process::set_child_subreaper(Some(process::getpid()))
        .map_err(Error::system("become a subreaper"))?;
    raise_descriptor_limit();

    // `root` is the top of the process tree that is sampled. For a command, the driver's target is
    // this process's descendants, which include the orphans that it adopts.
    let (root, target, sampled_command) = match options.scope {
        Scope::Command => (
            command_pid,
            Target::Descendants(std::process::id() as i32),
            command_pid,
        ),
        Scope::Process(pid) => (Some(pid), Target::Process(pid), None),
        Scope::System => (None, Target::All, command_pid),
    };
    let pidfd = match options.scope {
        Scope::Process(pid) => Some(open_process(pid)?),
        _ => None,
    };
    let mut devices = Devices::open(options, &engines, &cpus, target)?;
    if devices.is_confined() {
        check_confined(options, warn)?;
    }
    start_counters(options, &mut devices, root)?;
    let mmap_source = MmapSource::start(options.mmap_method, root, sampled_command, warn)?;
    let is_traced = matches!(mmap_source, MmapSource::Ptrace(_)) && sampled_command.is_some();
    let waits_for_orphans = sampled_command.is_some() && !options.leave_orphans;
    let job = Job::new(command_pid, is_traced, waits_for_orphans)
        .map_err(Error::system("receive signals"))?;

    let header = header(options, &machine, &devices, &cpus, root);
    devices.enable()?;
    let mut collector = Collector::new(devices, Output::create(destination, &header)?);
    synthesize(&mut collector, &mmap_source, root);
    let mut session = Session {
        collector,
        mmap_source,
        job,
        target: pidfd,
        warn,
    };
    if let Some(command) = &mut command {
        command.release();
    }
    session.run()?;
    match command.as_mut().and_then(Command::exec_error) {
        Some(error) if session.collector.output.restore_backup() => Err(cannot_run(error)),
        exec_error => finish(session, exec_error),
    }
}

fn choose_cpus(options: &Options) -> Result<CpuList, Error> {
    let online = online_cpus()?;
    let Some(cpus) = options.cpus.clone() else {
        return Ok(online);
    };
    match cpus.0.difference(&online.0).next() {
        Some(&cpu) => Err(Error::CpuOffline { cpu, online }),
        None if cpus.0.is_empty() => Err(Conflict::NoCpus.into()),
        None => Ok(cpus),
    }
}

/// A large machine has more devices than the usual soft limit of 1,024 descriptors allows.
fn raise_descriptor_limit() {
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If it fails and the limit matters, opening a device will say so.
    let _ = process::setrlimit(Resource::Nofile, limit);
}

/// A pidfd, which becomes readable when the process ends.
fn open_process(pid: i32) -> Result<OwnedFd, Error> {
    match (procfs::process_of(pid), Pid::from_raw(pid.max(0))) {
        (Some(process), _) if process != pid => Err(Error::NotAProcess {
            tid: pid,
            pid: process,
        }),
        (Some(_), Some(id)) => process::pidfd_open(id, PidfdFlags::empty())
            .map_err(Error::system("follow the process")),
        _ => Err(Error::NoProcess(pid)),
    }
}

/// Refuses what could only give a confined user an empty trace.
fn check_confined(options: &Options, warn: Warn) -> Result<(), Error> {
    match options.scope {
        _ if options.filters.kernel => return Err(Error::KernelNotPermitted),
        Scope::Process(pid) if Maps::open(pid).is_err() => return Err(Error::ForeignProcess(pid)),
        Scope::System => warn(Warning::Confined),
        _ => {}
    }
    Ok(())
}

fn start_counters(
    options: &Options,
    devices: &mut Devices,
    root: Option<i32>,
) -> Result<(), Error> {
    match options.scope {
        _ if options.counters.is_empty() => Ok(()),
        Scope::Process(pid) if procfs::threads_of_tree(pid).len() > 1 => {
            Err(CounterError::SeveralThreads.about(&options.counters))
        }
        _ => devices.count(&options.counters, root),
    }
}

fn header(
    options: &Options,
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
    header.command = options
        .command
        .iter()
        .map(|word| word.to_string_lossy().into())
        .collect();
    header.target = root;
    header.cpus = cpus.iter().collect();
    header.clock.tsc_khz = info.tsc_khz;
    (header.clock.tsc, header.clock.unix_ns) = clock::tsc_and(ClockId::Realtime);
    header.confined = devices.is_confined();
    header.streams = devices.streams();
    header
}

/// Writes events for what was there before recording began: the kernel, and running processes.
fn synthesize(collector: &mut Collector, mmap_source: &MmapSource, root: Option<i32>) {
    if !collector.devices.is_confined() {
        collector.output.event(kernel::identity());
    }
    // Without perf, a process is scanned when it is first sampled.
    if mmap_source.is_perf() {
        for pid in root.map_or_else(procfs::pids, procfs::process_tree) {
            collector.scanner.synthesize(pid, &mut collector.output);
            // On a large machine, the rings would fill before this loop ended.
            collector.take_samples();
        }
    }
}

/// Writes the last statistics, the kernel's symbols and the end mark.
fn finish(session: Session, exec_error: Option<io::Error>) -> Result<Summary, Error> {
    let Collector {
        devices,
        mut output,
        scanner,
        kernel,
        ..
    } = session.collector;
    let stats = devices.write_stats(&mut output)?;
    let mut end = End::default();
    (end.tsc, end.exit_status) = (clock::tsc(), session.job.status);
    kernel.write_symbols(&mut output);
    output.event(end);
    Ok(Summary {
        samples: output.samples,
        stats,
        unmapped_samples: if session.mmap_source.is_perf() {
            0
        } else {
            scanner.missed
        },
        exit_status: session.job.status,
        exec_error,
        write_error: output.failure,
    })
}
