// SPDX-License-Identifier: MIT OR GPL-2.0

//! The file or pipe that a trace goes to, and the trace that was there before.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ibs_trace::{Header, Writer};
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use rustix::event::{poll, PollFd, PollFlags, Timespec};

use crate::error::Error;
use crate::os::signals;

/// A trace shows what its programs were doing, and perhaps the kernel's addresses.
const MODE: u32 = 0o600;

/// Where a trace is to go.
pub struct Destination {
    path: PathBuf,
    pipe: Option<File>,
}

impl Destination {
    /// This waits for a named pipe's reader, so call it while signals still end the process.
    pub fn new(path: &Path) -> Result<Self, Error> {
        let open_pipe = || -> io::Result<File> {
            let pipe = File::options().write(true).open(path)?;
            rustix::io::ioctl_fionbio(&pipe, true)?;
            Ok(pipe)
        };
        let is_pipe = fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
        let pipe = is_pipe.then(open_pipe).transpose();
        // The earlier trace is the file that a link leads to.
        let target = fs::canonicalize(path).ok().filter(|_| path.is_symlink());
        Ok(Self {
            pipe: pipe.map_err(|source| Error::Output {
                path: path.into(),
                source,
            })?,
            path: target.unwrap_or_else(|| path.into()),
        })
    }

    /// Starts a trace. If that fails, an earlier one is where it was.
    pub fn start(self, header: &Header) -> Result<(Writer<Sink>, Option<Backup>), Error> {
        let Self { path, pipe } = self;
        let backup = Backup::keep(&path).map_err(|source| Error::Backup {
            path: path.clone(),
            source,
        })?;
        let sink = pipe.map_or_else(|| Sink::create(&path), |pipe| Ok(Sink(pipe)));
        let writer = sink.and_then(|sink| Writer::new(sink, header));
        let writer = writer.map_err(|source| {
            backup.iter().for_each(Backup::restore);
            Error::Output { path, source }
        })?;
        Ok((writer, backup))
    }
}

/// An earlier trace that has been renamed to `FILE.old`.
pub struct Backup {
    path: PathBuf,
    old: PathBuf,
}

impl Backup {
    fn keep(path: &Path) -> io::Result<Option<Self>> {
        if !fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(None);
        }
        let mut old = path.as_os_str().to_owned();
        old.push(".old");
        fs::rename(path, &old)?;
        let (path, old) = (path.into(), old.into());
        Ok(Some(Self { path, old }))
    }

    pub fn restore(&self) {
        // If this fails, it is still under its other name.
        let _ = fs::rename(&self.old, &self.path);
    }
}

/// A file, or a non-blocking pipe: a signal must still end the recording if its reader stalls.
pub struct Sink(pub File);

impl Sink {
    fn create(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(MODE);
        let file = options.open(path)?;
        if file.metadata()?.is_file() {
            // An existing empty file has kept its mode. This fails if it is another user's, whose
            // choice then stands.
            let _ = file.set_permissions(Permissions::from_mode(MODE));
        }
        Ok(Self(file))
    }

    fn wait_for_room(&self) -> io::Result<()> {
        const TIMEOUT: Timespec = Timespec {
            tv_sec: 1,
            tv_nsec: 0,
        };
        let ending = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
        let ready = poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], Some(&TIMEOUT))?;
        if ready == 0 && ending.into_iter().any(signals::is_pending) {
            return Err(io::Error::other("its reader has stalled"));
        }
        Ok(())
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[io::IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        loop {
            match self.0.write_vectored(parts) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.wait_for_room()?,
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
