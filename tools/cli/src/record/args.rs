// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options of `ibs record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use ibs_record::{BackendChoice, Control, Delay, Options, SampleEvent};

use super::call_graph;
use super::filters::Filters;
use super::targets::Targets;
use super::values::{self, event};
use crate::number;

#[derive(clap::Args)]
pub struct Args {
    /// The trace to write, or - for standard output; an earlier one is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "ibs.data")]
    output: PathBuf,

    /// Compress the trace with zstd, to about a fifth [default: only with --call-graph dwarf]
    #[arg(short = 'z', long, overrides_with = "no_compress")]
    compress: bool,

    /// Do not compress the trace
    #[arg(long)]
    no_compress: bool,

    /// What takes the samples: the ibs module, perf_event_open, or whichever works and costs less
    #[arg(long, value_name = "auto|driver|perf", default_value = "auto", value_parser = values::backend)]
    backend: BackendChoice,

    /// Sample every task, for as long as COMMAND runs or until Ctrl-C
    #[arg(short, long, group = "scope")]
    all_cpus: bool,

    #[command(flatten)]
    targets: Targets,

    /// What to sample: op, fetch, loads, stores, rHEX for a raw PEBS event, or cpu-clock for a
    /// timer that any machine has [default: op on AMD, loads,stores on Intel]
    #[arg(short, long = "event", value_name = "EVENTS", value_delimiter = ',', value_parser = event)]
    events: Vec<SampleEvent>,

    /// Ops, fetches, events or nanoseconds between samples, such as 64k [default: to suit the number of CPUs]
    #[arg(short = 'c', long, value_name = "N", value_parser = number::parse::<u64>)]
    period: Option<u64>,

    /// Keep adjusting the period, for about so many samples in each second that a thread runs
    #[arg(short = 'F', long = "freq", alias = "frequency", value_name = "HZ", value_parser = number::parse::<u32>)]
    #[arg(conflicts_with_all = ["period", "fetch_period"])]
    frequency: Option<u32>,

    /// Fetches between samples, where that should differ from --period
    #[arg(long, value_name = "N", value_parser = number::parse::<u64>)]
    fetch_period: Option<u64>,

    /// Measure the op period in cycles, not ops
    #[arg(long)]
    cycles: bool,

    /// Add a random number, ANDed with MASK, to each period
    #[arg(long, value_name = "MASK", value_parser = number::parse::<u32>)]
    random_mask: Option<u32>,

    #[command(flatten)]
    call_graph: call_graph::Args,

    /// Track the allocations of COMMAND, so that the report can name the block behind each sample
    #[arg(long)]
    heap: bool,

    /// Also count core events, such as cycles,instructions:u
    #[arg(long = "count", value_name = "EVENTS", value_delimiter = ',')]
    counts: Vec<String>,

    /// The size of each CPU's ring buffer [default: 1M, or less with over 128 CPUs]
    #[arg(short = 'm', long, value_name = "BYTES", value_parser = values::buffer_size)]
    buffer: Option<usize>,

    /// Make a sampled thread wait if the recorder falls behind, so that nothing is lost
    #[arg(long)]
    lossless: bool,

    /// Record for so long, such as 10, 500ms or 5m; a COMMAND that takes longer runs on
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,

    /// Start sampling after so many milliseconds; with -1, when COMMAND or --control says so
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true, value_parser = values::delay)]
    delay: Option<Delay>,

    /// Take the commands enable, disable, stop and ping from fifo:COMMANDS[,ACKS] or fd:N[,N]
    #[arg(long, value_name = "CHANNEL", value_parser = values::control)]
    control: Option<Control>,

    /// Accepted for older scripts, and without effect: the driver reports the mappings
    #[arg(long, hide = true, ignore_case = true, value_parser = ["auto", "perf", "ptrace", "proc"])]
    mappings: Option<String>,

    /// End with COMMAND, even if processes that it started are still running
    #[arg(long)]
    leave_orphans: bool,

    /// The program to run, with its arguments
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    #[command(flatten, next_help_heading = "Filters")]
    filters: Filters,

    /// Do not use the CPU's own filters, so that the report can estimate totals
    #[arg(long, help_heading = "Filters")]
    software_filters: bool,
}

impl From<Args> for Options {
    fn from(args: Args) -> Self {
        let mut options = Self::default();
        // -C alone implies -a.
        let all_cpus = args.all_cpus || args.command.is_empty() && args.targets.cpus.is_some();
        args.targets.apply(&mut options, all_cpus);
        options.output = args.output;
        if options.output.as_os_str() == "-" {
            options.output = "standard output".into();
            options.output_fd = Some(libc::STDOUT_FILENO);
        }
        options.compress = (args.compress || args.no_compress).then_some(args.compress);
        options.backend = args.backend;
        options.command = args.command;
        options.events = args.events;
        options.period = args.period;
        options.frequency = args.frequency;
        options.fetch_period = args.fetch_period;
        options.cycles = args.cycles;
        options.random_mask = args.random_mask;
        options.call_graph = args.call_graph.into();
        options.heap = args.heap;
        options.counters = args.counts;
        options.buffer_size = args.buffer;
        options.lossless = args.lossless;
        options.duration = args.duration;
        options.delay = args.delay.unwrap_or_default();
        options.control = args.control;
        options.leave_orphans = args.leave_orphans;
        options.filters = args.filters.into();
        options.filters.software_only = args.software_filters;
        options
    }
}
