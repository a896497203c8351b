// SPDX-License-Identifier: MIT OR GPL-2.0

//! The command's exit, and how signals pass between the user and the command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::kill;
use nix::sys::signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{getpgid, getpgrp, Pid};
use rustix::event::{poll, PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::process::{wait, WaitOptions};

use crate::control::Channel;
use crate::os::signals;

/// The command, if there is one, and the signals that end a recording.
pub struct Job {
    signals: SignalFd,
    /// The command, for as long as it is waited for.
    command: Option<i32>,
    /// The command's exit status, as a shell gives it.
    pub status: Option<i32>,
    /// A shell starts a background job with SIGINT ignored, and the command has inherited that.
    command_ignores_interrupt: bool,
    /// A signal has asked for the end.
    pub is_interrupted: bool,
}

impl Job {
    pub fn new(command: Option<i32>) -> io::Result<Self> {
        let mut watched = SIGCHLD | SIGINT | SIGTERM;
        let optional = [SIGHUP, SIGQUIT].into_iter();
        watched.extend(optional.filter(|&signal| !signals::is_ignored(signal)));
        signals::set_ignored(SIGCHLD, false)?;
        // A file size limit should be a failed write, like a full disk.
        signals::set_ignored(SIGXFSZ, true)?;
        watched.thread_block()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let mut job = Self {
            signals: SignalFd::with_flags(&watched, flags)?,
            command,
            status: None,
            command_ignores_interrupt: signals::is_ignored(SIGINT),
            is_interrupted: false,
        };
        job.reap();
        Ok(job)
    }

    pub fn command_is_running(&self) -> bool {
        self.command.is_some()
    }

    /// Acts on the signals that have arrived.
    pub fn take_signals(&mut self) {
        while let Ok(Some(info)) = self.signals.read_signal() {
            match Signal::try_from(info.ssi_signo as i32) {
                Ok(SIGCHLD) | Err(_) => self.reap(),
                Ok(signal) => self.interrupt(signal, info.ssi_code == libc::SI_KERNEL),
            }
        }
    }

    /// Waits until the command has ended, or a second signal has arrived. The command may itself be
    /// waiting for an answer on `control`.
    pub fn wait(&mut self, mut control: Option<Channel>) -> io::Result<()> {
        while self.command_is_running() {
            let mut polled = vec![PollFd::new(self, PollFlags::IN)];
            polled.extend(control.iter().map(|fd| PollFd::new(fd, PollFlags::IN)));
            retry_on_intr(|| poll(&mut polled, None))?;
            let has_request = polled.get(1).is_some_and(|fd| !fd.revents().is_empty());
            control.take_if(|channel| has_request && !channel.dismiss());
            self.take_signals();
        }
        control.into_iter().for_each(Channel::close);
        Ok(())
    }

    /// Reaps every child, since the first process of a container inherits all orphans.
    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let by_signal = status.terminating_signal().map(|signal| 128 + signal);
            let status = status.exit_status().or(by_signal);
            if status.is_some() && self.command == Some(pid.as_raw_nonzero().get()) {
                (self.command, self.status) = (None, status);
            }
        }
    }

    /// Passes a signal on to the command, unless the terminal has sent it there too. After a second
    /// signal, the command is no longer waited for.
    fn interrupt(&mut self, signal: Signal, from_terminal: bool) {
        let is_second = std::mem::replace(&mut self.is_interrupted, true);
        let Some(command) = self.command.map(Pid::from_raw) else {
            return;
        };
        // `kill` fails only if the command has ended, or is now another user's.
        if is_second {
            (self.command, self.status) = (None, Some(128 + signal as i32));
        } else if signal == SIGINT && self.command_ignores_interrupt {
            let _ = kill(command, SIGTERM);
        } else if !from_terminal || signal == SIGHUP || has_left_job(command) {
            let _ = kill(command, signal);
        }
    }
}

impl AsFd for Job {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

/// The terminal does not signal a command that has made its own group, as `timeout` does.
fn has_left_job(command: Pid) -> bool {
    getpgid(Some(command)).is_ok_and(|group| group != getpgrp())
}
