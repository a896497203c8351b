// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the caller is told while a recording runs.

use std::path::PathBuf;

use ibs_client::Engine;

/// Something that the user should know at once.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// The driver confines this user, so whole CPUs or a cgroup cover less than they say.
    #[error("without CAP_PERFMON, only your own user-mode code is sampled")]
    Confined,
    /// The driver cannot be used, so perf takes the samples.
    #[error(
        "recording through perf, since {}; the module would add {}",
        if *is_loaded { "/dev/ibs cannot be opened" } else { "the ibs module is not loaded" },
        advantages(*engine, *samples_other_tasks)
    )]
    #[non_exhaustive]
    WithoutDriver {
        /// The module is loaded, but its device cannot be opened.
        is_loaded: bool,
        /// The first engine.
        engine: Engine,
        /// perf cannot follow a task with it, and so samples whole CPUs.
        samples_other_tasks: bool,
    },
    /// A write failed while the command was running.
    #[error("the trace cannot be written, so sampling has stopped; the command runs on")]
    WriteFailed,
    /// The duration is up or `stop` has arrived, and only the command is still waited for.
    #[error("the trace is complete; the command runs on")]
    EndedBeforeCommand,
    /// The command ended over a second ago, and recording waits for processes that it started.
    #[error("the command has ended, but not all that it started")]
    WaitingForOrphans,
    /// The rate is less than half or more than twice the frequency. This is said once an engine.
    #[error("the {} period has reached its limit of {period}, so the frequency is missed", engine.name())]
    FrequencyOutOfReach {
        /// The engine.
        engine: Engine,
        /// Its shortest or longest period.
        period: u64,
    },
    /// IBS cannot hold the period that was asked for.
    #[error("the {} period is rounded from {wanted} to {period}, since IBS counts in steps of 16", engine.name())]
    #[non_exhaustive]
    PeriodRounded {
        /// The engine.
        engine: Engine,
        /// What was asked for.
        wanted: u64,
        /// What is used.
        period: u64,
    },
    /// Allocations are to be tracked, but the command has no loader to preload the tracker.
    #[error(
        "the program is statically linked, so its allocations cannot be tracked; \
         link it dynamically, without -static"
    )]
    HeapOfStaticProgram,
    /// Allocations are to be tracked, but the tracker is for 64-bit programs.
    #[error("the allocations of a 32-bit program cannot be tracked; build it for x86-64")]
    HeapOf32BitProgram,
    /// So many programs ran without the tracker of allocations.
    #[error(
        "programs whose allocations were not tracked: {0}; link a static program dynamically, \
         keep LD_PRELOAD and IBS_HEAP in its environment, and run it as the same user"
    )]
    HeapUntracked(u64),
    /// So many allocations and frees did not reach the recorder, or were past its limits.
    #[error("{0} allocations and frees were dropped, so some samples have no allocation site")]
    HeapDropped(u64),
    /// This text arrived on the control channel.
    #[error("'{0}' is not a control command: use enable, disable, stop or ping")]
    UnknownControl(String),
    /// A JIT compiler's perf map or jitdump file is not read, or no longer.
    #[error("{} is ignored: {why}", path.display())]
    JitFileIgnored {
        /// Its path, as its process sees it.
        path: PathBuf,
        /// The reason.
        why: &'static str,
    },
    /// Not all BPF programs, trampolines and kprobes could be followed.
    #[error("some of the kernel's generated code, such as BPF programs, may have no names: {why}")]
    KernelCodeUnnamed {
        /// The reason.
        why: &'static str,
    },
    /// A binary that has been deleted, or is in another mount namespace, could not be copied to
    /// the cache. This is said once.
    #[error("no copy of {} is kept, so a report will need --symfs: {why}", path.display())]
    NotCached {
        /// Its path, as its process sees it.
        path: PathBuf,
        /// The reason.
        why: String,
    },
    /// After the recording, reading a file stalled or a signal arrived.
    #[error(
        "gave up reading or copying the recorded programs' files, so some names may be missing"
    )]
    NamesAbandoned,
}

/// What the driver does better than perf.
fn advantages(engine: Engine, samples_other_tasks: bool) -> &'static str {
    match engine {
        Engine::Pebs => "exact mappings, lossless recording, and access without perf's rights",
        _ if samples_other_tasks => {
            "cheaper samples and exact mappings, and leave other tasks alone (it needs Linux 6.12)"
        }
        _ => {
            "cheaper samples, exact mappings, lossless recording, and access without perf's rights"
        }
    }
}

/// The caller's function that receives warnings.
pub(crate) type Warn<'a> = &'a mut dyn FnMut(Warning);
