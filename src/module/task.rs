// SPDX-License-Identifier: GPL-2.0

//! Which tasks a subscriber wants samples of, and the signals that it sends them.

mod filter;
mod registry;
mod signal;
mod threads;

pub(crate) use filter::TaskFilter;
pub(crate) use registry::{Registry, ThreadsRef};
pub(crate) use signal::Signal;
