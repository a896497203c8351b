// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads this project's own format.

use super::input::Input;
use super::outcome::{Next, Warnings};
use super::stored::StoredBatch;
use crate::chunk::{self, Frame};
use crate::compression::{self, Decompressor};
use crate::{Error, Event, Header, Warning};

/// The signature and the version.
const START: usize = chunk::MAGIC.len() + size_of::<u32>();

pub(super) fn is_compressed(start: &[u8]) -> bool {
    let rest = start.strip_prefix(&chunk::MAGIC);
    rest.is_some_and(|rest| rest.starts_with(&chunk::COMPRESSED_VERSION.to_le_bytes()))
}

pub(super) fn read_header(input: &mut Input) -> Result<Header, Error> {
    let bad = |why: &str| Error::Header(why.into());
    let cut_short = || bad("the file is truncated inside it");

    let start = input.peek(START)?;
    let version = start
        .get(chunk::MAGIC.len()..)
        .and_then(<[u8]>::first_chunk);
    match u32::from_le_bytes(*version.ok_or_else(cut_short)?) {
        0 => return Err(bad("there is no format version 0")),
        chunk::VERSION | chunk::COMPRESSED_VERSION => input.take(START),
        newer => return Err(Error::Newer(newer)),
    };

    let frame = *input
        .peek(Frame::SIZE)?
        .first_chunk()
        .ok_or_else(cut_short)?;
    let frame = Frame::from_bytes(frame).ok_or_else(|| bad("its size fails the checksum"))?;
    input.take(Frame::SIZE);
    let length = frame.length as usize;
    if frame.kind != chunk::HEADER {
        return Err(bad("the first chunk is something else"));
    } else if length > chunk::MAX_PAYLOAD {
        return Err(bad(&format!("it claims an absurd size, {length} bytes")));
    } else if input.peek(length)?.len() < length {
        return Err(cut_short());
    }
    let payload = input.take(length);
    if !frame.matches(payload) {
        return Err(bad("it fails its checksum"));
    }
    // The parser's message can quote the file.
    serde_json::from_slice(payload).map_err(|why| bad(&why.to_string().escape_debug().to_string()))
}

/// The chunks after the header.
#[derive(Default)]
pub(super) struct Chunks {
    /// An `End` event has been read, or a warning already says that the file is cut short.
    ended: bool,
    /// The batch that [`Self::next`] has just announced.
    pub(super) batch: StoredBatch,
    group: Group,
    decompressor: Decompressor,
}

/// The events of the last chunk of compressed ones.
#[derive(Default)]
struct Group {
    bytes: Vec<u8>,
    /// How many of them have been read.
    used: usize,
    /// The offset and size of the chunk, until it has been reported as damaged.
    chunk: Option<(u64, usize)>,
}

impl Chunks {
    pub(super) fn next(
        &mut self,
        input: &mut Input,
        warnings: &mut Warnings,
        want_samples: bool,
    ) -> Result<Option<Next>, Error> {
        self.batch.stored_stacks.clear();
        loop {
            if let Some(event) = self.next_of_group(warnings) {
                return Ok(Some(Next::Event(event)));
            }
            let Some(frame) = self.next_frame(input, warnings)? else {
                return Ok(None);
            };
            let length = frame.length as usize;
            let start = input.offset() - Frame::SIZE as u64;
            let is_batch = frame.engine().is_some() || frame.kind == chunk::COMPRESSED_BATCH;
            if (is_batch || frame.kind == chunk::STACKS) && !want_samples {
                input.skip(length)?;
                continue;
            }
            let mut payload = std::mem::take(&mut self.batch.bytes);
            input.take_into(length, &mut payload)?;
            let is_whole = payload.len() == length;
            if !is_whole {
                self.ended = true;
                warnings.add(Warning::Truncated(input.offset()));
            }
            if frame.engine().is_some() || is_batch && is_whole {
                (self.batch.chunk, self.batch.bytes) = (Some((frame, start)), payload);
                return Ok(Some(Next::Staged));
            }
            let event = match is_whole {
                true => self.take_in(frame, start, &mut payload, warnings)?,
                false => None,
            };
            self.batch.bytes = payload;
            if let Some(event) = event {
                return Ok(Some(Next::Event(event)));
            }
        }
    }

