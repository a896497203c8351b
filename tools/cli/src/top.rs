// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs top`: a live view of the hot functions, data and cache lines.
//!
//! The main thread records and takes the signals. A second moves the samples into a window, a third
//! analyses that window, and a fourth draws the result and reads keys.

mod analyst;
mod held;
mod screen;
mod terminal;
mod watch;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{ensure, Result};
use clap::ValueHint;
use ibs_record::{BackendChoice, Options, SampleEvent};

use crate::record::filters::Filters;
use crate::record::targets::Targets;
use crate::record::values;
use crate::search::Search;
use crate::selection::NameArgs;
use crate::{number, record};
use held::Held;
use screen::Sort;
use watch::Settings;

/// The recorder passes samples on this often.
const LEAST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
// As in `perf top`, -d is the delay.
#[command(mut_arg("objects", |arg| arg.short(None)))]
pub struct Args {
    /// Watch every task, even with a COMMAND; this is the default without one
    #[arg(short, long, group = "scope")]
    all_cpus: bool,

    #[command(flatten)]
    targets: Targets,

    /// What to sample, as for `ibs record` [default: op on AMD, loads,stores on Intel]
    #[arg(short, long = "event", value_name = "EVENTS", value_delimiter = ',', value_parser = values::event)]
    events: Vec<SampleEvent>,

    /// Ops, events or nanoseconds between samples, such as 64k [default: to suit the number of CPUs]
    #[arg(short = 'c', long, value_name = "N", value_parser = number::parse::<u64>)]
    period: Option<u64>,

    /// Keep adjusting the period, for about so many samples in each second that a thread runs
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = number::parse::<u32>)]
    #[arg(conflicts_with = "period")]
    frequency: Option<u32>,

    /// What takes the samples: the ibs module, perf_event_open, or whichever works and costs less
    #[arg(long, value_name = "auto|driver|perf", default_value = "auto", value_parser = values::backend)]
    backend: BackendChoice,

    /// The time between refreshes, such as 1 or 500ms
    #[arg(
        short = 'd',
        long = "delay",
        short_alias = 'I',
        alias = "interval",
        value_name = "TIME"
    )]
    #[arg(default_value = "2", value_parser = values::duration)]
    interval: Duration,

    /// How far back the view reaches [default: 10, or --delay if that is longer]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    window: Option<Duration>,

    /// End after so long [default: with COMMAND or the processes, or on q or Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,

    /// What ranks functions and data
    #[arg(short, long, default_value = "samples", ignore_case = true)]
    sort: Sort,

    /// Print one view after another, as when the output is not a terminal
    #[arg(long, short_alias = 'b')]
    stdio: bool,

    /// The rows of each printed table, up to 500
    #[arg(
        short = 'n',
        long,
        short_alias = 'E',
        alias = "entries",
        value_name = "N"
    )]
    #[arg(default_value = "10", value_parser = clap::value_parser!(u16).range(1..=500))]
    top: u16,

    #[command(flatten)]
    search: Search,

    /// A program to run and watch, with its arguments
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    #[command(flatten, next_help_heading = "Filters")]
    filters: Filters,

    #[command(flatten)]
    names: NameArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.interval >= LEAST_INTERVAL,
        "--delay must be at least 100ms"
    );
    let mixes_engines = args.events.iter().any(|event| *event != args.events[0])
        && !(args.events.iter()).all(|e| matches!(e, SampleEvent::Loads | SampleEvent::Stores));
    ensure!(!mixes_engines, "the view has one event, or loads,stores");
    let is_capable =
        std::env::var_os("TERM").is_some_and(|name| !name.is_empty() && name != "dumb");
    let settings = Settings {
        interval: args.interval,
        window: (args.window).unwrap_or(args.interval.max(Duration::from_secs(10))),
        sort: args.sort,
        rows: args.top.into(),
        is_full_screen: !args.stdio && is_capable && io::stdout().is_terminal(),
        search: args.search.paths()?,
        selection: args.names.selection(),
    };

    let mut options = Options::default();
    let all_cpus = args.all_cpus || args.command.is_empty();
    args.targets.apply(&mut options, all_cpus);
    (options.command, options.events) = (args.command, args.events);
    (options.period, options.frequency) = (args.period, args.frequency);
    (options.backend, options.duration) = (args.backend, args.duration);
    (options.filters, options.leave_orphans) = (args.filters.into(), true);

    let held = settings.is_full_screen.then(Held::new).transpose()?;
    record::stream(&options, |reader| {
        watch::run(reader, &settings, held.as_ref())
    })
}
