// SPDX-License-Identifier: MIT OR GPL-2.0

//! The trace file.

use std::io;

use ibs_client::Records;
use ibs_trace::{Event, Header, Writer};

use crate::destination::{Backup, Destination, Sink};
use crate::error::Error;

/// A trace being written. Its first failure is kept, and nothing is written after that.
pub struct Output {
    writer: Writer<Sink>,
    backup: Option<Backup>,
    pub failure: Option<io::Error>,
    /// The samples that are known to be in the file.
    pub samples: u64,
}

impl Output {
    pub fn create(destination: Destination, header: &Header) -> Result<Self, Error> {
        let (writer, backup) = destination.start(header)?;
        Ok(Self {
            writer,
            backup,
            failure: None,
            samples: 0,
        })
    }

    /// Puts the earlier trace back in place of this one, and says whether there was one.
    pub fn restore_backup(&self) -> bool {
        self.backup
            .as_ref()
            .inspect(|backup| backup.restore())
            .is_some()
    }

    pub fn records(&mut self, records: &Records) {
        if self.write(|writer| writer.write_batch(records.engine(), records.as_bytes())) {
            self.samples += records.len() as u64;
        }
    }

    pub fn event(&mut self, event: impl Into<Event>) {
        self.write(|writer| writer.write_event(event));
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<Sink>) -> io::Result<()>) -> bool {
        if self.failure.is_none() {
            self.failure = write(&mut self.writer).err();
        }
        self.failure.is_none()
    }
}
