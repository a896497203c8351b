// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs diff`: compares two traces. As with `diff`, the status 1 is a finding and 2 is an error.

mod text;

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{ensure, Result};
use ibs_analysis::diff::{compare, Delta, Diff, Options, Verdict};

use crate::input::Input;
use crate::search::Search;
use crate::selection::{self, SelectionArgs};
use crate::{errors, json, number};

const TERMINAL_ROWS: usize = 5;

const ROSE: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The trace or perf.data from before the change
    before: PathBuf,

    /// The one from after it
    after: PathBuf,

    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,

    /// Exit with 1 if total load latency rose by more than this; an error exits with 2
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    fail_above: Option<f64>,

    /// Compare rates, for recordings of a server that differ in length
    #[arg(long, conflicts_with = "times")]
    per_second: bool,

    /// How many rows each table shows, or 0 for all [default: 5; 100 with --json]
    #[arg(long, short = 'n', value_name = "N", value_parser = number::parse::<usize>)]
    top: Option<usize>,

    /// Of a perf.data, read only the samples of this event, as `perf evlist` names it
    #[arg(long, value_name = "NAME")]
    perf_event: Option<String>,

    #[command(flatten)]
    search: Search,

    #[command(flatten)]
    selection: SelectionArgs,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let text = text.trim();
    let number = text.strip_suffix('%').unwrap_or(text).trim_end().parse();
    let number = number.ok().filter(|n: &f64| n.is_finite() && *n >= 0.0);
    number.ok_or("expected a percentage of 0 or more, such as 5 or 2.5%")
}

pub fn run(args: Args) -> ExitCode {
    compare_files(&args).unwrap_or_else(|error| {
        errors::note(format_args!("{error:#}"));
        TROUBLE.into()
    })
}

fn compare_files(args: &Args) -> Result<ExitCode> {
    let inputs = [&args.before, &args.after].map(|file| Input::new(file, &args.perf_event));
    let mut options = Options::default();
    for (side, input) in inputs.iter().enumerate() {
        input.make_rereadable()?;
        options.selections[side] = args.selection.selection(input)?;
    }
    let rows = match args.top {
        Some(0) => usize::MAX,
        Some(rows) => rows,
        None if args.json => options.top,
        None => TERMINAL_ROWS,
    };
    // A table says how many of the rows that it leaves out have changed.
    options.top = if args.json { rows } else { usize::MAX };
    (options.search, options.per_second) = (args.search.paths()?, args.per_second);

    let diff = compare(|side| inputs[side].open(), &options)?;
    for (selected, input) in diff.selections.iter().zip(&inputs) {
        selection::check(selected.as_ref(), input)?;
    }
    diff.warnings.iter().for_each(errors::warn);
    let out = BufWriter::new(io::stdout().lock());
    let printed = match args.json {
        true => json::pretty(out, &diff),
        false => text::print(out, &diff, [&args.before, &args.after], rows),
    };
    // `ibs diff --fail-above 5 | head` must still give its verdict.
    printed.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })?;
    (args.fail_above).map_or(Ok(ExitCode::SUCCESS), |limit| check_limit(&diff, limit))
}

fn check_limit(diff: &Diff, limit: f64) -> Result<ExitCode> {
    let latency @ Delta { before, after, .. } = diff.totals.latency;
    // Otherwise a job that records with -e cpu-clock would pass for ever.
    ensure!(
        before + after > 0.0,
        "--fail-above needs load latencies, and neither trace has any"
    );
    if after - before <= before * limit / 100.0 {
        return Ok(ExitCode::SUCCESS);
    }
    let rise = match latency.percent {
        Some(percent) => format!("by {percent:.1}%"),
        None => "from nothing".into(),
    };
    errors::note(format_args!(
        "load latency rose {rise}, which is more than {limit}%"
    ));
    if latency.verdict == Verdict::Noise {
        errors::warn(
            "that is within sampling noise; record for longer, or with a shorter --period",
        );
    }
    Ok(ROSE.into())
}
