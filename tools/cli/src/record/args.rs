// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options of `ibs record`.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use clap::ValueHint;
use ibs_client::{Kinds, Sources};
use ibs_record::{CpuList, MmapMethod, Options, SampleEvent, Scope};

use crate::number;

#[derive(clap::Args)]
pub struct Args {
    /// The trace to write; an earlier one is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "ibs.data")]
    output: PathBuf,

    /// Sample every task, for as long as COMMAND runs or until Ctrl-C
    #[arg(short, long, conflicts_with = "pid")]
    all_cpus: bool,

    /// Sample this process and its descendants
    #[arg(short, long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,

    /// Sample only on these CPUs, such as 0-3,8
    #[arg(short = 'C', long = "cpu", value_name = "CPUS")]
    cpus: Option<CpuList>,

    /// What to sample: op, fetch, loads, stores, or rHEX for a raw PEBS event [default: op on AMD,
    /// loads on Intel]
    #[arg(short, long = "event", value_name = "EVENTS", value_delimiter = ',', value_parser = event)]
    events: Vec<SampleEvent>,

    /// Ops, fetches or events between samples, such as 64k [default: the driver's]
    #[arg(short = 'c', long, value_name = "N", value_parser = number::parse::<u64>)]
    period: Option<u64>,

    /// Fetches between samples, where that should differ from --period
    #[arg(long, value_name = "N", value_parser = number::parse::<u64>)]
    fetch_period: Option<u64>,

    /// Measure the op period in cycles, not ops
    #[arg(long)]
    cycles: bool,

    /// Add a random number, ANDed with MASK, to each period
    #[arg(long, value_name = "MASK", value_parser = number::parse::<u32>)]
    random_mask: Option<u32>,

    /// Also count core events, such as cycles,instructions:u
    #[arg(long = "count", value_name = "EVENTS", value_delimiter = ',')]
    counts: Vec<String>,

    /// The size of each CPU's ring buffer
    #[arg(short = 'm', long, value_name = "BYTES", default_value = "1M", value_parser = number::parse::<usize>)]
    buffer: usize,

    /// How to learn which file is mapped at which address, for symbols
    #[arg(
        long,
        value_name = "METHOD",
        default_value = "auto",
        ignore_case = true
    )]
    mappings: Method,

    /// End with COMMAND, even if processes that it started are still running
    #[arg(long)]
    leave_orphans: bool,

    /// The program to run, with its arguments
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    #[command(flatten, next_help_heading = "Filters")]
    filters: Filters,
}

#[derive(clap::Args)]
struct Filters {
    /// Keep only user-mode code
    #[arg(long, alias = "all-user", conflicts_with = "kernel")]
    user: bool,

    /// Keep only kernel code
    #[arg(long, alias = "all-kernel")]
    kernel: bool,

    /// Drop the idle task's samples
    #[arg(long)]
    no_idle: bool,

    /// Keep only ops of these kinds: load, store, branch, locked, streaming-store
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',', value_parser = flag::<Kinds>)]
    kinds: Vec<Kinds>,

    /// Keep only what missed the first-level cache
    #[arg(long)]
    miss: bool,

    /// Keep only what missed L3
    #[arg(long)]
    l3_miss: bool,

    /// Keep only loads served by: l1, l2, l3, peer-cache, remote-cache, local-dram, remote-dram,
    /// persistent, cxl, io, other
    #[arg(long = "source", value_name = "SOURCES", value_delimiter = ',', value_parser = flag::<Sources>)]
    sources: Vec<Sources>,

    /// Keep only loads and fetches that took at least so many cycles
    #[arg(long, alias = "ldlat", value_name = "CYCLES", value_parser = number::parse::<u32>)]
    min_latency: Option<u32>,

    /// Keep only instructions in START-END or START+LENGTH
    #[arg(long, value_name = "RANGE", value_parser = address_range)]
    code: Option<Range<u64>>,

    /// Keep only accesses to data in START-END or START+LENGTH
    #[arg(long, value_name = "RANGE", value_parser = address_range)]
    data: Option<Range<u64>>,

    /// Do not use the CPU's own filters, so that the report can estimate totals
    #[arg(long)]
    software_filters: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// Use perf if it is allowed; otherwise ptrace for a command, and proc for -p and -a
    Auto,
    /// Have perf report each mmap, fork and exec
    Perf,
    /// Read /proc/PID/maps, and stop the program for that before it unmaps, execs or exits
    Ptrace,
    /// Only read /proc/PID/maps, which can miss a process or library that lasts under 10 ms
    Proc,
}

