// SPDX-License-Identifier: MIT OR GPL-2.0

//! The periods and ring sizes that the recorder chooses. They keep many CPUs within bounds.

use std::ops::RangeInclusive;

use ibs_client::{abi, Engine, Info, PebsEvent};
use ibs_core::pebs_events::MemoryEvents;

use crate::procfs::read_value;

/// The bytes a second that one engine gives by default, if every CPU runs at [`peak_rate`].
const DATA_RATE: u64 = 128_000_000;
/// The default rings of all CPUs together.
const RING_MEMORY: usize = 128 << 20;
/// The default ring of one CPU.
const SMALLEST_RING: usize = 64 << 10;
const LARGEST_RING: usize = 1 << 20;
/// What each CPU adds to the task ring, and the least that the driver accepts.
const TASK_RING_PER_CPU: usize = 16 << 10;
const PAGE: usize = 4096;
/// The driver throttles IBS at any shorter period.
const SHORTEST_IBS_PERIOD: u64 = 4096;
const IBS_STEP: u64 = 16;
/// Linux starts with this `kernel.perf_event_max_sample_rate`, and lowers it if NMIs are slow.
const PERF_SAMPLE_RATE: u32 = 100_000;
/// The samples a second of `cpu-clock`. It is a prime, so that they stay out of step with timers.
const CPU_CLOCK_RATE: u32 = 3989;
/// Linux's timer for `cpu-clock` waits for at least 10 µs.
pub const CPU_CLOCK_PERIODS: RangeInclusive<u64> = 10_000..=u32::MAX as u64;
const NANOSECONDS: u64 = 1_000_000_000;

/// The events a second of a busy CPU. For ops that is 4 GHz and two ops a cycle.
fn peak_rate(engine: Engine) -> u64 {
    match engine {
        Engine::Op => 8_000_000_000,
        Engine::Fetch => 2_000_000_000,
        _ => 1_000_000_000,
    }
}

/// The driver's default period, lengthened if `cpus` busy CPUs would exceed [`DATA_RATE`] with it.
///
/// It is fixed for the whole recording, so that every sample stands for the same amount of work.
pub fn period(engine: Engine, cpus: usize, drivers_default: u64) -> u64 {
    let bytes = cpus as u64 * engine.record_size() as u64;
    drivers_default.max((peak_rate(engine) * bytes).div_ceil(DATA_RATE))
}

/// The period of an IBS engine at which the busiest CPU stays within the driver's limit.
pub fn unthrottled_ibs_period(engine: Engine, info: &Info) -> u64 {
    // No CPU boosts to over 6 GHz, or to three times its base clock, at which the TSC runs.
    let hertz = (3000 * u64::from(info.tsc_khz)).min(6_000_000_000);
    // Zen 5 dispatches eight ops a cycle, and fetches two blocks.
    let per_cycle = if engine == Engine::Op { 8 } else { 2 };
    (hertz * per_cycle).div_ceil(info.max_sample_rate.max(1).into())
}

/// What PEBS samples by default. Stores tell true from false sharing, where loads have a source.
pub fn pebs_event(info: &Info) -> PebsEvent {
    let events = MemoryEvents::of(&info.decoder());
    match events.has_load_latency() && events.stores.is_some() {
        true => PebsEvent::LoadsAndStores,
        false => PebsEvent::Loads,
    }
}

/// The samples a second above which perf now throttles an event.
pub fn perf_sample_rate() -> u32 {
    let limit = read_value("/proc/sys/kernel/perf_event_max_sample_rate");
    let limit = limit.and_then(|text| text.parse().ok());
    limit.unwrap_or(PERF_SAMPLE_RATE).max(1)
}

/// The nanoseconds between samples of `cpu-clock`, for `hertz` or else for so many busy `cpus`.
pub fn cpu_clock_period(hertz: Option<u32>, cpus: usize, info: &Info) -> u64 {
    // perf counts samples between two ticks, so a rate near its limit is throttled now and then.
    let usual = CPU_CLOCK_RATE.min(info.max_sample_rate / 2);
    let period = NANOSECONDS / u64::from(hertz.unwrap_or(usual).max(1));
    let period = hertz.map_or(self::period(Engine::Perf, cpus, period), |_| period);
    period.max(*CPU_CLOCK_PERIODS.start())
}

/// The period of `event` at which the busiest CPU stays within perf's present limit.
pub fn unthrottled_pebs_period(event: PebsEvent, info: &Info) -> u64 {
    let are_loads_tagged = MemoryEvents::of(&info.decoder()).has_load_latency();
    // This allows for 6 GHz, with three loads or stores or six instructions a cycle, and a tagged
    // load every six cycles.
    let peak: u64 = match event {
        PebsEvent::Loads | PebsEvent::LoadsAndStores if are_loads_tagged => 1_000_000_000,
        PebsEvent::Raw(_) => 36_000_000_000,
        _ => 18_000_000_000,
    };
    peak.div_ceil(perf_sample_rate().into())
}

