// SPDX-License-Identifier: MIT OR GPL-2.0

//! The filters on what a sample says. A recording can apply them, and so can its readers.

use std::ops::Range;

use ibs_client::{Kinds, Sources};

use super::values::{address_range, flag};
use crate::number;

#[derive(clap::Args, Clone, Default)]
pub struct Filters {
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
        filters
    }
}
