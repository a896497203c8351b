// SPDX-License-Identifier: MIT OR GPL-2.0

//! Why a recording failed.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use ibs_client::{abi, counters, Config, Engine};

use crate::cpus::CpuList;
use crate::options::Task;
use crate::perf_error::PerfError;

/// Why a recording failed. The command has not been started, unless the error is
/// [`Self::Device`], [`Self::System`] or [`PerfError::System`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options do not go together, or do not suit this CPU.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// The command was not found, or could not be executed.
    #[error("cannot run {}", program.to_string_lossy())]
    Exec {
        /// The command's first word.
        program: OsString,
        /// The system's answer.
        source: io::Error,
    },
    /// The machine has none of the driver's devices and, if perf might have stood in, perf has no
    /// such engine either.
    #[error("the ibs module is not loaded")]
    NoDriver,
    /// A CPU that was asked for is not online.
    #[error("CPU {cpu} is not online; choose from {online}")]
    CpuOffline {
        /// The first such CPU.
        cpu: u32,
        /// Those that are online.
        online: CpuList,
    },
    /// A process or thread to be sampled does not exist.
    #[error("there is no {0}")]
    NoTask(Task),
    /// The id of the process to be sampled is that of one of its other threads.
    #[error("{tid} is a thread; its process is {pid}")]
    NotAProcess {
        /// The id that was given.
        tid: i32,
        /// The thread's process.
        pid: i32,
    },
    /// A process or thread to be sampled is another user's, or has privileges.
    #[error("{0} is not yours to inspect; sampling it needs CAP_PERFMON")]
    ForeignTask(Task),
    /// The cgroup to be sampled was not found.
    #[error("cannot open the cgroup {}", path.display())]
    Cgroup {
        /// The path that was given.
        path: PathBuf,
        /// What is wrong with it.
        source: io::Error,
    },
    /// A descriptor or named pipe of [`crate::Control`] cannot be used.
    #[error("cannot use {name} for control")]
    Control {
        /// Which one.
        name: String,
        /// What is wrong with it.
        source: io::Error,
    },
    /// The frequency is above this limit, at which the driver throttles.
    #[error("the frequency can be at most {0}, which is the module's max_sample_rate")]
    FrequencyTooHigh(u32),
    /// Only kernel samples were asked for, and the driver would give this user none.
    #[error("sampling the kernel needs CAP_PERFMON, and a kernel that is not locked down")]
    KernelNotPermitted,
    /// The recording could not be opened or read.
    #[error(transparent)]
    Device(#[from] ibs_client::Error),
    /// `perf_event_open` cannot take the samples.
    #[error(transparent)]
    Perf(#[from] PerfError),
    /// An engine could not be configured or started.
    #[error("cannot start the {} engine", engine.name())]
    Setup {
        /// The engine.
        engine: Engine,
        /// The settings that were tried.
        config: Box<Config>,
        /// The driver's answer, which names any setting that it refused.
        source: ibs_client::Error,
    },
    /// Core events could not be counted.
    #[error("cannot count {events}")]
    Counters {
        /// The event at fault or, if no one event is, all of them with commas between.
        events: String,
        /// Why.
        source: CounterError,
    },
    /// The earlier trace could not be renamed.
    #[error("cannot keep the earlier {}", path.display())]
    Backup {
        /// The trace.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// The trace could not be created. A later failure is in [`crate::Summary::write_error`].
    #[error("cannot write {}", path.display())]
    Output {
        /// The trace.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// Another system call failed.
    #[error("cannot {action}")]
    System {
        /// What was tried, such as "start the command".
        action: &'static str,
        /// The system's answer.
        source: io::Error,
    },
}

impl Error {
    /// For `map_err`: makes a [`Self::System`].
    pub(crate) fn system<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |source| Self::System {
            action,
            source: source.into(),
        }
    }
}

/// Options that do not go together, or do not suit this CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// [`crate::Scope::Command`] without a command.
    #[error("there is no command to sample")]
    NoCommand,
    /// An empty list of CPUs.
    #[error("there is no CPU to sample on")]
    NoCpus,
    /// A fetch period, though fetches are not sampled.
    #[error("a fetch period needs fetch sampling")]
    FetchPeriodWithoutFetch,
    /// Op or fetch sampling on an Intel CPU.
    #[error("this Intel CPU has no op or fetch sampling")]
    IbsOnIntel,
    /// A raw event beside another event, on an Intel CPU.
    #[error("PEBS samples a raw event only by itself")]
    SeveralPebsEvents,
    /// A period in cycles on an Intel CPU.
    #[error("a PEBS period cannot be in cycles")]
    CyclesOnIntel,
    /// A random mask on an Intel CPU.
    #[error("a PEBS period cannot be random")]
    RandomMaskOnIntel,
    /// A raw PEBS event on an AMD CPU.
    #[error("this AMD CPU cannot sample a raw event")]
    RawEventOnAmd,
    /// A filter by kind of op, beside an event that is already one kind.
    #[error("sampling loads or stores already chooses the kind of op")]
    KindChosenTwice,
    /// A filter by kind of op, though only fetches are sampled.
    #[error("fetch samples have no kind")]
    KindWithoutOp,
    /// A filter by data source, though only fetches are sampled.
    #[error("fetch samples have no data source")]
    SourceWithoutOp,
    /// A filter by data address, though only fetches are sampled.
    #[error("fetch samples have no data address")]
    DataWithoutOp,
    /// A period in cycles, though only fetches are sampled.
    #[error("a fetch period cannot be in cycles")]
    CyclesWithoutOp,
    /// No process or thread, or more than the driver takes.
    #[error("from 1 to {} processes or threads can be named", abi::IBS_MAX_TARGETS)]
    TargetCount,
    /// [`crate::Options::heap`] without a command, or with one that is not sampled.
    #[error("allocations can be tracked only in a command that is run and sampled")]
    HeapWithoutCommand,
    /// [`crate::Options::heap`], though only fetches are sampled.
    #[error("fetch samples have no data address to find a block for")]
    HeapWithoutOp,
    /// A frequency of 0.
    #[error("the frequency must be at least 1")]
    NoFrequency,
    /// Both a frequency and a period.
    #[error("a frequency leaves no period to choose")]
    FrequencyAndPeriod,
    /// [`crate::Delay::UntilEnabled`] with neither a command nor a control channel.
    #[error("nothing could enable sampling")]
    NothingEnables,
    /// A lossless recording of whole CPUs, by a privileged user.
    #[error("whole CPUs cannot wait for the recorder")]
    LosslessCpus,
    /// A lossless recording through perf.
    #[error("a lossless recording needs the ibs module")]
    LosslessNeedsDriver,
    /// A random mask through perf.
    #[error("a random period needs the ibs module")]
    RandomMaskNeedsDriver,
    /// A frequency for a task's PEBS loads and stores together, through perf.
    #[error("a frequency for both loads and stores needs the ibs module")]
    FrequencyOfBothNeedsDriver,
    /// [`crate::SampleEvent::CpuClock`] through the driver.
    #[error("only perf samples cpu-clock")]
    CpuClockWithDriver,
    /// [`crate::SampleEvent::CpuClock`] beside another event.
    #[error("cpu-clock is sampled only by itself")]
    CpuClockBesideOthers,
    /// A filter on what only IBS and PEBS tell, with [`crate::SampleEvent::CpuClock`].
    #[error("cpu-clock samples can be filtered only by their instruction and task")]
    FilterOfCpuClock,
    /// A period that perf's timer cannot have.
    #[error("the cpu-clock period is a fixed number of nanoseconds, from 10000 to 4294967295")]
    CpuClockPeriod,
}

/// Why core events cannot be counted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CounterError {
    /// The event is not known, or this CPU lacks it.
    #[error(transparent)]
    Event(#[from] counters::Error),
    /// The event is in the list more than once.
    #[error("it is given twice")]
    Duplicate,
    /// There are more events than the driver takes.
    #[error("at most {} events can be counted", abi::IBS_MAX_COUNTERS)]
    TooMany,
    /// The event asks for kernel mode, which this user may not count.
    #[error("counting in the kernel needs CAP_PERFMON")]
    KernelNotPermitted,
    /// The driver refused the event.
    #[error("this CPU cannot count that event")]
    Refused,
    /// The driver failed for another reason.
    #[error(transparent)]
    Device(ibs_client::Error),
}

impl CounterError {
    /// The error of a recording that was to count `events`.
    pub(crate) fn about(self, events: &[String]) -> Error {
        Error::Counters {
            events: events.join(","),
            source: self,
        }
    }
}
