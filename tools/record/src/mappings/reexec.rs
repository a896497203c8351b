// SPDX-License-Identifier: MIT OR GPL-2.0

//! Starts a set-id program again untraced, so that it gets its privileges.
//!
//! exec ignores set-id bits and file capabilities under an ordinary user's tracer, and by the time
//! that the tracer hears of the exec it is done. So the new program's first system call, which its
//! loader makes before any of its own code has run, is turned into the same exec again, and the
//! tracer lets go. The kernel then applies its usual rules to an untraced process.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use crate::os::ptrace::Tracee;
use crate::procfs;
use crate::warning::{Warn, Warning};

/// The arguments of an `execve`, as addresses in the new program's stack.
pub struct Reexec {
    path: u64,
    arguments: u64,
    environment: u64,
}

impl Reexec {
    /// Makes a thread that is entering a system call make this one instead.
    pub fn replace_call(&self, tracee: Tracee) -> io::Result<()> {
        let mut registers = tracee.registers()?;
        registers.orig_rax = libc::SYS_execve as u64;
        (registers.rdi, registers.rsi, registers.rdx) =
            (self.path, self.arguments, self.environment);
        tracee.set_registers(registers)
    }
}

/// For a thread that has just exec'd: the call that repeats the exec, if the program is privileged.
///
/// Warns if it may be privileged, but the exec cannot be repeated.
pub fn check(tracee: Tracee, warn: Warn) -> Option<Reexec> {
    let link = format!("/proc/{}/exe", tracee.0);
    let reexec = match fs::metadata(&link) {
        Ok(program) if !is_privileged(&link, &program) => return None,
        Ok(program) => prepare(tracee, &program),
        // If the user may not read the program, its tracer may not read its memory.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        Err(_) => return None,
    };
    if reexec.is_none() {
        warn(Warning::PrivilegesLost(procfs::name(tracee.0)?));
    }
    reexec
}

fn is_privileged(link: &str, program: &Metadata) -> bool {
    program.mode() & (libc::S_ISUID | libc::S_ISGID) != 0
        || rustix::fs::getxattr(link, "security.capability", &mut [0u8; 64][..]).is_ok()
}

fn prepare(tracee: Tracee, program: &Metadata) -> Option<Reexec> {
    const USER_CS_64: u64 = 0x33;
    let tid = tracee.0;
    let stack = tracee
        .registers()
        .ok()
        .filter(|registers| registers.cs == USER_CS_64)?
        .rsp;
    let memory = File::open(format!("/proc/{tid}/mem")).ok()?;
    let word = |address: u64| {
        let mut bytes = [0; 8];
        memory
            .read_exact_at(&mut bytes, address)
            .ok()
            .map(|()| u64::from_ne_bytes(bytes))
    };
    let names_program = |&address: &u64| {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let file = memory.read_at(&mut bytes, address).ok().and_then(|_| {
            let path = Path::new(OsStr::from_bytes(
                CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes(),
            ));
            let (base, path) = path
                .strip_prefix("/")
                .map_or(("cwd", path), |path| ("root", path));
            Path::new(&format!("/proc/{tid}/{base}"))
                .join(path)
                .metadata()
                .ok()
        });
        file.is_some_and(|file| (file.dev(), file.ino()) == (program.dev(), program.ino()))
    };

    // The stack has the count of arguments, their addresses, a null, and those of the environment.
    let arguments = stack + 8;
    let environment = arguments + 8 * (word(stack)? + 1);
    // After a script, AT_EXECFN is the script and the first argument is its interpreter.
    let path = [executed_name(tid), word(arguments)]
        .into_iter()
        .flatten()
        .find(names_program)?;
    Some(Reexec {
        path,
        arguments,
        environment,
    })
}

/// Where the kernel has put the path that was given to exec.
fn executed_name(tid: i32) -> Option<u64> {
    let vector = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let entry = vector
        .chunks_exact(16)
        .find(|entry| entry.starts_with(&libc::AT_EXECFN.to_ne_bytes()))?;
    entry.last_chunk().copied().map(u64::from_ne_bytes)
}
