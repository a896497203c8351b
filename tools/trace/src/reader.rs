// SPDX-License-Identifier: MIT OR GPL-2.0

//! Streams a file of any known format, in memory that does not grow with it.

mod adaptive;
mod flat;
mod format;
mod input;
mod native;
mod outcome;
mod toolkit;

use crate::{stack, Engine, Error, Event, Header, PebsDump, Record, Sample, Stack, Warning};
use flat::Flat;
use format::Signature;
use ibs_core::cpu::Cpu;
use input::Input;
use native::Chunks;
use outcome::{Next, Warnings};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

/// How to read a file whose content does not say how it is laid out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The size of the records in an `ibs_monitor` op file: 104, or 120 for the fork's.
    pub record_size: Option<usize>,
    /// The file is a raw PEBS buffer, to be read so.
    pub pebs: Option<PebsDump>,
}

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// What [`crate::Writer`] writes. Only this has events.
    Trace,
    /// What the AMD IBS Toolkit's `ibs_monitor` writes, or its ParCoreLab fork.
    Toolkit,
    /// A raw PEBS buffer.
    PebsDump,
}

/// A part of a file.
#[derive(Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// Records of one engine. Batches are not in order of time.
    Batch(Batch<'a>),
    /// Anything else.
    Event(Event),
}

/// Records of one engine.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    engine: Engine,
    cpu: &'a Cpu,
    dump: Option<PebsDump>,
    size: usize,
    bytes: &'a [u8],
    /// The records' stacks, end to end.
    stacks: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The engine.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The records, raw.
    #[inline]
    pub fn records(&self) -> impl ExactSizeIterator<Item = Record> + 'a {
        let Self { engine, dump, .. } = *self;
        let records = self.bytes.chunks_exact(self.size);
        records.map(move |bytes| match &dump {
            None => Record::from_bytes(engine, bytes),
            Some(dump) => Record::Pebs(dump.convert(bytes)),
        })
    }

    /// The records, decoded.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample> + 'a {
        let cpu = self.cpu;
        self.records().map(move |record| Sample::new(cpu, &record))
    }

    /// The call stack of each record, if it has one.
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = Option<Stack<'a>>> + 'a {
        stack::split(self.stacks, self.bytes.len() / self.size)
    }
}

/// What follows the header.
enum Body {
    Chunks(Chunks),
    Flat(Flat),
    Adaptive(PebsDump),
}

/// Reads a trace, an `ibs_monitor` file or a raw PEBS dump.
///
/// An event can follow the samples that it explains. To have all events first, go through the
/// file with [`Self::next_event`], which seeks past the samples, and then open it again.
pub struct Reader {
    input: Input,
    header: Header,
    cpu: Cpu,
    body: Body,
    warnings: Warnings,
}

impl Reader {
    /// Opens a file or a named pipe, and reads its header.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        Self::new(File::open(path)?, options)
    }

    /// Reads the header of `source`. It may be a pipe: the reader seeks only to save time.
    pub fn new(
        source: impl Read + Seek + Send + 'static,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut input = Input::new(Box::new(source));
        let mut warnings = Warnings::default();
        let refuse = |why: &str| Err(Error::Options(why.into()));
        let signature = format::identify(input.peek(format::START_BYTES)?)?;
        let (header, body) = match (signature, options.pebs, options.record_size) {
            (Some(Signature::Trace), None, None) => (
                native::read_header(&mut input)?,
                Body::Chunks(Chunks::default()),
            ),
            (Some(Signature::Toolkit(engine)), None, size) => {
                let (header, flat) = toolkit::open(&mut input, engine, size, &mut warnings)?;
                (header, Body::Flat(flat))
            }
            (None, Some(dump), None) => {
                dump.check()?;
                let body = match dump.is_adaptive() {
                    true => Body::Adaptive(dump),
                    false => Body::Flat(Flat::pebs(&mut input, dump, &mut warnings)?),
                };
                (dump.header(), body)
            }
            (None, None, _) => return Err(Error::Unknown),
            (Some(_), Some(_), _) => return refuse("it has a header, so it is no raw PEBS dump"),
            (.., Some(_)) => return refuse("only an ibs_monitor file takes a record size"),
        };
        Ok(Self {
            input,
            cpu: header.processor.cpu(),
            header,
            body,
            warnings,
        })
    }

    /// The kind of file.
    pub fn format(&self) -> Format {
        match self.body {
            Body::Chunks(_) => Format::Trace,
            Body::Flat(Flat { dump: None, .. }) => Format::Toolkit,
            Body::Flat(_) | Body::Adaptive(_) => Format::PebsDump,
        }
    }

    /// The header. For a file from another tool, the fields that the file lacks are empty.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How many bytes have been consumed.
    pub fn position(&self) -> u64 {
        self.input.offset()
    }

    /// The problems found in the file so far. Show these to the user once [`Self::next_item`] gives `None`.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings.0
    }

    /// The next batch or event.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, Error> {
        let (input, warnings) = (&mut self.input, &mut self.warnings);
        let (next, dump) = match &mut self.body {
            Body::Chunks(chunks) => (chunks.next(input, warnings, true)?, None),
            Body::Flat(flat) => (flat.next(input, warnings)?, flat.dump),
            Body::Adaptive(dump) => (adaptive::next(*dump, input, warnings)?, Some(*dump)),
        };
        Ok(next.map(|next| match next {
            Next::Event(event) => Item::Event(event),
            Next::Records {
                engine,
                size,
                length,
            } => Item::Batch(Batch {
                engine,
                cpu: &self.cpu,
                dump,
                size,
                bytes: self.input.take(length),
                stacks: match &self.body {
                    Body::Chunks(chunks) => chunks.stacks(),
                    _ => &[],
                },
            }),
        }))
    }

    /// The next event, passing over samples unread and unchecked.
    pub fn next_event(&mut self) -> Result<Option<Event>, Error> {
        let Body::Chunks(chunks) = &mut self.body else {
            return Ok(None);
        };
        match chunks.next(&mut self.input, &mut self.warnings, false)? {
            Some(Next::Event(event)) => Ok(Some(event)),
            _ => Ok(None),
        }
    }
}
