// SPDX-License-Identifier: MIT OR GPL-2.0

//! Everything in a trace that is not a sample.
//!
//! Events are in the order in which the recorder learnt of them, so one can follow the samples
//! that it explains. Each `tsc` is on the samples' clock; 0 means "before recording began".

use crate::{text, CodeSymbol, Engine, GapCause, HeapBlock};
use ibs_core::abi;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The chunk type of [`StoredFile`], the one event that is more than a JSON object.
const STORED_FILE: u16 = 35;

fn split_after_object(payload: &[u8]) -> (&[u8], &[u8]) {
    let mut values = serde_json::Deserializer::from_slice(payload).into_iter::<IgnoredAny>();
    values.next();
    payload.split_at(values.byte_offset())
}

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
                let kind = match self {
                    $(Self::$name(event) => serde_json::to_writer(&mut *out, event).map(|()| $kind),)*
                };
                if let Self::StoredFile(part) = self {
                    out.extend_from_slice(&part.bytes);
                }
                kind
            }

            /// `None` for a chunk type that is not a known event.
            pub(crate) fn decode(kind: u16, payload: &[u8]) -> Option<serde_json::Result<Self>> {
                let (object, rest) = match kind {
                    STORED_FILE => split_after_object(payload),
                    _ => (payload, &[][..]),
                };
                let mut event = match kind {
                    $($kind => serde_json::from_slice(object).map(Self::$name),)*
                    _ => return None,
                };
                if let Ok(Self::StoredFile(part)) = &mut event {
                    part.bytes = rest.to_vec();
                }
                Some(event)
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
        /// The driver reported it because a sample needed it. The process's other mappings may be
        /// missing or out of date, except for the one just below anonymous memory.
        pub lazy: bool,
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
        /// From a `perf.data` that has no build id for the file: when that recording was last
        /// written to, in nanoseconds since 1970 UTC. Otherwise 0.
        #[serde(skip_serializing_if = "is_zero")]
        pub mapped_before_ns: i64,
        /// The device of the file system that has the file, or 0.
        pub device: u64,
        /// The file's inode number, or 0. Shared memory has one too.
        pub inode: u64,
        /// The process has copied this part of the file's code to other memory at the same address,
        /// as for huge pages. It replaces the mapping of that memory, which has the same `tsc`.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub copied: bool,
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
        #[serde(deserialize_with = "crate::list::bounded")]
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
        /// If whole CPUs are sampled: for how long this one was to be. Otherwise 0.
        pub enabled_ns: u64,
        /// For how much of that the recording had its engine.
        pub running_ns: u64,
    }

    /// A core counter's total so far. Replaces the earlier one of that name and CPU.
    24 => Counter {
        /// The event, as the user named it.
        pub name: String,
        /// The event, as in PERF_CTL.
        pub event: u64,
        /// The CPU, or the first of them if this is the total of all.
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

    /// An engine's period from then on. Until the first of these, it is that of [`crate::Stream`].
    27 => Period {
        /// When.
        pub tsc: u64,
        /// The engine.
        pub engine: Engine,
        /// Ops, cycles, fetches or events between samples.
        pub period: u64,
    }

    /// A recording's totals so far, as in `struct ibs_recording_stats`. Replaces the engine's
    /// earlier ones.
    28 => RecordingStats {
        /// The engine that the two times are of. The other members are the same for every engine.
        pub engine: Engine,
        /// How long the threads or CPUs ran while they were to be sampled.
        pub enabled_ns: u64,
        /// For how much of that they had the engine.
        pub running_ns: u64,
        /// Threads that could not be followed, or that gained privileges and were let go.
        pub missed_threads: u64,
        /// Names, mappings, forks and exits that found their ring full.
        pub lost_task_records: u64,
        /// How often a thread of a lossless recording waited for the reader.
        pub waits: u64,
        /// For how long in all.
        pub waited_ns: u64,
    }

    /// Where and when the recording missed something. These events add up; [`crate::Coverage`]
    /// sums them.
    60 => Gap {
        /// Why.
        pub cause: GapCause,
        /// The engine, unless all are affected.
        pub engine: Option<Engine>,
        /// The CPU, unless it may be any.
        pub cpu: Option<u32>,
        /// The thread, unless it may be any.
        pub tid: Option<i32>,
        /// It began no earlier than this time; 0 if that is not known.
        pub start: u64,
        /// It was over by this time; 0 if that is not known, or if it never was.
        pub end: u64,
        /// How many samples, throttles, threads or records, as the cause has it.
        pub count: u64,
        /// If the engine was shared: for how long the CPU or the threads were to be sampled.
        pub enabled_ns: u64,
        /// For how long sampling stood still, or 0 if that is not known.
        pub missing_ns: u64,
        /// What the recorder said about it, if the cause does not say it all.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub detail: String,
    }

    /// The user has paused sampling, or let it go on. A pause is no gap.
    61 => Pause {
        /// When.
        pub tsc: u64,
        /// Nothing is to be sampled from then on.
        pub paused: bool,
    }

    /// A program or library that the frames of a [`HeapStack`] lie in.
    46 => HeapBinary {
        /// From 1 up.
        pub id: u32,
        /// Only its path, build id, size and time have a meaning.
        pub mapping: Mapping,
    }

    /// A call stack that allocated, with its totals so far. Replaces the earlier one of that id.
    47 => HeapStack {
        /// What a [`HeapBlock`] calls it.
        pub id: u32,
        /// Return addresses, innermost first, each as a [`HeapBinary`] and an offset in that file.
        /// Code without a file has the binary 0 and its address.
        pub frames: Vec<(u32, u64)>,
        /// What a pool called the blocks, or nothing.
        pub name: String,
        /// How many blocks it has allocated, sampled or not.
        pub blocks: u64,
        /// The sum of their sizes.
        pub bytes: u64,
    }

    /// Blocks that samples touched. These events add up, and one block can be in several.
    48 => HeapBlocks {
        /// The blocks, in any order.
        pub blocks: Vec<HeapBlock>,
    }

    /// The totals of `ibs record --heap` so far. Replaces the earlier ones.
    49 => HeapStats {
        /// The blocks that were tracked.
        pub allocations: u64,
        /// Allocations and frees that did not reach the recorder, or were past its limits.
        pub dropped: u64,
        /// Programs that ran without the tracker.
        pub untracked_programs: u64,
    }

    /// A part of a file that the trace carries, such as the vDSO. Parts come in order.
    35 => StoredFile {
        /// Which file it is.
        pub key: String,
        /// The size of the whole file.
        pub size: u64,
        /// The position of this part.
        pub offset: u64,
        /// The part. It follows the JSON object in the chunk.
        #[serde(skip)]
        pub bytes: Vec<u8>,
    }

    /// Code that comes and goes: that of a JIT compiler, a BPF program or a kernel module.
    36 => CodeSymbols {
        /// The process, or none for the kernel.
        pub pid: Option<i32>,
        /// A time at which the process had the address space that the code is in.
        pub tsc: u64,
        /// They are from a jitdump file, and not from a perf map. A process can write both.
        pub jitdump: bool,
        /// Each replaces what it overlaps, from its own time on.
        #[serde(deserialize_with = "crate::list::bounded")]
        pub symbols: Vec<CodeSymbol>,
    }
}

