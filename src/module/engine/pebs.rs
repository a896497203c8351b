// SPDX-License-Identifier: GPL-2.0

//! Intel PEBS. perf programs the hardware, and every sample comes through its callback.

mod event;
mod record;
mod stall;

pub(crate) use event::attr;
pub(super) use event::{PebsEvent, PebsTotals};
pub(crate) use record::record;
pub(crate) use stall::StallDetector;
