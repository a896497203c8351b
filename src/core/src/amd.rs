// SPDX-License-Identifier: MIT OR GPL-2.0

//! AMD Instruction-Based Sampling: its registers, its errata, and what its samples mean.

pub mod cpu;
pub(crate) mod errata;
pub(crate) mod fetch;
pub mod msrs;
pub(crate) mod op;
mod page;
pub mod registers;
pub mod sample;
pub(crate) mod unit;
