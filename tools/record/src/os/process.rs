// SPDX-License-Identifier: MIT OR GPL-2.0

//! Making children, and waiting for them.

use std::io;

use nix::errno::Errno;
use nix::unistd::{self, ForkResult};

/// Runs `child` in a copy of this process, and ends that with the status that it returns.
///
/// Fails if this process has more than one thread.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<i32> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other(
            "the recorder must be its process's only thread",
        ));
    }
    // SAFETY: No other thread exists, so the copy inherits no held lock or half-made change.
    match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child.as_raw()),
        ForkResult::Child => {
            let status = child();
            // SAFETY: It only ends the process. `exit` would run the parent's exit handlers.
            unsafe { libc::_exit(status) }
        }
    }
}

/// What has happened to a child or a traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It has ended, with this status as a shell gives it.
    Ended(i32),
    /// A signal has stopped it, and it is not traced.
    Stopped,
    /// It waits for its tracer. The code is a signal, with any ptrace event above it.
    Trapped(i32),
}

/// The answer of [`peek`].
pub enum Children {
    None,
    Unchanged,
    Changed(i32, Change),
}

/// Finds a change, and leaves it waiting until [`consume`] or until the thread is resumed.
pub fn peek() -> io::Result<Children> {
    wait(
        libc::P_ALL,
        0,
        libc::WNOWAIT | libc::WEXITED | libc::WSTOPPED,
    )
}

/// Takes the change that [`peek`] found, and no later one of another kind.
pub fn consume(tid: i32, change: Change) -> io::Result<()> {
    let kind = match change {
        Change::Ended(_) => libc::WEXITED,
        _ => libc::WSTOPPED,
    };
    wait(libc::P_PID, tid, kind).map(drop)
}

/// rustix's `waitid` does not say which child changed, and nix's fails on a real-time signal.
fn wait(which: libc::idtype_t, id: i32, options: i32) -> io::Result<Children> {
    // SAFETY: The struct is plain data, for which zeros are valid.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    let options = options | libc::WNOHANG | libc::__WALL;
    // SAFETY: `info` is valid for writing.
    match Errno::result(unsafe { libc::waitid(which, id as libc::id_t, &mut info, options) }) {
        Err(Errno::ECHILD) => return Ok(Children::None),
        result => result?,
    };
    // SAFETY: `waitid` fills in the members for SIGCHLD, or leaves them zero.
    let (tid, status) = unsafe { (info.si_pid(), info.si_status()) };
    let change = match info.si_code {
        _ if tid == 0 => return Ok(Children::Unchanged),
        libc::CLD_EXITED => Change::Ended(status),
        libc::CLD_KILLED | libc::CLD_DUMPED => Change::Ended(128 + status),
        libc::CLD_TRAPPED => Change::Trapped(status),
        _ => Change::Stopped,
    };
    Ok(Children::Changed(tid, change))
}
