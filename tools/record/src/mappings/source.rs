// SPDX-License-Identifier: MIT OR GPL-2.0

//! Chooses how changes to mappings are noticed.

use super::side_band::SideBand;
use super::tracer::Tracer;
use crate::error::{Conflict, Error};
use crate::options::MmapMethod;
use crate::procfs::threads_of_tree;
use crate::warning::{Warn, Warning};

/// What reports changes to mappings as they happen.
pub enum MmapSource {
    Perf(SideBand),
    Ptrace(Tracer),
    /// Nothing does, so only periodic scans of `/proc` find them.
    Proc,
}

impl MmapSource {
    /// Starts to follow `root` and its descendants, or with `None` every process.
    ///
    /// `command` is a child of this process that is being sampled.
    pub fn start(
        method: MmapMethod,
        root: Option<i32>,
        command: Option<i32>,
        warn: Warn,
    ) -> Result<Self, Error> {
        let perf = || SideBand::open(root.map(threads_of_tree).as_deref()).map(Self::Perf);
        let ptrace = |pid| Tracer::seize(&threads_of_tree(pid)).map(Self::Ptrace);
        match method {
            MmapMethod::Perf => perf().map_err(Error::PerfRefused),
            MmapMethod::Ptrace => {
                let pid = root.or(command).ok_or(Conflict::NothingToTrace)?;
                ptrace(pid).map_err(Error::PtraceRefused)
            }
            MmapMethod::Proc => Ok(Self::Proc),
            MmapMethod::Auto => {
                // A process that someone else started is not traced unasked.
                let best = perf().or_else(|_| command.map_or(Ok(Self::Proc), ptrace));
                Ok(best.unwrap_or_else(|error| {
                    warn(Warning::OnlyProc(error));
                    Self::Proc
                }))
            }
        }
    }

    pub fn is_perf(&self) -> bool {
        matches!(self, Self::Perf(_))
    }
}

/// Whether this user may use [`MmapMethod::Perf`] for a command.
pub fn perf_reports_mappings() -> bool {
    SideBand::open(Some(&[std::process::id() as i32])).is_ok()
}
