// SPDX-License-Identifier: MIT OR GPL-2.0

//! The back end that samples through `perf_event_open`, and so needs no module.

mod backend;
mod events;
mod filter;
mod follow;
mod followed;
pub mod maps;
mod plan;
mod pmu;
pub mod probe;
mod process;
mod reported;
mod rings;
mod set_id;
mod stacks;
mod stream;
mod support;
mod task_records;
mod tasks;

pub use backend::Perf;
