// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs report`.

mod findings;
mod html;
mod names;
mod summary;
mod table;
mod tables;
mod text;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use ibs_analysis::{Options, Report};

use crate::input::Input;
use crate::{errors, number};

const TERMINAL_ROWS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,

    /// Write a web page with sortable tables and charts, instead of printing tables
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// How many rows each table shows (twice that at most, if it has two rankings), or 0 for all
    /// [default: 5; 100 with --json or --html]
    #[arg(long, short = 'n', value_name = "N", value_parser = number::parse::<usize>)]
    top: Option<usize>,

    /// Look for the traced machine's binaries under this folder
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// Also look for debug files in this folder's .build-id tree; may be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,

    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.check()?;
    let input = &args.input;
    let mut reader = input.open()?;
    let report = ibs_analysis::analyse(&mut reader, || input.open(), &args.options())?;
    input.warn(&reader);

    if let Some(path) = &args.html {
        let page = html::page(&report, &input.file.to_string_lossy());
        fs::write(path, page.into_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        errors::note(format_args!("wrote {}", path.display()));
    }
    let out = BufWriter::new(io::stdout().lock());
    if args.json {
        json(out, &report)?;
    } else if args.html.is_none() {
        let styled = wants_style();
        text::Text { out, styled }.report(&report)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// Refuses what would go wrong only after a long analysis, or silently.
    fn check(&self) -> Result<()> {
        let trace = fs::metadata(self.input.path()).with_context(|| self.input.context())?;
        let kind = trace.file_type();
        ensure!(
            !(kind.is_fifo() || kind.is_socket() || kind.is_char_device()),
            "{}: a report reads it more than once, so save it as a file first",
            self.input.context()
        );
        let is_trace = |path: &Path| {
            fs::metadata(path)
                .is_ok_and(|file| (file.dev(), file.ino()) == (trace.dev(), trace.ino()))
        };
        if let Some(path) = &self.html {
            let is_a_trace = is_trace(path) || crate::input::is_recording(path);
            ensure!(
                !is_a_trace,
                "--html would overwrite the trace {}",
                path.display()
            );
        }
        for dir in self.symfs.iter().chain(&self.debug_dir) {
            ensure!(dir.is_dir(), "{} is not a folder", dir.display());
        }
        Ok(())
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.top = match self.top {
            Some(0) => usize::MAX,
            Some(rows) => rows,
            None if self.json || self.html.is_some() => options.top,
            None => TERMINAL_ROWS,
        };
        options.search.symfs = self.symfs.clone();
        options.search.debug_dirs = self.debug_dir.clone();
        options.search.debuginfod =
            env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.is_empty());
        options
    }
}

fn json(mut out: impl Write, report: &Report) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, report)?;
    writeln!(out)?;
    out.flush()
}

fn wants_style() -> bool {
    io::stdout().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|name| name != "dumb")
}