    /// Deals with a whole chunk that is not a batch, and that starts at `start`.
    fn take_in(
        &mut self,
        frame: Frame,
        start: u64,
        payload: &mut Vec<u8>,
        warnings: &mut Warnings,
    ) -> Result<Option<Event>, Error> {
        let size = Frame::SIZE + payload.len();
        match frame.kind {
            _ if !frame.matches(payload) => warnings.damaged(start, size),
            // Its processes and its clock would be mixed up with the first one's.
            chunk::HEADER => {
                let offset = start.saturating_sub(START as u64);
                return Err(Error::Joined(offset, "a trace holds one recording"));
            }
            chunk::STACKS => std::mem::swap(payload, &mut self.batch.stored_stacks),
            chunk::COMPRESSED_EVENTS => match self.decompressor.events(payload) {
                Some(bytes) => {
                    let (used, chunk) = (0, Some((start, size)));
                    self.group = Group { bytes, used, chunk };
                }
                None => warnings.damaged(start, size),
            },
            kind => match Event::decode(kind, payload) {
                Some(Ok(event)) => return Ok(Some(self.note(event))),
                Some(Err(_)) => warnings.damaged(start, size),
                None => warnings.add(Warning::UnknownChunks(1)),
            },
        }
        Ok(None)
    }

    fn next_of_group(&mut self, warnings: &mut Warnings) -> Option<Event> {
        let Group { bytes, used, chunk } = &mut self.group;
        while *used < bytes.len() {
            let mut rest = &bytes[*used..];
            let event = compression::take_event(&mut rest);
            *used = bytes.len() - event.map_or(0, |_| rest.len());
            match event.map(|(kind, payload)| Event::decode(kind, payload)) {
                Some(Some(Ok(event))) => return Some(self.note(event)),
                Some(None) => warnings.add(Warning::UnknownChunks(1)),
                _ => (chunk.take().into_iter()).for_each(|(at, size)| warnings.damaged(at, size)),
            }
        }
        None
    }

    fn note(&mut self, event: Event) -> Event {
        self.ended |= matches!(event, Event::End(_));
        event
    }

    /// Consumes the next valid frame, and searches for it after damage.
    fn next_frame(
        &mut self,
        input: &mut Input,
        warnings: &mut Warnings,
    ) -> Result<Option<Frame>, Error> {
        loop {
            let offset = input.offset();
            let bytes = input.peek(Frame::SIZE)?;
            if bytes.len() < Frame::SIZE {
                let rest = bytes.len();
                input.take(rest);
                if rest > 0 {
                    warnings.add(Warning::Truncated(input.offset()));
                } else if !self.ended {
                    warnings.add(Warning::Unfinished);
                }
                self.ended = true;
                return Ok(None);
            }
            if let Some(frame) = valid_frame(bytes) {
                input.take(Frame::SIZE);
                return Ok(Some(frame));
            }
            let skipped = 1 + bytes_without_frame(&input.buffered()[1..]);
            warnings.damaged(offset, skipped);
            input.take(skipped);
        }
    }
}

/// How many of `bytes` are known to come before the next frame.
fn bytes_without_frame(bytes: &[u8]) -> usize {
    const ZEROS: [u8; Frame::SIZE] = [0; Frame::SIZE];
    // A crash can leave long runs of zeros. A frame can start with a few, but is never all zeros.
    let blocks = bytes.chunks_exact(Frame::SIZE);
    let zeros =
        Frame::SIZE * (blocks.take_while(|&block| block == ZEROS).count()).saturating_sub(1);
    let places = bytes[zeros..].windows(Frame::SIZE);
    zeros + (places.take_while(|place| valid_frame(place).is_none())).count()
}

#[inline]
fn valid_frame(bytes: &[u8]) -> Option<Frame> {
    let bytes = *bytes.first_chunk()?;
    // The checksum comes last, since a search tries every byte of a damaged part.
    let frame = Frame::from_bytes_unchecked(bytes);
    let (length, size) = (frame.length as usize, usize::from(frame.record_size));
    let holds_records = |engine| size >= chunk::least_record_size(engine) && length % size == 0;
    let is_possible = length <= chunk::MAX_PAYLOAD && frame.engine().is_none_or(holds_records);
    (is_possible && frame.to_bytes() == bytes).then_some(frame)
}
