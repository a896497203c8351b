// SPDX-License-Identifier: MIT OR GPL-2.0

//! Holds a thread, through ptrace, just before its mappings go.
//!
//! Nothing is planted in the program, so it runs on unharmed if the recorder is killed.

use std::collections::HashMap;
use std::io;

use super::privilege::{self, Relaunch};
use crate::os::ptrace::{Stop, Syscall, Tracee};
use crate::processes;

/// How many of a thread's system calls are watched after it starts, execs or closes a library.
///
/// Only at a system call can an unmapping or an exec be foreseen. But each one then costs two
/// stops, and a confined reader a sample, so a thread that makes many is soon left alone.
const WATCHED_CALLS: u32 = 400;

/// Why a thread is being held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// This range is about to be unmapped.
    Unmap { start: u64, end: u64 },
    /// Any of its mappings may be about to go.
    LastChance,
    /// It has a new program.
    NewProgram,
}

struct Thread {
    calls_left: u32,
    pid: Option<i32>,
    relaunch: Option<Relaunch>,
}

impl Default for Thread {
    fn default() -> Self {
        Self {
            calls_left: WATCHED_CALLS,
            pid: None,
            relaunch: None,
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
    /// `look` gets the process and the occasion, and says whether a library is being closed.
    pub fn serve(&mut self, tid: i32, stop: Stop, look: impl FnOnce(i32, Occasion) -> bool) {
        // A request fails only if the thread has been killed meanwhile.
        let _ = self.try_serve(tid, stop, look);
    }

    fn try_serve(
        &mut self,
        tid: i32,
        stop: Stop,
        look: impl FnOnce(i32, Occasion) -> bool,
    ) -> io::Result<()> {
        let tracee = Tracee(tid);
        if stop == Stop::Exec {
            // A thread that execs takes its process's id, and its old one is never seen to end.
            self.threads.retain(|_, thread| thread.pid != Some(tid));
        }
        let thread = self.threads.entry(tid).or_default();
        let mut signal = 0;
        let mut occasion = None;
        match stop {
            // If it has been killed since, it is now waiting at its exit.
            Stop::Suspended => return tracee.listen().or_else(|_| tracee.resume(0, false)),
            Stop::Signal(number) => signal = number,
            Stop::Exit => occasion = Some(Occasion::LastChance),
            Stop::Exec => {
                *thread = Thread {
                    pid: Some(tid),
                    relaunch: privilege::check(tracee),
                    ..Thread::default()
                };
                occasion = Some(Occasion::NewProgram);
            }
            Stop::Syscall => {
                if let Some(call) = tracee.syscall()? {
                    if thread.relaunch.is_some() || wants_a_tracer(&call) {
                        if let Some(relaunch) =
                            self.threads.remove(&tid).and_then(|thread| thread.relaunch)
                        {
                            relaunch.replace_call(tracee)?;
                        }
                        return tracee.detach();
                    }
                    thread.calls_left = thread.calls_left.saturating_sub(1);
                    occasion = foresee(&call);
                }
            }
            Stop::Other => {}
        }
        if let Some(occasion) = occasion {
            thread.pid = thread.pid.or_else(|| processes::process_of(tid));
            if thread.pid.is_some_and(|pid| look(pid, occasion)) {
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

fn foresee(call: &Syscall) -> Option<Occasion> {
    const EXECVE_32: i64 = 11;
    const MUNMAP_32: i64 = 91;
    const MREMAP_32: i64 = 163;
    const EXECVEAT_32: i64 = 358;
    let [start, length, ..] = call.arguments;
    match (call.is_64_bit, call.number as i64) {
        (true, libc::SYS_munmap) | (false, MUNMAP_32) => {
            let end = start.checked_add(length)?.checked_next_multiple_of(4096)?;
            (start < end).then_some(Occasion::Unmap { start, end })
        }
        (true, libc::SYS_execve | libc::SYS_execveat | libc::SYS_mremap)
        | (false, EXECVE_32 | EXECVEAT_32 | MREMAP_32) => Some(Occasion::LastChance),
        _ => None,
    }
}
