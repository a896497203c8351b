// SPDX-License-Identifier: MIT OR GPL-2.0

//! The command that is run.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rustix::fs::{access, fstat, Access};
use rustix::io::{fcntl_setfd, FdFlags};
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};

use crate::os::process;

/// A child that becomes the command once it is released, and ends quietly if it never is.
pub struct Command {
    pub pid: i32,
    /// Carries one byte to release the child, and back the errno of a failed exec.
    gate: UnixStream,
}

impl Command {
    /// Call this before changing any signal, so that the command has the caller's. `files` is the
    /// limit of open files that it gets.
    ///
    /// The command inherits `control`, and finds it through the environment: see `ibs_region.h`.
    pub fn prepare(
        program: &Path,
        words: &[OsString],
        control: Option<OwnedFd>,
        files: Rlimit,
        variables: Vec<(&str, OsString)>,
        stdout_is_taken: bool,
    ) -> io::Result<Self> {
        let mut command = std::process::Command::new(program);
        command.arg0(&words[0]).args(&words[1..]).envs(variables);
        if stdout_is_taken {
            command.stdout(io::stderr());
        }
        if let Some(socket) = &control {
            fcntl_setfd(socket, FdFlags::empty())?;
            let (fd, inode) = (socket.as_raw_fd(), fstat(socket)?.st_ino);
            command.env("IBS_CONTROL", format!("{fd}:{inode}"));
        }
        let (gate, mut waiting) = UnixStream::pair()?;
        let mut gate = Some(gate);
        let pid = process::fork(|| {
            drop(gate.take());
            if waiting.read_exact(&mut [0]).is_err() {
                return 1;
            }
            // Lowering a limit cannot fail.
            let _ = setrlimit(Resource::Nofile, files);
            let error = command.exec();
            let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
            let _ = waiting.write_all(&errno.to_ne_bytes());
            // A shell's statuses for a program that is not found, and for one that cannot run.
            if errno == libc::ENOENT {
                127
            } else {
                126
            }
        })?;
        Ok(Self {
            pid,
            gate: gate.expect("only the child takes it"),
        })
    }

    /// Why its exec failed, if it did. Ask once it has ended.
    pub fn exec_error(&mut self) -> Option<io::Error> {
        let mut errno = [0; size_of::<i32>()];
        self.gate.set_nonblocking(true).ok()?;
        self.gate.read_exact(&mut errno).ok()?;
        Some(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))
    }

    pub fn release(&mut self) {
        // This fails only if the child has been killed, which waiting for it will show.
        let _ = self.gate.write_all(&[0]);
    }
}

/// Makes room for the recorder's descriptors beside those it has inherited, and gives the old limit.
pub fn raise_descriptor_limit() -> Rlimit {
    let old = getrlimit(Resource::Nofile);
    let current = old.maximum;
    // If it fails and the limit matters, opening a file will say so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..old });
    old
}

/// Finds a program as a shell would, so that a mistyped name does not cost the earlier trace.
pub fn find(name: &OsStr) -> io::Result<PathBuf> {
    let runnable = |path: PathBuf| {
        access(&path, Access::EXEC_OK)?;
        if path.is_dir() {
            Err(io::Error::from_raw_os_error(libc::EISDIR))
        } else {
            Ok(path)
        }
    };
    if name.as_encoded_bytes().contains(&b'/') {
        return runnable(name.into());
    }
    let search = std::env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
    let mut outcome = Err(io::Error::new(io::ErrorKind::NotFound, "command not found"));
    // An empty entry is the working directory.
    for path in
        std::env::split_paths(&search).map(|directory| Path::new(".").join(directory).join(name))
    {
        if outcome.is_err() && path.is_file() {
            outcome = runnable(path);
        }
    }
    outcome
}
