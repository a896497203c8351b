// SPDX-License-Identifier: MIT OR GPL-2.0

//! Chooses the samples, and copies them from a reader to a writer.

use std::io::{self, BufWriter, Write};

use ibs_analysis::{Namer, Weight};
use ibs_trace::{Batch, Engine, Header, Item, OwnedBatch, PerfWriter, Reader, Record, Sample};

use crate::csv::Csv;
use crate::firefox::Firefox;
use crate::format::Format;
use crate::names::Names;
use crate::parquet::Parquet;
use crate::perf::Perf;
use crate::pprof::Pprof;
use crate::sink::{Context, Output, Sink};
use crate::toolkit::ToolkitCsv;

/// Why an export failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The engine that was asked for was not recorded.
    #[error("the trace has no {} samples", .0.name())]
    NotRecorded(Engine),
    /// [`Format::ToolkitCsv`] was asked for PEBS samples.
    #[error("the toolkit's CSV has no columns for PEBS samples")]
    NoToolkitColumns,
    /// It was asked for samples that have only perf's fields.
    #[error("the toolkit's CSV shows IBS registers, and these samples have none")]
    NoRegisters,
    /// [`Format::Perf`] was asked for without a call of [`Export::read_names`].
    #[error("a perf.data starts with its size, so the trace must be read twice")]
    NotReadAhead,
    /// A profile was asked for, but not of [`Export::write_named`].
    #[error("a profile needs the names of functions")]
    NoSymbols,
    /// The trace could not be read.
    #[error("cannot read the trace")]
    Read(#[from] ibs_trace::Error),
    /// The table could not be written.
    #[error("cannot write the table")]
    Write(#[from] io::Error),
}

/// What an export did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The samples that were written.
    pub rows: u64,
    /// The samples that were left out because they are another engine's.
    pub skipped: u64,
}

/// An export that has been checked against a trace's header.
pub struct Export {
    format: Format,
    header: Header,
    /// `None` stands for every engine.
    engine: Option<Engine>,
    weight: Weight,
    /// Set once [`Self::read_names`] has read them all.
    names: Option<Names>,
    /// Likewise, for [`Format::Perf`].
    perf: Option<PerfWriter>,
}

impl Export {
    /// Prepares to export the samples of `engine`, or with `None` those of every engine.
    ///
    /// [`Format::ToolkitCsv`] holds one engine. For it, `None` means op, or fetch if the trace
    /// has only that. A profile likewise has fetches only if the trace has nothing else.
    pub fn new(header: &Header, format: Format, engine: Option<Engine>) -> Result<Self, Error> {
        let engines = || header.streams.iter().map(|stream| stream.engine);
        let first = engines().min();
        let engine = match (engine, first) {
            (Some(engine), Some(_)) if header.stream(engine).is_none() => {
                return Err(Error::NotRecorded(engine))
            }
            (None, _) if format.is_profile() && header.stream(Engine::Fetch).is_some() => {
                engines().filter(|&engine| engine != Engine::Fetch).min()
            }
            _ if format != Format::ToolkitCsv => engine,
            _ => match engine.or(first).unwrap_or_default() {
                engine @ (Engine::Op | Engine::Fetch) => Some(engine),
                Engine::Pebs => return Err(Error::NoToolkitColumns),
                _ => return Err(Error::NoRegisters),
            },
        };
        Ok(Self {
            format,
            header: header.clone(),
            engine,
            weight: Weight::default(),
            names: None,
            perf: None,
        })
    }

    /// The engine whose samples it writes, or `None` for all.
    pub fn engine(&self) -> Option<Engine> {
        self.engine
    }

    /// Sets what a sample of [`Format::Firefox`] weighs, and what pprof shows first.
    pub fn set_weight(&mut self, weight: Weight) {
        self.weight = weight;
    }

    /// Reads the threads' names ahead, from a second reader of the same trace.
    ///
    /// A name can follow its thread's first samples in the file. Without this call, a row has its
    /// thread's name only if that came before it. For [`Format::Perf`] it reads the samples too.
    pub fn read_names(&mut self, reader: Reader) -> Result<(), Error> {
        self.read_ahead(reader, None)
    }

    /// As [`Self::read_names`], for an export of just the samples that `namer` keeps.
    pub fn read_selected(&mut self, reader: Reader, namer: &mut Namer) -> Result<(), Error> {
        self.read_ahead(reader, Some(namer).filter(|namer| has_filters(namer)))
    }

