// SPDX-License-Identifier: MIT OR GPL-2.0

//! Joins the tracking of allocations to a recording.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use ibs_heap::{Tracking, Untrackable};
use ibs_trace::Header;

use crate::backend::Backend;
use crate::cpus::Cpus;
use crate::error::Error;
use crate::options::Options;
use crate::output::Output;
use crate::warning::{Warn, Warning};

const TRACK: &str = "track allocations";

/// Without [`Options::heap`] it only drains the back end.
pub struct Heap {
    tracking: Option<Tracking>,
    untrackable: Option<Untrackable>,
}

impl Heap {
    pub fn new(
        options: &Options,
        program: Option<&Path>,
        backend: &dyn Backend,
        cpus: &Cpus,
    ) -> Result<Self, Error> {
        let program = program.filter(|_| options.heap);
        let track = |_| Tracking::new(|| backend.now(), backend.clock_khz(), cpus.usable);
        Ok(Self {
            tracking: (program.map(track).transpose()).map_err(Error::system(TRACK))?,
            untrackable: program.and_then(Untrackable::find),
        })
    }

    /// The variables that the command needs. A 32-bit loader would complain of the library.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let tracking = self.tracking.iter();
        let tracking = tracking.filter(|_| self.untrackable != Some(Untrackable::Is32Bit));
        tracking.flat_map(Tracking::environment).collect()
    }

    /// Call this when the recorder's signals are blocked, and before the command is released.
    pub fn follow(&mut self, command: Option<i32>, warn: Warn) -> Result<(), Error> {
        match self.untrackable {
            Some(Untrackable::Is32Bit) => warn(Warning::HeapOf32BitProgram),
            Some(_) => warn(Warning::HeapOfStaticProgram),
            None => {}
        }
        match self.tracking.as_mut().zip(command) {
            Some((tracking, pid)) => tracking.follow(pid).map_err(Error::system(TRACK)),
            None => Ok(()),
        }
    }

    pub fn watch(&self, output: &mut Output, header: &Header) {
        if self.tracking.is_some() {
            output.keep_notices(header.processor.cpu());
        }
    }

    /// It becomes readable when a drain is needed.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.tracking.as_ref().map(AsFd::as_fd)
    }

    /// Drains `backend`, and finds the blocks of its samples.
    pub fn drain(&mut self, backend: &mut dyn Backend, output: &Output) {
        let Some(tracking) = &mut self.tracking else {
            return backend.drain(output);
        };
        let drain = || {
            backend.drain(output);
            output.take_notices()
        };
        tracking.pass(drain, &mut |event| output.event(event));
    }

    /// Writes what is left, and says what was missed. Programs that run on are no longer tracked.
    pub fn finish(self, output: &Output, warn: Warn) {
        let Some(tracking) = self.tracking else {
            return;
        };
        let stats = tracking.finish(&mut |event| output.event(event));
        if stats.dropped > 0 {
            warn(Warning::HeapDropped(stats.dropped));
        }
        let already_named = u64::from(self.untrackable.is_some());
        if stats.untracked_programs > already_named {
            warn(Warning::HeapUntracked(stats.untracked_programs));
        }
    }
}
