// SPDX-License-Identifier: MIT OR GPL-2.0

//! Saves what comes through a pipe, for a command that needs all events before the first sample.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::signal::{sigaction, SaFlags, SigAction, SigHandler, SigSet, Signal};

/// More than any format needs to name itself.
const START_BYTES: u64 = 4096;

/// A temporary file without a name, so that nothing is left however the process ends.
pub struct Copy {
    _file: File,
    path: PathBuf,
}

impl Copy {
    /// Reads `pipe` to its end. `check` sees the first bytes, and can so refuse an endless stream of
    /// something else before that fills the disk.
    pub fn of(mut pipe: impl Read, check: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let cannot_copy = || {
            let folder = env::temp_dir();
            format!(
                "cannot copy it to {} (set TMPDIR to use another folder)",
                folder.display()
            )
        };
        let mut file = tempfile::tempfile().with_context(cannot_copy)?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let _interrupt = FirstInterrupt::ignore()?;
        io::copy(&mut pipe.by_ref().take(START_BYTES), &mut file).with_context(cannot_copy)?;
        check(&path)?;
        io::copy(&mut pipe, &mut file).with_context(cannot_copy)?;
        Ok(Self { _file: file, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Ctrl-C is how `ibs record -o - | ibs report -` is told to stop recording, and it reaches both
/// commands. While this exists, only a second one ends the process. It holds the earlier action.
struct FirstInterrupt(SigAction);

impl FirstInterrupt {
    fn ignore() -> nix::Result<Self> {
        extern "C" fn nothing(_: libc::c_int) {}
        let once = SaFlags::SA_RESETHAND | SaFlags::SA_RESTART;
        let action = SigAction::new(SigHandler::Handler(nothing), once, SigSet::empty());
        // SAFETY: A handler that does nothing is async-signal-safe.
        unsafe { sigaction(Signal::SIGINT, &action) }.map(Self)
    }
}

impl Drop for FirstInterrupt {
    fn drop(&mut self) {
        // SAFETY: The action is the one that the process had before.
        let _ = unsafe { sigaction(Signal::SIGINT, &self.0) };
    }
}
