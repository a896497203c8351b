// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes a `perf.data`. `docs/perf-data.md` describes what goes into it.

mod bytes;
mod events;
mod features;
mod kernel;
mod sample;
mod segments;
mod side_band;
mod source;

use crate::perf::file::{HEADER_SIZE, MAGIC, SECTION_SIZE};
use crate::perf::Attr;
use crate::{Batch, End, Engine, Error, Event, Header, Item, OwnedBatch, Reader, Sample, Writer};
use bytes::Put;
use events::Contents;
use sample::Encoder;
use side_band::SideBand;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

/// Turns what a [`Reader`] gives into a `perf.data`, from which a [`Reader`] gives the same again.
///
/// The file starts with the size of its data, so the source is read twice: by [`Self::new`], and
/// then by the caller, who passes each batch to [`Self::write`]. The writer never seeks.
pub struct PerfWriter {
    encoder: Encoder,
    /// All that comes before the samples, until it has been written, and all that comes after them.
    head: Vec<u8>,
    tail: Vec<u8>,
    /// What is left to write of the samples.
    samples: u64,
    bytes: u64,
    buffer: Vec<u8>,
}

impl PerfWriter {
    /// Reads `reader` to its end, to prepare a file with the samples of `engine`, or of all.
    pub fn new(reader: &mut Reader, engine: Option<Engine>) -> Result<Self, Error> {
        Self::prepare(reader, engine, None)
    }

    /// As [`Self::new`], for just the samples that `keeps` accepts. Give [`Self::write`] the same
    /// ones, by [`OwnedBatch::select`]. The file counts the others as filtered.
    pub fn of_selected(
        reader: &mut Reader,
        engine: Option<Engine>,
        mut keeps: impl FnMut(&Sample) -> bool,
    ) -> Result<Self, Error> {
        Self::prepare(reader, engine, Some(&mut keeps))
    }

    fn prepare(
        reader: &mut Reader,
        engine: Option<Engine>,
        mut keeps: Option<&mut dyn FnMut(&Sample) -> bool>,
    ) -> Result<Self, Error> {
        let (mut selected, mut dropped) = (OwnedBatch::default(), BTreeMap::new());
        let mut encoder = Encoder::new(reader.header());
        let (mut contents, mut events) = (Contents::default(), Vec::new());
        let (mut buffer, mut bytes) = (Vec::new(), 0);
        while let Some(item) = reader.next_item()? {
            match item {
                Item::Batch(batch) if engine.is_some_and(|only| only != batch.engine()) => {}
                Item::Batch(mut batch) => {
                    if let Some(keeps) = &mut keeps {
                        let all = batch.records().len();
                        batch = selected.select(&batch, keeps);
                        let count = (all - batch.records().len()) as u64;
                        *dropped.entry(batch.engine()).or_default() += count;
                    }
                    buffer.clear();
                    encoder.encode(&batch, u64::MAX, &mut buffer, |kind, sample| {
                        contents.add(kind, sample);
                    });
                    bytes += buffer.len() as u64;
                }
                Item::Event(event) => events.push(event),
            }
        }
        count_as_filtered(dropped, &mut events);
        let mut header = reader.header().clone();
        (header.streams).retain(|stream| engine.is_none_or(|only| only == stream.engine));
        encoder.complete(&header, &events);

        let events_of_file = contents.events(&header, &encoder);
        let side_band = SideBand::new(&header, &events, &contents);
        let features = features::all(&header, &contents, &events_of_file, &side_band);
        let embedded = embedded_trace(&header, events)?;

        let count = events_of_file.len() as u64;
        let (attrs_start, entry_size) = (
            HEADER_SIZE + 8 * count,
            u64::from(Attr::SIZE) + SECTION_SIZE,
        );
        let data_start =
            (attrs_start + count * entry_size + embedded.len() as u64).next_multiple_of(8);
        let data_size = side_band.records.len() as u64 + bytes;
        let feature_bits = features.iter().map(|(number, _)| 1 << number).sum();

        let mut head = MAGIC.to_vec();
        head.words(&[HEADER_SIZE, entry_size, attrs_start, count * entry_size]);
        head.words(&[data_start, data_size, 0, 0, feature_bits, 0, 0, 0]);
        events_of_file
            .iter()
            .for_each(|event| head.words(&[event.id]));
        for (event, id_offset) in events_of_file.iter().zip((HEADER_SIZE..).step_by(8)) {
            head.extend(event.attr.to_bytes());
            head.words(&[id_offset, 8]);
        }
        head.extend(embedded);
        head.pad();
        head.extend(side_band.records);

        let mut tail = Vec::new();
        let mut offset = data_start + data_size + SECTION_SIZE * features.len() as u64;
        for (_, section) in &features {
            tail.words(&[offset, section.len() as u64]);
            offset += section.len() as u64;
        }
        tail.extend(features.into_iter().flat_map(|(_, section)| section));
        Ok(Self {
            encoder,
            head,
            tail,
            samples: contents.samples,
            bytes,
            buffer,
        })
    }

    /// Writes the next batch of the chosen engine. Samples that the source has gained since
    /// [`Self::new`] are left out.
    pub fn write(&mut self, batch: &Batch, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&std::mem::take(&mut self.head))?;
        self.buffer.clear();
        let most = self.samples;
        (self.encoder).encode(batch, most, &mut self.buffer, |_, _| self.samples -= 1);
        self.bytes = self.bytes.wrapping_sub(self.buffer.len() as u64);
        out.write_all(&self.buffer)
    }

    /// Ends the file.
    pub fn finish(self, out: &mut impl Write) -> io::Result<()> {
        if self.bytes != 0 {
            return Err(io::Error::other(
                "the input changed while it was being read",
            ));
        }
        out.write_all(&self.head)?;
        out.write_all(&self.tail)
    }
}

/// Moves so many samples of each engine from `stored` to `filtered`. A report of the file would
/// otherwise estimate the totals of all samples, and share them out among the few.
fn count_as_filtered(mut dropped: BTreeMap<Engine, u64>, events: &mut [Event]) {
    let mut seen = BTreeSet::new();
    for event in events.iter_mut().rev() {
        let Event::Account(account) = event else {
            continue;
        };
        let is_last = seen.insert((account.engine, account.cpu));
        if let Some(left) = dropped.get_mut(&account.engine).filter(|_| is_last) {
            let count = account.stored.min(*left);
            (account.stored, *left) = (account.stored - count, *left - count);
            account.filtered.push(count);
        }
    }
}

/// The header and the events as a trace of their own, which lies where perf does not look.
///
/// A feature section would suit them better, but perf warns of one that it does not know.
fn embedded_trace(header: &Header, events: Vec<Event>) -> io::Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new(), header)?;
    let has_end = events.iter().any(|event| matches!(event, Event::End(_)));
    for event in events
        .into_iter()
        .chain((!has_end).then(|| End::default().into()))
    {
        writer.write_event(event)?;
    }
    Ok(writer.into_inner())
}
