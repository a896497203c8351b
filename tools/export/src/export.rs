// SPDX-License-Identifier: MIT OR GPL-2.0

//! Chooses the format and the samples, and copies them from a reader to a writer.

use std::io::{self, BufWriter, Write};

use ibs_trace::{Batch, Engine, Header, Item, PerfWriter, Reader, Record};

use crate::csv::Csv;
use crate::names::Names;
use crate::parquet::Parquet;
use crate::perf::Perf;
use crate::sink::{Output, Sink};
use crate::toolkit::ToolkitCsv;

/// A format of table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Decoded columns, the same for every CPU.
    Csv,
    /// The same columns, typed and compressed.
    Parquet,
    /// The columns of the AMD IBS Toolkit's `ibs_decoder`. A file holds one IBS engine's samples.
    ToolkitCsv,
    /// A `perf.data`, for perf and the tools that read its files. It needs [`Export::read_names`].
    Perf,
}

impl Format {
    /// Whether it has a column for the thread's name.
    pub fn has_thread_names(self) -> bool {
        self != Self::ToolkitCsv
    }
}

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
    /// `None` stands for every engine.
    engine: Option<Engine>,
    /// Set once [`Self::read_names`] has read them all.
    names: Option<Names>,
    /// Likewise, for [`Format::Perf`].
    perf: Option<PerfWriter>,
}

impl Export {
    /// Prepares to export the samples of `engine`, or with `None` those of every engine.
    ///
    /// [`Format::ToolkitCsv`] holds one engine. For it, `None` means op, or fetch if the trace
    /// has only that.
    pub fn new(header: &Header, format: Format, engine: Option<Engine>) -> Result<Self, Error> {
        let first = header.streams.iter().map(|stream| stream.engine).min();
        let engine = match (engine, first) {
            (Some(engine), Some(_)) if header.stream(engine).is_none() => {
                return Err(Error::NotRecorded(engine))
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
            engine,
            names: None,
            perf: None,
        })
    }

    /// Reads the threads' names ahead, from a second reader of the same trace.
    ///
    /// A name can follow its thread's first samples in the file. Without this call, a row has its
    /// thread's name only if that came before it. For [`Format::Perf`] it reads the samples too.
    pub fn read_names(&mut self, mut reader: Reader) -> Result<(), Error> {
        let mut names = Names::default();
        if self.format == Format::Perf {
            self.perf = Some(PerfWriter::new(&mut reader, self.engine)?);
        }
        while let Some(event) = reader.next_event()? {
            names.add(event);
        }
        self.names = Some(names);
        Ok(())
    }

    /// Writes the rest of `reader`'s samples to `out`, which needs no buffer of its own.
    pub fn write(
        mut self,
        reader: &mut Reader,
        out: &mut (dyn Write + Send),
    ) -> Result<Summary, Error> {
        let mut sink = self.sink(BufWriter::with_capacity(64 << 10, out), reader.header())?;
        let has_all_names = self.names.is_some();
        let mut names = self.names.unwrap_or_default();
        let mut summary = Summary::default();
        while let Some(item) = reader.next_item()? {
            match item {
                Item::Batch(batch) if self.engine.is_some_and(|only| only != batch.engine()) => {
                    summary.skipped += batch.records().len() as u64;
                }
                Item::Batch(batch) if self.format == Format::ToolkitCsv && is_from_perf(&batch) => {
                    return Err(Error::NoRegisters);
                }
                Item::Batch(batch) => {
                    sink.write(&batch, &names)?;
                    summary.rows += batch.records().len() as u64;
                }
                Item::Event(event) if !has_all_names => names.add(event),
                _ => {}
            }
        }
        sink.finish(&names)?;
        Ok(summary)
    }

    fn sink<'a>(&mut self, out: Output<'a>, header: &Header) -> Result<Box<dyn Sink + 'a>, Error> {
        let engine = self.engine.unwrap_or_default();
        Ok(match self.format {
            Format::Csv => Box::new(Csv::new(out, header)?),
            Format::Parquet => Box::new(Parquet::new(out, header)?),
            Format::ToolkitCsv => Box::new(ToolkitCsv::new(out, header, engine)?),
            Format::Perf => {
                let writer = self.perf.take().ok_or(Error::NotReadAhead)?;
                Box::new(Perf { writer, out })
            }
        })
    }
}

/// Whether its records have only perf's fields, as those of `perf mem record` do.
fn is_from_perf(batch: &Batch) -> bool {
    matches!(batch.records().next(), Some(Record::Perf(_)))
}
