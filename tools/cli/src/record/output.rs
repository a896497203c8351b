// SPDX-License-Identifier: MIT OR GPL-2.0

//! The trace file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{anyhow, Context, Result};
use ibs_client::Records;
use ibs_trace::{Event, Header, Writer};

/// A trace being written. Its first failure is kept, and nothing is written after that.
pub struct Output {
    writer: Writer<File>,
    failure: Option<io::Error>,
    /// The samples that are known to be in the file.
    pub samples: u64,
}

impl Output {
    /// Starts a trace. If that fails, an earlier one is where it was.
    pub fn create(path: &Path, header: &Header) -> Result<Self> {
        let mut old = path.as_os_str().to_owned();
        old.push(".old");
        let keep = fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
        if keep {
            fs::rename(path, &old)
                .with_context(|| format!("cannot keep the earlier {}", path.display()))?;
        }
        // A trace shows what its programs were doing, and perhaps the kernel's addresses.
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path);
        let writer = file.and_then(|file| Writer::new(file, header));
        if keep && writer.is_err() {
            let _ = fs::rename(&old, path);
        }
        // As plain text, since a closed pipe is a failure here: the command has not been run.
        let writer = writer.map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
        Ok(Self {
            writer,
            failure: None,
            samples: 0,
        })
    }

    pub fn records(&mut self, records: &Records) {
        if self.write(|writer| writer.write_batch(records.engine(), records.as_bytes())) {
            self.samples += records.len() as u64;
        }
    }

    pub fn event(&mut self, event: impl Into<Event>) {
        self.write(|writer| writer.write_event(event));
    }

    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<File>) -> io::Result<()>) -> bool {
        if self.failure.is_none() {
            self.failure = write(&mut self.writer).err();
        }
        self.failure.is_none()
    }
}
