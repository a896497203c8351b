// SPDX-License-Identifier: MIT OR GPL-2.0

//! Describes perf's events as a trace's header and statistics would.

use super::evlist::{Evlist, Evsel};
use super::features::Features;
use super::losses::Losses;
use crate::perf::abi::{pmu, sample_type::*};
use crate::perf::Attr;
use crate::{
    printable, Account, CallGraph, Clock, Engine, Event, GapCause, Header, RecordingStats, Stream,
};
use ibs_core::pebs_events::MemoryEvents;
use ibs_core::registers::{Capabilities, FetchCtl, OpCtl};
use ibs_core::{abi, when};
use std::collections::{BTreeMap, BTreeSet};

/// So many events are named in a header or a warning.
const NAMED_EVENTS: usize = 8;

pub(super) fn header(features: &Features, evlist: &Evlist) -> Header {
    let start = features.first_time.unwrap_or(0);
    let mut header = Header {
        writer: format!("perf {}", features.version).trim().into(),
        processor: features.processor.clone(),
        host: features.host.clone(),
        command: features.command.clone(),
        clock: Clock {
            tsc_khz: 1_000_000,
            tsc: start,
            unix_ns: (features.wall_clock_offset).map_or(0, |to| to.wrapping_add(start) as i64),
        },
        streams: (by_engine(evlist).iter())
            .map(|(&engine, events)| stream(engine, events, features))
            .collect(),
        call_graph: evlist
            .wanted()
            .find_map(|event| call_graph(&event.decoder.attr)),
        imported: true,
        ..Header::default()
    };
    header.processor.capabilities = capabilities(features, evlist);
    header
}

fn by_engine(evlist: &Evlist) -> BTreeMap<Engine, Vec<&Evsel>> {
    let mut engines = BTreeMap::<_, Vec<_>>::new();
    for event in evlist.wanted() {
        engines.entry(event.engine()).or_default().push(event);
    }
    engines
}

/// Only a sample with raw data has them. For any other, the generation is what matters.
fn capabilities(features: &Features, evlist: &Evlist) -> u32 {
    let mut of_ibs = evlist
        .wanted()
        .filter(|event| event.engine() <= Engine::Fetch);
    let cpu = features.processor.cpu();
    let is_zen4 = features.is_amd() && cpu.family >= 0x19 && !cpu.quirks.no_cache_state();
    let assumed: Capabilities = cpu.capabilities.with_zen4(true);
    match of_ibs.find_map(|event| event.raw_ibs) {
        Some((_, capabilities)) => capabilities,
        None => when(is_zen4, assumed.into()),
    }
}

fn call_graph(attr: &Attr) -> Option<CallGraph> {
    let has_copy = attr.has(STACK_USER) && attr.has(REGS_USER);
    (has_copy || attr.has(CALLCHAIN)).then_some(CallGraph {
        frame_pointers: !has_copy,
        max_frames: match attr.sample_max_stack {
            0 => CallGraph::DEFAULT_MAX_FRAMES,
            frames => frames.into(),
        },
        copy_size: when(has_copy, attr.sample_stack_user),
    })
}

/// `PEBS_EVENT_*`.
fn pebs_event_type(event: &Evsel, features: &Features) -> u32 {
    let config = Some(event.decoder.attr.config & 0xffff);
    let cores = [
        MemoryEvents::of(&features.processor.cpu()),
        MemoryEvents::E_CORE,
    ];
    match event.engine() {
        Engine::Pebs if cores.iter().any(|has| has.loads == config) => abi::PEBS_EVENT_LOADS,
        Engine::Pebs if cores.iter().any(|has| has.stores == config) => abi::PEBS_EVENT_STORES,
        _ => abi::PEBS_EVENT_RAW,
    }
}

