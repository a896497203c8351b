// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs report`.

mod advice;
mod allocations;
pub mod annotate;
mod breakdown;
mod choice;
pub mod fields;
mod findings;
pub mod fit;
mod html;
mod layout;
mod listing;
pub mod names;
mod stacks;
mod summary;
pub mod table;
mod tables;
pub mod text;
mod totals;

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{ensure, Context, Result};
use ibs_analysis::{Annotate, Options, Report};

use crate::gaps;
use crate::input::Input;
use crate::search::Search;
use crate::selection::{self, SelectionArgs};
use crate::{errors, json, number, progress};
use listing::ListingArgs;
use stacks::StackArgs;

const TERMINAL_ROWS: usize = 5;
const ROWS_ALONE: usize = 20;

#[derive(clap::Args)]
// Here -S and --symbols choose among the stacks, and are not other names of --function.
#[command(mut_arg("functions", |arg| arg.alias(None).short_alias(None).alias("functions")))]
pub struct Args {
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,

    /// Write a web page with tables, charts and annotated source, instead of printing tables
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// How many rows each table shows (twice that at most, if it has two rankings), or 0 for all
    /// [default: 5; 20 with --table; 100 with --json or --html]
    #[arg(long, short = 'n', value_name = "N", value_parser = number::parse::<usize>)]
    top: Option<usize>,

    #[arg(long = "table", value_name = "NAMES", value_delimiter = ',', value_parser = choice::parse)]
    #[arg(conflicts_with_all = ["html", "types"])]
    #[arg(help = format!("Print only these tables: {}", choice::names()))]
    tables: Vec<choice::Name>,

    /// Give the lines of inlined library code rows of their own, instead of counting them toward
    /// the line that they were inlined at
    #[arg(long)]
    library_lines: bool,

    /// Draw this struct with its holes, cache lines and the traffic of each field, instead of
    /// printing tables; may be repeated
    #[arg(long = "type", value_name = "NAME")]
    types: Vec<String>,

    #[command(flatten)]
    search: Search,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    stacks: StackArgs,

    #[command(flatten, next_help_heading = "Disassembly and source, with --html")]
    listing: ListingArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.check()?;
    let input = &args.input;
    let options = args.options()?;
    input.make_rereadable()?;
    let mut reader = input.open()?;
    args.stacks.check_trace(reader.header())?;
    let report = progress::with(&options, |options| {
        ibs_analysis::analyse(&mut reader, || input.open(), options)
    })?;
    input.warn(&reader);
    selection::check(report.selection.as_ref(), input)?;
    for problem in args.stacks.unmatched(&report) {
        errors::warn(format_args!("{problem}"));
    }
    fields::check_found(&report)?;

    if let Some(path) = &args.html {
        let view = args.stacks.page(args.top.is_none());
        let page = html::page(&report, &input.file.to_string_lossy(), &view);
        fs::write(path, page.into_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        errors::note(format_args!("wrote {}", path.display()));
    }
    let out = BufWriter::new(io::stdout().lock());
    match args.json {
        true if args.tables.is_empty() => json::pretty(out, &report)?,
        true => json::pretty(out, &choice::json(&report, &args.tables)?)?,
        false if args.html.is_some() => {}
        false => args.print(&report, text::Text::new(out))?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn print(&self, report: &Report, mut text: text::Text<impl Write>) -> Result<()> {
        if !self.types.is_empty() {
            text.layouts(report)?;
        } else if self.tables.is_empty() {
            text.head(report)?;
            for table in tables::all(report, &self.stacks.terminal(self.top.is_none())) {
                text.table(&table)?;
            }
        } else {
            let with_tree = self.tables.iter().any(|(id, _)| id.ends_with("tree"));
            let view = self.stacks.every_table(self.top.is_none(), with_tree);
            for table in choice::pick(&tables::with_rows(report, &view), &self.tables)? {
                text.table(table)?;
            }
            // The head would have said so.
            for gap in &report.recording.gaps {
                errors::warn(gaps::describe(gap));
            }
        }
        Ok(text.out.flush()?)
    }

    /// Refuses what would go wrong only after a long analysis, or silently.
    fn check(&self) -> Result<()> {
        let trace = fs::metadata(self.input.path()).with_context(|| self.input.context())?;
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
        Ok(())
    }

    fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.top = match self.top {
            Some(0) => usize::MAX,
            Some(rows) => rows,
            None if self.json || self.html.is_some() => options.top,
            None if self.tables.is_empty() => TERMINAL_ROWS,
            None => ROWS_ALONE,
        };
        options.search = self.search.paths()?;
        options.library_lines = self.library_lines;
        options.types = self.types.clone();
        options.selection = self.selection.selection(&self.input)?;
        if self.html.is_some() {
            let annotate = options.annotate.insert(self.listing.options()?);
            annotate.functions = Annotate::InTables;
        }
        self.stacks.apply(&mut options);
        Ok(options)
    }
}
