// SPDX-License-Identifier: GPL-2.0

//! Tests that drive a CPU as QEMU would. They use bare register numbers, as in AMD's manuals.

mod controls;
mod engines;
mod errata;
mod memory;
mod pmu;
