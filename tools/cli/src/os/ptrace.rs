// SPDX-License-Identifier: MIT OR GPL-2.0

//! The few ptrace requests that following a program needs.

use std::io;
use std::mem::MaybeUninit;

use super::checked;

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

/// `struct ptrace_syscall_info`, as far as an entry fills it.
#[derive(Default)]
#[repr(C)]
struct SyscallInfo {
    op: u8,
    arch: u32,
    instruction_pointer: u64,
    stack_pointer: u64,
    number: u64,
    arguments: [u64; 6],
}

/// A traced thread.
#[derive(Clone, Copy)]
pub struct Tracee(pub i32);

impl Tracee {
    /// Traces a thread, and all that it starts, without stopping it. They outlive the tracer.
    pub fn seize(self) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACEEXIT;
        self.command(libc::PTRACE_SEIZE as _, options)
    }

    /// Lets it run on with `signal`, or none if that is 0.
    pub fn resume(self, signal: i32, stop_at_syscalls: bool) -> io::Result<()> {
        let request = if stop_at_syscalls {
            libc::PTRACE_SYSCALL
        } else {
            libc::PTRACE_CONT
        };
        self.command(request as _, signal)
    }

    /// Leaves it suspended until SIGCONT.
    pub fn listen(self) -> io::Result<()> {
        self.command(libc::PTRACE_LISTEN as _, 0)
    }

    pub fn detach(self) -> io::Result<()> {
        self.command(libc::PTRACE_DETACH as _, 0)
    }

    /// `None` if it is leaving the call.
    pub fn syscall(self) -> io::Result<Option<Syscall>> {
        const GET_SYSCALL_INFO: u32 = 0x420e;
        const ENTRY: u8 = 1;
        let mut info = SyscallInfo::default();
        // SAFETY: The kernel writes at most the given size.
        checked(unsafe {
            libc::ptrace(GET_SYSCALL_INFO as _, self.0, size_of_val(&info), &mut info)
        })?;
        Ok((info.op == ENTRY).then_some(Syscall {
            is_64_bit: info.arch == AUDIT_ARCH_X86_64,
            number: info.number,
            arguments: info.arguments,
        }))
    }

    pub fn registers(self) -> io::Result<libc::user_regs_struct> {
        let mut registers = MaybeUninit::uninit();
        // SAFETY: The kernel writes one `user_regs_struct`.
        checked(unsafe {
            libc::ptrace(libc::PTRACE_GETREGS, self.0, 0usize, registers.as_mut_ptr())
        })?;
        // SAFETY: It has done so.
        Ok(unsafe { registers.assume_init() })
    }

    pub fn set_registers(self, registers: &libc::user_regs_struct) -> io::Result<()> {
        // SAFETY: The kernel reads one `user_regs_struct`.
        checked(unsafe { libc::ptrace(libc::PTRACE_SETREGS, self.0, 0usize, registers) }).map(drop)
    }

    fn command(self, request: u32, value: i32) -> io::Result<()> {
        // SAFETY: The requests that come here take a number, not an address.
        checked(unsafe { libc::ptrace(request as _, self.0, 0usize, value as usize) }).map(drop)
    }
}
