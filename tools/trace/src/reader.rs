// SPDX-License-Identifier: MIT OR GPL-2.0

//! Streams a file of any known format, in memory that does not grow with it.

mod adaptive;
mod batch;
mod flat;
mod format;
mod input;
mod native;
mod outcome;
mod owned;
mod perf_data;
mod stored;
mod toolkit;

use crate::limits::Limits;
use crate::{Error, Event, Header, PebsDump, Warning};
pub use batch::Batch;
use flat::Flat;
use format::Signature;
use ibs_core::cpu::Cpu;
use input::Input;
use native::Chunks;
use outcome::{Next, Warnings};
pub use owned::{OwnedBatch, OwnedItem};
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

/// What follows the header.
enum Body {
    Chunks(Box<Chunks>),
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
    is_compressed: bool,
    limits: Limits,
    /// [`Options::record_size`].
    record_size: Option<usize>,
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
        let start = input.peek(format::START_BYTES)?;
        let (signature, is_compressed) = (format::identify(start)?, native::is_compressed(start));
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
                Body::Chunks(Box::default()),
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
        let mut reader = Self {
            input,
            cpu: header.processor.cpu(),
            header: Header::default(),
            body,
            warnings,
            is_compressed,
            limits: Limits::default(),
            record_size: options.record_size,
        };
        reader.set_header(header);
        Ok(reader)
    }

    fn set_header(&mut self, mut header: Header) {
        self.limits.header(&mut header);
        (self.limits.warnings.drain(..)).for_each(|cut| self.warnings.add(cut));
        (self.cpu, self.header) = (header.processor.cpu(), header);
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

    /// Whether it is a trace that [`crate::Writer::compressed`] has begun.
    pub fn is_compressed(&self) -> bool {
        self.is_compressed
    }

    /// The header. For a file from another tool, the fields that the file lacks are empty. That of
    /// a `perf.data` can gain from the first sample of each event, and that of joined `ibs_monitor`
    /// files from each of them.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How many bytes have been consumed.
    pub fn position(&self) -> u64 {
        self.input.offset()
    }

    /// The size of the file, unless it is a pipe. Of a folder, that of the file being read.
    pub fn length(&mut self) -> Option<u64> {
        self.input.length().ok()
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

    /// Adds to [`Self::warnings`] what [`OwnedBatch::unpack`] has found.
    pub fn add_warning(&mut self, warning: Warning) {
        self.warnings.add(warning);
        // Had it been found in its turn, it would have come before what is wrong with the end.
        let is_of_end = |w: &Warning| matches!(w, Warning::Truncated(_) | Warning::Unfinished);
        self.warnings.0.sort_by_key(is_of_end);
    }

    /// The next batch or event.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, Error> {
        loop {
            let next = self.advance(true)?;
            if let (Some(Next::Staged), Body::Chunks(chunks)) = (&next, &mut self.body) {
                if let Err(damage) = chunks.batch.unpack() {
                    self.warnings.add(damage);
                    continue;
                }
            }
            return Ok(next.map(|next| self.item(next)));
        }
    }

    /// As [`Self::next_item`], but puts a batch into `batch`, and leaves checking and decompressing
    /// it to [`OwnedBatch::unpack`]. Threads that share a reader so hold it only while they read.
    pub fn next_owned(&mut self, batch: &mut OwnedBatch) -> Result<Option<OwnedItem>, Error> {
        let Some(next) = self.advance(true)? else {
            return Ok(None);
        };
        if let (Next::Staged, Body::Chunks(chunks)) = (&next, &mut self.body) {
            std::mem::swap(&mut chunks.batch, &mut batch.stored);
            (batch.engine, batch.dump, batch.cpu) = (None, None, self.cpu);
            return Ok(Some(OwnedItem::Batch));
        }
        Ok(Some(match self.item(next) {
            Item::Event(event) => OwnedItem::Event(event),
            Item::Batch(lent) => {
                batch.copy(&lent);
                OwnedItem::Batch
            }
        }))
    }

    fn advance(&mut self, want_samples: bool) -> Result<Option<Next>, Error> {
        loop {
            let (input, warnings) = (&mut self.input, &mut self.warnings);
            let mut next = match &mut self.body {
                Body::Chunks(chunks) => chunks.next(input, warnings, want_samples)?,
                Body::Perf(file) => {
                    let next = file.next(input, warnings, want_samples)?;
                    let header = want_samples.then(|| file.new_header()).transpose()?;
                    (header.flatten().into_iter()).for_each(|header| self.set_header(header));
                    next
                }
                Body::Flat(_) | Body::Adaptive(_) if !want_samples => None,
                Body::Flat(flat) => flat.next(input, warnings)?,
                Body::Adaptive(dump) => adaptive::next(*dump, input, warnings)?,
            };
            if let Some(Next::Event(event)) = &mut next {
                self.limits.event(event)?;
                (self.limits.warnings.drain(..)).for_each(|cut| self.warnings.add(cut));
            }
            if !matches!(next, Some(Next::Joined)) {
                return Ok(next);
            }
            let (input, warnings) = (&mut self.input, &mut self.warnings);
            let flat = toolkit::join(input, &mut self.header, self.record_size, warnings)?;
            (self.cpu, self.body) = (self.header.processor.cpu(), Body::Flat(flat));
        }
    }

    fn item(&mut self, next: Next) -> Item<'_> {
        let dump = match &self.body {
            Body::Flat(flat) => flat.dump,
            Body::Adaptive(dump) => Some(*dump),
            Body::Chunks(_) | Body::Perf(_) => None,
        };
        Item::Batch(match (next, &self.body) {
            (Next::Event(event), _) => return Item::Event(event),
            (Next::Staged, Body::Chunks(chunks)) => Batch::of_stored(&chunks.batch, &self.cpu),
            (Next::Staged, Body::Perf(file)) => {
                let staged = file.batch();
                Batch {
                    engine: staged.engine,
                    form: staged.form,
                    cpu: &self.cpu,
                    dump,
                    size: staged.form.record_size(),
                    bytes: &staged.records,
                    stacks: &staged.stacks,
                }
            }
            (Next::Staged, _) => unreachable!("no other format stages its batches"),
            (Next::Joined, _) => unreachable!("`advance` has gone on to the next file"),
            (
                Next::Records {
                    engine,
                    size,
                    length,
                },
                _,
            ) => Batch {
                engine,
                form: engine,
                cpu: &self.cpu,
                dump,
                size,
                bytes: self.input.take(length),
                stacks: &[],
            },
        })
    }

    /// The next event, passing over samples unread and unchecked.
    pub fn next_event(&mut self) -> Result<Option<Event>, Error> {
        match self.advance(false)? {
            Some(Next::Event(event)) => Ok(Some(event)),
            _ => Ok(None),
        }
    }
}
