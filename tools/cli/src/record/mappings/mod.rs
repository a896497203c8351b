// SPDX-License-Identifier: MIT OR GPL-2.0

//! Learning what each sampled process had mapped, and when.
//!
//! perf's side-band records are timely and disturb nothing, so they come first. Any sampled process
//! that they do not cover is looked at by the [`Watcher`]. That is too late for a process that has
//! ended or a library that has been closed, so the [`Tracer`] holds a thread at just those moments.

mod events;
mod privilege;
mod remaps;
mod side_band;
mod tracer;
mod watcher;

use anyhow::{Context, Result};

pub use side_band::SideBand;
pub use tracer::{Occasion, Tracer};
pub use watcher::Watcher;

use crate::{errors, processes};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// perf where it is allowed; else ptrace for a command, and proc otherwise
    Auto,
    /// perf's side-band records
    Perf,
    /// Hold a process briefly before it unmaps, execs or ends
    Ptrace,
    /// Only look in /proc, which can miss what lasts under 10 ms
    Proc,
}

/// What tells of changes to mappings as they happen.
pub enum Informant {
    SideBand(SideBand),
    Tracer(Tracer),
    Nobody,
}

impl Informant {
    /// Starts to follow `root` and its descendants, or with `None` every process.
    ///
    /// `command` is a child of this process that is being sampled.
    pub fn start(method: Method, root: Option<i32>, command: Option<i32>) -> Result<Self> {
        let threads = |pid| -> Vec<i32> {
            processes::family(pid)
                .into_iter()
                .flat_map(processes::threads)
                .collect()
        };
        let side_band = || SideBand::open(root.map(threads).as_deref()).map(Self::SideBand);
        let tracer = |pid| Tracer::seize(&threads(pid)).map(Self::Tracer);
        match method {
            Method::Perf => side_band().context("--mappings perf: perf refuses its side-band records; see kernel.perf_event_paranoid"),
            Method::Ptrace => {
                let pid = root.or(command).context("--mappings ptrace needs a command or -p")?;
                tracer(pid).context("--mappings ptrace: cannot trace the process")
            }
            Method::Proc => Ok(Self::Nobody),
            // A process that someone else started is not traced unasked.
            Method::Auto => Ok(side_band().or_else(|_| command.map_or(Ok(Self::Nobody), tracer)).unwrap_or_else(|error| {
                errors::warn(format_args!(
                    "neither perf nor ptrace is allowed ({error}), so short-lived processes may lack symbols"
                ));
                Self::Nobody
            })),
        }
    }
}

/// What [`Method::Auto`] would do for this user.
pub fn describe() -> &'static str {
    match SideBand::open(Some(&[std::process::id() as i32])) {
        Ok(_) => "from perf's side-band records",
        Err(_) => "through ptrace and /proc, since perf refuses its side-band records",
    }
}
