// SPDX-License-Identifier: MIT OR GPL-2.0

//! What to record, and how.

use std::ffi::OsString;
use std::fmt;
use std::ops::Range;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use ibs_client::{Kinds, Sources};
use ibs_trace::CallGraph;

use crate::cpus::CpuList;

/// The settings of a recording. Start from `default()`, and assign to the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The file or named pipe to write. An earlier file is renamed to end in `.old`.
    pub output: PathBuf,
    /// An open descriptor to write to instead; `output` then only names it in messages. If the
    /// trace goes to standard output, the command's output goes to standard error.
    pub output_fd: Option<RawFd>,
    /// Whether to compress the trace; `None` for only if its samples have stacks to unwind.
    pub compress: Option<bool>,
    /// The program to run, with its arguments. Recording ends when it does. Without one,
    /// recording ends with the processes or threads of the [`Scope`], or on SIGINT or SIGTERM.
    pub command: Vec<OsString>,
    /// What takes the samples.
    pub backend: BackendChoice,
    /// What is followed.
    pub scope: Scope,
    /// The CPUs to sample on; `None` for all that are online.
    pub cpus: Option<CpuList>,
    /// What to sample. If empty: ops on AMD, and loads and stores on Intel.
    pub events: Vec<SampleEvent>,
    /// Ops, fetches or events between samples; `None` to suit the number of CPUs.
    pub period: Option<u64>,
    /// In place of the periods: the samples to aim at for each second that a thread runs.
    pub frequency: Option<u32>,
    /// Fetches between samples, where that should differ from `period`.
    pub fetch_period: Option<u64>,
    /// The op period is in cycles, not ops.
    pub cycles: bool,
    /// A random number, ANDed with this, is added to each IBS period.
    pub random_mask: Option<u32>,
    /// How to take each sample's call stack; `None` for no stacks.
    pub call_graph: Option<CallGraph>,
    /// Track the allocations of the command and of all that it starts.
    pub heap: bool,
    /// Core events to count as well, as [`ibs_client::counters::Event::parse`] reads them.
    pub counters: Vec<String>,
    /// The size of each CPU's ring, in bytes; `None` to suit the number of CPUs.
    pub buffer_size: Option<usize>,
    /// A sampled thread waits if the recorder falls behind, so that no sample is lost.
    pub lossless: bool,
    /// When sampling starts.
    pub delay: Delay,
    /// How long to record, after a [`Delay::For`]. A command that takes longer runs on.
    pub duration: Option<Duration>,
    /// Where commands arrive that start and stop sampling.
    pub control: Option<Control>,
    /// End with the command, even if processes that it started are still running.
    pub leave_orphans: bool,
    /// Which samples the driver keeps.
    pub filters: Filters,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            output: "ibs.data".into(),
            output_fd: None,
            compress: None,
            command: Vec::new(),
            backend: BackendChoice::default(),
            scope: Scope::default(),
            cpus: None,
            events: Vec::new(),
            period: None,
            frequency: None,
            fetch_period: None,
            cycles: false,
            random_mask: None,
            call_graph: None,
            heap: false,
            counters: Vec::new(),
            buffer_size: None,
            lossless: false,
            delay: Delay::None,
            duration: None,
            control: None,
            leave_orphans: false,
            filters: Filters::default(),
        }
    }
}

/// What takes the samples. `docs/backends.md` compares the two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BackendChoice {
    /// The driver, unless it cannot be used.
    #[default]
    Auto,
    /// The ibs module.
    Driver,
    /// `perf_event_open`.
    Perf,
}

/// What is followed. With any but the first, a command only sets how long to record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// The command, and all that it starts.
    #[default]
    Command,
    /// Running processes and their descendants.
    Processes(Vec<i32>),
    /// Running threads, and nothing that they start.
    Threads(Vec<i32>),
    /// The tasks in and below a cgroup: its directory, or its name as in `/proc/PID/cgroup`.
    Cgroup(PathBuf),
    /// Every task.
    System,
}

impl Scope {
    pub(crate) fn task(&self, id: i32) -> Task {
        match self {
            Self::Threads(_) => Task::Thread(id),
            _ => Task::Process(id),
        }
    }
}

/// One of the targets of a [`Scope`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// A process.
    Process(i32),
    /// A thread.
    Thread(i32),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(pid) => write!(f, "process {pid}"),
            Self::Thread(tid) => write!(f, "thread {tid}"),
        }
    }
}

/// Something to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SampleEvent {
    /// AMD: ops of every kind.
    Op,
    /// AMD: instruction fetches.
    Fetch,
    /// Loads, on either vendor's CPUs.
    Loads,
    /// Stores, on either vendor's CPUs.
    Stores,
    /// Intel: a PEBS event, as perf's raw `config`.
    Raw(u64),
    /// A timer, on any CPU. Its period is in nanoseconds, and its samples have only an instruction.
    CpuClock,
}

/// When sampling starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delay {
    /// At once.
    #[default]
    None,
    /// After so long.
    For(Duration),
    /// When `enable` arrives. Without a [`Control`], the command is given a socket to send it on.
    UntilEnabled,
}

/// Where the lines `enable`, `disable`, `stop` and `ping` arrive, as for `perf record --control`.
/// Each is answered on the second member, if there is one, when it has taken effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Descriptors that this process has open.
    Descriptors(RawFd, Option<RawFd>),
    /// Named pipes.
    Fifos(PathBuf, Option<PathBuf>),
}

/// Tests that a sample must all pass. The default passes everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filters {
    /// Keep only user-mode code.
    pub user: bool,
    /// Keep only kernel code.
    pub kernel: bool,
    /// Drop the idle task's samples.
    pub no_idle: bool,
    /// Unless empty, keep only ops of these kinds.
    pub kinds: Kinds,
    /// Keep only what missed the first-level cache.
    pub miss: bool,
    /// Keep only what missed L3.
    pub l3_miss: bool,
    /// Unless empty, keep only loads whose data came from one of these.
    pub sources: Sources,
    /// Keep only loads and fetches that took at least so many cycles.
    pub min_latency: Option<u32>,
    /// Keep only instructions at these addresses.
    pub code: Option<Range<u64>>,
    /// Keep only accesses to these addresses.
    pub data: Option<Range<u64>>,
    /// Do not use the hardware's filters, which drop samples without counting them.
    pub software_only: bool,
}
