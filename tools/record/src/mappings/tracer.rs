// SPDX-License-Identifier: MIT OR GPL-2.0

//! Stops a thread with ptrace just before its mappings go, so that they can be scanned.
//!
//! No breakpoint is written into the program, so it runs on unharmed if the recorder is killed.

use std::collections::HashMap;
use std::io;

use super::reexec::{self, Reexec};
use crate::os::ptrace::{Stop, Syscall, Tracee};
use crate::procfs;
use crate::warning::Warn;

/// How many of a thread's system calls are watched after it starts, execs or closes a library.
///
/// Stopping at system calls is the only way to get ahead of a `munmap` or an exec. But each call
/// then costs two stops, and a confined user also loses a sample, so the watching has a limit.
const WATCHED_CALLS: u32 = 400;

/// Why a thread has been stopped for a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanPoint {
    /// This range is about to be unmapped.
    BeforeMunmap { start: u64, end: u64 },
    /// It is about to exit, exec or call `mremap`, so any of its mappings may go.
    BeforeTeardown,
    /// It has a new program.
    AfterExec,
}

struct Thread {
    calls_left: u32,
    pid: Option<i32>,
    reexec: Option<Reexec>,
}

impl Default for Thread {
    fn default() -> Self {
        Self {
            calls_left: WATCHED_CALLS,
            pid: None,
            reexec: None,
        }
    }
}

pub struct Tracer {
    threads: HashMap<i32, Thread>,
}

impl Tracer {
    /// Traces `threads`, of which the first must allow it, and all that they start.
    pub fn seize(threads: &[i32]) -> io::Result<Self> {
        for (index, &tid) in threads.iter().enumerate() {
            let seized = Tracee(tid).seize();
            if index == 0 {
                seized?;
            }
        }
        Ok(Self {
            threads: HashMap::new(),
        })
    }

    pub fn ended(&mut self, tid: i32) {
        self.threads.remove(&tid);
    }

    /// Deals with a stopped thread, and lets it go on.
    ///
    /// `scan` gets the process and the reason, and says whether a library is being closed.
    pub fn serve(
        &mut self,
        tid: i32,
        stop: Stop,
        warn: Warn,
        scan: impl FnOnce(i32, ScanPoint) -> bool,
    ) {
        // A request fails only if the thread has been killed meanwhile.
        let _ = self.try_serve(tid, stop, warn, scan);
    }

    fn try_serve(
        &mut self,
        tid: i32,
        stop: Stop,
        warn: Warn,
        scan: impl FnOnce(i32, ScanPoint) -> bool,
    ) -> io::Result<()> {
        let tracee = Tracee(tid);
        if stop == Stop::Exec {
            // A thread that execs takes its process's id, and its old one is never seen to end.
            self.threads.retain(|_, thread| thread.pid != Some(tid));
        }
        let thread = self.threads.entry(tid).or_default();
        let mut signal = 0;
        let mut point = None;
        match stop {
            // If it has been killed since, it is now waiting at its exit.
            Stop::Suspended => return tracee.listen().or_else(|_| tracee.resume(0, false)),
            Stop::Signal(number) => signal = number,
            Stop::Exit => point = Some(ScanPoint::BeforeTeardown),
            Stop::Exec => {
                *thread = Thread {
                    pid: Some(tid),
                    reexec: reexec::check(tracee, warn),
                    ..Thread::default()
                };
                point = Some(ScanPoint::AfterExec);
            }
            Stop::Syscall => {
                if let Some(call) = tracee.syscall()? {
                    if thread.reexec.is_some() || wants_a_tracer(&call) {
                        if let Some(reexec) =
                            self.threads.remove(&tid).and_then(|thread| thread.reexec)
                        {
                            reexec.replace_call(tracee)?;
                        }
                        return tracee.detach();
                    }
                    thread.calls_left = thread.calls_left.saturating_sub(1);
                    point = scan_point(&call);
                }
            }
            Stop::Other => {}
        }
        if let Some(point) = point {
            thread.pid = thread.pid.or_else(|| procfs::process_of(tid));
            if thread.pid.is_some_and(|pid| scan(pid, point)) {
                thread.calls_left = WATCHED_CALLS;
            }
        }
        tracee.resume(signal, thread.calls_left > 0)
    }
}

/// Whether a debugger's child is asking to be traced. It can have only one tracer.
fn wants_a_tracer(call: &Syscall) -> bool {
    const PTRACE_32: i64 = 26;
    let ptrace = if call.is_64_bit {
        libc::SYS_ptrace
    } else {
        PTRACE_32
    };
    call.number as i64 == ptrace && call.arguments[0] == libc::PTRACE_TRACEME as u64
}

fn scan_point(call: &Syscall) -> Option<ScanPoint> {
    const EXECVE_32: i64 = 11;
    const MUNMAP_32: i64 = 91;
    const MREMAP_32: i64 = 163;
    const EXECVEAT_32: i64 = 358;
    let [start, length, ..] = call.arguments;
    match (call.is_64_bit, call.number as i64) {
        (true, libc::SYS_munmap) | (false, MUNMAP_32) => {
            let end = start.checked_add(length)?.checked_next_multiple_of(4096)?;
            (start < end).then_some(ScanPoint::BeforeMunmap { start, end })
        }
        (true, libc::SYS_execve | libc::SYS_execveat | libc::SYS_mremap)
        | (false, EXECVE_32 | EXECVEAT_32 | MREMAP_32) => Some(ScanPoint::BeforeTeardown),
        _ => None,
    }
}
