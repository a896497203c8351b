// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps warnings, and a command's input and output, off the terminal while the view has it.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::fs::{fcntl_setfl, OFlags};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::errors;

/// Output that has grown past this is dropped.
const MAX_BYTES: u64 = 1 << 20;

/// The terminal's descriptors. Until this is dropped, a file stands in for them.
pub struct Held {
    /// Standard input, if that was a terminal.
    pub keyboard: Option<File>,
    pub screen: File,
    stderr: OwnedFd,
    file: File,
}

impl Held {
    /// Standard output must be a terminal. Call this before the command is forked.
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file")?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        let copy = |fd: BorrowedFd| fd.try_clone_to_owned();
        let keyboard = io::stdin().is_terminal().then(|| copy(io::stdin().as_fd()));
        let held = Self {
            keyboard: keyboard.transpose()?.map(File::from),
            screen: copy(io::stdout().as_fd())?.into(),
            stderr: copy(io::stderr().as_fd())?,
            file,
        };
        if held.keyboard.is_some() {
            dup2_stdin(File::open("/dev/null")?)?;
        }
        if io::stderr().is_terminal() {
            dup2_stderr(&held.file)?;
        }
        dup2_stdout(&held.file)?;
        Ok(held)
    }

    /// Call this often, so that a chatty command cannot fill the disk.
    pub fn trim(&self) -> io::Result<()> {
        if self.file.metadata()?.len() > MAX_BYTES {
            self.file.set_len(0)?;
            writeln!(&self.file, "ibs: earlier output was dropped")?;
        }
        Ok(())
    }

    /// Gives this process its terminal back, and shows what has been held so far.
    pub fn release(&self) -> io::Result<()> {
        dup2_stdout(&self.screen)?;
        dup2_stderr(&self.stderr)?;
        // The command shares the position of `file`, and may still be writing.
        let file = File::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        let length = file.metadata()?.len();
        io::copy(&mut file.take(length), &mut &self.screen)?;
        self.file.set_len(0)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            errors::warn(format_args!("cannot show the command's output: {error}"));
        }
    }
}
