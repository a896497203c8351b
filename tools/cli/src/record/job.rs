// SPDX-License-Identifier: MIT OR GPL-2.0

//! When a recording ends, and how signals pass between the user and the command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGXFSZ};
use rustix::process::{getpgid, getpgrp, Pid};

use crate::os::signals::{self, Arrival, Signals};
use crate::processes;

const SUSPENDING: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

pub struct Job {
    signals: Signals,
    /// The command, until it has ended.
    command: Option<i32>,
    pub status: Option<i32>,
    waits_for_orphans: bool,
    /// Children from before this process became `ibs`, such as a shell's `>(tee log)`.
    strangers: Vec<i32>,
    /// A shell starts a background job with SIGINT ignored, and the command has inherited that.
    command_ignores_interrupt: bool,
    interrupted: bool,
    /// The signal that is to suspend the recorder, once the command has been suspended.
    suspension: Option<i32>,
    command_is_suspended: bool,
    pub is_over: bool,
}

impl Job {
    /// A tracer must pass a suspending signal on before it obeys, hence `is_traced`.
    pub fn new(command: Option<i32>, is_traced: bool, waits_for_orphans: bool) -> io::Result<Self> {
        let mut watched = vec![SIGCHLD, SIGINT, SIGTERM];
        let suspending = SUSPENDING.into_iter().filter(|_| is_traced);
        watched.extend(
            [SIGHUP, SIGQUIT]
                .into_iter()
                .chain(suspending)
                .filter(|&signal| !signals::is_ignored(signal)),
        );
        signals::set_ignored(SIGCHLD, false);
        // A file size limit should be a failed write, like a full disk.
        signals::set_ignored(SIGXFSZ, true);
        let mut strangers = if waits_for_orphans {
            own_children()
        } else {
            Vec::new()
        };
        strangers.retain(|&pid| Some(pid) != command);
        Ok(Self {
            signals: Signals::watch(&watched)?,
            command,
            status: None,
            waits_for_orphans,
            strangers,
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
    pub fn wind_up(&mut self) {
        self.waits_for_orphans = false;
        self.is_over |= self.command.is_none();
    }

    pub fn take_signals(&mut self) {
        while let Some(arrival) = self.signals.take() {
            match arrival.signal {
                SIGCHLD => {}
                signal if SUSPENDING.contains(&signal) => self.suspension = Some(signal),
                _ => self.interrupt(arrival),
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

    /// Call this when no change of a child is waiting.
    pub fn settle(&mut self, has_children: bool) {
        if self.is_waiting_for_orphans() {
            let only_strangers = || {
                !self.strangers.is_empty()
                    && own_children()
                        .iter()
                        .all(|pid| self.strangers.contains(pid))
            };
            self.is_over = !has_children || only_strangers();
        }
        if self.command_is_suspended || self.command.is_none() {
            if let Some(signal) = self.suspension.take() {
                self.signals.submit_to(signal);
                self.command_is_suspended = false;
            }
        }
    }

    fn interrupt(
        &mut self,
        Arrival {
            signal,
            from_terminal,
        }: Arrival,
    ) {
        self.wind_up();
        let Some(command) = self.command else {
            return;
        };
        if std::mem::replace(&mut self.interrupted, true) {
            (self.status, self.is_over) = (Some(128 + signal), true);
        } else if signal == SIGINT && self.command_ignores_interrupt {
            signals::send(command, SIGTERM);
        } else if !from_terminal || signal == SIGHUP || has_left_job(command) {
            signals::send(command, signal);
        }
    }
}

impl AsFd for Job {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

/// The terminal does not signal a command that has made its own group, as `timeout` does.
fn has_left_job(command: i32) -> bool {
    getpgid(Pid::from_raw(command)).is_ok_and(|group| group != getpgrp())
}

fn own_children() -> Vec<i32> {
    processes::children(std::process::id() as i32)
}
