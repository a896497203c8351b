// SPDX-License-Identifier: MIT OR GPL-2.0

//! A recorded process, and the files that it sees.
//!
//! The process may be another user's, who chooses its paths and what lies at them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ibs_trace::Mapping;
use rustix::fs::{fstat, openat, openat2, FileType, Mode, OFlags, ResolveFlags};
use rustix::time::ClockId;

use super::timebase;
use crate::perf::maps;

const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Whether `/proc` numbers processes as the recorder's pid namespace does.
static PROC_IS_OURS: LazyLock<bool> = LazyLock::new(|| {
    let status = Process::own().and_then(|own| own.status());
    status.is_some_and(|status| !status.is_in_other_namespace)
});

/// A folder in `/proc`. It stays that of one process, even if its pid is used again.
pub struct Process(OwnedFd);

pub struct Status {
    /// The pid that the process itself sees.
    pub own_pid: i32,
    pub is_in_other_namespace: bool,
    /// The owner of the files that it creates.
    pub user: u32,
}

impl Process {
    pub fn open(pid: i32) -> Option<Self> {
        PROC_IS_OURS.then(|| Self::at(&format!("/proc/{pid}")))?
    }

    /// The recorder.
    pub fn own() -> Option<Self> {
        Self::at("/proc/self")
    }

    fn at(path: &str) -> Option<Self> {
        let process = Self(rustix::fs::open(path, LOCATE, Mode::empty()).ok()?);
        if process.root().is_some() {
            return Some(process);
        }
        // Once the main thread has exited, only the other threads have a root and mappings.
        let tasks = fs::read_dir(format!("{path}/task")).ok()?.flatten();
        let threads = tasks.map(|task| Path::new("/proc").join(task.file_name()));
        let mut opened = threads.filter_map(|t| rustix::fs::open(t, LOCATE, Mode::empty()).ok());
        opened.find_map(|fd| Some(Self(fd)).filter(|thread| thread.root().is_some()))
    }

    /// Whether it has not been reaped.
    pub fn exists(&self) -> bool {
        self.locate("stat").is_some()
    }

    pub fn root(&self) -> Option<OwnedFd> {
        self.locate("root")
    }

    /// What its link or file `name` leads to, without opening that.
    pub fn locate(&self, name: &str) -> Option<OwnedFd> {
        openat(&self.0, name, LOCATE, Mode::empty()).ok()
    }

    pub fn link(&self, name: &str) -> Option<PathBuf> {
        let target = rustix::fs::readlinkat(&self.0, name, Vec::new()).ok()?;
        Some(OsStr::from_bytes(target.as_bytes()).into())
    }

    pub fn file(&self, name: &str) -> Option<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        Some(openat(&self.0, name, flags, Mode::empty()).ok()?.into())
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file(name)?.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    fn text(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(name)?).into())
    }

    pub fn status(&self) -> Option<Status> {
        let text = self.text("status")?;
        let line = |key| text.lines().find_map(|line: &str| line.strip_prefix(key));
        let pids = line("NStgid:").or_else(|| line("Tgid:"))?;
        let pids = Vec::from_iter(pids.split_whitespace());
        Some(Status {
            own_pid: pids.last()?.parse().ok()?,
            is_in_other_namespace: pids.len() > 1,
            user: line("Uid:")?.split_whitespace().nth(3)?.parse().ok()?,
        })
    }

    /// When it started, on `CLOCK_MONOTONIC`.
    pub fn start_time(&self) -> Option<u64> {
        /// A clock tick of x86-64's ABI, in nanoseconds.
        const TICK: i64 = 10_000_000;
        let stat = self.text("stat")?;
        let ticks = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?;
        let since_boot = ticks.parse::<i64>().ok()?.checked_mul(TICK)?;
        Some(timebase::from_clock(ClockId::Boottime, since_boot))
    }

    /// How far its time namespace has moved `CLOCK_MONOTONIC`, in nanoseconds.
    pub fn clock_offset(&self) -> i64 {
        let offset = self.text("timens_offsets").and_then(|text| {
            let mut words = text.strip_prefix("monotonic")?.split_whitespace();
            let mut number = || words.next()?.parse::<i64>().ok();
            number()?.checked_mul(1_000_000_000)?.checked_add(number()?)
        });
        offset.unwrap_or(0)
    }

    /// The value of `key` in its auxiliary vector, whose words have `size` bytes.
    pub fn auxiliary_value(&self, key: u64, size: usize) -> Option<u64> {
        let number = |word: &[u8]| (word.iter().rev()).fold(0, |n, &byte| n << 8 | u64::from(byte));
        let vector = self.read("auxv")?;
        let mut pairs = vector.chunks_exact(2 * size).map(|p| p.split_at(size));
        Some(number(pairs.find(|pair| number(pair.0) == key)?.1))
    }

    /// Its mappings of files, in order. Their paths are as the recorder would see them.
    pub fn mapped_files(&self) -> Vec<Mapping> {
        let maps = self.read("maps").unwrap_or_default();
        let lines = maps.split(|&byte| byte == b'\n');
        let all = lines.filter_map(maps::parse);
        all.filter(|mapping| mapping.path.has_root()).collect()
    }

    /// `path`, which is from a link of its own or its `maps`, as the process itself would write it.
    pub fn own_path(&self, path: &Path) -> PathBuf {
        let root = self.link("root").unwrap_or_default();
        Path::new("/").join(path.strip_prefix(root).unwrap_or(path))
    }
}

/// What is at `path` for a process with that `root`, without opening it. No link leads outside.
pub fn locate_under(root: impl AsFd, path: &Path) -> Option<OwnedFd> {
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    openat2(root, path, LOCATE, Mode::empty(), resolve).ok()
}

/// Opens what has been `located`, if it is a regular file. Opening a device can have effects, and
/// opening a pipe or a leased file can block.
pub fn open_regular(located: impl AsFd) -> Option<File> {
    let kind = FileType::from_raw_mode(fstat(&located).ok()?.st_mode);
    let path = format!("/proc/self/fd/{}", located.as_fd().as_raw_fd());
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file =
        (kind == FileType::RegularFile).then(|| rustix::fs::open(path, flags, Mode::empty()));
    Some(file?.ok()?.into())
}
