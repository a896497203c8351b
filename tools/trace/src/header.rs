// SPDX-License-Identifier: MIT OR GPL-2.0

//! What is known before sampling starts. Zero or empty means unknown.

use crate::{CallGraph, Engine};
use ibs_core::abi;
use ibs_core::cpu::Cpu;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The start of a trace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Header {
    /// The program that wrote the trace, with its version.
    pub writer: String,
    /// What took the samples for `ibs record`: `driver` or `perf`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub backend: String,
    /// The CPU that took the samples.
    pub processor: Processor,
    /// The machine.
    pub host: Host,
    /// The command that was run, if any.
    pub command: Vec<String>,
    /// The process or thread that was followed, or the first of several.
    pub target: Option<i32>,
    /// What was followed, if it was not the command or the whole machine.
    pub tasks: Tasks,
    /// The CPUs that were sampled.
    pub cpus: Vec<u32>,
    /// How time stamps relate to time.
    pub clock: Clock,
    /// The driver showed the recorder only its user's own user-mode code.
    pub confined: bool,
    /// The samples are from a `perf.data`. perf chose its periods, and does not say for how long
    /// its events had the hardware.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// How each engine was set.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub streams: Vec<Stream>,
    /// How the samples' stacks were taken, if they have any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_graph: Option<CallGraph>,
}

impl Header {
    /// How `engine` was set, if it was used.
    pub fn stream(&self, engine: Engine) -> Option<&Stream> {
        self.streams.iter().find(|stream| stream.engine == engine)
    }
}

/// Tasks that were running before the recording began. At most one member is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tasks {
    /// These processes and their descendants.
    pub processes: Vec<i32>,
    /// These threads.
    pub threads: Vec<i32>,
    /// The tasks in and below the cgroup with this path.
    pub cgroup: Option<String>,
}

/// A kind of CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Processor {
    /// As CPUID spells it, such as `AuthenticAMD`.
    pub vendor: String,
    /// The brand string.
    pub name: String,
    /// The family, with its extension added.
    pub family: u32,
    /// The model, with its extension.
    pub model: u32,
    /// The stepping.
    pub stepping: u32,
    /// EAX of CPUID leaf 0x8000001B; 0 on Intel.
    pub capabilities: u32,
}

impl Processor {
    /// The rules by which its IBS records are decoded.
    pub fn cpu(&self) -> Cpu {
        Cpu::new(self.family, self.model, self.capabilities)
    }
}

/// The machine that was sampled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Host {
    /// As `uname -n`.
    pub name: String,
    /// As `uname -r`.
    pub kernel_release: String,
    /// The CPUs of each NUMA node that has any.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<u32, Vec<u32>>,
}

/// The rate of the time-stamp counter, and one reading of it with the wall time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Clock {
    /// Ticks a millisecond.
    pub tsc_khz: u32,
    /// The counter as recording began.
    pub tsc: u64,
    /// The same moment, in nanoseconds since 1970 UTC.
    pub unix_ns: i64,
}

impl Clock {
    /// Nanoseconds from the start of recording to `tsc`.
    pub fn elapsed_ns(&self, tsc: u64) -> Option<i64> {
        let ticks = i128::from(tsc) - i128::from(self.tsc);
        let nanoseconds = (ticks * 1_000_000).checked_div(self.tsc_khz.into())?;
        nanoseconds.try_into().ok()
    }

    /// `tsc` in nanoseconds since 1970 UTC.
    pub fn to_unix_ns(&self, tsc: u64) -> Option<i64> {
        let start = Some(self.unix_ns).filter(|&start| start != 0)?;
        start.checked_add(self.elapsed_ns(tsc)?)
    }
}

/// How one engine was set, on every CPU. Most members are those of `struct ibs_config`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stream {
    /// The engine.
    pub engine: Engine,
    /// perf's name of the event, such as `cpu-clock`, or of several with commas between them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Ops, cycles, fetches or events between samples, until a [`crate::Period`] says otherwise.
    pub period: u64,
    /// What may be added to each period.
    pub random_mask: u32,
    /// `IBS_COUNT_CYCLES` and the like.
    pub flags: u32,
    /// `IBS_REQUIRE_*`.
    pub require: u32,
    /// `IBS_KIND_*`.
    pub kinds: u32,
    /// `IBS_SOURCE_*`.
    pub sources: u32,
    /// The least latency that was kept, in cycles.
    pub min_latency: u32,
    /// The start of the range of instruction addresses that was kept.
    pub code_start: u64,
    /// Its end, or 0 for no range.
    pub code_end: u64,
    /// The start of the range of data addresses that was kept.
    pub data_start: u64,
    /// Its end, or 0 for no range.
    pub data_end: u64,
    /// `PEBS_EVENT_LOADS`, `PEBS_EVENT_STORES` or `PEBS_EVENT_RAW`.
    pub event_type: u32,
    /// Stores were sampled beside the loads, as `PEBS_EVENT_LOADS_AND_STORES` does.
    pub with_stores: bool,
    /// The raw PEBS event.
    pub event: u64,
    /// The hardware dropped samples without counting them, so totals cannot be estimated.
    pub hardware_filters: bool,
}

impl Stream {
    /// Describes an engine that was given `config`.
    pub fn new(engine: Engine, config: &abi::ibs_config, hardware_filters: bool) -> Self {
        let with_stores = config.event_type == abi::PEBS_EVENT_LOADS_AND_STORES;
        Self {
            engine,
            name: String::new(),
            period: config.period,
            random_mask: config.random_mask,
            flags: config.flags,
            require: config.require,
            kinds: config.kinds,
            sources: config.sources,
            min_latency: config.min_latency,
            code_start: config.code_start,
            code_end: config.code_end,
            data_start: config.data_start,
            data_end: config.data_end,
            event_type: match with_stores {
                true => abi::PEBS_EVENT_LOADS,
                false => config.event_type,
            },
            with_stores,
            event: config.event,
            hardware_filters,
        }
    }
}
