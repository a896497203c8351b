// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options of `ibs record`.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use clap::ValueHint;
use ibs_client::{Kinds, Sources};

use super::mappings::Method;
use crate::cpus::CpuList;
use crate::number;

#[derive(clap::Args)]
pub struct Args {
    /// The trace to write; an earlier one is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "ibs.data")]
    pub output: PathBuf,

    /// Sample every task, for as long as COMMAND runs or until Ctrl-C
    #[arg(short, long, conflicts_with = "pid")]
    pub all_cpus: bool,

    /// Sample this process and its descendants
    #[arg(short, long, value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: Option<i32>,

    /// Sample only on these CPUs, such as 0-3,8
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = CpuList::parse)]
    pub cpus: Option<CpuList>,

    /// What to sample: op, fetch, loads, stores, or rHEX for a raw PEBS event [default: op on AMD,
    /// loads on Intel]
    #[arg(short, long = "event", value_name = "EVENTS", value_delimiter = ',', value_parser = Event::parse)]
    pub events: Vec<Event>,

    /// Ops, fetches or events between samples, such as 64k [default: the driver's]
    #[arg(short = 'c', long, value_name = "N", value_parser = number::parse::<u64>)]
    pub period: Option<u64>,

    /// Fetches between samples, where that should differ from --period
    #[arg(long, value_name = "N", value_parser = number::parse::<u64>)]
    pub fetch_period: Option<u64>,

    /// Measure the op period in cycles, not ops
    #[arg(long)]
    pub cycles: bool,

    /// Add a random number, ANDed with MASK, to each period
    #[arg(long, value_name = "MASK", value_parser = number::parse::<u32>)]
    pub random_mask: Option<u32>,

    /// Also count core events, such as cycles,instructions:u
    #[arg(long = "count", value_name = "EVENTS", value_delimiter = ',')]
    pub counts: Vec<String>,

    /// The size of each CPU's ring
    #[arg(short = 'm', long, value_name = "BYTES", default_value = "1M", value_parser = number::parse::<usize>)]
    pub buffer: usize,

    /// How to learn what is mapped where
    #[arg(
        long,
        value_name = "METHOD",
        default_value = "auto",
        ignore_case = true
    )]
    pub mappings: Method,

    /// End with COMMAND, even if processes that it started are still running
    #[arg(long)]
    pub leave_orphans: bool,

    /// The program to run, with its arguments
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,

    #[command(flatten, next_help_heading = "Filters")]
    pub filters: Filters,
}

#[derive(clap::Args)]
pub struct Filters {
    /// Keep user-mode code
    #[arg(long, alias = "all-user", conflicts_with = "kernel")]
    pub user: bool,

    /// Keep kernel code
    #[arg(long, alias = "all-kernel")]
    pub kernel: bool,

    /// Drop the idle task
    #[arg(long)]
    pub no_idle: bool,

    /// Keep ops of these kinds: load, store, branch, locked, streaming-store
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',', value_parser = flag::<Kinds>)]
    pub kinds: Vec<Kinds>,

    /// Keep what missed the first-level cache
    #[arg(long)]
    pub miss: bool,

    /// Keep what missed L3
    #[arg(long)]
    pub l3_miss: bool,

    /// Keep loads served by: l1, l2, l3, peer-cache, remote-cache, local-dram, remote-dram,
    /// persistent, cxl, io, other
    #[arg(long = "source", value_name = "SOURCES", value_delimiter = ',', value_parser = flag::<Sources>)]
    pub sources: Vec<Sources>,

    /// Keep loads and fetches that took at least so many cycles
    #[arg(long, alias = "ldlat", value_name = "CYCLES", value_parser = number::parse::<u32>)]
    pub min_latency: Option<u32>,

    /// Keep instructions in START-END or START+LENGTH
    #[arg(long, value_name = "RANGE", value_parser = address_range)]
    pub code: Option<Range<u64>>,

    /// Keep accesses to data in START-END or START+LENGTH
    #[arg(long, value_name = "RANGE", value_parser = address_range)]
    pub data: Option<Range<u64>>,

    /// Filter in the driver alone, so that every sample is counted
    #[arg(long)]
    pub software_filters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Op,
    Fetch,
    Loads,
    Stores,
    Raw(u64),
}

impl Event {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(
            match text
                .trim()
                .trim_end_matches('/')
                .to_ascii_lowercase()
                .as_str()
            {
                "op" | "ibs_op" => Self::Op,
                "fetch" | "ibs_fetch" => Self::Fetch,
                "loads" | "load" | "mem-loads" => Self::Loads,
                "stores" | "store" | "mem-stores" => Self::Stores,
                other => Self::Raw(
                    ibs_client::counters::raw_event(other)
                        .ok_or("expected op, fetch, loads, stores or rHEX")?,
                ),
            },
        )
    }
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
        assert_eq!(Event::parse("IBS_OP//"), Ok(Event::Op));
        assert_eq!(Event::parse("r81D0"), Ok(Event::Raw(0x81d0)));
        assert!(Event::parse("81d0").is_err());
    }
}
