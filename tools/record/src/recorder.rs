// SPDX-License-Identifier: MIT OR GPL-2.0

//! A recording from start to end.

use std::io;
use std::path::PathBuf;

use ibs_trace::{End, GapTotal, Header};
use rustix::time::ClockId;

use crate::backend::Backend;
use crate::command::{self, Command};
use crate::control::Channel;
use crate::cpus::{CpuList, Cpus};
use crate::destination::Destination;
use crate::error::{Conflict, Error};
use crate::frequency::Governor;
use crate::heap::Heap;
use crate::job::Job;
use crate::machine::Machine;
use crate::names::{KernelWatch, Names};
use crate::options::{Delay, Options, Scope};
use crate::output::Output;
use crate::session::{self, Progress, Session};
use crate::setup::Setup;
use crate::stats::{Stats, StatsWriter};
use crate::targets::ExitWatch;
use crate::warning::{Warn, Warning};
use crate::{choice, clock, kernel};

/// How a recording went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The samples that are in the trace.
    pub samples: u64,
    /// What became of the others.
    pub stats: Stats,
    /// All that the recording has missed, as a report of the trace will tell it.
    pub gaps: Vec<GapTotal>,
    /// It started with a [`Delay`], and ended before sampling was enabled.
    pub was_never_enabled: bool,
    /// One thread did not keep up with the rings, so each NUMA node got its own.
    pub used_threads: bool,
    /// `perf_event_open` took the samples, and not the driver.
    pub used_perf: bool,
    /// The command's status as a shell gives it: 128 + N after signal N.
    pub exit_status: Option<i32>,
    /// Why the command was found but did not start, if there was no earlier trace. With one, that
    /// is put back and the result is [`Error::Exec`].
    pub exec_error: Option<io::Error>,
    /// Why writing stopped early. What was written before can be read.
    pub write_error: Option<io::Error>,
}

/// Records until the command or the targets end, or a signal arrives. `warn` is called meanwhile.
///
/// Whatever can be refused is tried before the command starts and an earlier trace is renamed.
///
/// This changes the calling process, and does not change it back. The process reaps all of its
/// children, raises its limit of open files, ignores SIGXFSZ, and blocks SIGCHLD and the signals
/// that end a job. To run a command, it must have only one thread.
pub fn record(options: &Options, mut warn: impl FnMut(Warning)) -> Result<Summary, Error> {
    record_with(options, &mut warn, || Ok(()))
}

/// Calls `start_threads` when the command has been forked, before anything is written.
pub(crate) fn record_with(
    options: &Options,
    warn: Warn,
    start_threads: impl FnOnce() -> Result<(), Error>,
) -> Result<Summary, Error> {
    let files = command::raise_descriptor_limit();
    let mut control = options.control.as_ref().map(Channel::open).transpose()?;
    options.check()?;
    let machine = Machine::this();
    let wanted_engines = options.engines(&machine)?;
    let cpus = choose_cpus(options)?;
    let cannot_run = |source| Error::Exec {
        program: options.command[0].clone(),
        source,
    };
    let program = options.command.first().map(|name| command::find(name));
    let program = program.transpose().map_err(cannot_run)?;
    let exits = match &options.scope {
        Scope::Processes(pids) => ExitWatch::new(pids)?,
        _ => ExitWatch::default(),
    };
    let (mut backend, notice) = choice::open(options, &machine, &wanted_engines, &cpus)?;
    let mut heap = Heap::new(options, program.as_deref(), &*backend, &cpus)?;
    let destination = Destination::new(options)?;

    let mut header = header(options, &machine, &*backend, &cpus.sampled);
    // Reading this takes long enough to show in a recording of whole CPUs.
    let kernel = (!backend.is_confined()).then(kernel::identity);
    let watch = (kernel.is_some() && !options.filters.user).then(KernelWatch::new);
    let (watch, kernel_lines) = watch.unzip();
    (header.clock.tsc, header.clock.unix_ns) = clock::now_and(|| backend.now(), ClockId::Realtime);
    let stats = StatsWriter::new(options, &*backend);
    backend.start(options, &cpus)?;
    if backend.is_confined() && matches!(options.scope, Scope::System | Scope::Cgroup(_)) {
        warn(Warning::Confined);
    }
    for stream in &header.streams {
        let (engine, period) = (stream.engine, stream.period);
        if let Some(wanted) = options.period_of(engine).filter(|&wanted| wanted != period) {
            warn(Warning::PeriodRounded {
                engine,
                wanted,
                period,
            });
        }
    }

    let prepare = |program: PathBuf| {
        let is_in_control = options.delay == Delay::UntilEnabled && control.is_none();
        let (channel, socket) = is_in_control.then(Channel::pair).transpose()?.unzip();
        control = control.take().or(channel);
        Command::prepare(
            &program,
            &options.command,
            socket,
            files,
            heap.environment(),
            destination.is_stdout(),
        )
    };
    let command = program.map(prepare).transpose();
    let mut command = command.map_err(Error::system("start the command"))?;
    let command_pid = command.as_ref().map(|command| command.pid);
    if options.scope == Scope::Command {
        header.target = command_pid;
    }
    backend.attach(options, &cpus, command_pid)?;
    let job = Job::new(command_pid).map_err(Error::system("receive signals"))?;
    heap.follow(command_pid, warn)?;
    start_threads()?;
    let (mut output, backup) = Output::create(destination, &header)?;
    output.name_kernel(kernel_lines.unwrap_or_default());
    heap.watch(&mut output, &header);
    if options.delay != Delay::None {
        output.event(session::pause(header.clock.tsc, true));
    }
    kernel.into_iter().for_each(|kernel| output.event(kernel));
    notice.into_iter().for_each(&mut *warn);

    let steer = |hertz| Governor::new(hertz, &*backend, &options.scope, cpus.sampled.0.len());
    let mut session = Session {
        options,
        governor: (options.frequency.filter(|_| !backend.keeps_frequency())).map(steer),
        stats,
        names: Names::start(options, &*backend, watch),
        backend,
        output,
        heap,
        job,
        exits,
        control,
        warn,
    };
    command.iter_mut().for_each(Command::release);
    let progress = session.run()?;
    let mut summary = finish(session, &progress, &header)?;
    summary.exec_error = match (command.as_mut().and_then(Command::exec_error), backup) {
        (Some(error), Some(backup)) => {
            backup.restore();
            return Err(cannot_run(error));
        }
        (exec_error, _) => exec_error,
    };
    Ok(summary)
}

