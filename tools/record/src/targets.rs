// SPDX-License-Identifier: MIT OR GPL-2.0

//! The running processes or the cgroup that a recording follows.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{pidfd_open, Pid, PidfdFlags};

use crate::error::Error;
use crate::options::Task;
use crate::procfs;

/// Where cgroup v2 is mounted: alone, or beside version 1.
const CGROUP_ROOTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];

/// Opens a cgroup by its directory, or by the name that `/proc/PID/cgroup` gives it.
pub fn open_cgroup(path: &Path) -> Result<OwnedFd, Error> {
    let open = |path: &Path| -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = fs::open(path, flags, Mode::empty())?;
        match fs::fstatfs(&folder)?.f_type {
            libc::CGROUP2_SUPER_MAGIC => Ok(folder),
            _ => Err(io::Error::other("it is not a directory of cgroup v2")),
        }
    };
    let name = (path.strip_prefix("0::").or(path.strip_prefix("/"))).unwrap_or(path);
    open(path).or_else(|source| {
        let mut named = CGROUP_ROOTS.iter().map(|root| Path::new(root).join(name));
        let found = named.find_map(|path| open(&path).ok());
        found.ok_or_else(|| Error::Cgroup {
            path: path.into(),
            source,
        })
    })
}

/// The processes in and below the cgroup whose directory is `folder`.
pub fn cgroup_members(folder: BorrowedFd<'_>) -> Vec<i32> {
    let mut folders = vec![PathBuf::from(format!(
        "/proc/self/fd/{}",
        folder.as_raw_fd()
    ))];
    let mut members = Vec::new();
    while let Some(folder) = folders.pop() {
        let text = procfs::read_value(folder.join("cgroup.procs")).unwrap_or_default();
        members.extend(text.lines().filter_map(|line| line.parse::<i32>().ok()));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(below.map(|entry| entry.path()));
    }
    members
}

/// Tells when some processes have all ended. The driver's stream would wait for their descendants.
///
/// It watches one at a time, so that thousands of them need only one descriptor.
#[derive(Default)]
pub struct ExitWatch {
    others: Vec<i32>,
    pidfd: Option<OwnedFd>,
}

impl ExitWatch {
    /// Fails unless each of `pids` is a process.
    pub fn new(pids: &[i32]) -> Result<Self, Error> {
        for &pid in pids {
            watch(pid).map_err(|errno| match (errno, procfs::process_of(pid)) {
                (Errno::INVAL | Errno::NOENT, Some(process)) if process != pid => {
                    Error::NotAProcess {
                        tid: pid,
                        pid: process,
                    }
                }
                (Errno::SRCH | Errno::INVAL | Errno::NOENT, _) => Error::NoTask(Task::Process(pid)),
                _ => Error::system("follow the process")(errno),
            })?;
        }
        let mut exits = Self {
            others: pids.into(),
            pidfd: None,
        };
        exits.watch_next();
        Ok(exits)
    }

    /// Becomes readable when the watched process ends.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// Turns to the next process that still exists, and says whether there is one.
    pub fn watch_next(&mut self) -> bool {
        self.pidfd = std::iter::from_fn(|| self.others.pop()).find_map(|pid| watch(pid).ok());
        self.pidfd.is_some()
    }
}

fn watch(pid: i32) -> Result<OwnedFd, Errno> {
    let pid = Pid::from_raw(pid.max(0)).ok_or(Errno::SRCH)?;
    pidfd_open(pid, PidfdFlags::empty())
}
