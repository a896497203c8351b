// SPDX-License-Identifier: MIT OR GPL-2.0

//! The few ptrace requests that following a program needs.

use std::io;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// Why a traced thread waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is entering or leaving a system call.
    Syscall,
    /// It has just replaced its program.
    Exec,
    /// It is ending, and still has its address space.
    Exit,
    /// Job control has stopped its process.
    Suspended,
    /// It is about to get this signal.
    Signal(i32),
    /// It is new, has made a thread or process, or has been continued.
    Other,
}

impl Stop {
    pub fn from_code(code: i32) -> Self {
        match (code >> 8, code & 0xff) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Syscall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exit,
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Self::Suspended,
            _ => Self::Other,
        }
    }
}

/// A system call that a thread is entering.
pub struct Syscall {
    pub is_64_bit: bool,
    pub number: u64,
    pub arguments: [u64; 6],
}

/// A traced thread.
#[derive(Clone, Copy)]
pub struct Tracee(pub i32);

impl Tracee {
    /// Traces a thread, and all that it starts, without stopping it. They outlive the tracer.
    pub fn seize(self) -> io::Result<()> {
        let options = Options::PTRACE_O_TRACESYSGOOD
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT;
        Ok(ptrace::seize(self.pid(), options)?)
    }

    /// Lets it run on with `signal`, or none if that is 0.
    pub fn resume(self, signal: i32, stop_at_syscalls: bool) -> io::Result<()> {
        let request = if stop_at_syscalls {
            libc::PTRACE_SYSCALL
        } else {
            libc::PTRACE_CONT
        };
        self.restart(request, signal)
    }

    /// Leaves it suspended until SIGCONT.
    pub fn listen(self) -> io::Result<()> {
        self.restart(libc::PTRACE_LISTEN, 0)
    }

    pub fn detach(self) -> io::Result<()> {
        Ok(ptrace::detach(self.pid(), None)?)
    }

    /// The system call that it is entering, or `None` if it is leaving one.
    pub fn syscall(self) -> io::Result<Option<Syscall>> {
        let info = ptrace::syscall_info(self.pid())?;
        if info.op != libc::PTRACE_SYSCALL_INFO_ENTRY {
            return Ok(None);
        }
        // SAFETY: `op` says that the kernel has filled in this member of the union.
        let entry = unsafe { info.u.entry };
        Ok(Some(Syscall {
            is_64_bit: info.arch == AUDIT_ARCH_X86_64,
            number: entry.nr,
            arguments: entry.args,
        }))
    }

    pub fn registers(self) -> io::Result<libc::user_regs_struct> {
        Ok(ptrace::getregs(self.pid())?)
    }

    pub fn set_registers(self, registers: libc::user_regs_struct) -> io::Result<()> {
        Ok(ptrace::setregs(self.pid(), registers)?)
    }

    fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// nix cannot pass on a real-time signal, and has no `PTRACE_LISTEN`.
    fn restart(self, request: libc::c_uint, signal: i32) -> io::Result<()> {
        // SAFETY: The three requests that come here take a signal's number, and no address.
        Errno::result(unsafe { libc::ptrace(request, self.0, 0usize, signal as usize) })?;
        Ok(())
    }
}
