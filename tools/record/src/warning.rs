// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the caller is told while a recording runs.

use std::io;

/// Something that the user should know at once. Recording goes on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// The driver confines this user, so [`crate::Scope::System`] covers less than it says.
    #[error("without CAP_PERFMON, only your own user-mode code is sampled")]
    Confined,
    /// [`crate::MmapMethod::Auto`] has had to fall back on scanning `/proc`.
    #[error("neither perf nor ptrace is allowed ({0}), so short-lived processes may lack symbols")]
    OnlyProc(io::Error),
    /// The ring in which perf reports mappings has overflowed. This is said only once.
    #[error("perf lost side-band records, so some short-lived processes may lack symbols")]
    SideBandLost,
    /// perf's events could not be opened again after a CPU came back online.
    #[error(
        "perf's side-band records have ended ({0}), so short-lived processes may lack symbols"
    )]
    SideBandEnded(io::Error),
    /// A set-id program of this name could not be started again untraced.
    #[error("{0} runs without any set-id privileges, since it is traced")]
    PrivilegesLost(String),
    /// A write failed while the command was running.
    #[error("the trace cannot be written, so sampling has stopped; the command runs on")]
    WriteFailed,
    /// The command ended over a second ago, and recording waits for processes that it started.
    #[error("the command has ended, but not all that it started")]
    WaitingForOrphans,
}

/// The caller's function that receives warnings.
pub(crate) type Warn<'a> = &'a mut dyn FnMut(Warning);
