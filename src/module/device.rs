// SPDX-License-Identifier: GPL-2.0

//! The per-CPU devices: subscribers that have one opener, one engine and one ring.

mod client;
mod open;
mod stream;
mod target;

pub(crate) use client::Writer;
pub(crate) use open::{CpuStatus, OpenDevice};
pub(crate) use stream::Stream;
