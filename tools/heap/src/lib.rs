// SPDX-License-Identifier: MIT OR GPL-2.0

//! The part of `ibs record --heap` that knows allocations. `docs/heap.md` describes the behaviour.
//!
//! A library, built from `tracker/`, is preloaded into the command. It writes each allocation and
//! free into memory that it shares with the recorder. [`Tracking`] replays those with the samples,
//! in order of time, and gives the trace only the blocks that a sample touched.

#![warn(missing_docs)]

mod clock;
mod doorbell;
mod library;
mod live;
mod notice;
mod process;
mod ranges;
mod recent;
mod record;
mod replay;
mod shared;
mod small;
mod stacks;
mod tracking;

pub use library::Untrackable;
pub use notice::Notice;
pub use tracking::Tracking;
