// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads perf's `perf.data`. `docs/perf-data.md` says what becomes of its records.
//!
//! Nothing here needs the records in order of time, so none is kept for sorting.

mod batches;
mod container;
mod evlist;
mod features;
mod losses;
mod records;
mod side_band;
mod streams;

use super::input::Input;
use super::native::{self, Chunks};
use super::outcome::{Next, Warnings};
use crate::perf::abi::record::SAMPLE;
use crate::perf::cursor::{Cursor, Malformed};
use crate::perf::file::record as user;
use crate::perf::original;
use crate::{Error, Header, Record, Warning};
use batches::Batches;
pub(super) use batches::Staged;
use evlist::Evlist;
use features::Features;
use records::{RawRecord, Records};
use side_band::SideBand;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The header is complete only with the first sample. So many events may wait for that.
const MAX_EVENTS_AHEAD: usize = 50_000;
/// Each record that describes the recording has the header made again. perf writes a few an event.
const MAX_DESCRIPTIONS: usize = 1 << 16;

/// What the file system tells about a recording.
#[derive(Default)]
pub(super) struct Origin {
    /// If it is a folder, the files beside `data`.
    parts: Option<Vec<PathBuf>>,
    /// When it was last written to, in nanoseconds since 1970 UTC.
    written_ns: Option<i64>,
}

impl Origin {
    /// Opens the file at `path`, or the first of a folder from `perf record --threads`.
    pub(super) fn open(path: &Path) -> io::Result<(File, Self)> {
        let first = Some(path.join("data")).filter(|first| first.is_file());
        let file = File::open(first.as_deref().unwrap_or(path))?;
        let parts = (0..).map(|number| path.join(format!("data.{number}")));
        let status = file.metadata()?;
        let whole_seconds = status.mtime().saturating_mul(1_000_000_000);
        let origin = Self {
            parts: first.map(|_| parts.take_while(|part| part.is_file()).collect()),
            written_ns: (status.is_file())
                .then(|| whole_seconds.saturating_add(status.mtime_nsec())),
        };
        Ok((file, origin))
    }
}

/// The state of reading a `perf.data`.
pub(super) struct PerfData {
    records: Records,
    /// For a file from `ibs export`: the trace that has its events, and where that ends.
    embedded: Option<(Chunks, u64)>,
    converter: Converter,
    has_ended: bool,
}

/// Turns records into batches and events.
#[derive(Default)]
struct Converter {
    features: Features,
    evlist: Evlist,
    side_band: SideBand,
    batches: Batches,
    /// The header that a file from `ibs export` brought along.
    exported_header: Option<Header>,
    /// The name of the only event whose samples are wanted.
    only: Option<String>,
    wants_only_data: bool,
    /// Something has been learnt since the header was last made.
    has_news: bool,
    /// How many records have added to it.
    descriptions: usize,
    stack: Vec<u8>,
    scratch: Vec<u64>,
}

impl PerfData {
    pub(super) fn open(
        input: &mut Input,
        Origin { parts, written_ns }: Origin,
        only: Option<String>,
        warnings: &mut Warnings,
    ) -> Result<(Header, Self), Error> {
        let mut converter = Converter {
            only,
            ..Converter::default()
        };
        let Converter {
            features, evlist, ..
        } = &mut converter;
        let layout = container::read(input, parts.is_some(), features, evlist)?;
        converter.side_band.written_ns = written_ns.unwrap_or(i64::MAX);
        converter.side_band.holds_mappings = layout.is_pipe && !input.is_pipe();

        let mut embedded = None;
        if let Some(start) = layout.embedded_trace {
            input.seek_to(start)?;
            converter.exported_header = Some(native::read_header(input)?);
            embedded = Some((Chunks::default(), layout.data_start));
            if converter.only.is_some() {
                let why = "ibs exported it, so choose its samples by their engine";
                return Err(Error::Options(why.into()));
            }
        } else if layout.lacks_features {
            warnings.add(Warning::NoPerfFeatures);
        }
        if let Some(length) = layout.cut_off_at {
            warnings.add(Warning::Truncated(length));
        }
        let mut file = Self {
            records: Records::new(&layout, parts.unwrap_or_default()),
            embedded,
            converter,
            has_ended: false,
        };
        if file.embedded.is_none() {
            let has_enough = |converter: &Converter| {
                converter.batches.has_any() || converter.side_band.len() >= MAX_EVENTS_AHEAD
            };
            while !file.has_ended && !has_enough(&file.converter) {
                file.step(input, warnings, true)?;
            }
        }
        Ok((file.converter.header()?, file))
    }

    /// Whether `ibs export` wrote the file.
    pub(super) fn is_export(&self) -> bool {
        self.converter.exported_header.is_some()
    }

    pub(super) fn want_only_data(&mut self) {
        self.converter.wants_only_data = true;
    }

    /// The batch that [`Self::next`] has just announced.
    pub(super) fn batch(&self) -> &Staged {
        self.converter.batches.ready()
    }

    /// A new header, if the records since the last one have added to it.
    pub(super) fn new_header(&mut self) -> Result<Option<Header>, Error> {
        let converter = &mut self.converter;
        converter.has_news.then(|| converter.header()).transpose()
    }

    pub(super) fn next(
        &mut self,
        input: &mut Input,
        warnings: &mut Warnings,
        want_samples: bool,
    ) -> Result<Option<Next>, Error> {
        while let Some((chunks, end)) = &mut self.embedded {
            let next = match input.offset().next_multiple_of(8) < *end {
                true => chunks.next(input, warnings, false)?,
                false => None,
            };
            if next.is_some() {
                return Ok(next);
            }
            input.seek_to(*end)?;
            self.embedded = None;
        }
        if self.is_export() && !want_samples {
            return Ok(None);
        }
        loop {
            if let Some(event) = self.converter.side_band.pop(&self.converter.features) {
                return Ok(Some(Next::Event(event)));
            } else if want_samples && self.converter.batches.take_ready(self.has_ended) {
                return Ok(Some(Next::Staged));
            } else if self.has_ended {
                return Ok(None);
            }
            self.step(input, warnings, want_samples)?;
        }
    }

