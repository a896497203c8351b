// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which signals are ignored or pending. nix cannot ask either without changing something.

use std::mem::zeroed;
use std::ptr::null;

use nix::sys::signal::{self, SigHandler, SigSet, Signal};

/// Whether a blocked signal is waiting to be taken.
pub fn is_pending(signal: Signal) -> bool {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: `set` is initialised, and valid for writing.
    unsafe { libc::sigpending(&mut set) == 0 && libc::sigismember(&set, signal as i32) == 1 }
}

pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: The struct is plain data, for which zeros are valid.
    let mut action: libc::sigaction = unsafe { zeroed() };
    // SAFETY: `action` is valid for writing, and a null new action changes nothing.
    unsafe { libc::sigaction(signal as i32, null(), &mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

/// Ignores a signal, or gives it its default action.
pub fn set_ignored(signal: Signal, ignored: bool) -> nix::Result<()> {
    let handler = if ignored {
        SigHandler::SigIgn
    } else {
        SigHandler::SigDfl
    };
    // SAFETY: Neither disposition runs any code, and the old handler is not called.
    unsafe { signal::signal(signal, handler) }.map(drop)
}
