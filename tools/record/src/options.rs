// SPDX-License-Identifier: MIT OR GPL-2.0

//! What to record, and how.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use ibs_client::{Kinds, Sources};

use crate::cpus::CpuList;

/// The settings of a recording. Start from `default()`, and assign to the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The file or named pipe to write. An earlier file is renamed to end in `.old`.
    pub output: PathBuf,
    /// The program to run, with its arguments. Recording ends when it does. Without one,
    /// recording ends with the process of [`Scope::Process`], or on SIGINT or SIGTERM.
    pub command: Vec<OsString>,
    /// Whose samples are kept.
    pub scope: Scope,
    /// The CPUs to sample on; `None` for all that are online.
    pub cpus: Option<CpuList>,
    /// What to sample. If empty: ops on AMD, and loads on Intel.
    pub events: Vec<SampleEvent>,
    /// Ops, fetches or events between samples; `None` for the driver's default.
    pub period: Option<u64>,
    /// Fetches between samples, where that should differ from `period`.
    pub fetch_period: Option<u64>,
    /// The op period is in cycles, not ops.
    pub cycles: bool,
    /// A random number, ANDed with this, is added to each IBS period.
    pub random_mask: Option<u32>,
    /// Core events to count as well, as [`ibs_client::counters::Event::parse`] reads them.
    pub counters: Vec<String>,
    /// The size of each device's ring, in bytes.
    pub buffer_size: usize,
    /// How to learn each process's mappings.
    pub mmap_method: MmapMethod,
    /// End with the command, even if processes that it started are still running.
    pub leave_orphans: bool,
    /// Which samples the driver keeps.
    pub filters: Filters,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            output: "ibs.data".into(),
            command: Vec::new(),
            scope: Scope::default(),
            cpus: None,
            events: Vec::new(),
            period: None,
            fetch_period: None,
            cycles: false,
            random_mask: None,
            counters: Vec::new(),
            buffer_size: 1 << 20,
            mmap_method: MmapMethod::default(),
            leave_orphans: false,
            filters: Filters::default(),
        }
    }
}

/// Whose samples are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Those of the command, and of all that it starts.
    #[default]
    Command,
    /// Those of a running process and its descendants. A command only sets how long to record.
    Process(i32),
    /// Those of every task.
    System,
}

/// Something to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SampleEvent {
    /// AMD: ops of every kind.
    Op,
    /// AMD: instruction fetches.
    Fetch,
    /// Loads, on either vendor's CPUs.
    Loads,
    /// Stores, on either vendor's CPUs.
    Stores,
    /// Intel: a PEBS event, as perf's raw `config`.
    Raw(u64),
}

/// How the recorder learns which file is mapped at which address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MmapMethod {
    /// `Perf` if that is allowed. Otherwise `Ptrace` for a command, and `Proc` for anything else.
    #[default]
    Auto,
    /// Read the `PERF_RECORD_MMAP2` records of a dummy perf event.
    Perf,
    /// Scan `/proc/PID/maps`, and stop a thread for a scan before it unmaps, execs or exits.
    Ptrace,
    /// Only scan `/proc/PID/maps`, which can miss what lasts under 10 ms.
    Proc,
}

/// Tests that a sample must all pass. The default passes everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filters {
    /// Keep only user-mode code.
    pub user: bool,
    /// Keep only kernel code.
    pub kernel: bool,
    /// Drop the idle task's samples.
    pub no_idle: bool,
    /// Unless empty, keep only ops of these kinds.
    pub kinds: Kinds,
    /// Keep only what missed the first-level cache.
    pub miss: bool,
    /// Keep only what missed L3.
    pub l3_miss: bool,
    /// Unless empty, keep only loads whose data came from one of these.
    pub sources: Sources,
    /// Keep only loads and fetches that took at least so many cycles.
    pub min_latency: Option<u32>,
    /// Keep only instructions at these addresses.
    pub code: Option<Range<u64>>,
    /// Keep only accesses to these addresses.
    pub data: Option<Range<u64>>,
    /// Do not use the hardware's filters, which drop samples without counting them.
    pub software_only: bool,
}
