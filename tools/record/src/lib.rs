// SPDX-License-Identifier: MIT OR GPL-2.0

//! Records a command, running tasks, a cgroup or the whole machine into a trace. This is
//! `ibs record` without its command line; `docs/recording.md` describes the behaviour.
//!
//! ```no_run
//! use ibs_record::{Options, SampleEvent};
//!
//! let mut options = Options::default();
//! options.command = vec!["./program".into()];
//! options.events = vec![SampleEvent::Loads];
//! options.filters.miss = true;
//!
//! let summary = ibs_record::record(&options, |warning| eprintln!("{warning}"))?;
//! println!("{} samples, {} lost", summary.samples, summary.stats.lost);
//! # Ok::<(), ibs_record::Error>(())
//! ```
//!
//! [`record`] takes over the children and signals of the process that calls it, so give it a
//! process of its own. To sample from inside a larger program, use `ibs-client`.

#![warn(missing_docs)]

mod backend;
mod choice;
mod clock;
mod command;
mod control;
mod cpus;
mod defaults;
mod destination;
mod driver;
mod error;
mod frequency;
mod gaps;
mod heap;
mod hotplug;
mod job;
mod kallsyms;
mod kernel;
mod machine;
mod names;
mod options;
mod os;
mod output;
mod perf;
mod perf_error;
mod plan;
pub mod procfs;
mod recorder;
mod session;
mod setup;
mod stack_sizes;
mod stats;
mod stream;
mod targets;
mod warning;

pub use clock::tsc;
pub use cpus::{CpuList, ParseCpuListError};
pub use error::{Conflict, CounterError, Error};
pub use ibs_trace::CallGraph;
pub use machine::Machine;
pub use options::{BackendChoice, Control, Delay, Filters, Options, SampleEvent, Scope, Task};
pub use os::numa::node_of_page;
pub use perf::probe::{PerfProbe, Probed};
pub use perf_error::PerfError;
pub use plan::uses_hardware_filters;
pub use recorder::{record, Summary};
pub use stats::Stats;
pub use stream::stream;
pub use warning::Warning;
