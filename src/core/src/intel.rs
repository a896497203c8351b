// SPDX-License-Identifier: MIT OR GPL-2.0

//! Intel Processor Event-Based Sampling. perf programs the hardware, so there are no registers here.

pub mod drops;
pub mod event;
pub(crate) mod pebs;
