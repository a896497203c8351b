// SPDX-License-Identifier: MIT OR GPL-2.0

//! The bits of an engine's control words that follow from its settings: modes and filters.

use crate::abi;
use crate::amd::registers::{FetchCtl, FetchCtl2, OpCtl, OpCtl2, LATENCY_STEP};
use crate::amd::unit::Unit;
use crate::settings::Settings;

/// The filters that hardware may apply: `IBS_REQUIRE_*`, `IBS_KIND_*` and the least latency.
fn hardware_filters(settings: &Settings) -> (impl Fn(u32) -> bool, u32, u32) {
    let config = settings.config();
    let (require, kinds, latency) = match settings.hardware_may_filter() {
        true => (config.require, config.kinds, config.min_latency),
        false => (0, 0, 0),
    };
    (move |bit| require & bit != 0, kinds, latency)
}

fn op_words(settings: &Settings) -> (u64, u64) {
    let (requires, kinds, min_latency) = hardware_filters(settings);
    let (has, quirks) = (settings.cpu().capabilities, settings.cpu().quirks);
    let mut ctl = OpCtl::new()
        .with_cnt_ctl(!settings.has_flag(abi::IBS_COUNT_CYCLES))
        .with_l3_miss_only(has.zen4() && requires(abi::IBS_REQUIRE_L3_MISS));
    // The threshold must lie below the least latency wanted, in case hardware compares strictly.
    let steps = (min_latency.saturating_sub(1) / LATENCY_STEP).min(16);
    if has.load_latency() && steps > 0 {
        ctl.set_ld_lat_en(true);
        ctl.set_ld_lat_thrsh(steps as u8 - 1);
        ctl.set_l3_miss_only(ctl.l3_miss_only() || quirks.latency_needs_l3_miss());
    }
    let ctl2 = OpCtl2::new()
        .with_exclude_kernel(has.bit63_filter() && requires(abi::IBS_REQUIRE_USER))
        .with_exclude_user(has.bit63_filter() && requires(abi::IBS_REQUIRE_KERNEL))
        .with_strm_st_only(kinds == abi::IBS_KIND_STREAMING_STORE);
    (ctl.into(), ctl2.into())
}

fn fetch_words(settings: &Settings) -> (u64, u64) {
    let (requires, _, min_latency) = hardware_filters(settings);
    let has = settings.cpu().capabilities;
    let ctl = FetchCtl::new()
        .with_rand_en(!settings.has_flag(abi::IBS_NO_JITTER))
        .with_l3_miss_only(requires(abi::IBS_REQUIRE_L3_MISS));
    let steps = (min_latency / LATENCY_STEP).min(15) as u8;
    let ctl2 = FetchCtl2::new()
        .with_lat_thrsh(if has.fetch_latency() { steps } else { 0 })
        .with_exclude_kernel(has.bit63_filter() && requires(abi::IBS_REQUIRE_USER))
        .with_exclude_user(has.bit63_filter() && requires(abi::IBS_REQUIRE_KERNEL));
    (ctl.into(), ctl2.into())
}

/// The two control words, without period, count or En.
pub fn words(unit: Unit, settings: &Settings) -> (u64, u64) {
    match unit {
        Unit::Op => op_words(settings),
        Unit::Fetch => fetch_words(settings),
    }
}

/// The bits of the control word that say how to count, for the perf event that claims `unit`.
pub(super) fn counting_mode(unit: Unit, settings: &Settings) -> u64 {
    let mode = match unit {
        Unit::Op => OpCtl::new().with_cnt_ctl(true).into_bits(),
        Unit::Fetch => FetchCtl::new().with_rand_en(true).into_bits(),
    };
    words(unit, settings).0 & mode
}

/// Whether hardware rejects some samples, so that samples times period is no longer a total.
pub fn uses_hardware_filters(unit: Unit, settings: &Settings) -> bool {
    words(unit, settings) != (counting_mode(unit, settings), 0)
}
