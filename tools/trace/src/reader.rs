// SPDX-License-Identifier: MIT OR GPL-2.0

//! Streams a file of any known format, in memory that does not grow with it.

mod adaptive;
mod flat;
mod format;
mod input;
mod native;
mod outcome;
mod perf_data;
mod toolkit;

use crate::record::Bytes;
use crate::sample_cache::SampleCache;
use crate::{
    stack, Engine, Error, Event, Header, PebsDump, PerfRecord, Record, Sample, Stack, Warning,
};
use flat::Flat;
use format::Signature;
use ibs_core::cpu::Cpu;
use input::Input;
use native::Chunks;
use outcome::{Next, Warnings};
use perf_data::{Origin, PerfData};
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
    /// Of a `perf.data`, read only the samples of the event that perf gives this name.
    pub perf_event: Option<String>,
}

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// What [`crate::Writer`] writes.
    Trace,
    /// What the AMD IBS Toolkit's `ibs_monitor` writes, or its ParCoreLab fork.
    Toolkit,
    /// A raw PEBS buffer.
    PebsDump,
    /// What `perf record` writes, to a file, a pipe or a folder.
    Perf,
    /// What [`crate::PerfWriter`] writes.
    PerfExport,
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
    /// [`Record::engine`] of its records.
    form: Engine,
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
        let Self { form, dump, .. } = *self;
        let records = self.bytes.chunks_exact(self.size);
        records.map(move |bytes| match &dump {
            None => Record::from_bytes(form, bytes),
            Some(dump) => Record::Pebs(dump.convert(bytes)),
        })
    }

    /// The records, decoded.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample> + 'a {
        let cpu = self.cpu;
        self.records().map(move |record| Sample::new(cpu, &record))
    }

    /// Gives each of [`Self::samples`] to `visit`, which is faster.
    #[inline]
    pub fn for_each_sample(&self, mut visit: impl FnMut(&Sample)) {
        if self.form != Engine::Perf {
            return (self.records()).for_each(|record| visit(&Sample::new(self.cpu, &record)));
        }
        let mut cache = SampleCache::default();
        for bytes in self.bytes.chunks_exact(self.size) {
            let mut bytes = &bytes[..size_of::<PerfRecord>()];
            visit(cache.decode(self.cpu, &PerfRecord::take(&mut bytes)));
        }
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
    Perf(Box<PerfData>),
}

/// Reads a trace, a `perf.data`, an `ibs_monitor` file or a raw PEBS dump.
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
    /// Opens a file, a named pipe or a folder from `perf record`, and reads its header.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        let (file, origin) = Origin::open(path.as_ref())?;
        Self::with_origin(Box::new(file), origin, options)
    }

    /// Reads the header of `source`. It may be a pipe, unless it is a `perf.data` that perf did not
    /// write to one.
    pub fn new(
        source: impl Read + Seek + Send + 'static,
        options: &Options,
    ) -> Result<Self, Error> {
        Self::with_origin(Box::new(source), Origin::default(), options)
    }

    fn with_origin(
        source: Box<dyn input::ReadSeek>,
        origin: Origin,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut input = Input::new(source);
        let mut warnings = Warnings::default();
        let refuse = |why: &str| Err(Error::Options(why.into()));
        let signature = format::identify(input.peek(format::START_BYTES)?)?;
        let (header, body) = match (signature, options.pebs, options.record_size) {
            (Some(Signature::Perf), None, None) => {
                let only = options.perf_event.clone();
                let (header, file) = PerfData::open(&mut input, origin, only, &mut warnings)?;
                (header, Body::Perf(Box::new(file)))
            }
            (_, None, None) | (None, Some(_), _) if options.perf_event.is_some() => {
                return refuse("only a perf.data has events to choose from")
            }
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
        match &self.body {
            Body::Chunks(_) => Format::Trace,
            Body::Perf(file) if file.is_export() => Format::PerfExport,
            Body::Perf(_) => Format::Perf,
            Body::Flat(Flat { dump: None, .. }) => Format::Toolkit,
            Body::Flat(_) | Body::Adaptive(_) => Format::PebsDump,
        }
    }

    /// The header. For a file from another tool, the fields that the file lacks are empty. That of
    /// a `perf.data` can gain from the first sample of each event.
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

    /// Allows the reader to leave out samples that have no data address, where that saves time.
    pub fn want_only_data(&mut self) {
        if let Body::Perf(file) = &mut self.body {
            file.want_only_data();
        }
    }

    /// The next batch or event.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, Error> {
        let (input, warnings) = (&mut self.input, &mut self.warnings);
        let (next, dump) = match &mut self.body {
            Body::Chunks(chunks) => (chunks.next(input, warnings, true)?, None),
            Body::Flat(flat) => (flat.next(input, warnings)?, flat.dump),
            Body::Adaptive(dump) => (adaptive::next(*dump, input, warnings)?, Some(*dump)),
            Body::Perf(file) => {
                let next = file.next(input, warnings, true)?;
                if let Some(header) = file.new_header()? {
                    (self.cpu, self.header) = (header.processor.cpu(), header);
                }
                (next, None)
            }
        };
        Ok(next.map(|next| match next {
            Next::Event(event) => Item::Event(event),
            Next::Staged => {
                let Body::Perf(file) = &self.body else {
                    unreachable!("no other format stages its batches");
                };
                let staged = file.batch();
                Item::Batch(Batch {
                    engine: staged.engine,
                    form: staged.form,
                    cpu: &self.cpu,
                    dump,
                    size: staged.form.record_size(),
                    bytes: &staged.records,
                    stacks: &staged.stacks,
                })
            }
            Next::Records {
                engine,
                size,
                length,
            } => Item::Batch(Batch {
                engine,
                form: engine,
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
        let (input, warnings) = (&mut self.input, &mut self.warnings);
        let next = match &mut self.body {
            Body::Chunks(chunks) => chunks.next(input, warnings, false)?,
            Body::Perf(file) => file.next(input, warnings, false)?,
            Body::Flat(_) | Body::Adaptive(_) => None,
        };
        match next {
            Some(Next::Event(event)) => Ok(Some(event)),
            _ => Ok(None),
        }
    }
}
