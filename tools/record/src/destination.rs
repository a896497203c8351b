// SPDX-License-Identifier: MIT OR GPL-2.0

//! The file or pipe that a trace goes to, and the trace that was there before.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ibs_trace::{Header, Writer};
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::fs::{fcntl_getfl, fcntl_setfl, fstat, OFlags};

use crate::error::Error;
use crate::options::Options;
use crate::os::{process, signals};

/// A trace shows what its programs were doing, and perhaps the kernel's addresses.
const MODE: u32 = 0o600;

/// Where a trace is to go.
pub struct Destination {
    path: PathBuf,
    /// A named pipe or the caller's descriptor. A file is created only once recording starts.
    open: Option<File>,
    is_compressed: bool,
}

impl Destination {
    /// This waits for a named pipe's reader, so call it while signals still end the process.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let path = &options.output;
        let is_pipe = || fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
        let open = match options.output_fd {
            Some(fd) => Some(process::duplicate(fd).map(File::from)),
            None => is_pipe().then(|| File::options().write(true).open(path)),
        };
        // The earlier trace is the file that a link leads to.
        let is_link = open.is_none() && path.is_symlink();
        let target = fs::canonicalize(path).ok().filter(|_| is_link);
        // Compressing a bare record costs too much, but copies of the stack would fill a disk.
        let copies_stacks = (options.call_graph).is_some_and(|graph| !graph.frame_pointers);
        Ok(Self {
            open: open.transpose().map_err(|source| Error::Output {
                path: path.into(),
                source,
            })?,
            path: target.unwrap_or_else(|| path.into()),
            is_compressed: options.compress.unwrap_or(copies_stacks),
        })
    }

    /// Whether whatever is printed would end up in the trace.
    pub fn is_stdout(&self) -> bool {
        let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
        let own = self.open.as_ref().map(|file| fstat(file).map(identity));
        own == Some(fstat(io::stdout()).map(identity))
    }

    /// Starts a trace. If that fails, an earlier one is where it was.
    pub fn start(self, header: &Header) -> Result<(Writer<Sink>, Option<Backup>), Error> {
        let path = self.path;
        let backup = match self.open {
            Some(_) => None,
            None => Backup::keep(&path).map_err(|source| Error::Backup {
                path: path.clone(),
                source,
            })?,
        };
        let sink = (self.open).map_or_else(|| Sink::create(&path), Sink::non_blocking);
        let writer = sink.and_then(|sink| match self.is_compressed {
            true => Writer::compressed(sink, header),
            false => Writer::new(sink, header),
        });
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
pub struct Sink {
    file: File,
    /// The flags to put back, since other processes may share an inherited pipe's.
    old_flags: Option<OFlags>,
}

impl Sink {
    pub fn new(file: File) -> Self {
        let old_flags = None;
        Self { file, old_flags }
    }

    fn non_blocking(file: File) -> io::Result<Self> {
        let flags = fcntl_getfl(&file)?;
        fcntl_setfl(&file, flags | OFlags::NONBLOCK)?;
        let old_flags = Some(flags);
        Ok(Self { file, old_flags })
    }

    fn create(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(MODE);
        let file = options.open(path)?;
        if file.metadata()?.is_file() {
            // An existing empty file has kept its mode. This fails if it is another user's, whose
            // choice then stands.
            let _ = file.set_permissions(Permissions::from_mode(MODE));
        }
        Ok(Self::new(file))
    }

    fn wait_for_room(&self) -> io::Result<()> {
        const TIMEOUT: Timespec = Timespec {
            tv_sec: 1,
            tv_nsec: 0,
        };
        let ending = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
        let ready = poll(
            &mut [PollFd::new(&self.file, PollFlags::OUT)],
            Some(&TIMEOUT),
        )?;
        if ready == 0 && ending.into_iter().any(signals::is_pending) {
            return Err(io::Error::other("its reader has stalled"));
        }
        Ok(())
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if let Some(flags) = self.old_flags {
            // The same call has succeeded before.
            let _ = fcntl_setfl(&self.file, flags);
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[io::IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        loop {
            match self.file.write_vectored(parts) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.wait_for_room()?,
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
