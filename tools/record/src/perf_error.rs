// SPDX-License-Identifier: MIT OR GPL-2.0

//! Why `perf_event_open` cannot take the samples.

use std::io;

/// Why `perf_event_open` cannot take the samples. A refusal names the setting behind it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PerfError {
    /// `kernel.perf_event_paranoid` is too high for this user.
    #[error("kernel.perf_event_paranoid is {level}, but {what} needs {needed} or less")]
    #[non_exhaustive]
    Paranoid {
        /// The setting's value.
        level: i32,
        /// The highest that would do.
        needed: i32,
        /// What needs that, in words.
        what: &'static str,
    },
    /// Something other than perf's own settings forbids the system call.
    #[error("a seccomp filter, as in a container, or a security module forbids perf_event_open")]
    Forbidden,
    /// The kernel lacks the system call.
    #[error("this kernel has no perf_event_open, or a sandbox hides it")]
    Absent,
    /// perf has no PMU of this name, or for `PEBS` none that can do it.
    #[error("Linux's perf has no driver for {0} on this machine")]
    NoPmu(&'static str),
    /// The cgroup is unknown to perf.
    #[error("this cgroup lacks the perf_event controller, which cgroup v1 may have taken")]
    NoCgroupController,
    /// The rings are larger than this user may lock into memory.
    #[error("the rings exceed kernel.perf_event_mlock_kb and `ulimit -l`")]
    LockedMemory,
    /// The events need more descriptors than this process may have.
    #[error("perf needs descriptors for each thread on each CPU, and `ulimit -Hn` allows too few")]
    Descriptors,
    /// The frequency is above this limit.
    #[error("the frequency can be at most {0}, which is kernel.perf_event_max_sample_rate")]
    Frequency(u32),
    /// Stacks were to be deeper than this limit.
    #[error("stacks can have at most {0} frames, which is kernel.perf_event_max_stack")]
    StackDepth(u32),
    /// Any other failure.
    #[error("cannot {action}")]
    #[non_exhaustive]
    System {
        /// What was tried, such as "open a perf event".
        action: &'static str,
        /// The system's answer.
        source: io::Error,
    },
}

impl PerfError {
    /// For `map_err`: makes a [`Self::System`], unless the process has run out of descriptors.
    pub(crate) fn system(action: &'static str) -> impl Fn(rustix::io::Errno) -> Self {
        move |errno| match errno {
            rustix::io::Errno::MFILE => Self::Descriptors,
            _ => Self::System {
                action,
                source: errno.into(),
            },
        }
    }
}
