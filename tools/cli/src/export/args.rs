// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options of `ibs export`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ibs_analysis::{Options, Weight};
use ibs_trace::Engine;

use crate::input::{one_of, Input};
use crate::search::Search;
use crate::selection::SelectionArgs;

const HEADING: &str = "Names and stacks";

const WEIGHTS: [(&str, Weight); 3] = [
    ("samples", Weight::Samples),
    ("latency", Weight::Latency),
    ("misses", Weight::Misses),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub input: Input,

    /// What to write [default: parquet if OUT ends in .parquet, pprof if in .pprof or .pb.gz, perf
    /// if in perf.data, else csv]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,

    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Write only this engine's samples
    #[arg(long, value_parser = one_of([Engine::Op, Engine::Fetch, Engine::Pebs, Engine::Perf].map(|e| (e.name(), e))))]
    pub engine: Option<Engine>,

    /// What a stack weighs: its samples, the cycles of their loads, or their L1 misses [default: samples]
    #[arg(long, value_parser = one_of(WEIGHTS), help_heading = HEADING)]
    pub weight: Option<Weight>,

    /// Give an inlined function no frame of its own
    #[arg(long, help_heading = HEADING)]
    no_inline: bool,

    /// Leave the columns that name code and data empty, and so need no binary and wait for no pipe
    #[arg(long, help_heading = HEADING)]
    pub no_symbols: bool,

    #[command(flatten, next_help_heading = HEADING)]
    search: Search,

    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Decoded columns and names, the same for every CPU
    Csv,
    /// The same columns, typed and compressed
    Parquet,
    /// The columns of the AMD IBS Toolkit's ibs_decoder, for one engine
    ToolkitCsv,
    /// A line for each call stack, such as `main;outer;inner 12`, for flame graphs
    Folded,
    /// A perf.data, for perf report, mem, c2c, annotate and script
    Perf,
    /// A profile for pprof, with samples, latency and misses for each stack
    Pprof,
    /// A profile for the Firefox Profiler, with each thread's samples over time
    Firefox,
}

impl Format {
    /// `None` for folded stacks, which `ibs-analysis` writes.
    pub fn of_library(self) -> Option<ibs_export::Format> {
        Some(match self {
            Self::Csv => ibs_export::Format::Csv,
            Self::Parquet => ibs_export::Format::Parquet,
            Self::ToolkitCsv => ibs_export::Format::ToolkitCsv,
            Self::Perf => ibs_export::Format::Perf,
            Self::Pprof => ibs_export::Format::Pprof,
            Self::Firefox => ibs_export::Format::Firefox,
            Self::Folded => return None,
        })
    }
}

impl Args {
    /// `None` for standard output.
    pub fn output(&self) -> Option<&Path> {
        self.output
            .as_deref()
            .filter(|&path| path != Path::new("-"))
    }

    pub fn format(&self) -> Format {
        let name = self.output().map(Path::to_string_lossy).unwrap_or_default();
        let endings = [
            (".parquet", Format::Parquet),
            (".pprof", Format::Pprof),
            (".pb.gz", Format::Pprof),
            ("perf.data", Format::Perf),
        ];
        let name = name.to_ascii_lowercase();
        let implied = endings.into_iter().find(|(end, _)| name.ends_with(end));
        (self.format).unwrap_or(implied.map_or(Format::Csv, |(_, format)| format))
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.search = self.search.paths()?;
        options.inline = !self.no_inline;
        options.selection = self.selection.selection(&self.input)?;
        Ok(options)
    }
}
