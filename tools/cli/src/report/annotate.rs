// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs annotate`.

mod terminal;

use std::io::{self, BufWriter};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{bail, Result};
use clap::builder::NonEmptyStringValueParser;
use ibs_analysis::{short_name, Annotate, Annotation, Annotations, Function, Options, Report};
use serde::Serialize;

use super::listing::{Listing, ListingArgs};
use super::table::{Cell, Table};
use super::text::Text;
use crate::input::Input;
use crate::number::grouped;
use crate::search::Search;
use crate::selection::{self, SelectionArgs};
use crate::{errors, json, progress};

/// How many functions are offered in place of a name that does not mean one.
const SUGGESTIONS: usize = 10;

#[derive(clap::Args)]
#[command(mut_arg("file", |file| file.short('i').long("input")))]
pub struct Args {
    /// A name, with or without its arguments, or an address such as 0x1234 [default: the function
    /// with the most samples]
    #[arg(value_name = "FUNCTION", value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,

    /// The same, as perf takes it
    #[arg(short, long, value_name = "FUNCTION", conflicts_with = "name")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    symbol: Option<String>,

    /// perf needs this to print text
    #[arg(long, hide = true)]
    stdio: bool,

    /// List all of a long function, and not only the code near its samples
    #[arg(long)]
    full: bool,

    /// Print JSON instead of text
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    search: Search,

    #[command(flatten)]
    input: Input,

    #[command(flatten, next_help_heading = "Disassembly and source")]
    listing: ListingArgs,

    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(Serialize)]
struct Json<'a> {
    version: u32,
    fetches: bool,
    #[serde(flatten)]
    function: &'a Annotation,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.name = args.name.or(args.symbol);
    let input = &args.input;
    if let Some(name) = &args.name {
        if crate::input::is_recording(Path::new(name)) {
            bail!("{name} is a trace and not a function: give it as -i {name}");
        }
    }
    let mut annotate = args.listing.options()?;
    annotate.functions = args.name.clone().map_or(Annotate::Hottest, Annotate::Named);
    annotate.full = args.full;
    let mut options = Options::default();
    (options.top, options.stacks, options.annotate) = (1, false, Some(annotate));
    options.search = args.search.paths()?;
    options.selection = args.selection.selection(input)?;

    input.make_rereadable()?;
    let mut reader = input.open()?;
    let report = progress::with(&options, |options| {
        ibs_analysis::analyse(&mut reader, || input.open(), options)
    })?;
    input.warn(&reader);
    selection::check(report.selection.as_ref(), input)?;

    let (name, found) = (
        args.name.as_deref().unwrap_or_default(),
        &report.annotations,
    );
    let Some(function) = found.functions.first() else {
        return explain(name, &report, &input.file);
    };
    if found.inlined {
        let host = short_name(&function.function.label);
        errors::note(format_args!("{name} was inlined into {host}"));
    }
    let out = BufWriter::new(io::stdout().lock());
    if args.json {
        let (version, fetches) = (1, found.fetches);
        json::pretty(
            out,
            &Json {
                version,
                fetches,
                function,
            },
        )?;
    } else {
        terminal::print(&mut Text::new(out), &Listing::new(function, &report))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Says why `name` does not mean one function, and which there are.
fn explain(name: &str, report: &Report, file: &Path) -> Result<ExitCode> {
    let Annotations {
        ambiguous,
        others,
        inlined,
        ..
    } = &report.annotations;
    let file = file.display();
    let lower = name.trim().to_lowercase();
    let is_similar = |function: &&Function| function.label.to_lowercase().contains(&lower);
    let similar = Vec::from_iter(others.iter().filter(is_similar));
    let (title, functions) = if !ambiguous.is_empty() {
        let count = grouped(ambiguous.len() as u64);
        let problem = match inlined {
            true => format!("'{name}' was inlined into {count} functions"),
            false => format!("'{name}' can mean {count} functions"),
        };
        errors::note(format_args!(
            "{problem}: give a whole name, an address or --object"
        ));
        ("Functions", ambiguous.iter().collect())
    } else if others.is_empty() {
        bail!("{file} has no sample with the address of an instruction");
    } else {
        let filtered = report
            .selection
            .as_ref()
            .map_or("", |_| " that pass the filters");
        errors::note(format_args!(
            "no function called '{name}' has samples in {file}{filtered}"
        ));
        for object in report
            .objects
            .iter()
            .filter(|object| object.samples > 0)
            .take(SUGGESTIONS)
        {
            if let Some(problem) = &object.problem {
                errors::note(format_args!("no symbols for {}: {problem}", object.path));
            }
        }
        match similar.is_empty() {
            true => ("Functions", others.iter().collect()),
            false => ("Similar names", similar),
        }
    };
    let shown = &functions[..functions.len().min(SUGGESTIONS)];
    let caption = match shown.len() < functions.len() {
        true => format!(
            "the top {SUGGESTIONS} of {}",
            grouped(functions.len() as u64)
        ),
        false => "by samples".into(),
    };
    let table = Table::new(
        ("functions", title),
        caption,
        shown,
        &[
            ("Samples", &|f| Cell::count(f.counts.samples)),
            ("Address", &|f| {
                f.address.map(Cell::address).unwrap_or_default()
            }),
            ("Object", &|f| Cell::path(&f.object)),
            ("Function", &|f| Cell::name(&f.label)),
        ],
    );
    if let Some(table) = table {
        Text::new(io::stderr().lock()).table(&table)?;
    }
    Ok(ExitCode::FAILURE)
}
