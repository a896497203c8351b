// SPDX-License-Identifier: MIT OR GPL-2.0

//! A file or pipe, with as much look-ahead as the caller asks for.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

/// The most that is read beyond what is asked for.
const READ_AHEAD: usize = 4096;

pub(super) trait ReadSeek: Read + Seek + Send {}

impl<T: Read + Seek + Send> ReadSeek for T {}

pub(super) struct Input {
    source: BufReader<Box<dyn ReadSeek>>,
    buffer: Vec<u8>,
    /// Where the unread part of `buffer` starts.
    start: usize,
    /// The same place in the file.
    offset: u64,
    /// Once seen, the end stays the end, even if the file is still growing.
    ended: bool,
}

impl Input {
    pub(super) fn new(source: Box<dyn ReadSeek>) -> Self {
        Self {
            source: BufReader::with_capacity(READ_AHEAD, source),
            buffer: Vec::new(),
            start: 0,
            offset: 0,
            ended: false,
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The next `length` bytes, or all that are left.
    pub(super) fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        if self.buffer.len() - self.start < length && !self.ended {
            self.buffer.drain(..self.start);
            self.start = 0;
            let wanted = length - self.buffer.len();
            self.buffer.reserve_exact(wanted + READ_AHEAD);
            let mut source = self.source.by_ref().take(wanted as u64);
            self.ended = source.read_to_end(&mut self.buffer)? < wanted;
            // Only what has arrived already is added, since a live trace may send no more for now.
            self.buffer.extend_from_slice(self.source.buffer());
            self.source.consume(self.source.buffer().len());
        }
        let unread = &self.buffer[self.start..];
        Ok(&unread[..length.min(unread.len())])
    }

    /// Consumes `length` bytes that [`Self::peek`] has shown.
    pub(super) fn take(&mut self, length: usize) -> &[u8] {
        self.start += length;
        self.offset += length as u64;
        &self.buffer[self.start - length..self.start]
    }

    /// Passes over `length` bytes, or all that are left.
    pub(super) fn skip(&mut self, length: usize) -> io::Result<()> {
        let beyond = length.saturating_sub(self.buffer.len() - self.start);
        let sought =
            beyond > 0 && !self.ended && self.source.seek(SeekFrom::Current(beyond as i64)).is_ok();
        if sought {
            self.start = self.buffer.len();
            self.offset += length as u64;
        } else {
            let present = self.peek(length)?.len();
            self.take(present);
        }
        Ok(())
    }
}
