// SPDX-License-Identifier: MIT OR GPL-2.0

//! The system calls for which rustix and nix have no safe function that fits.
//!
//! Apart from reading the time-stamp counter, this is all of the crate's `unsafe` code.

pub mod bpf;
pub mod numa;
pub mod perf;
pub mod process;
pub mod signals;
