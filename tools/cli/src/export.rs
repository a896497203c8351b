// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs export`: a trace as a table with one row a sample, or as a `perf.data`.

mod folded;

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{anyhow, bail, ensure, Context, Result};
use ibs_export::{Error, Export};
use ibs_trace::Engine;

use crate::input::{one_of, Input};
use crate::{errors, number};
use folded::Folded;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,

    /// What to write [default: parquet if OUT ends in .parquet, perf if in perf.data, else csv]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,

    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Write only this engine's samples
    #[arg(long, value_parser = one_of([Engine::Op, Engine::Fetch, Engine::Pebs, Engine::Perf].map(|e| (e.name(), e))))]
    engine: Option<Engine>,

    #[command(flatten)]
    folded: Folded,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Decoded columns, the same for every CPU
    Csv,
    /// The same columns, typed and compressed
    Parquet,
    /// The columns of the AMD IBS Toolkit's ibs_decoder, for one engine
    ToolkitCsv,
    /// A line for each call stack, such as `main;outer;inner 12`, for flame graphs
    Folded,
    /// A perf.data, for perf report, mem, c2c, annotate and script
    Perf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = match args.format() {
        Format::Csv => ibs_export::Format::Csv,
        Format::Parquet => ibs_export::Format::Parquet,
        Format::ToolkitCsv => ibs_export::Format::ToolkitCsv,
        Format::Perf => ibs_export::Format::Perf,
        Format::Folded => return args.write_folded(),
    };
    ensure!(
        args.folded.weight.is_none(),
        "--weight needs --format folded"
    );
    let input = &args.input;
    if format == ibs_export::Format::Perf {
        input.make_rereadable()?;
    }
    let explain = |error| args.explain(error);
    let mut reader = input.open()?;
    let mut export = Export::new(reader.header(), format, args.engine).map_err(explain)?;
    // A pipe cannot be read twice.
    let is_stored = input.path().is_file() || input.path().is_dir();
    if format.has_thread_names() && is_stored {
        export.read_names(input.open()?).map_err(explain)?;
    }

    // The output is created last, so that a bad input leaves an earlier output alone.
    let mut out = args.create_output().with_context(|| args.cannot_write())?;
    let summary = export.write(&mut reader, &mut out).map_err(explain)?;

    input.warn(&reader);
    if summary.skipped > 0 && args.engine.is_none() {
        errors::note(format_args!(
            "toolkit-csv holds one engine: for the {} fetch samples, add --engine fetch",
            number::grouped(summary.skipped)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn write_folded(&self) -> Result<ExitCode> {
        let tree = self.folded.read(&self.input, self.engine)?;
        let out = self.create_output().with_context(|| self.cannot_write())?;
        tree.write_folded(BufWriter::new(out), self.folded.weight.unwrap_or_default())
            .with_context(|| self.cannot_write())?;
        Ok(ExitCode::SUCCESS)
    }

    fn output_path(&self) -> Option<&Path> {
        self.output
            .as_deref()
            .filter(|&path| path != Path::new("-"))
    }

    fn format(&self) -> Format {
        let extension = self.output_path().and_then(Path::extension);
        let is_parquet = extension.is_some_and(|text| text.eq_ignore_ascii_case("parquet"));
        let name = self.output_path().map(Path::to_string_lossy);
        self.format.unwrap_or(if is_parquet {
            Format::Parquet
        } else if name.is_some_and(|name| name.ends_with("perf.data")) {
            Format::Perf
        } else {
            Format::Csv
        })
    }

    fn cannot_write(&self) -> String {
        match self.output_path() {
            Some(path) => format!("cannot write {}", path.display()),
            None => "cannot write to standard output".into(),
        }
    }

    /// Words an error in terms of the files and options that the user gave.
    fn explain(&self, error: Error) -> anyhow::Error {
        match error {
            Error::NotRecorded(engine) => {
                anyhow!(
                    "{} has no {} samples",
                    self.input.file.display(),
                    engine.name()
                )
            }
            Error::NoToolkitColumns => {
                anyhow!("toolkit-csv has no columns for PEBS samples: use --format csv")
            }
            Error::NoRegisters => anyhow!(
                "toolkit-csv shows IBS registers, which perf saves only with -R: use --format csv"
            ),
            Error::Read(error) => anyhow!(error).context(self.input.context()),
            Error::Write(error) => anyhow!(error).context(self.cannot_write()),
            error => error.into(),
        }
    }

    fn create_output(&self) -> Result<File> {
        let refuse_input = |output: fs::Metadata| {
            let input = fs::metadata(self.input.path())?;
            let same = (input.dev(), input.ino()) == (output.dev(), output.ino());
            ensure!(!(same && output.is_file()), "it is the file being read");
            Ok(())
        };
        let file = match self.output_path() {
            Some(path) => {
                fs::metadata(path).map_or(Ok(()), refuse_input)?;
                ensure!(!crate::input::is_recording(path), "it is a recording");
                File::create(path)?
            }
            None => {
                // `Stdout` would search every write for line ends, to flush at them.
                let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
                refuse_input(file.metadata()?)?;
                file
            }
        };
        let binary = match self.format() {
            Format::Parquet => Some("Parquet"),
            Format::Perf => Some("perf.data"),
            _ => None,
        };
        if let Some(name) = binary.filter(|_| file.is_terminal()) {
            bail!("{name} is not for a terminal: give -o FILE");
        }
        Ok(file)
    }
}
