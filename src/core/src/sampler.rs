// SPDX-License-Identifier: MIT OR GPL-2.0

//! The state machine of one engine: when it runs, and what its interrupt does.
//!
//! `docs/architecture.md` has a diagram of the states.

pub mod amd;
mod host;
mod interrupt;
mod state;

pub use amd::words::{uses_hardware_filters, words as control_words};
pub use host::{EventState, Host};
pub use state::Sampler;
