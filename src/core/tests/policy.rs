// SPDX-License-Identifier: MIT OR GPL-2.0

//! The rules that need no hardware: settings, random periods, late NMIs and signals.

use ibs_core::abi::*;
use ibs_core::cpu::Cpu;
use ibs_core::device::{Device, Unit};
use ibs_core::events::EventMask;
use ibs_core::late::LateNmis;
use ibs_core::period::Randomiser;
use ibs_core::sampler::{uses_hardware_filters, Sampler};
use ibs_core::settings::Settings;
use ibs_core::throttle::RateLimit;
use ibs_core::writer::PendingSignal;
use proptest::prelude::*;

/// A clock of one cycle a nanosecond, and 100,000 samples a second.
fn limit() -> RateLimit {
    RateLimit {
        tsc_khz: 1_000_000.try_into().unwrap(),
        max_sample_rate: 100_000.try_into().unwrap(),
        max_cpu_percent: 25.try_into().unwrap(),
        short_period: 4096,
    }
}

#[test]
fn random_periods_follow_perfmons_test_vector() {
    let mut randomiser = Randomiser::new(1, u32::MAX);
    let expected = [1, 16807, 282_475_249, 1_622_650_073, 984_943_658];
    assert_eq!([0; 5].map(|period| randomiser.lengthen(period)), expected);
    let mut masked = Randomiser::new(16807, 0xff0);
    assert_eq!(masked.lengthen(4096), 4096 + 0x1a0);
}

#[test]
fn late_nmis_are_few_and_soon() {
    let late = LateNmis::default();
    assert!(!late.claim(0, 100));
    late.expect(1000);
    assert_eq!(
        [0; 5].map(|_| late.claim(1100, 100)),
        [true, true, true, true, false]
    );
    late.expect(2000);
    assert!(late.claim(2000, 100));
    assert!(!late.claim(2101, 100));
    assert!(!late.claim(2000, 100));
}

#[test]
fn engines_that_have_run_allow_late_nmis_but_hide_no_absence() {
    let late = LateNmis::default();
    late.expect(1000);
    late.expect_if_changed(7, 5000);
    assert!(late.claim(5000, 100));
    assert_eq!(late.latest(), 1000);
    late.expect_if_changed(7, 6000);
    assert!(!late.claim(6000, 100));
}

#[test]
fn one_signal_is_outstanding_until_the_reader_moves() {
    let signal = PendingSignal::default();
    assert!(signal.try_set(0, || true));
    assert!(!signal.try_set(0, || true));
    assert!(!signal.try_set(1, || false));
    assert!(signal.try_set(0, || true), "the tail has come full circle");
    signal.clear();
    assert!(signal.try_set(0, || true));
}

#[test]
fn a_confined_opener_gets_no_hardware_filters() {
    let config = ibs_config {
        period: 4096,
        require: IBS_REQUIRE_L3_MISS,
        ..Default::default()
    };
    let uses = |capabilities, confined| {
        let settings = Settings::new(Device::OP, Cpu::new(0x19, 0x11, capabilities), confined);
        uses_hardware_filters(Unit::Op, &settings.with_config(&config).unwrap())
    };
    assert_eq!(
        [uses(0xbff, false), uses(0xbff, true), uses(0x3ff, false)],
        [true, false, false]
    );
}

#[test]
fn counters_are_translated_for_perf() {
    let (user, kernel, guest, host) = (1 << 16, 1 << 17, 1 << 40, 1 << 41);
    let amd = EventMask::new(true, false);
    let request = amd.request(0, 0x1_00d0_00c0 | user | guest).unwrap();
    assert_eq!(request.config, 0x1_0080_00c0);
    assert!(request.exclude_kernel && request.exclude_host);
    assert!(!request.exclude_user && !request.exclude_guest);
    for mask in [amd, EventMask::new(false, false)] {
        assert!(mask.request(0, 0xc0 | user).unwrap().exclude_guest);
    }
    let both = amd.request(0, 0xc0 | kernel | guest | host).unwrap();
    assert!(both.exclude_user && !both.exclude_host && !both.exclude_guest);

    assert_eq!(amd.request(2, 0xc0).unwrap_err().field, "counters[2].event");
    assert!(EventMask::new(true, true)
        .request(0, 0xc0 | kernel)
        .is_err());
    assert!(EventMask::new(false, false)
        .request(0, 0x1_0000_00c0 | user)
        .is_err());
}

/// Mostly harmless values, so that some whole configurations are accepted.
fn field() -> impl Strategy<Value = u64> {
    let edges = prop::sample::select(vec![1, 16, 144, 0xf_fff0, 0x7ff_fff0, u64::MAX]);
    prop_oneof![24 => Just(0), 2 => edges, 1 => 0..4096u64, 1 => any::<u64>()]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4096))]

    #[test]
    fn any_configuration_is_refused_by_name_or_can_be_programmed(
        device in prop::sample::select(vec![Device::OP, Device::FETCH, Device::Pebs]),
        capabilities in prop::sample::select(vec![0x7, 0x1f, 0xbff, 0x9_fbff]),
        period in prop_oneof![field(), (1..0x1_0000u64).prop_map(|steps| steps * 16)],
        f in prop::array::uniform12(field()),
    ) {
        let config = ibs_config {
            period,
            flags: f[0] as u32,
            restart_period: f[1],
            random_mask: f[2] as u32,
            random_seed: f[3] as u32,
            require: f[4] as u32,
            kinds: f[5] as u32,
            min_latency: f[6] as u32,
            code_start: f[7],
            code_end: f[8],
            target: f[9] as i32,
            signal: f[10] as u32,
            event: f[11],
            ..Default::default()
        };
        let defaults = Settings::new(device, Cpu::new(0x1a, 2, capabilities), false);
        prop_assert!(defaults.with_config(defaults.config()).is_ok());
        match defaults.with_config(&config) {
            Ok(settings) => {
                let longest = period.max(config.restart_period) + u64::from(config.random_mask);
                prop_assert!(longest <= device.periods(settings.cpu()).max.into());
                prop_assert_eq!(settings.config(), &config);
                Sampler::new(&settings, limit()).restart();
            }
            Err(refusal) => {
                let declaration = format!(" {};", refusal.field);
                prop_assert!(include_str!("../../../include/ibs.h").contains(&declaration));
                prop_assert!(refusal.min <= refusal.max);
            }
        }
    }
}
