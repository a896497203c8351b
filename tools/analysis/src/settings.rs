// SPDX-License-Identifier: MIT OR GPL-2.0

//! An engine's settings, in words.

use crate::counts::source_name;
use ibs_core::abi;
use ibs_core::{intel::event, pebs_events::MemoryEvents};
use ibs_trace::{Engine, Header, Source, Stream};

/// What the period counts.
pub(crate) fn unit(stream: &Stream) -> &'static str {
    match (stream.engine, stream.event_type) {
        (Engine::Op, _) if stream.flags & abi::IBS_COUNT_CYCLES != 0 => "cycles",
        (Engine::Op, _) => "ops",
        (Engine::Fetch, _) => "fetches",
        (Engine::Pebs, abi::PEBS_EVENT_LOADS) => "loads",
        (Engine::Pebs, abi::PEBS_EVENT_STORES) => "stores",
        (Engine::Perf, _) if is_clock(&stream.name) => "ns",
        _ => "events",
    }
}

/// Whether `name` is one of perf's timers, with or without modifiers.
fn is_clock(name: &str) -> bool {
    let event = name.split([':', '/']).next();
    matches!(event, Some("cpu-clock" | "task-clock")) && !name.contains(", ")
}

/// Whether the period counts only the loads that an Intel CPU has tagged.
pub(crate) fn counts_tagged_loads(stream: &Stream, header: &Header) -> bool {
    unit(stream) == "loads" && MemoryEvents::of(&header.processor.cpu()).has_load_latency()
}

/// The period that the hardware had, where the recorder asked for `period`.
pub(crate) fn true_period(period: u64, stream: &Stream, header: &Header) -> u64 {
    let is_user_only = stream.require & abi::IBS_REQUIRE_USER != 0
        && stream.flags & abi::IBS_SOFTWARE_FILTERS == 0;
    let is_raised = stream.engine == Engine::Pebs && period != 0 && !is_user_only;
    event::true_period(period, is_raised && !header.confined && !header.imported)
}

pub(crate) fn filters(stream: &Stream) -> Vec<String> {
    let required = [
        (abi::IBS_REQUIRE_USER, "user code"),
        (abi::IBS_REQUIRE_KERNEL, "kernel code"),
        (abi::IBS_REQUIRE_NOT_IDLE, "not idle"),
        (abi::IBS_REQUIRE_MISS, "L1 misses"),
        (abi::IBS_REQUIRE_L3_MISS, "L3 misses"),
        (abi::IBS_REQUIRE_ADDRESSES, "valid addresses"),
        (abi::IBS_REQUIRE_REGISTERED, "registered threads"),
    ];
    let kinds = [
        (abi::IBS_KIND_LOAD, "loads"),
        (abi::IBS_KIND_STORE, "stores"),
        (abi::IBS_KIND_BRANCH, "branches"),
        (abi::IBS_KIND_LOCKED, "locked ops"),
        (abi::IBS_KIND_STREAMING_STORE, "streaming stores"),
    ];
    let sources = Source::ALL.map(|source| (source as u32, source_name(source)));
    let names = |bits: u32, all: &[(u32, &str)], joint| {
        let set = all.iter().filter(|(bit, _)| bits & bit != 0);
        set.map(|(_, name)| *name).collect::<Vec<_>>().join(joint)
    };
    let range =
        |what, start: u64, end: u64| (end != 0).then(|| format!("{what} in {start:#x}-{end:#x}"));

    let mut filters: Vec<_> = required
        .iter()
        .map(|one| names(stream.require, &[*one], ""))
        .collect();
    filters.push(names(stream.kinds, &kinds, " or "));
    filters.extend(
        (stream.sources != 0).then(|| format!("from {}", names(stream.sources, &sources, " or "))),
    );
    filters.extend(
        (stream.min_latency != 0).then(|| format!("at least {} cycles", stream.min_latency)),
    );
    filters.extend(range("code", stream.code_start, stream.code_end));
    filters.extend(range("data", stream.data_start, stream.data_end));
    // A raw dump does not name its event.
    if stream.engine == Engine::Pebs
        && stream.event_type == abi::PEBS_EVENT_RAW
        && stream.event != 0
    {
        filters.push(format!("event {:#x}", stream.event));
    }
    filters.retain(|filter| !filter.is_empty());
    filters
}
