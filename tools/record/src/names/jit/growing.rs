// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads a file that a process appends to, and tells when each part of it was written.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{fstat, openat, FileType, Mode, OFlags};
use rustix::process::geteuid;
use rustix::time::ClockId;

use crate::names::process::open_regular;
use crate::names::timebase;

/// What is read at first, and what that may grow to for one record.
const STEP: usize = 1 << 20;
const MAX_RECORD: usize = 64 << 20;
const MAX_FILE: u64 = 4 << 30;

/// A file's time comes from a clock that can be a timer tick behind, in nanoseconds.
const FILE_TIME_LAG: u64 = 20_000_000;

/// So many of the last bytes that were read show whether the file has been written anew.
const TAIL: usize = 64;

/// What shows that a file is a process's own. Anyone can create it in `/tmp`, and it outlives its pid.
#[derive(Clone, Copy)]
pub struct Trust {
    /// The process's user.
    pub owner: u32,
    /// When the process started.
    pub started: u64,
}

/// Bytes that have not been parsed yet.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub bytes: &'a [u8],
    pub is_first: bool,
    pub is_last: bool,
    /// Each record was completed at some time from the first of these to the second.
    pub written: (u64, u64),
}

pub struct GrowingFile {
    /// This stays usable after the process, and its container, have gone.
    folder: OwnedFd,
    path: PathBuf,
    trust: Trust,
    file: Option<File>,
    position: u64,
    tail: Vec<u8>,
    /// When the file was last found to have no further record.
    last_read: u64,
}

impl GrowingFile {
    /// The file need not exist yet. `folder` is the one that `path` is in.
    pub fn new(folder: OwnedFd, path: PathBuf, trust: Trust) -> Self {
        Self {
            folder,
            path,
            trust,
            file: None,
            position: 0,
            tail: Vec::new(),
            last_read: 0,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives what is new to `parse`, which says how many bytes its whole records have.
    ///
    /// The error is why the file is refused, and from what time on its records are unknown.
    pub fn read(
        &mut self,
        parse: impl FnMut(Part) -> Result<usize, &'static str>,
    ) -> Result<(), (&'static str, u64)> {
        let now = timebase::now();
        let outcome = self.open().and_then(|()| self.read_new(parse));
        let last_read = std::mem::replace(&mut self.last_read, now);
        outcome.map_err(|why| (why, last_read))
    }

    /// Opens the file at the path, unless that is open already or is an earlier process's.
    fn open(&mut self) -> Result<(), &'static str> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let name = self.path.file_name().unwrap_or_default();
        let located = openat(&self.folder, name, flags, Mode::empty());
        let Ok((status, located)) = located.and_then(|fd| Ok((fstat(&fd)?, fd))) else {
            return Ok(());
        };
        let open = self.file.as_ref().and_then(|file| fstat(file).ok());
        let modified = modified(status.st_mtime, status.st_mtime_nsec as i64);
        if open.is_some_and(|open| open.st_ino == status.st_ino) || modified < self.trust.started {
            return Ok(());
        }
        if FileType::from_raw_mode(status.st_mode) != FileType::RegularFile || status.st_nlink > 1 {
            return Err("it is a link, or not a regular file");
        }
        if ![self.trust.owner, geteuid().as_raw(), 0].contains(&status.st_uid) {
            return Err("it belongs to another user than the process");
        }
        self.file = Some(open_regular(located).ok_or("it cannot be opened")?);
        (self.position, self.tail) = (0, Vec::new());
        Ok(())
    }

    fn read_new(
        &mut self,
        mut parse: impl FnMut(Part) -> Result<usize, &'static str>,
    ) -> Result<(), &'static str> {
        let Some((status, file)) = (self.file.as_ref()).and_then(|f| Some((f.metadata().ok()?, f)))
        else {
            return Ok(());
        };
        let latest = timebase::now().min(modified(status.mtime(), status.mtime_nsec()));
        let written = (self.last_read, latest.max(self.last_read));
        if status.len() > MAX_FILE {
            return Err("it is larger than 4 GiB");
        }
        let read = |position, size| {
            let mut bytes = vec![0; size];
            file.read_exact_at(&mut bytes, position).ok()?;
            Some(bytes)
        };
        let before = self.position - self.tail.len() as u64;
        if read(before, self.tail.len()).as_ref() != Some(&self.tail) {
            (self.position, self.tail) = (0, Vec::new());
        }
        let mut step = STEP;
        while let left @ 1.. = status.len().saturating_sub(self.position) as usize {
            // If the file has just been cut short, the next call starts again.
            let Some(bytes) = read(self.position, left.min(step)) else {
                break;
            };
            let length = parse(Part {
                bytes: &bytes,
                is_first: self.position == 0,
                is_last: left <= step,
                written,
            })?;
            match length {
                0 if left <= step => break,
                0 if step == MAX_RECORD => return Err("it has a record of over 64 MiB"),
                0 => step *= 2,
                _ => self.tail = bytes[length.saturating_sub(TAIL)..length].to_vec(),
            }
            self.position += length as u64;
        }
        Ok(())
    }
}

