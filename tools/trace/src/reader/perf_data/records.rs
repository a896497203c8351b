// SPDX-License-Identifier: MIT OR GPL-2.0

//! Splits the data of a `perf.data` into records, and unpacks the compressed ones.

use crate::perf::abi::HEADER_SIZE;
use crate::perf::cursor::Cursor;
use crate::perf::file::record::*;
use crate::reader::input::Input;
use crate::reader::outcome::Warnings;
use crate::{Error, Warning};
use std::fs::File;
use std::path::PathBuf;
use zstd::stream::raw::{Decoder, Operation};

/// Room for unpacked records. The largest has 64 KiB.
const UNPACKED_SIZE: usize = 256 << 10;

/// Where the records are.
#[derive(Default)]
pub(super) struct Layout {
    /// It has the format of `perf record -o -`, in which records describe the recording too.
    pub(super) is_pipe: bool,
    pub(super) data_start: u64,
    /// `None` if the records go on to the end of the file.
    pub(super) data_end: Option<u64>,
    /// The length of the file, if it should be longer.
    pub(super) cut_off_at: Option<u64>,
    /// That has cost it sections that are of use here.
    pub(super) lacks_features: bool,
    /// Where `ibs export` has put the header and events of its trace.
    pub(super) embedded_trace: Option<u64>,
}

/// A record, as it lies in the file.
pub(super) struct RawRecord<'a> {
    pub(super) kind: u32,
    pub(super) misc: u16,
    pub(super) body: &'a [u8],
    /// Where it starts, or the compressed record that has its end.
    offset: u64,
}

impl RawRecord<'_> {
    /// The error for this record, of which `what` is true.
    #[cold]
    pub(super) fn damaged(&self, what: &str) -> Error {
        damaged(self.offset, what)
    }

    #[cold]
    pub(super) fn too_short(&self) -> Error {
        self.damaged("is shorter than its fields")
    }
}

#[cold]
fn damaged(offset: u64, what: &str) -> Error {
    Error::PerfData(format!("it is damaged: the record at byte {offset} {what}"))
}

/// `struct perf_event_header`.
#[derive(Clone, Copy)]
struct Head {
    kind: u32,
    misc: u16,
    size: usize,
}

impl Head {
    /// `None` if `bytes` are too few.
    #[inline(always)]
    fn read(bytes: &[u8], offset: u64) -> Result<Option<Self>, Error> {
        let Ok(word) = Cursor(bytes).u64() else {
            return Ok(None);
        };
        let (kind, misc, size) = (word as u32, (word >> 32) as u16, (word >> 48) as usize);
        // The kernel's records are whole words, but not all of perf's own are.
        if size < HEADER_SIZE || kind < HEADER_ATTR && size % 4 != 0 {
            Err(damaged(offset, &format!("gives its size as {size}")))
        } else if !(1..LIMIT).contains(&kind) {
            Err(damaged(offset, &format!("has the unknown type {kind}")))
        } else {
            Ok(Some(Self { kind, misc, size }))
        }
    }

    #[inline]
    fn with(self, bytes: &[u8], offset: u64) -> RawRecord<'_> {
        RawRecord {
            kind: self.kind,
            misc: self.misc,
            body: &bytes[HEADER_SIZE..self.size],
            offset,
        }
    }
}

/// All compressed records together are one zstd stream. A record in it can span several of them.
struct Unpacker {
    decoder: Decoder<'static>,
    /// The data of the last compressed record, where that was, and how much of it is used up.
    packed: Vec<u8>,
    offset: u64,
    used: usize,
    unpacked: Vec<u8>,
    /// The part of `unpacked` that has not been handed on.
    unread: std::ops::Range<usize>,
}

impl Unpacker {
    fn new() -> Result<Self, Error> {
        Ok(Self {
            decoder: Decoder::new()?,
            packed: Vec::new(),
            offset: 0,
            used: 0,
            unpacked: vec![0; UNPACKED_SIZE],
            unread: 0..0,
        })
    }

    fn feed(&mut self, record: &RawRecord) -> Result<(), Error> {
        let mut body = Cursor(record.body);
        let packed = match record.kind {
            COMPRESSED => Ok(body.0),
            _ => body.u64().and_then(|size| body.bytes(size)),
        };
        let packed = packed.map_err(|_| record.too_short())?;
        packed.clone_into(&mut self.packed);
        (self.offset, self.used) = (record.offset, 0);
        Ok(())
    }

    /// The head of the next record, unless that needs more compressed data to be whole.
    #[inline]
    fn next_head(&mut self) -> Result<Option<Head>, Error> {
        loop {
            let head = Head::read(&self.unpacked[self.unread.clone()], self.offset)?;
            if let Some(head) = head.filter(|head| head.size <= self.unread.len()) {
                return Ok(Some(head));
            }
            self.unpacked.copy_within(self.unread.clone(), 0);
            let (packed, kept) = (&self.packed[self.used..], self.unread.len());
            let status = (self
                .decoder
                .run_on_buffers(packed, &mut self.unpacked[kept..]))
            .map_err(|why| damaged(self.offset, &format!("fails to decompress ({why})")))?;
            self.used += status.bytes_read;
            self.unread = 0..kept + status.bytes_written;
            if status.bytes_written == 0 && self.used == self.packed.len() {
                return Ok(None);
            }
        }
    }

