// SPDX-License-Identifier: MIT OR GPL-2.0

//! When a recording ends, and how signals pass between the user and the command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use nix::sys::signal::{kill, raise, SigSet};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{getpgid, getpgrp, Pid};

use crate::os::signals;
use crate::procfs;

/// The signals with which job control stops a process.
const SUSPENDING: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// The command and the processes that it started, which a shell would call a job.
pub struct Job {
    signals: SignalFd,
    /// The command, until it has ended.
    command: Option<i32>,
    /// The command's exit status, as a shell gives it.
    pub status: Option<i32>,
    waits_for_orphans: bool,
    /// Children from before this process became `ibs`, such as a shell's `>(tee log)`.
    inherited_children: Vec<i32>,
    /// A shell starts a background job with SIGINT ignored, and the command has inherited that.
    command_ignores_interrupt: bool,
    interrupted: bool,
    /// The signal that is to suspend the recorder, once the command has been suspended.
    suspension: Option<Signal>,
    command_is_suspended: bool,
    pub is_over: bool,
}

impl Job {
    /// If the command `is_traced`, the recorder holds back Ctrl-Z until the command has stopped:
    /// a tracee gets a signal only while its tracer is running.
    pub fn new(command: Option<i32>, is_traced: bool, waits_for_orphans: bool) -> io::Result<Self> {
        let mut watched = SIGCHLD | SIGINT | SIGTERM;
        let suspending = SUSPENDING.into_iter().filter(|_| is_traced);
        watched.extend(
            [SIGHUP, SIGQUIT]
                .into_iter()
                .chain(suspending)
                .filter(|&signal| !signals::is_ignored(signal)),
        );
        signals::set_ignored(SIGCHLD, false)?;
        // A file size limit should be a failed write, like a full disk.
        signals::set_ignored(SIGXFSZ, true)?;
        let mut inherited_children = if waits_for_orphans {
            own_children()
        } else {
            Vec::new()
        };
        inherited_children.retain(|&pid| Some(pid) != command);
        watched.thread_block()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self {
            signals: SignalFd::with_flags(&watched, flags)?,
            command,
            status: None,
            waits_for_orphans,
            inherited_children,
            command_ignores_interrupt: signals::is_ignored(SIGINT),
            interrupted: false,
            suspension: None,
            command_is_suspended: false,
            is_over: false,
        })
    }

    pub fn has_command(&self) -> bool {
        self.command.is_some()
    }

    /// Whether all that is left is to wait for what the command started.
    pub fn is_waiting_for_orphans(&self) -> bool {
        self.status.is_some() && !self.is_over
    }

    /// Makes the job end with its command, or now if there is none.
    pub fn end_with_command(&mut self) {
        self.waits_for_orphans = false;
        self.is_over |= self.command.is_none();
    }

    /// Acts on the signals that have arrived.
    pub fn take_signals(&mut self) {
        while let Ok(Some(info)) = self.signals.read_signal() {
            match Signal::try_from(info.ssi_signo as i32) {
                Ok(SIGCHLD) | Err(_) => {}
                Ok(signal) if SUSPENDING.contains(&signal) => self.suspension = Some(signal),
                Ok(signal) => self.interrupt(signal, info.ssi_code == libc::SI_KERNEL),
            }
        }
    }

    pub fn ended(&mut self, pid: i32, status: i32) {
        if self.command == Some(pid) {
            (self.command, self.status) = (None, Some(status));
            self.is_over |= !self.waits_for_orphans;
        }
    }

    /// Notes whether a thread is suspended, as of its latest stop.
    pub fn set_suspended(&mut self, tid: i32, suspended: bool) {
        if self.command == Some(tid) {
            self.command_is_suspended = suspended;
        }
    }

    /// Ends the job if its last orphan has gone, and obeys Ctrl-Z once the command has.
    ///
    /// Call this when `waitid` has nothing more to report.
    pub fn update(&mut self, has_children: bool) -> io::Result<()> {
        if self.is_waiting_for_orphans() {
            let only_inherited = || {
                !self.inherited_children.is_empty()
                    && own_children()
                        .iter()
                        .all(|pid| self.inherited_children.contains(pid))
            };
            self.is_over = !has_children || only_inherited();
        }
        if self.command_is_suspended || self.command.is_none() {
            if let Some(signal) = self.suspension.take() {
                suspend_self(signal)?;
                self.command_is_suspended = false;
            }
        }
        Ok(())
    }

    /// Passes a signal on to the command, unless the terminal has sent it there too. A second
    /// signal ends the recording at once.
    fn interrupt(&mut self, signal: Signal, from_terminal: bool) {
        self.end_with_command();
        let Some(command) = self.command.map(Pid::from_raw) else {
            return;
        };
        // `kill` fails only if the command has ended, or is now another user's.
        if std::mem::replace(&mut self.interrupted, true) {
            (self.status, self.is_over) = (Some(128 + signal as i32), true);
        } else if signal == SIGINT && self.command_ignores_interrupt {
            let _ = kill(command, SIGTERM);
        } else if !from_terminal || signal == SIGHUP || has_left_job(command) {
            let _ = kill(command, signal);
        }
    }
}

/// Lets a blocked signal stop this process, and returns once the process has been continued.
fn suspend_self(signal: Signal) -> nix::Result<()> {
    let set = SigSet::from(signal);
    raise(signal)?;
    set.thread_unblock()?;
    set.thread_block()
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

fn own_children() -> Vec<i32> {
    procfs::children(std::process::id() as i32)
}
