// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs export`: a trace as a table, one row a sample.

mod columns;
mod csv;
mod names;
mod parquet;
mod text;
mod toolkit;

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure, Context, Result};
use ibs_trace::{Batch, Engine, Header, Item};

use crate::input::{one_of, Input};
use crate::{errors, number};
use names::Names;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,

    /// What to write [default: parquet if OUT ends in .parquet, else csv]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,

    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Write only this engine's samples
    #[arg(long, value_parser = one_of([Engine::Op, Engine::Fetch, Engine::Pebs].map(|e| (e.name(), e))))]
    engine: Option<Engine>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Decoded columns, the same for every CPU
    Csv,
    /// The same columns, typed and compressed
    Parquet,
    /// The columns of the AMD IBS Toolkit's ibs_decoder, for one engine
    ToolkitCsv,
}

type Output = BufWriter<File>;

/// The writer of a format.
trait Sink {
    fn write(&mut self, batch: &Batch, names: &Names) -> Result<()>;
    fn finish(self: Box<Self>, names: &Names) -> Result<()>;
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (input, format) = (&args.input, args.format());
    let mut reader = input.open()?;
    let header = reader.header();
    let engine = args.engine(header)?;
    // A name can come after its samples, so where the file can be read twice, names go first.
    let reads_ahead = format != Format::ToolkitCsv && input.path().is_file();
    let mut names = if reads_ahead {
        read_names(input)?
    } else {
        Names::default()
    };

    // Only now, so that a bad input leaves an earlier output alone.
    let cannot_write = || match args.output_path() {
        Some(path) => format!("cannot write {}", path.display()),
        None => "cannot write to standard output".into(),
    };
    let out = args.create_output().with_context(cannot_write)?;
    let mut sink = format
        .sink(out, header, engine)
        .with_context(cannot_write)?;

    let mut left_out = 0;
    while let Some(item) = reader.next_item().with_context(|| input.context())? {
        match item {
            Item::Batch(batch) if engine.is_some_and(|engine| engine != batch.engine()) => {
                left_out += batch.records().len() as u64;
            }
            Item::Batch(batch) => sink.write(&batch, &names).with_context(cannot_write)?,
            Item::Event(event) if !reads_ahead => names.add(event),
            _ => {}
        }
    }
    sink.finish(&names).with_context(cannot_write)?;

    input.warn(&reader);
    if left_out > 0 && args.engine.is_none() {
        errors::note(format_args!(
            "toolkit-csv holds one engine: for the {} fetch samples, add --engine fetch",
            number::grouped(left_out)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn read_names(input: &Input) -> Result<Names> {
    let (mut reader, mut names) = (input.open()?, Names::default());
    while let Some(event) = reader.next_event().with_context(|| input.context())? {
        names.add(event);
    }
    Ok(names)
}

impl Format {
    fn sink(self, out: Output, header: &Header, engine: Option<Engine>) -> Result<Box<dyn Sink>> {
        Ok(match self {
            Self::Csv => Box::new(csv::Csv::new(out, header)?),
            Self::Parquet => Box::new(parquet::Parquet::new(out, header)?),
            Self::ToolkitCsv => Box::new(toolkit::ToolkitCsv::new(
                out,
                header,
                engine.unwrap_or_default(),
            )?),
        })
    }
}

impl Args {
    fn output_path(&self) -> Option<&Path> {
        self.output
            .as_deref()
            .filter(|&path| path != Path::new("-"))
    }

    fn format(&self) -> Format {
        let extension = self.output_path().and_then(Path::extension);
        let is_parquet = extension.is_some_and(|text| text.eq_ignore_ascii_case("parquet"));
        self.format.unwrap_or(if is_parquet {
            Format::Parquet
        } else {
            Format::Csv
        })
    }

    /// The one engine to export, or `None` for all.
    fn engine(&self, header: &Header) -> Result<Option<Engine>> {
        let (file, first) = (
            self.input.file.display(),
            header.streams.iter().map(|stream| stream.engine).min(),
        );
        match (self.engine, first) {
            (Some(engine), Some(_)) if header.stream(engine).is_none() => {
                bail!("{file} has no {} samples", engine.name())
            }
            _ if self.format() != Format::ToolkitCsv => Ok(self.engine),
            _ => match self.engine.or(first).unwrap_or_default() {
                engine @ (Engine::Op | Engine::Fetch) => Ok(Some(engine)),
                _ => bail!("toolkit-csv has no columns for PEBS samples: use --format csv"),
            },
        }
    }

    fn create_output(&self) -> Result<Output> {
        let spare_input = |output: fs::Metadata| {
            let input = fs::metadata(self.input.path())?;
            let same = (input.dev(), input.ino()) == (output.dev(), output.ino());
            ensure!(!(same && output.is_file()), "it is the file being read");
            Ok(())
        };
        let file = match self.output_path() {
            Some(path) => {
                fs::metadata(path).map_or(Ok(()), spare_input)?;
                ensure!(!crate::input::is_recording(path), "it is a recording");
                File::create(path)?
            }
            None => {
                // As a file, standard output is not searched for line ends.
                let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
                spare_input(file.metadata()?)?;
                file
            }
        };
        let is_binary = self.format() == Format::Parquet;
        ensure!(
            !(is_binary && file.is_terminal()),
            "Parquet is not for a terminal: give -o FILE"
        );
        Ok(BufWriter::with_capacity(64 << 10, file))
    }
}
