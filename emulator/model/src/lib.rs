// SPDX-License-Identifier: GPL-2.0

//! The sampling hardware of the emulated machine.
//!
//! QEMU hands each finished run of guest instructions to a [`cpu::Cpu`], which passes it through
//! caches and a branch predictor, and then to the engines that count and tag.

mod counters;
mod cpu;
mod ffi;
mod host;
mod ibs;
mod identity;
mod knobs;
mod machine;
mod memory;
mod pmu;
mod predictor;
mod retired;
pub mod rig;
#[cfg(test)]
mod tests;
mod trace;