/// The latest time on `CLOCK_MONOTONIC` that a file's time can stand for.
fn modified(seconds: i64, nanoseconds: i64) -> u64 {
    let time = (seconds.saturating_mul(1_000_000_000)).saturating_add(nanoseconds);
    timebase::from_clock(ClockId::Realtime, time.saturating_add(FILE_TIME_LAG as i64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::io::Write;

    fn follow(folder: &Path, started: u64) -> GrowingFile {
        let owner = geteuid().as_raw();
        let fd = File::open(folder).unwrap().into();
        GrowingFile::new(fd, folder.join("map"), Trust { owner, started })
    }

    fn whole_lines(file: &mut GrowingFile) -> Result<String, &'static str> {
        let mut text = String::new();
        let outcome = file.read(|part| {
            let length = (part.bytes.iter().rposition(|&byte| byte == b'\n')).map_or(0, |n| n + 1);
            text += &String::from_utf8_lossy(&part.bytes[..length]);
            Ok(length)
        });
        outcome.map(|()| text).map_err(|(why, _)| why)
    }

    #[test]
    fn each_record_is_read_once_unless_the_file_is_written_anew() {
        let folder = tempfile::tempdir().unwrap();
        let (mut file, path) = (follow(folder.path(), 0), folder.path().join("map"));
        let mut new = || whole_lines(&mut file).unwrap();
        assert_eq!(new(), "");
        let mut writer = File::create(&path).unwrap();
        writer.write_all(b"one\ntw").unwrap();
        assert_eq!(new(), "one\n");
        writer.write_all(b"o\n").unwrap();
        assert_eq!(new(), "two\n");
        fs::write(&path, "another\nlonger\n").unwrap();
        assert_eq!(new(), "another\nlonger\n");
        fs::remove_file(&path).unwrap();
        let long = "x".repeat(3 * STEP) + "\nlast\n";
        fs::write(&path, &long).unwrap();
        assert!(new() == long);
        assert_eq!(new(), "");
    }

    #[test]
    fn what_is_not_the_processes_own_file_is_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let (path, other) = (folder.path().join("map"), folder.path().join("other"));
        let read = |started| {
            let outcome = whole_lines(&mut follow(folder.path(), started));
            fs::remove_file(&path).unwrap();
            outcome
        };
        let refusal = Err("it is a link, or not a regular file");
        fs::write(&other, "secret\n").unwrap();
        std::os::unix::fs::symlink(&other, &path).unwrap();
        assert_eq!(read(0), refusal);
        fs::hard_link(&other, &path).unwrap();
        assert_eq!(read(0), refusal);
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, Mode::RWXU).unwrap();
        assert_eq!(read(0), refusal);
        File::create(&path).unwrap().set_len(MAX_FILE + 1).unwrap();
        assert_eq!(read(0), Err("it is larger than 4 GiB"));
        fs::write(&path, "stale\n").unwrap();
        assert_eq!(read(timebase::now() + 5 * FILE_TIME_LAG), Ok(String::new()));
    }
}