impl From<Args> for Options {
    fn from(args: Args) -> Self {
        let mut options = Self::default();
        options.scope = match args.pid {
            Some(pid) => Scope::Process(pid),
            // -C alone implies -a.
            None if args.all_cpus || args.command.is_empty() && args.cpus.is_some() => {
                Scope::System
            }
            None => Scope::Command,
        };
        options.output = args.output;
        options.command = args.command;
        options.cpus = args.cpus;
        options.events = args.events;
        options.period = args.period;
        options.fetch_period = args.fetch_period;
        options.cycles = args.cycles;
        options.random_mask = args.random_mask;
        options.counters = args.counts;
        options.buffer_size = args.buffer;
        options.mmap_method = match args.mappings {
            Method::Auto => MmapMethod::Auto,
            Method::Perf => MmapMethod::Perf,
            Method::Ptrace => MmapMethod::Ptrace,
            Method::Proc => MmapMethod::Proc,
        };
        options.leave_orphans = args.leave_orphans;
        options.filters = args.filters.into();
        options
    }
}

impl From<Filters> for ibs_record::Filters {
    fn from(args: Filters) -> Self {
        let mut filters = Self::default();
        filters.user = args.user;
        filters.kernel = args.kernel;
        filters.no_idle = args.no_idle;
        filters.kinds = args.kinds.into_iter().collect();
        filters.miss = args.miss;
        filters.l3_miss = args.l3_miss;
        filters.sources = args.sources.into_iter().collect();
        filters.min_latency = args.min_latency;
        filters.code = args.code;
        filters.data = args.data;
        filters.software_only = args.software_filters;
        filters
    }
}

fn event(text: &str) -> Result<SampleEvent, String> {
    let name = text.trim().trim_end_matches('/').to_ascii_lowercase();
    Ok(match name.as_str() {
        "op" | "ibs_op" => SampleEvent::Op,
        "fetch" | "ibs_fetch" => SampleEvent::Fetch,
        "loads" | "load" | "mem-loads" => SampleEvent::Loads,
        "stores" | "store" | "mem-stores" => SampleEvent::Stores,
        other => SampleEvent::Raw(
            ibs_client::counters::raw_event(other)
                .ok_or("expected op, fetch, loads, stores or rHEX")?,
        ),
    })
}

/// The spelling of flags in options.
pub fn flag_names<F: bitflags::Flags>(flags: F) -> String {
    let names = flags
        .iter_names()
        .map(|(name, _)| name.to_ascii_lowercase().replace('_', "-"));
    names.collect::<Vec<_>>().join(", ")
}

fn flag<F: bitflags::Flags>(text: &str) -> Result<F, String> {
    F::from_name(&text.trim().to_ascii_uppercase().replace('-', "_"))
        .ok_or_else(|| format!("choose from {}", flag_names(F::all())))
}

fn address_range(text: &str) -> Result<Range<u64>, String> {
    // /proc/PID/maps leaves out the 0x, and 00401000 must not be taken for a decimal number.
    let address = |text: &str| match text.trim() {
        text if text == "0" || text.to_ascii_lowercase().starts_with("0x") => {
            number::parse::<u64>(text)
        }
        text => Err(format!(
            "write an address in hexadecimal with its prefix, as 0x{text}"
        )),
    };
    let (start, end) = if let Some((start, length)) = text.split_once('+') {
        let start = address(start)?;
        (
            start,
            start
                .checked_add(number::parse(length)?)
                .ok_or("it ends beyond 64 bits")?,
        )
    } else {
        let ends = text.split_once("..").or_else(|| text.split_once('-'));
        let (start, end) =
            ends.ok_or("expected START-END or START+LENGTH, such as 0x400000+64k")?;
        (address(start)?, address(end)?)
    };
    (start < end)
        .then_some(start..end)
        .ok_or("the range is empty".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_several_spellings() {
        for text in [
            "0x1000-0x2000",
            "0X1000..0x2000",
            "0x1000+4k",
            " 0x1000 + 4096 ",
            "0x1000 - 0x2000",
        ] {
            assert_eq!(address_range(text), Ok(0x1000..0x2000), "{text}");
        }
        assert!(address_range("00401000-00402000")
            .unwrap_err()
            .contains("0x00401000"));
        for text in [
            "0x1000",
            "0x2000-0x1000",
            "0+0",
            "0xffffffffffffffff+2",
            "-",
            "",
        ] {
            assert!(address_range(text).is_err(), "{text}");
        }
    }

    #[test]
    fn names_may_have_either_case_and_either_dash() {
        assert_eq!(flag(" Local_DRAM"), Ok(Sources::LOCAL_DRAM));
        assert_eq!(flag("streaming-store"), Ok(Kinds::STREAMING_STORE));
        assert!(flag::<Kinds>("lod")
            .unwrap_err()
            .contains("load, store, branch"));
        assert_eq!(event("IBS_OP//"), Ok(SampleEvent::Op));
        assert_eq!(event("r81D0"), Ok(SampleEvent::Raw(0x81d0)));
        assert!(event("81d0").is_err());
    }
}
