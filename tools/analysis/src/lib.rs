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
//! samples. The events are read first, and then the samples, once and on every core. What the
//! tables of data need of each access is kept in a temporary file until the totals are known.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod activity;
mod advice;
mod allocations;
mod annotate;
mod breakdown;
mod code;
mod context;
mod counts;
mod data;
mod details;
pub mod diff;
mod estimates;
mod fields;
mod heap;
mod heat;
mod hot_pages;
mod latency;
mod levels;
mod lines;
pub mod live;
mod mem_op;
mod naming;
mod objects;
mod op_log;
mod options;
mod own_code;
mod passes;
mod pipeline;
mod progress;
mod rank;
mod recording;
mod report;
mod scan;
mod seen;
mod selection;
mod settings;
mod sharing;
mod short_names;
mod stacks;
mod sums;
mod tally;
mod threads;
mod timeline;
mod typing;
mod unmeasured;
mod variables;

pub use activity::Activity;
pub use advice::{Advice, Change, Memory};
pub use allocations::Allocation;
pub use annotate::{
    Annotate, AnnotateOptions, Annotation, Annotations, FieldAccesses, Instruction, LevelLoads,
    Source, SourceSearch, SourceStatus, VariableAccesses,
};
pub use code::{Function, Line};
pub use counts::{Counts, Ratio, Traffic};
pub use data::{Area, Page, Process};
pub use fields::{Field, Layout, Member, Usage};
pub use heap::AllocationSite;
pub use heat::{Band, HeatMap};
pub use hot_pages::{Heat, HotPage, HotPages};
pub use ibs_symbols::{
    Address, FieldInfo, Frame, Location, MemberInfo, Object, SearchPaths, Status, Syntax, Target,
    Truncation, Unnamed, UnnamedPart,
};
pub use ibs_trace::{GapCause, GapTotal};
pub use latency::{Bucket, Latency};
pub use levels::Level;
pub use naming::{Namer, SampleNames, TextId, TraceEvents};
pub use options::Options;
pub use own_code::fold_library_frames;
pub use passes::{analyse, call_tree};
pub use recording::{Counter, Recording, Sampler, Stats};
pub use report::Report;
pub use selection::{Selected, SelectedSamples, Selection, Selector};
pub use sharing::{Access, ContendedLine, HeapObject, Sharing};
pub use short_names::{is_called, short_name, without_arguments, without_namespaces};
pub use stacks::{
    Call, CallFigures, CallGraph, CallNode, CallTree, FunctionName, Weight, Weights,
    MAX_CALL_TREE_NODES, TRUNCATED,
};
pub use threads::{Cpu, Node, Thread};
pub use timeline::{Phase, PhaseFunction, Slice, Timeline};
pub use variables::Variable;
