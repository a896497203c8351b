// SPDX-License-Identifier: MIT OR GPL-2.0

//! Signals as a file.

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use super::checked;

/// A signal that has arrived.
pub struct Arrival {
    pub signal: i32,
    /// The terminal sent it, and so to the whole foreground job.
    pub from_terminal: bool,
}

/// Some signals, blocked and queued for reading.
pub struct Signals(OwnedFd);

impl Signals {
    pub fn watch(signals: &[i32]) -> io::Result<Self> {
        let set = set_of(signals);
        mask(libc::SIG_BLOCK, &set);
        // SAFETY: `set` is initialised.
        let fd =
            checked(unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) })?;
        // SAFETY: The descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    pub fn take(&self) -> Option<Arrival> {
        // SAFETY: The struct is plain data, for which zeros are valid.
        let mut info: libc::signalfd_siginfo = unsafe { zeroed() };
        // SAFETY: `info` is valid for writing, to that length.
        let length = unsafe {
            libc::read(
                self.0.as_raw_fd(),
                (&raw mut info).cast(),
                size_of_val(&info),
            )
        };
        (length > 0).then_some(Arrival {
            signal: info.ssi_signo as i32,
            from_terminal: info.ssi_code == libc::SI_KERNEL,
        })
    }

    /// Lets a watched signal have its usual effect on this process, once.
    pub fn submit_to(&self, signal: i32) {
        let set = set_of(&[signal]);
        send(std::process::id() as i32, signal);
        mask(libc::SIG_UNBLOCK, &set);
        mask(libc::SIG_BLOCK, &set);
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sends a signal to one process, if that still exists and may be signalled.
pub fn send(pid: i32, signal: i32) {
    if pid > 0 {
        // SAFETY: The call touches no memory.
        unsafe { libc::kill(pid, signal) };
    }
}

/// Whether a blocked signal is waiting to be taken.
pub fn is_pending(signal: i32) -> bool {
    let mut set = set_of(&[]);
    // SAFETY: `set` is initialised, and valid for writing.
    unsafe { libc::sigpending(&mut set) == 0 && libc::sigismember(&set, signal) == 1 }
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: The struct is plain data, for which zeros are valid.
    let mut action: libc::sigaction = unsafe { zeroed() };
    // SAFETY: `action` is valid for writing, and nothing is changed.
    unsafe { libc::sigaction(signal, null(), &mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

pub fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: Neither disposition runs any code.
    unsafe {
        libc::signal(
            signal,
            if ignored {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            },
        )
    };
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: On Linux the empty set is all zeros.
    let mut set = unsafe { zeroed() };
    for &signal in signals {
        // SAFETY: `set` is initialised.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

fn mask(how: i32, set: &libc::sigset_t) {
    // SAFETY: `set` is initialised, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(how, set, null_mut()) };
}