/// The settings that all of `events` have in common.
fn stream(engine: Engine, events: &[&Evsel], features: &Features) -> Stream {
    let attr = &events[0].decoder.attr;
    let all = |test: &dyn Fn(&Attr) -> bool| events.iter().all(|event| test(&event.decoder.attr));
    let has_one_period = all(&|other| !other.freq && other.sample_period == attr.sample_period);
    let mut stream = Stream {
        engine,
        name: list(events.iter().map(|event| event.name.clone())),
        period: if has_one_period {
            attr.sample_period
        } else {
            0
        },
        require: when(all(&|attr| attr.exclude_kernel), abi::IBS_REQUIRE_USER)
            | when(all(&|attr| attr.exclude_user), abi::IBS_REQUIRE_KERNEL),
        ..Stream::default()
    };
    let mut only_l3_misses = false;
    match engine {
        Engine::Op if attr.pmu_type < pmu::FIRST_DYNAMIC => {
            const RETIRED_OPS: u64 = 0xc1;
            stream.flags = when(attr.config != RETIRED_OPS, abi::IBS_COUNT_CYCLES);
        }
        Engine::Op => {
            stream.flags = when(!OpCtl::from(attr.config).cnt_ctl(), abi::IBS_COUNT_CYCLES);
            stream.min_latency = attr.config1 as u32 & 0xfff;
            only_l3_misses = all(&|attr| OpCtl::from(attr.config).l3_miss_only());
        }
        Engine::Fetch => only_l3_misses = all(&|attr| FetchCtl::from(attr.config).l3_miss_only()),
        Engine::Pebs => {
            let of_type =
                |wanted| (events.iter()).find(|event| pebs_event_type(event, features) == wanted);
            let (loads, stores) = (
                of_type(abi::PEBS_EVENT_LOADS),
                of_type(abi::PEBS_EVENT_STORES),
            );
            stream.event_type = match (loads, of_type(abi::PEBS_EVENT_RAW)) {
                (_, Some(_)) => abi::PEBS_EVENT_RAW,
                (Some(_), _) => abi::PEBS_EVENT_LOADS,
                (None, _) => abi::PEBS_EVENT_STORES,
            };
            stream.with_stores = stream.event_type == abi::PEBS_EVENT_LOADS && stores.is_some();
            stream.min_latency =
                loads.map_or(0, |loads| loads.decoder.attr.config1 as u32 & 0xffff);
        }
        Engine::Perf => {}
    }
    stream.require |= when(only_l3_misses, abi::IBS_REQUIRE_L3_MISS);
    stream.hardware_filters = only_l3_misses || engine == Engine::Op && stream.min_latency != 0;
    stream
}

/// The statistics of each engine, over all CPUs, and its gaps.
pub(super) fn statistics(evlist: &Evlist) -> Vec<Event> {
    let sum = |events: &[&Evsel], field: fn(&Losses) -> u64| {
        (events.iter().map(|event| field(&event.losses))).fold(0, u64::saturating_add)
    };
    // Events share the rings, and any of them may be the one to report a loss. What those that take
    // no samples have lost themselves are mappings and tasks.
    let mut helpers = Vec::from_iter(evlist.events.iter().filter(|event| !event.takes_samples()));
    let mut statistics = Vec::new();
    for (engine, events) in by_engine(evlist) {
        let helpers = std::mem::take(&mut helpers);
        let all = [&events[..], &helpers].concat();
        let lost_task_records = sum(&helpers, |losses| losses.own);
        let lost = sum(&all, |losses| losses.records).saturating_sub(lost_task_records);
        let lost = lost.max(sum(&events, |losses| losses.own));
        let filtered = sum(&all, |losses| losses.filtered);
        let stored: u64 = events.iter().map(|event| event.samples).sum();
        statistics.push(Event::Account(Account {
            engine,
            taken: stored.saturating_add(lost).saturating_add(filtered),
            stored,
            lost,
            filtered: vec![filtered],
            throttles: sum(&all, |losses| losses.throttles),
            throttled_ns: sum(&all, |losses| losses.throttled_ns),
            ..Account::default()
        }));
        if lost_task_records > 0 {
            statistics.push(Event::RecordingStats(RecordingStats {
                engine,
                lost_task_records,
                ..RecordingStats::default()
            }));
        }
        let are_told_apart = !helpers.is_empty() && sum(&all, |losses| losses.own) > 0;
        for mut gap in all.iter().flat_map(|event| event.losses.gaps(engine)) {
            if gap.cause == GapCause::Lost && !are_told_apart {
                gap.detail = "some may have been records of mappings".into();
            }
            statistics.push(gap.into());
        }
    }
    statistics
}

/// The events with their numbers of samples, if unlike ones would end up in the same tables.
pub(super) fn mixed_events(features: &Features, evlist: &Evlist) -> Option<String> {
    let events =
        (evlist.wanted()).filter(|event| event.samples > 0 && event.engine() != Engine::Fetch);
    // Loads and stores belong together, and so does one event on the two kinds of core of a hybrid
    // CPU, which differ in the upper half of `config` or in their PMU.
    let kind = |event: &Evsel| {
        let attr = &event.decoder.attr;
        let pmu = features.pmu_names.get(&attr.pmu_type);
        let is_core = pmu.is_some_and(|name| name.starts_with("cpu"));
        let pmu_type = if is_core { pmu::RAW } else { attr.pmu_type };
        (pebs_event_type(event, features) == abi::PEBS_EVENT_RAW)
            .then_some((pmu_type, attr.config as u32))
    };
    let is_mixed = BTreeSet::from_iter(events.clone().map(kind)).len() > 1;
    let counted = events.map(|event| format!("{} ({})", printable(&event.name), event.samples));
    is_mixed.then(|| list(counted))
}

fn list(mut items: impl Iterator<Item = String>) -> String {
    let mut named = Vec::from_iter(items.by_ref().take(NAMED_EVENTS));
    if let more @ 1.. = items.count() {
        named.push(format!("{more} more"));
    }
    named.join(", ")
}
