// SPDX-License-Identifier: MIT OR GPL-2.0

//! The subscriber of a per-CPU device: it filters samples, and writes them to a ring as records.

mod client;
mod filter;
mod op;
mod records;
mod sample;
mod state;
mod steps;

pub use client::{Client, Event, Interrupted, PendingSignal, Registered, TaskSnapshot};
pub use state::RecordWriter;