    fn read_ahead(&mut self, mut reader: Reader, filter: Option<&mut Namer>) -> Result<(), Error> {
        let mut names = Names::default();
        if self.format == Format::Perf {
            self.perf = Some(match filter {
                Some(namer) => {
                    PerfWriter::of_selected(&mut reader, self.engine, |s| namer.keeps(s))?
                }
                None => PerfWriter::new(&mut reader, self.engine)?,
            });
        }
        while let Some(event) = reader.next_event()? {
            names.add(event);
        }
        self.names = Some(names);
        Ok(())
    }

    /// Writes the rest of `reader`'s samples to `out`, which needs no buffer of its own. The columns
    /// that name code and data are empty.
    pub fn write(
        self,
        reader: &mut Reader,
        out: &mut (dyn Write + Send),
    ) -> Result<Summary, Error> {
        self.copy(reader, None, false, out)
    }

    /// As [`Self::write`], for just the samples that `namer` keeps.
    pub fn write_selected(
        self,
        reader: &mut Reader,
        namer: &mut Namer,
        out: &mut (dyn Write + Send),
    ) -> Result<Summary, Error> {
        self.copy(reader, Some(namer), false, out)
    }

    /// As [`Self::write_selected`], with the names that `namer` gives to their code and data.
    pub fn write_named(
        self,
        reader: &mut Reader,
        namer: &mut Namer,
        out: &mut (dyn Write + Send),
    ) -> Result<Summary, Error> {
        self.copy(reader, Some(namer), true, out)
    }

    fn copy(
        mut self,
        reader: &mut Reader,
        mut namer: Option<&mut Namer>,
        has_symbols: bool,
        out: &mut (dyn Write + Send),
    ) -> Result<Summary, Error> {
        if self.format.is_profile() && !has_symbols {
            return Err(Error::NoSymbols);
        }
        let mut sink = self.sink(BufWriter::with_capacity(64 << 10, out))?;
        let has_all_names = self.names.is_some();
        let mut threads = self.names.unwrap_or_default();
        let (mut summary, mut selected) = (Summary::default(), OwnedBatch::default());
        while let Some(item) = reader.next_item()? {
            match item {
                Item::Batch(batch) if self.engine.is_some_and(|only| only != batch.engine()) => {
                    summary.skipped += batch.records().len() as u64;
                }
                Item::Batch(batch) if self.format == Format::ToolkitCsv && is_from_perf(&batch) => {
                    return Err(Error::NoRegisters);
                }
                Item::Batch(mut batch) => {
                    if let Some(namer) = namer.as_mut().filter(|namer| has_filters(namer)) {
                        batch = selected.select(&batch, |sample: &Sample| namer.keeps(sample));
                    }
                    let namer = namer.as_deref_mut().filter(|_| has_symbols);
                    let threads = &threads;
                    sink.write(&batch, &mut Context { threads, namer })?;
                    summary.rows += batch.records().len() as u64;
                }
                Item::Event(event) if !has_all_names => threads.add(event),
                _ => {}
            }
        }
        let threads = &threads;
        sink.finish(&mut Context { threads, namer })?;
        Ok(summary)
    }

    fn sink<'a>(&mut self, out: Output<'a>) -> Result<Box<dyn Sink + 'a>, Error> {
        let (header, engine) = (&self.header, self.engine.unwrap_or_default());
        Ok(match self.format {
            Format::Csv => Box::new(Csv::new(out, header)?),
            Format::Parquet => Box::new(Parquet::new(out, header)?),
            Format::ToolkitCsv => Box::new(ToolkitCsv::new(out, header, engine)?),
            Format::Pprof => Box::new(Pprof::new(out, header, self.weight)),
            Format::Firefox => Box::new(Firefox::new(out, header, self.weight)),
            Format::Perf => {
                let writer = self.perf.take().ok_or(Error::NotReadAhead)?;
                Box::new(Perf { writer, out })
            }
        })
    }
}

fn has_filters(namer: &Namer) -> bool {
    !namer.options().selection.keeps_all()
}

/// Whether its records have only perf's fields, as those of `perf mem record` do.
fn is_from_perf(batch: &Batch) -> bool {
    matches!(batch.records().next(), Some(Record::Perf(_)))
}