    #[inline]
    fn take(&mut self, head: Head) -> RawRecord<'_> {
        let start = self.unread.start;
        self.unread.start += head.size;
        head.with(&self.unpacked[start..], self.offset)
    }
}

pub(super) struct Records {
    end: Option<u64>,
    is_pipe: bool,
    /// The file is known to lack its end.
    is_cut_off: bool,
    /// The files that are still to come, the last first. They hold nothing but records.
    parts: Vec<PathBuf>,
    unpacker: Option<Unpacker>,
    /// zstd may hold records back until it is asked again.
    is_unpacking: bool,
}

impl Records {
    pub(super) fn new(layout: &Layout, mut parts: Vec<PathBuf>) -> Self {
        parts.reverse();
        Self {
            end: layout.data_end,
            is_pipe: layout.is_pipe,
            is_cut_off: !layout.is_pipe && layout.data_end.is_none(),
            parts,
            unpacker: None,
            is_unpacking: false,
        }
    }

    #[inline(always)]
    pub(super) fn next<'a>(
        &'a mut self,
        input: &'a mut Input,
        warnings: &mut Warnings,
    ) -> Result<Option<RawRecord<'a>>, Error> {
        let unpacked = loop {
            if let Some(unpacker) = self.unpacker.as_mut().filter(|_| self.is_unpacking) {
                if let Some(head) = unpacker.next_head()? {
                    break head;
                }
                self.is_unpacking = false;
            }
            let offset = input.offset();
            match self.next_head(input, warnings)? {
                None if self.open_next_part(input, warnings)? => {}
                None => return Ok(None),
                Some(head) => match head.kind {
                    COMPRESSED | COMPRESSED2 | AUXTRACE | HEADER_TRACING_DATA => {
                        self.pass_over(head, input, warnings)?;
                    }
                    _ => return Ok(Some(head.with(input.take(head.size), offset))),
                },
            }
        };
        Ok(self.unpacker.as_mut().map(|all| all.take(unpacked)))
    }

    /// The head of the next record in `input`, which then has all of that record at hand.
    #[inline(always)]
    fn next_head(&self, input: &mut Input, warnings: &mut Warnings) -> Result<Option<Head>, Error> {
        let offset = input.offset();
        if self.end.is_some_and(|end| offset >= end) {
            return Ok(None);
        }
        let bytes = input.peek(HEADER_SIZE)?;
        // After a crash, the blocks that had not reached the disk read as zeros.
        if bytes.is_empty() || self.is_cut_off && bytes == [0; HEADER_SIZE] {
            return Ok(None);
        }
        let head = Head::read(bytes, offset)?;
        let size = head.map_or(HEADER_SIZE, |head| head.size);
        if self.end.is_some_and(|end| offset + size as u64 > end) {
            return Err(damaged(offset, "goes beyond the end of the data"));
        }
        let present = input.peek(size)?.len();
        if present < size {
            input.take(present);
            warnings.add(Warning::Truncated(input.offset()));
            return Ok(None);
        }
        Ok(head)
    }

    /// Consumes a record that holds others, or that is followed by data which its size leaves out.
    fn pass_over(
        &mut self,
        head: Head,
        input: &mut Input,
        warnings: &mut Warnings,
    ) -> Result<(), Error> {
        let offset = input.offset();
        let record = head.with(input.take(head.size), offset);
        let mut body = Cursor(record.body);
        let extra = match head.kind {
            AUXTRACE => {
                warnings.add(Warning::AuxTrace);
                body.u64()
            }
            HEADER_TRACING_DATA if self.is_pipe => body.u32().map(u64::from),
            HEADER_TRACING_DATA => Ok(0),
            _ => {
                let unpacker = self.unpacker.take().map_or_else(Unpacker::new, Ok)?;
                self.is_unpacking = true;
                return self.unpacker.insert(unpacker).feed(&record);
            }
        };
        let extra = extra.map_err(|_| record.too_short())?;
        let end = input.offset().saturating_add(extra);
        if self.end.is_some_and(|limit| end > limit) {
            return Err(damaged(offset, "goes beyond the end of the data"));
        }
        if !input.advance_to(end)? {
            warnings.add(Warning::Truncated(input.offset()));
        }
        Ok(())
    }

    /// Ends one file, and gives whether another follows.
    fn open_next_part(
        &mut self,
        input: &mut Input,
        warnings: &mut Warnings,
    ) -> Result<bool, Error> {
        if self
            .unpacker
            .take()
            .is_some_and(|all| !all.unread.is_empty())
        {
            warnings.add(Warning::Truncated(input.offset()));
        }
        let Some(path) = self.parts.pop() else {
            return Ok(false);
        };
        *input = Input::new(Box::new(File::open(path)?));
        input.read_far_ahead();
        self.end = None;
        Ok(true)
    }
}