fn choose_cpus(options: &Options) -> Result<Cpus, Error> {
    let failed = Error::system("list the CPUs");
    let online = CpuList::online().map_err(&failed)?;
    let (sampled, with_ring) = match &options.cpus {
        None => (online, CpuList::present().map_err(&failed)?),
        Some(cpus) => match cpus.0.difference(&online.0).next() {
            Some(&cpu) => return Err(Error::CpuOffline { cpu, online }),
            None if cpus.0.is_empty() => return Err(Conflict::NoCpus.into()),
            None => (cpus.clone(), cpus.clone()),
        },
    };
    // A command inherits the recorder's affinity, as under taskset or a batch system.
    let usable = match options.scope {
        Scope::Command => sampled.allowed_here().0.len(),
        Scope::Threads(ref tids) => sampled.0.len().min(tids.len()),
        _ => sampled.0.len(),
    };
    Ok(Cpus {
        sampled,
        with_ring,
        usable,
    })
}

fn header(options: &Options, machine: &Machine, backend: &dyn Backend, cpus: &CpuList) -> Header {
    let mut header = Header::default();
    header.call_graph = options.call_graph;
    header.writer = concat!("ibs ", env!("CARGO_PKG_VERSION")).into();
    header.processor.vendor = machine.vendor.clone();
    header.processor.name = machine.name.clone();
    backend.setups()[0].describe(&mut header.processor);
    header.backend = if backend.is_perf() { "perf" } else { "driver" }.into();
    header.host.name = machine.host_name.clone();
    header.host.kernel_release = machine.kernel_release.clone();
    let nodes = CpuList::of_nodes().into_iter();
    header.host.nodes = (nodes.map(|(node, cpus)| (node, cpus.iter().collect()))).collect();
    let words = options.command.iter();
    header.command = words.map(|word| word.to_string_lossy().into()).collect();
    let tasks = &mut header.tasks;
    match &options.scope {
        Scope::Processes(pids) => tasks.processes.clone_from(pids),
        Scope::Threads(tids) => tasks.threads.clone_from(tids),
        Scope::Cgroup(path) => tasks.cgroup = Some(path.to_string_lossy().into()),
        Scope::Command | Scope::System => {}
    }
    header.target = tasks.processes.first().or(tasks.threads.first()).copied();
    header.cpus = cpus.iter().collect();
    header.clock.tsc_khz = backend.clock_khz();
    header.confined = backend.is_confined();
    header.streams = backend.setups().iter().map(Setup::stream).collect();
    header
}

/// Writes the last statistics, the last names and the end mark, and waits for the command.
fn finish(mut session: Session, progress: &Progress, header: &Header) -> Result<Summary, Error> {
    let (output, mut job) = (session.output, session.job);
    let stats = session.stats.finish(&mut *session.backend, &output)?;
    session.heap.finish(&output, session.warn);
    let mut end = End::default();
    (end.tsc, end.exit_status) = (session.backend.now(), job.status);
    let (used_perf, used_threads) = (
        session.backend.is_perf(),
        session.backend.has_used_threads(),
    );
    // This frees the engines and the rings.
    drop(session.backend);
    let copies = session.names.finish(&output, session.warn);
    output.event(end);
    let (samples, coverage, write_error) = output.close();

    if job.command_is_running() {
        (session.warn)(match write_error {
            Some(_) => Warning::WriteFailed,
            None => Warning::EndedBeforeCommand,
        });
    }
    (job.wait(session.control)).map_err(Error::system("wait for the command"))?;
    copies.wait(session.warn);
    Ok(Summary {
        samples,
        stats,
        gaps: coverage.gaps(&header.clock),
        was_never_enabled: !progress.has_sampled,
        used_threads,
        used_perf,
        exit_status: job.status,
        exec_error: None,
        write_error,
    })
}