fn is_zero(value: &i64) -> bool {
    *value == 0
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
    /// That module's GNU build id, if it is known.
    #[serde(with = "text::hex", skip_serializing_if = "Vec::is_empty")]
    pub build_id: Vec<u8>,
}

impl StoredFile {
    /// The events that carry the file `key`.
    pub fn parts<'a>(key: &'a str, file: &'a [u8]) -> impl Iterator<Item = Self> + 'a {
        const PART: usize = 4 << 20;
        file.chunks(PART).enumerate().map(|(index, part)| Self {
            key: key.into(),
            size: file.len() as u64,
            offset: (index * PART) as u64,
            bytes: part.to_vec(),
        })
    }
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
            ..Self::default()
        }
    }
}

impl RecordingStats {
    /// So much time can go missing although nothing else wants the engine.
    pub(crate) const MOMENTS_NS: u64 = 20_000_000;

    /// The totals of `engine`, over all CPUs.
    pub fn new(engine: Engine, stats: &abi::ibs_recording_stats) -> Self {
        Self {
            engine,
            enabled_ns: stats.enabled_ns,
            running_ns: stats.running_ns,
            missed_threads: stats.missed_threads,
            lost_task_records: stats.lost_task_records,
            waits: stats.waits,
            waited_ns: stats.waited_ns,
        }
    }

    /// The part of the time for which the recording had the engine, from 0 to 1. It is less than 1
    /// if it took turns with another. There is none if nothing ran.
    pub fn share(&self) -> Option<f64> {
        let running_ns = self.running_ns.min(self.enabled_ns);
        (self.enabled_ns > 0).then(|| running_ns as f64 / self.enabled_ns as f64)
    }

    /// Whether the share is low enough to show that something else had the engine.
    ///
    /// Turns cost about half of the time. A little goes missing even without them: perf counts an
    /// event as enabled a moment before it has put that on the CPU.
    pub fn took_turns(&self) -> bool {
        let missing_ns = self.enabled_ns.saturating_sub(self.running_ns);
        missing_ns > Self::MOMENTS_NS.clamp(self.enabled_ns / 200, self.enabled_ns / 4)
    }
}
