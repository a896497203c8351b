// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads this project's own format.

use super::input::Input;
use super::outcome::{Next, Warnings};
use crate::chunk::{self, Frame};
use crate::{stack, Engine, Error, Event, Header, Warning};

/// The records of the first release. Later ones can only be longer.
const fn least_record_size(engine: Engine) -> usize {
    match engine {
        Engine::Op => 120,
        Engine::Fetch => 64,
        Engine::Pebs => 208,
        Engine::Perf => 96,
    }
}

pub(super) fn read_header(input: &mut Input) -> Result<Header, Error> {
    let bad = |why: &str| Error::Header(why.into());
    let cut_short = || bad("the file is truncated inside it");

    let start = input.peek(chunk::MAGIC.len() + 4)?;
    let version = start
        .get(chunk::MAGIC.len()..)
        .and_then(<[u8]>::first_chunk);
    match u32::from_le_bytes(*version.ok_or_else(cut_short)?) {
        0 => return Err(bad("there is no format version 0")),
        1..=chunk::VERSION => input.take(chunk::MAGIC.len() + 4),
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
    /// The last chunk of stacks with its repeats written out, and whether it is that of the last batch.
    stacks: Vec<u8>,
    has_stacks: bool,
}

impl Chunks {
    /// The stacks of the batch that [`Self::next`] has just given.
    pub(super) fn stacks(&self) -> &[u8] {
        match self.has_stacks {
            true => &self.stacks[size_of::<u32>()..],
            false => &[],
        }
    }

    pub(super) fn next(
        &mut self,
        input: &mut Input,
        warnings: &mut Warnings,
        want_samples: bool,
    ) -> Result<Option<Next>, Error> {
        self.stacks.clear();
        self.has_stacks = false;
        while let Some(frame) = self.next_frame(input, warnings)? {
            let length = frame.length as usize;
            let start = input.offset() - Frame::SIZE as u64;
            if (frame.engine().is_some() || frame.kind == chunk::STACKS) && !want_samples {
                input.skip(length)?;
                continue;
            }
            let payload = input.peek(length)?;
            let present = payload.len();
            let intact = present == length && frame.matches(payload);
            let batch = frame.engine().map(|engine| Next::Records {
                engine,
                size: frame.record_size.into(),
                length: present,
            });
            if present < length {
                self.ended = true;
                warnings.add(Warning::Truncated(input.offset() + present as u64));
            }
            if batch.is_some() && (intact || present < length) {
                self.has_stacks = self.stacks.starts_with(&frame.checksum.to_le_bytes());
                return Ok(batch);
            }
            let payload = input.take(present);
            if intact && frame.kind == chunk::STACKS {
                self.stacks.clear();
                self.stacks.extend(payload.iter().take(size_of::<u32>()));
                stack::expand(payload, size_of::<u32>(), &mut self.stacks);
                continue;
            }
            match intact.then(|| Event::decode(frame.kind, payload)) {
                _ if present < length => {}
                Some(Some(Ok(event))) => {
                    self.ended |= matches!(event, Event::End(_));
                    return Ok(Some(Next::Event(event)));
                }
                Some(None) => warnings.add(Warning::UnknownChunks(1)),
                _ => warnings.damaged(start, Frame::SIZE + length),
            }
        }
        Ok(None)
    }

    /// Consumes the next valid frame, searching for it byte by byte after damage.
    fn next_frame(
        &mut self,
        input: &mut Input,
        warnings: &mut Warnings,
    ) -> Result<Option<Frame>, Error> {
        loop {
            let offset = input.offset();
            let bytes = input.peek(Frame::SIZE)?;
            let Some(&whole) = bytes.first_chunk() else {
                let rest = bytes.len();
                input.take(rest);
                if rest > 0 {
                    warnings.add(Warning::Truncated(input.offset()));
                } else if !self.ended {
                    warnings.add(Warning::Unfinished);
                }
                self.ended = true;
                return Ok(None);
            };
            if let Some(frame) = Frame::from_bytes(whole).filter(|&frame| is_valid(frame)) {
                input.take(Frame::SIZE);
                return Ok(Some(frame));
            }
            warnings.damaged(offset, 1);
            input.take(1);
        }
    }
}

fn is_valid(frame: Frame) -> bool {
    let (length, size) = (frame.length as usize, usize::from(frame.record_size));
    let holds_records = |engine| size >= least_record_size(engine) && length % size == 0;
    length <= chunk::MAX_PAYLOAD && frame.engine().is_none_or(holds_records)
}
