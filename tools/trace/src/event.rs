// SPDX-License-Identifier: MIT OR GPL-2.0

//! Everything in a trace that is not a sample.
//!
//! Events are in the order in which the recorder learnt of them, so one can follow the samples
//! that it explains. Each `tsc` is on the samples' clock; 0 means "before recording began".

use crate::{text, Engine};
use ibs_core::abi;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Declares each event once: its chunk type, its struct and its variant of [`Event`].
macro_rules! events {
    ($($(#[$doc:meta])* $kind:literal => $name:ident $fields:tt)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
            #[serde(default)]
            #[non_exhaustive]
            pub struct $name $fields

            impl From<$name> for Event {
                fn from(event: $name) -> Self {
                    Self::$name(event)
                }
            }
        )*

        /// Any event.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Event {
            $($(#[$doc])* $name($name),)*
        }

        impl Event {
            /// Appends the payload, and gives the chunk type.
            pub(crate) fn encode(&self, out: &mut Vec<u8>) -> serde_json::Result<u16> {
                match self {
                    $(Self::$name(event) => serde_json::to_writer(out, event).map(|()| $kind),)*
                }
            }

            /// `None` for a chunk type that is not a known event.
            pub(crate) fn decode(kind: u16, payload: &[u8]) -> Option<serde_json::Result<Self>> {
                match kind {
                    $($kind => Some(serde_json::from_slice(payload).map(Self::$name)),)*
                    _ => None,
                }
            }
        }
    };
}

events! {
    /// A thread's name, from then on.
    16 => Name {
        /// When.
        pub tsc: u64,
        /// The process.
        pub pid: i32,
        /// The thread.
        pub tid: i32,
        /// As in `/proc/PID/comm`.
        pub name: String,
    }

    /// A new thread, or if `pid` is not `parent`, a new process with its parent's mappings.
    17 => Fork {
        /// When.
        pub tsc: u64,
        /// The process.
        pub pid: i32,
        /// The new thread.
        pub tid: i32,
        /// The process that made it.
        pub parent: i32,
    }

    /// A process has replaced its program, and so lost its earlier mappings.
    18 => Exec {
        /// When.
        pub tsc: u64,
        /// The process.
        pub pid: i32,
    }

    /// A thread has ended.
    19 => Exit {
        /// When.
        pub tsc: u64,
        /// The process.
        pub pid: i32,
        /// The thread.
        pub tid: i32,
    }

    /// A range of code or data. From then on it replaces whatever it overlaps.
    20 => Mapping {
        /// When it was made, or if `observed`, when it was first seen.
        pub tsc: u64,
        /// It was found by a scan of `/proc/PID/maps`, so it may be older than `tsc`.
        pub observed: bool,
        /// The process.
        pub pid: i32,
        /// Its first address.
        pub start: u64,
        /// The address after its last.
        pub end: u64,
        /// The position of `start` in the file.
        pub offset: u64,
        /// It may be executed.
        pub executable: bool,
        /// It may be written.
        pub writable: bool,
        /// It is `MAP_SHARED`.
        pub shared: bool,
        /// The file, a name such as `[heap]`, or empty for anonymous memory.
        #[serde(with = "text::path")]
        pub path: PathBuf,
        /// The file's GNU build id; empty if it has none.
        #[serde(with = "text::hex")]
        pub build_id: Vec<u8>,
        /// The file's size, or 0. With `modified_ns`, it identifies a file without a build id.
        pub file_size: u64,
        /// When the file was last changed, in nanoseconds since 1970 UTC, or 0.
        pub modified_ns: i64,
    }

    /// Which kernel ran, and where.
    21 => Kernel {
        /// Its GNU build id.
        #[serde(with = "text::hex")]
        pub build_id: Vec<u8>,
        /// As in `/proc/sys/kernel/random/boot_id`. While that is the same, so are its addresses.
        pub boot_id: String,
        /// The address of `_stext`, or 0 if the recorder was not allowed to know.
        pub text_start: u64,
    }

    /// Some of the kernel's symbols. These events add up; keep each to 50,000 symbols or fewer.
    22 => KernelSymbols {
        /// The symbols, in any order.
        pub symbols: Vec<KernelSymbol>,
    }

    /// One device's statistics so far, as in `struct ibs_stats`. Replaces its earlier ones.
    23 => Account {
        /// The device's engine.
        pub engine: Engine,
        /// The device's CPU.
        pub cpu: u32,
        /// Samples that the hardware delivered.
        pub taken: u64,
        /// Those that reached the ring.
        pub stored: u64,
        /// Those that found it full.
        pub lost: u64,
        /// Those that a filter dropped, by `IBS_FILTERED_*`.
        pub filtered: Vec<u64>,
        /// Those that the driver could not use, by `IBS_DISCARDED_*`.
        pub discarded: Vec<u64>,
        /// How often the driver throttled the engine for sampling too fast.
        pub throttles: u64,
        /// The total time that it was throttled.
        pub throttled_ns: u64,
        /// PEBS: how often the sampled event occurred.
        pub events: u64,
    }

    /// A core counter's total so far on one CPU. Replaces the earlier one of that name and CPU.
    24 => Counter {
        /// The event, as the user named it.
        pub name: String,
        /// The event, as in PERF_CTL.
        pub event: u64,
        /// The CPU.
        pub cpu: u32,
        /// The count, not scaled.
        pub value: u64,
        /// How long it was enabled.
        pub enabled_ns: u64,
        /// How much of that time it had a hardware counter.
        pub running_ns: u64,
    }

    /// Recording has ended in good order. A reader warns of a trace without this.
    25 => End {
        /// When.
        pub tsc: u64,
        /// The command's status as a shell gives it, if one was run and has ended.
        pub exit_status: Option<i32>,
    }

    /// A range is no longer mapped.
    26 => Unmap {
        /// When it was found to be gone.
        pub tsc: u64,
        /// The process.
        pub pid: i32,
        /// Its first address.
        pub start: u64,
        /// The address after its last.
        pub end: u64,
    }
}

/// A function or variable of the running kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct KernelSymbol {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// Its name, not demangled.
    pub name: String,
    /// Its module; empty for the kernel proper.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module: String,
}

impl Account {
    /// The statistics of the device of `engine` on `cpu`.
    pub fn new(engine: Engine, cpu: u32, stats: &abi::ibs_stats) -> Self {
        Self {
            engine,
            cpu,
            taken: stats.taken,
            stored: stats.stored,
            lost: stats.lost,
            filtered: stats.filtered.to_vec(),
            discarded: stats.discarded.to_vec(),
            throttles: stats.throttles,
            throttled_ns: stats.throttled_ns,
            events: stats.events,
        }
    }
}
