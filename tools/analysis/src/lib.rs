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
//! Memory grows with the distinct addresses, mappings and stacks in a trace, not with its
//! samples. To that end the trace is read three times: for its events, for totals, and for the
//! details of the rows that came out on top.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod advice;
mod code;
mod counts;
mod data;
mod fields;
mod heap;
mod heat;
mod hot_pages;
mod latency;
mod own_code;
mod passes;
mod rank;
mod recording;
mod report;
mod selection;
mod settings;
mod sharing;
mod short_names;
mod stacks;
mod typing;
mod unmeasured;

pub use advice::{Advice, Change, Memory};
pub use code::{Function, Line};
pub use counts::{Counts, Level, Ratio, Traffic};
pub use data::{Area, Page, Process, Variable};
pub use fields::{Field, Layout, Member, Usage};
pub use heap::{Allocation, AllocationSite};
pub use heat::{Band, HeatMap};
pub use hot_pages::{Heat, HotPage, HotPages};
pub use ibs_symbols::{
    Address, FieldInfo, Frame, Location, MemberInfo, Object, SearchPaths, Status, Truncation,
    Unnamed, UnnamedPart,
};
pub use ibs_trace::{GapCause, GapTotal};
pub use latency::{Bucket, Latency};
pub use own_code::fold_library_frames;
pub use passes::{analyse, call_tree, Options};
pub use recording::{Counter, Recording, Sampler, Stats};
pub use report::Report;
pub use selection::{Selected, SelectedSamples, Selection, Selector};
pub use sharing::{Access, ContendedLine, HeapObject, Sharing};
pub use short_names::{is_called, short_name, without_arguments};
pub use stacks::{
    Call, CallFigures, CallGraph, CallNode, CallTree, FunctionName, Weight, Weights,
    MAX_CALL_TREE_NODES, TRUNCATED,
};
