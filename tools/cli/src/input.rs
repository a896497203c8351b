// SPDX-License-Identifier: MIT OR GPL-2.0

//! The file that `ibs report` and `ibs export` read, and the options for files from other tools.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure, Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ibs_trace::{Error, Format, Options, PebsCpu, PebsDump, PebsEvent, Reader, Warning};

use crate::{errors, number, pipe};

const HEADING: &str = "Files from other tools";

const PEBS_EVENTS: [(&str, PebsEvent); 3] = [
    ("loads", PebsEvent::Loads),
    ("stores", PebsEvent::Stores),
    ("other", PebsEvent::Other),
];

#[derive(clap::Args, Default)]
pub struct Input {
    /// A trace, a perf.data, a file from the AMD IBS Toolkit's ibs_monitor, or a raw PEBS dump;
    /// `-` for standard input
    #[arg(default_value = "ibs.data")]
    pub file: PathBuf,

    /// Of a perf.data, read only the samples of this event, as `perf evlist` names it
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    perf_event: Option<String>,

    /// The record size of an ibs_monitor op file: 104, or 120 for the ParCoreLab fork's
    #[arg(long, value_name = "BYTES", value_parser = number::parse::<usize>, help_heading = HEADING)]
    record_size: Option<usize>,

    /// The file is a raw PEBS buffer of format 0 (Core 2), 1 (Nehalem), 2 (Haswell), 3 (Skylake),
    /// or 4 to 6 (adaptive, from Ice Lake)
    #[arg(long, value_name = "N", value_parser = number::parse::<u8>, help_heading = HEADING)]
    pebs_format: Option<u8>,

    /// The CPU that wrote that buffer
    #[arg(long, value_name = "CPU", requires = "pebs_format", help_heading = HEADING)]
    #[arg(value_parser = one_of(PebsCpu::ALL.iter().map(|&cpu| (cpu.name(), cpu))))]
    pebs_cpu: Option<PebsCpu>,

    /// The event that it sampled [default: up to Ice Lake, loads for the records that have a latency]
    #[arg(long, value_name = "EVENT", requires = "pebs_format", help_heading = HEADING)]
    #[arg(value_parser = one_of(PEBS_EVENTS))]
    pebs_event: Option<PebsEvent>,

    /// The code that it sampled ran in 32-bit mode
    #[arg(long, requires = "pebs_format", help_heading = HEADING)]
    pebs_32bit: bool,

    #[arg(skip)]
    copy: OnceCell<pipe::Copy>,
}

/// Parses the name of a library's value, and lists the names in `--help`.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices: Vec<_> = choices.into_iter().collect();
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(move |typed| {
        let choice = choices.iter().find(|(name, _)| *name == typed);
        choice.map(|&(_, value)| value).ok_or("no such value")
    })
}

impl Input {
    /// For a subcommand that has several files.
    pub fn new(file: &Path, perf_event: &Option<String>) -> Self {
        Self {
            file: file.into(),
            perf_event: perf_event.clone(),
            ..Self::default()
        }
    }

    /// The file's path, with `-` taken as standard input, or else that of the pipe's copy.
    pub fn path(&self) -> &Path {
        match (self.copy.get(), self.file.to_str()) {
            (Some(copy), _) => copy.path(),
            (None, Some("-")) => Path::new("/dev/stdin"),
            _ => &self.file,
        }
    }

    /// If the file is a pipe, copies it, so that it can be opened again and again.
    pub fn make_rereadable(&self) -> Result<()> {
        let file = fs::metadata(self.path()).with_context(|| self.context())?;
        let kind = file.file_type();
        if kind.is_fifo() || kind.is_socket() || kind.is_char_device() {
            let copy = self.copy_pipe().with_context(|| self.context())?;
            self.copy.get_or_init(|| copy);
        }
        Ok(())
    }

    fn copy_pipe(&self) -> Result<pipe::Copy> {
        let options = self.options()?;
        let pipe = match self.file.to_str() {
            // A socket cannot be opened through its path.
            Some("-") => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            _ => File::open(&self.file)?,
        };
        ensure!(
            !pipe.is_terminal(),
            "it is a terminal, not a file or a pipe"
        );
        pipe::Copy::of(pipe, |start| match Reader::open(start, &options) {
            Err(error @ (Error::Unknown | Error::Foreign(_))) => Err(explain(error)),
            _ => Ok(()),
        })
    }

    /// Opens the file at its start. A pipe can be opened only once, unless it has been copied.
    pub fn open(&self) -> Result<Reader> {
        let reader = Reader::open(self.path(), &self.options()?).map_err(explain);
        reader.with_context(|| self.context())
    }

    fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.record_size = self.record_size;
        options.perf_event.clone_from(&self.perf_event);
        if let Some(format) = self.pebs_format {
            let mut dump = PebsDump::new(format)?;
            dump.cpu = self.pebs_cpu;
            dump.event = self.pebs_event;
            dump.code_32_bit = self.pebs_32bit;
            options.pebs = Some(dump);
        }
        Ok(options)
    }

    /// What to put before an error in reading the file.
    pub fn context(&self) -> String {
        format!("cannot read {}", self.file.display())
    }

    /// Tells the user of the problems found in the file. Call it once, after the last sample.
    pub fn warn(&self, reader: &Reader) {
        for warning in reader.warnings() {
            let advice = match (warning, reader.format()) {
                (Warning::ForkRecords, _) => " (--record-size 120 confirms that)",
                (Warning::Implausible(_), Format::PebsDump) => "; check --pebs-format",
                (Warning::Implausible(_), _) if self.record_size.is_some() => {
                    "; check --record-size"
                }
                (Warning::SeveralEvents(_), _) => "; --perf-event picks one",
                (Warning::UnknownPebsEvent, _) => "; give --pebs-event",
                (Warning::AssumedPebsCpu(_), _) => "; give --pebs-cpu",
                _ => "",
            };
            errors::warn(format_args!("{}: {warning}{advice}", self.file.display()));
        }
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Unknown => anyhow!("{error} (for a raw PEBS dump, give --pebs-format)"),
        Error::RecordSize(_) => anyhow!("{error}; give --record-size 104 or 120"),
        _ => error.into(),
    }
}

/// Whether `path` holds samples. Naming one as the output is an easy slip, and would destroy it.
pub fn is_recording(path: &Path) -> bool {
    path.is_file()
        && match Reader::open(path, &Options::default()) {
            // An export can be made again, as a table can.
            Ok(reader) => reader.format() != Format::PerfExport,
            // One that this program cannot read may still be of use.
            Err(error) => !matches!(
                error,
                Error::Io(_) | Error::Empty | Error::Foreign(_) | Error::Unknown
            ),
        }
}
