// SPDX-License-Identifier: MIT OR GPL-2.0

//! Learns what each sampled process had mapped, and when. There are three ways:
//!
//! - perf's side-band records ([`side_band`]) report each `mmap` as it happens and do not disturb
//!   the program, so they are the first choice.
//! - The [`Scanner`] reads `/proc/PID/maps` of any sampled process that perf does not cover. A scan
//!   comes too late for a process that has ended or a library that has been closed.
//! - The ptrace [`tracer`] fills that gap: it stops a thread just before its mappings go, so that
//!   they can be scanned.

mod events;
mod reexec;
mod remaps;
mod scanner;
mod side_band;
mod source;
mod tracer;

pub use scanner::Scanner;
pub use source::{perf_reports_mappings, MmapSource};
pub use tracer::ScanPoint;
