// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns a trace into a [`Report`]. `docs/report.md` says what each figure means.
//!
//! ```no_run
//! use ibs_trace::Reader;
//!
//! let open = || Reader::open("ibs.data", &Default::default());
//! let report = ibs_analysis::analyse(&mut open()?, open, &Default::default())?;
//! for function in &report.functions {
//!     println!("{} {:?}", function.counts.samples, function.name);
//! }
//! # Ok::<(), ibs_trace::Error>(())
//! ```
//!
//! Memory grows with the distinct addresses and mappings in a trace, not with its samples. To
//! that end the trace is read three times: for its events, for totals, and for the details of
//! the rows that came out on top.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod code;
mod counts;
mod data;
mod heat;
mod latency;
mod passes;
mod rank;
mod recording;
mod sharing;
mod spaces;
mod symbols;

use serde::{Serialize, Serializer};
use std::fmt;
use std::path::PathBuf;

pub use code::{Function, Line};
pub use counts::{Counts, Level, Ratio, Traffic};
pub use data::{Area, Page, Process, Variable};
pub use heat::{Band, HeatMap};
pub use latency::{Bucket, Latency};
pub use passes::analyse;
pub use recording::{Accounts, Counter, Recording, Sampler};
pub use sharing::{Access, ContendedLine, Sharing};
pub use symbols::{kernel_symbols, Frame, Location, Object, Status};

/// How much to report, and where to look for symbols.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Rows by each ranking. A table with two rankings can have twice as many.
    pub top: usize,
    /// The folder under which the traced machine's files are found.
    pub symfs: Option<PathBuf>,
    /// Folders with a `.build-id` tree of debug files, beside `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            top: 100,
            symfs: None,
            debug_dirs: Vec::new(),
        }
    }
}

/// What a trace shows. Its serialised form is the output of `ibs report --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this shape: 1. New members do not change it.
    pub version: u32,
    /// What was sampled, and how.
    pub recording: Recording,
    /// What was amiss with the file.
    pub warnings: Vec<String>,
    /// The binaries that samples fell in, the busiest first.
    pub objects: Vec<Object>,
    /// The sum of all op or PEBS samples.
    pub totals: Counts,
    /// Functions by samples, then the slowest of the rest.
    pub functions: Vec<Function>,
    /// Source lines by the cycles of their loads, then the busiest of the rest.
    pub lines: Vec<Line>,
    /// Source lines by the page walks and refill cycles of their data.
    pub tlb_lines: Vec<Line>,
    /// Source lines by mispredicted branches.
    pub branches: Vec<Line>,
    /// Loads by where they found their data, the nearest first.
    pub levels: Vec<Level>,
    /// The sum of all accesses that have a data address.
    pub traffic: Traffic,
    /// Variables by accesses, then the slowest of the rest.
    pub variables: Vec<Variable>,
    /// Mappings, likewise.
    pub mappings: Vec<Area>,
    /// Pages, likewise.
    pub pages: Vec<Page>,
    /// Cache lines by how often they moved between threads.
    pub contended_lines: Vec<ContendedLine>,
    /// Accesses to the busiest mappings, by address and time.
    pub heat_map: Option<HeatMap>,
    /// The sum of all fetch samples.
    pub fetch_totals: Counts,
    /// The latencies of all fetch samples.
    pub fetch_latency: Option<Latency>,
    /// Functions by the cycles of their fetches, then the costliest of the rest in the TLB.
    pub fetch_functions: Vec<Function>,
}

/// An address. It is serialised as hexadecimal text, as many readers of JSON keep only 53 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
