// SPDX-License-Identifier: MIT OR GPL-2.0

//! A file or pipe, with as much look-ahead as the caller asks for.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

/// The most that is read beyond what is asked for.
const READ_AHEAD: usize = 4096;
/// The same, for a file of small records that are all read.
const FAR_READ_AHEAD: usize = 128 << 10;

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
    /// How much more than is asked for is worth waiting for.
    far_ahead: usize,
}

impl Input {
    pub(super) fn new(source: Box<dyn ReadSeek>) -> Self {
        Self {
            source: BufReader::with_capacity(READ_AHEAD, source),
            buffer: Vec::new(),
            start: 0,
            offset: 0,
            ended: false,
            far_ahead: 0,
        }
    }

    pub(super) fn read_far_ahead(&mut self) {
        if !self.is_pipe() {
            self.far_ahead = FAR_READ_AHEAD;
        }
    }

    pub(super) fn is_pipe(&mut self) -> bool {
        self.source.stream_position().is_err()
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The next `length` bytes, or all that are left.
    #[inline]
    pub(super) fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        if self.buffer.len() - self.start < length && !self.ended {
            self.fill(length)?;
        }
        let unread = &self.buffer[self.start..];
        Ok(&unread[..length.min(unread.len())])
    }

    fn fill(&mut self, length: usize) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let wanted = length - self.buffer.len() + self.far_ahead;
        self.buffer.reserve_exact(wanted + READ_AHEAD);
        let mut source = self.source.by_ref().take(wanted as u64);
        self.ended = source.read_to_end(&mut self.buffer)? < wanted;
        // Only what has arrived already is added, since a live trace may send no more for now.
        self.buffer.extend_from_slice(self.source.buffer());
        self.source.consume(self.source.buffer().len());
        Ok(())
    }

    /// The size of the file. It fails for a pipe.
    pub(super) fn length(&mut self) -> io::Result<u64> {
        let length = self.source.seek(SeekFrom::End(0))?;
        self.seek_to(self.offset)?;
        Ok(length)
    }

    pub(super) fn seek_to(&mut self, offset: u64) -> io::Result<()> {
        self.source.seek(SeekFrom::Start(offset))?;
        self.buffer.clear();
        (self.start, self.offset, self.ended) = (0, offset, false);
        Ok(())
    }

    /// A copy of `length` bytes from `offset` on, or of all that there are. Seek before reading on.
    pub(super) fn read_at(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        if length > 0 {
            self.seek_to(offset)?;
            self.source
                .by_ref()
                .take(length as u64)
                .read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Reads up to `offset`, a little at a time, and gives whether the input goes that far.
    pub(super) fn advance_to(&mut self, offset: u64) -> io::Result<bool> {
        while self.offset < offset {
            let step = (offset - self.offset).min(FAR_READ_AHEAD as u64);
            match self.peek(step as usize)?.len() {
                0 => return Ok(false),
                present => self.take(present),
            };
        }
        Ok(true)
    }

    /// Consumes `length` bytes that [`Self::peek`] has shown.
    #[inline]
    pub(super) fn take(&mut self, length: usize) -> &[u8] {
        self.start += length;
        self.offset += length as u64;
        &self.buffer[self.start - length..self.start]
    }

    /// What has been read already, and not consumed.
    pub(super) fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Replaces `out` with the next `length` bytes, or all that are left. Most go there directly.
    pub(super) fn take_into(&mut self, length: usize, out: &mut Vec<u8>) -> io::Result<()> {
        self.take(length.min(self.buffered().len())).clone_into(out);
        let wanted = length - out.len();
        if wanted > 0 && !self.ended {
            out.reserve(wanted);
            let read = self.source.by_ref().take(wanted as u64).read_to_end(out)?;
            self.offset += read as u64;
            self.ended = read < wanted;
        }
        Ok(())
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
