// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes finished chunks, and keeps count of what has reached the file.

use crate::chunk::Frame;
use crate::Engine;
use std::io::{self, ErrorKind, Write};

pub(crate) struct ChunkWriter<W> {
    pub(crate) out: W,
    /// The records that a reader will find.
    pub(crate) records: u64,
    is_torn: bool,
}

impl<W: Write> ChunkWriter<W> {
    pub(crate) fn new(out: W) -> Self {
        Self {
            out,
            records: 0,
            is_torn: false,
        }
    }

    /// Fails if an earlier write has.
    pub(crate) fn check(&self) -> io::Result<()> {
        match self.is_torn {
            true => Err(io::Error::other("an earlier write to the trace failed")),
            false => Ok(()),
        }
    }

    /// Writes a chunk that has no records.
    pub(crate) fn write(&mut self, mut chunk: &[u8]) -> io::Result<()> {
        self.drain(&mut chunk)
    }

    /// A reader gives the whole records even of a part of this chunk.
    pub(crate) fn write_batch(&mut self, chunk: &[u8], engine: Engine) -> io::Result<()> {
        let mut rest = chunk;
        let outcome = self.drain(&mut rest);
        let payload = (chunk.len() - rest.len()).saturating_sub(Frame::SIZE);
        self.records += (payload / engine.record_size()) as u64;
        outcome
    }

    /// A reader gives all `records` of this chunk, or none.
    pub(crate) fn write_compressed_batch(
        &mut self,
        chunk: &[u8],
        records: usize,
    ) -> io::Result<()> {
        self.write(chunk)?;
        self.records += records as u64;
        Ok(())
    }

    /// As `write_all`, but leaves in `rest` what was not written.
    fn drain(&mut self, rest: &mut &[u8]) -> io::Result<()> {
        self.check()?;
        self.is_torn = true;
        while !rest.is_empty() {
            match self.out.write(rest) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => *rest = &rest[written..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.is_torn = false;
        Ok(())
    }
}