/// A first guess at the period that gives `hertz` samples a second: one op a cycle.
pub fn period_for_frequency(engine: Engine, hertz: u32, info: &Info) -> u64 {
    let cycles_per_event = peak_rate(Engine::Op) / peak_rate(engine);
    u64::from(info.tsc_khz) * 1000 / cycles_per_event / u64::from(hertz.max(1))
}

/// The periods that the recorder may choose, if up to `random_mask` is added to each.
pub fn period_limits(engine: Engine, info: &Info, random_mask: u32) -> RangeInclusive<u64> {
    let shortest = match engine {
        Engine::Pebs => info.min_period,
        _ => SHORTEST_IBS_PERIOD,
    };
    let room = u64::from(random_mask).next_multiple_of(IBS_STEP);
    shortest..=info.max_period.saturating_sub(room).max(shortest)
}

/// A period near `period` that suits `engine`, and lies within `limits`.
pub fn valid_period(engine: Engine, period: u64, limits: &RangeInclusive<u64>) -> u64 {
    let period = period.clamp(*limits.start(), *limits.end());
    if engine != Engine::Pebs {
        return period.next_multiple_of(IBS_STEP);
    }
    // PEBS has no jitter, so only a prime period stays out of step with every loop.
    let is_prime = |&number: &u64| (2..=number.isqrt()).all(|factor| number % factor != 0);
    (period..=*limits.end()).find(is_prime).unwrap_or(period)
}

/// The period nearest to the user's that IBS can hold. One outside `limits` is kept, so that its
/// refusal names what the user typed.
pub fn nearest_period(engine: Engine, period: u64, limits: &RangeInclusive<u64>) -> u64 {
    match matches!(engine, Engine::Op | Engine::Fetch) && limits.contains(&period) {
        true => (period + IBS_STEP / 2) / IBS_STEP * IBS_STEP,
        false => period,
    }
}

/// The size of each CPU's ring, in whole pages. The driver refuses one that is too large.
pub fn ring_size(wanted: Option<usize>, cpus: usize) -> u32 {
    let share = RING_MEMORY / cpus.max(1) / PAGE * PAGE;
    let size = wanted.unwrap_or(share.clamp(SMALLEST_RING, LARGEST_RING));
    let pages = size.div_ceil(PAGE).clamp(1, u32::MAX as usize / PAGE);
    (pages * PAGE) as u32
}

/// The size of the one ring that every CPU writes task and mapping records to.
pub fn task_ring_size(ring_size: u32, cpus: usize) -> u32 {
    let size = (TASK_RING_PER_CPU * cpus.max(1)).max(ring_size as usize);
    size.min(abi::IBS_MAX_RING_SIZE as usize) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ibs_period_within_its_limits_is_rounded() {
        let nearest = |engine, period| nearest_period(engine, period, &(144..=4096));
        let periods = [17, 999, 1000, 1008, 4095, 4097];
        let rounded = periods.map(|period| nearest(Engine::Op, period));
        assert_eq!(rounded, [17, 992, 1008, 1008, 4096, 4097]);
        assert_eq!(nearest(Engine::Pebs, 1000), 1000);
    }

    #[test]
    fn a_small_machine_keeps_the_drivers_period() {
        assert_eq!(period(Engine::Op, 32, 0x4_0000), 0x4_0000);
        assert_eq!(period(Engine::Fetch, 64, 0x1_0000), 0x1_0000);
        assert_eq!(period(Engine::Pebs, 4, 10_007), 10_007);
    }

    #[test]
    fn the_defaults_of_768_cpus_are_those_in_the_manual() {
        assert_eq!(period(Engine::Op, 768, 0x4_0000), 5_760_000);
        assert_eq!(period(Engine::Fetch, 768, 0x1_0000), 768_000);
        assert_eq!(period(Engine::Pebs, 768, 10_007), 1_248_000);
        assert_eq!(ring_size(None, 768), 168 << 10);
        assert_eq!(task_ring_size(168 << 10, 768), 12 << 20);
    }

    #[test]
    fn a_ring_has_whole_pages_and_never_wraps_to_a_small_size() {
        assert_eq!(ring_size(None, 2), 1 << 20);
        assert_eq!(ring_size(Some(240), 2), 4096);
        assert!(ring_size(Some(1 << 32), 2) > abi::IBS_MAX_RING_SIZE);
    }
}