    /// Reads records until there is a batch or an event to give, or the first sample has come.
    fn step(
        &mut self,
        input: &mut Input,
        warnings: &mut Warnings,
        want_samples: bool,
    ) -> Result<(), Error> {
        let converter = &mut self.converter;
        while let Some(record) = self.records.next(input, warnings)? {
            let has_something = match record.kind {
                SAMPLE => converter.sample(&record, want_samples)?,
                _ => converter.other(&record).map(|()| true)?,
            };
            if has_something {
                return Ok(());
            }
        }
        self.has_ended = true;
        converter.finish(warnings)
    }
}

impl Converter {
    /// Takes in any record but a sample.
    fn other(&mut self, record: &RawRecord) -> Result<(), Error> {
        let too_short = |_| record.too_short();
        if record.kind == user::STAT_CONFIG {
            return Err(Error::PerfData(container::FROM_PERF_STAT.into()));
        } else if record.kind >= user::HEADER_ATTR {
            self.describe(record).map_err(too_short)?;
            self.evlist.check_size()?;
            if self.descriptions > MAX_DESCRIPTIONS {
                let what = "records that describe its events and its machine";
                return Err(Error::PastLimit(what, MAX_DESCRIPTIONS));
            }
        } else if self.exported_header.is_none() {
            let event = self.evlist.of_side_band(record)?;
            let decoded = event
                .decoder
                .decode_body(record.kind, record.misc, record.body);
            let decoded = decoded.map_err(too_short)?;
            let time = event.decoder.side_band_time(record.body);
            if !event.losses.add(&decoded, record.misc, time) {
                self.side_band.add(decoded);
            }
        }
        Ok(())
    }

    /// Takes in one of perf's own records. In a pipe they stand in for the file's sections.
    fn describe(&mut self, record: &RawRecord) -> Result<(), Malformed> {
        const UPDATE_NAME: u64 = 2;
        let mut body = Cursor(record.body);
        match record.kind {
            user::HEADER_ATTR => {
                let size = Cursor(body.0.get(4..).ok_or(Malformed)?).u32()?;
                let attr = body.bytes(size.into())?;
                self.evlist.push(attr, body.0);
            }
            user::HEADER_FEATURE => self.features.read(body.u64()?, body)?,
            user::FINISHED_ROUND => {
                // A running perf may send no more for a while.
                self.batches.seal();
                return Ok(());
            }
            user::HEADER_BUILD_ID => return self.features.add_build_id(record.misc, body),
            user::EVENT_UPDATE if body.u64()? == UPDATE_NAME => {
                self.evlist.rename(body.u64()?, body.c_string());
            }
            _ => return Ok(()),
        }
        self.has_news = true;
        self.descriptions += 1;
        Ok(())
    }

    /// Gives whether the sample has ended a batch, or was its event's first.
    #[inline(always)]
    fn sample(&mut self, record: &RawRecord, want_samples: bool) -> Result<bool, Error> {
        let too_short = |_| record.too_short();
        let event = self.evlist.of_sample(record)?;
        let is_first = event.samples == 0;
        event.samples += 1;
        if is_first {
            let time = event.first_sample(record, &self.features, self.only.as_deref())?;
            self.features.first_time.get_or_insert(time);
            self.has_news = true;
        }
        if !(want_samples && event.is_wanted) {
            return Ok(false);
        }
        if event.is_plain && self.exported_header.is_none() {
            if self.wants_only_data && event.lacks_address(record) {
                return Ok(false);
            }
            // This is all that `perf mem record` needs, and much the fastest way.
            let sample = event.decoder.sample(record.misc, record.body);
            let fields = sample.map_err(too_short)?.fields;
            return Ok(self.batches.push(&Record::Perf(fields), &[]) || is_first);
        }
        let sample = event.decoder.sample(record.misc, record.body);
        let mut sample = sample.map_err(too_short)?;
        self.stack.clear();
        let has_batch = if self.exported_header.is_some() {
            let original = original::take(&event.decoder.attr, &sample, &mut self.stack);
            self.batches
                .push(&original.map_err(too_short)?, &self.stack)
        } else {
            if !self.features.is_x86() {
                sample.forget_user_registers();
            }
            sample.encode_stack(&mut self.scratch, &mut self.stack);
            match event.keeps_perfs_fields() {
                true => self.batches.push(&Record::Perf(sample.fields), &self.stack),
                false => self.batches.push(&sample.record(), &self.stack),
            }
        };
        Ok(has_batch || is_first)
    }

    fn header(&mut self) -> Result<Header, Error> {
        self.has_news = false;
        if let Some(header) = &self.exported_header {
            return Ok(header.clone());
        }
        self.evlist.identify(&self.features, self.only.as_deref())?;
        Ok(streams::header(&self.features, &self.evlist))
    }

    fn finish(&mut self, warnings: &mut Warnings) -> Result<(), Error> {
        if self.exported_header.is_some() {
            return Ok(());
        }
        self.evlist.identify(&self.features, self.only.as_deref())?;
        self.side_band.finish(streams::statistics(&self.evlist));
        if let Some(events) = streams::mixed_events(&self.features, &self.evlist) {
            warnings.add(Warning::SeveralEvents(events));
        }
        Ok(())
    }
}
