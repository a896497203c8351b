// SPDX-License-Identifier: MIT OR GPL-2.0

//! The sampler and the record writer on the emulator's hardware model, in any order of events.
//!
//! The seed is fixed. To try others, set `PROPTEST_RNG_SEED` and `PROPTEST_CASES`.

#[macro_use]
#[path = "../atomics/mod.rs"]
mod atomics;
mod client;
mod device;
mod host;
mod perf;

use device::{OpenDevice, Step};
use ibs_core::abi::*;
use ibs_core::amd::msrs::Msrs;
use ibs_core::cpu::Cpu;
use ibs_core::device::{Device, Unit};
use ibs_core::registers::{Msr, OpData, OpData3};
use ibs_core::settings::Settings;
use ibs_core::writer::Event;
use ibs_model::rig::{machine, Counter, Machine};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

/// A family, a model and its capabilities.
type Part = (u32, u32, u32);

const WITHOUT_OP_COUNTER: Part = (0x10, 0x02, 0x7);
const ZEN4: Part = (0x19, 0x11, 0xbff);
const WITH_ERRATUM_719: Part = (0x15, 0x10, 0xff);
/// One for each way of programming an engine.
const PARTS: [Part; 7] = [
    WITHOUT_OP_COUNTER,
    (0x10, 0x04, 0x1f),
    WITH_ERRATUM_719,
    (0x17, 0x31, 0x3ff),
    (0x19, 0x01, 0x3ff),
    ZEN4,
    (0x1a, 0x50, 0x9_fbff),
];

#[derive(Clone, Debug)]
struct Setup {
    part: Part,
    unit: Unit,
    config: ibs_config,
    confined: bool,
    capacity: u32,
    has_perf: bool,
    /// How often an item that was tagged before a stop completes after it.
    late_val_percent: u32,
}

impl Setup {
    fn open(&self) -> OpenDevice {
        // The model never frees a machine, so each kind is made once.
        static MACHINES: LazyLock<Mutex<HashMap<String, &'static Machine>>> =
            LazyLock::new(Mutex::default);
        let ((family, model, caps), late) = (self.part, self.late_val_percent);
        let options = format!("family={family},model={model},caps={caps},late_val_percent={late}");
        let mut machines = MACHINES.lock().unwrap();
        let machine = *(machines.entry(options)).or_insert_with_key(|options| machine(options));

        let cpu = Cpu::new(family, model, caps);
        let defaults = Settings::new(Device::Ibs(self.unit), cpu, self.confined);
        let flags = self.config.flags | defaults.config().flags;
        let settings = defaults.with_config(&ibs_config {
            flags,
            ..self.config
        });
        OpenDevice::new(
            machine,
            self.unit,
            &settings.unwrap(),
            self.capacity,
            self.has_perf,
        )
    }
}

fn config(unit: Unit) -> impl Strategy<Value = ibs_config> {
    let (periods, masks) = match unit {
        Unit::Op => (9..64u64, vec![0, 0, 0x30, 0x3f0]),
        Unit::Fetch => (1..8, vec![0, 0, 0x10, 0x70]),
    };
    let restart = prop_oneof![Just(0), periods.clone()];
    let flags = select(vec![0, IBS_NO_JITTER, IBS_STOP_WHEN_FULL]);
    // Half of the ops and fetches of a short run are at the first address, and few of a long one.
    let code_end = select(vec![0, 0, 0x40_0001]);
    (periods, restart, select(masks), 1..1000u32, flags, code_end).prop_map(
        |(period, restart, random_mask, random_seed, flags, code_end)| ibs_config {
            period: period * 16,
            restart_period: restart * 16,
            random_mask,
            random_seed,
            flags,
            code_end,
            ..Default::default()
        },
    )
}

fn setups() -> impl Strategy<Value = Setup> {
    let engine = select(vec![Unit::Op, Unit::Fetch]);
    let engine = engine.prop_flat_map(|unit| (Just(unit), config(unit)));
    let late = select(vec![0, 100]);
    (
        select(&PARTS[..]),
        engine,
        any::<[bool; 2]>(),
        1..100u32,
        late,
    )
        .prop_map(
            |(part, (unit, config), [confined, has_perf], capacity, late_val_percent)| Setup {
                part,
                unit,
                config,
                confined,
                capacity,
                has_perf,
                late_val_percent,
            },
        )
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let gap = || prop_oneof![Just(0), 0..700u32];
    let step = prop_oneof![
        6 => (0..700u32).prop_map(Step::Run),
        6 => gap().prop_map(Step::Nmi),
        3 => (1..40u32).prop_map(Step::Sample),
        4 => gap().prop_map(Step::Enable),
        1 => Just(Step::Disable),
        1 => Just(Step::Pause(true)),
        2 => Just(Step::Pause(false)),
        2 => Just(Step::Restart),
        1 => (0..2000u32).prop_map(Step::Reload),
        2 => Just(Step::Reschedule),
        2 => Just(Step::Unthrottle),
        2 => (0..100u32).prop_map(Step::Read),
    ];
    prop::collection::vec(step, 0..60)
}

/// Takes `steps`, and then disables the device and reads what is left.
fn run(setup: &Setup, steps: &[Step]) -> OpenDevice {
    let mut device = setup.open();
    let end = [
        Step::Disable,
        Step::Run(100),
        Step::Nmi(0),
        Step::Read(u32::MAX),
    ];
    steps.iter().chain(&end).for_each(|&step| device.take(step));
    device
}

fn seeded() -> ProptestConfig {
    let config = ProptestConfig {
        failure_persistence: None,
        ..Default::default()
    };
    match config.rng_seed {
        RngSeed::Random => ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..config
        },
        _ => config,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_sample_is_counted_once(setup in setups(), steps in steps()) {
        let device = run(&setup, &steps);
        let stats = device.stats();
        // Only perf can take a sample away unseen: when it restarts the engine, or owns it.
        let unseen = device.perf.as_ref().map_or(0, |perf| {
            perf.wiped + perf.dropped + u64::from(device.hardware.has_sample())
        });
        prop_assert_eq!(stats.taken + unseen, device.hardware.samples());
        prop_assert_eq!(stats.stored, device.records.len() as u64);
        if setup.unit == Unit::Op {
            let numbers = device.records.iter().map(|record| record[13] as u32);
            prop_assert!(numbers.is_sorted_by(|earlier, later| earlier < later));
        }
    }

    #[test]
    fn the_engine_is_never_programmed_wrongly(setup in setups(), steps in steps()) {
        let device = run(&setup, &steps);
        // Without a counter that can be set, nothing keeps perf in step with a varying period.
        let can_agree_with_perf = match setup.unit {
            Unit::Op => setup.part != WITHOUT_OP_COUNTER,
            Unit::Fetch => setup.part != WITH_ERRATUM_719,
        };
        let varies = setup.config.random_mask != 0 || setup.config.restart_period != 0;
        if can_agree_with_perf || !varies || !setup.has_perf {
            prop_assert_eq!(device.hardware.count(Counter::Violations), 0);
            prop_assert_eq!(device.perf.map_or(0, |perf| perf.dropped), 0);
        }
        prop_assert_eq!(device.hardware.count(Counter::Storms), 0);
    }

    #[test]
    fn nothing_is_delivered_while_it_is_stopped(setup in setups(), steps in steps()) {
        let mut device = setup.open();
        let delivered = |stats: ibs_stats| stats.taken - stats.discarded.iter().sum::<u64>();
        for step in steps {
            let is_throttled = device.hardware.timer.get().is_some();
            let is_stopped =
                !device.enabled || device.paused || device.sampler.is_full() || is_throttled;
            let before = delivered(device.stats());
            device.take(step);
            prop_assert!(!is_stopped || delivered(device.stats()) == before, "{step:?}");
        }
    }

    #[test]
    fn it_samples_again_whatever_came_before(setup in setups(), steps in steps()) {
        let mut device = setup.open();
        let revival = [
            Step::Enable(0),
            Step::Nmi(0),
            Step::Read(u32::MAX),
            Step::Pause(false),
            Step::Unthrottle,
        ];
        steps.iter().chain(&revival).for_each(|&step| device.take(step));
        if device.sampler.is_full() {
            prop_assert!(device.writer.client.events.borrow().contains(&Event::Overflow));
            device.take(Step::Restart);
        }
        let before = device.stats();
        device.take(Step::Sample(1));
        let after = device.stats();
        prop_assert_eq!(after.taken, before.taken + 1);
        prop_assert_eq!((after.discarded, after.lost), (before.discarded, before.lost));
    }

    /// Hardware leaves the fields that are not valid as they were, perhaps in another user's sample.
    #[test]
    fn a_confined_reader_gets_no_field_that_is_not_valid(data: u64, data3: u64) {
        let setup = Setup {
            part: ZEN4,
            unit: Unit::Op,
            config: ibs_config { period: 144, ..Default::default() },
            confined: true,
            capacity: 1,
            has_perf: false,
            late_val_percent: 0,
        };
        let mut device = setup.open();
        device.take(Step::Enable(0));
        prop_assert!(device.run_until_sample());
        let (data, data3) = (OpData::from(data).with_rip_invalid(false), OpData3::from(data3));
        for (msr, value) in [(Msr::OpData, data.into()), (Msr::OpData3, data3.into()), (Msr::DcLinAd, 64)] {
            device.hardware.write(msr, value);
        }
        device.take(Step::Nmi(0));
        device.take(Step::Read(1));

        let seen = (OpData::from(device.records[0][2]), OpData3::from(device.records[0][4]));
        let is_memory = data3.accesses_memory();
        let missed = is_memory && data3.dc_miss() && !data3.uncacheable();
        let kept = |is_valid: bool, value: u16| if is_valid { value } else { 0 };
        prop_assert!(is_memory || seen.1.into_bits() == 0);
        prop_assert_eq!(seen.1.dc_miss_lat(), kept(missed && data3.ld_op(), data3.dc_miss_lat()));
        prop_assert_eq!(u16::from(seen.1.open_mem_reqs()), kept(missed, data3.open_mem_reqs().into()));
        let is_translated = is_memory && data3.phy_addr_valid();
        prop_assert_eq!(seen.1.tlb_refill_lat(), kept(is_translated, data3.tlb_refill_lat()));
        let outcome = |data: OpData| [data.brn_taken(), data.brn_misp(), data.is_return()];
        prop_assert_eq!(outcome(seen.0), outcome(data).map(|bit| bit && data.brn_ret()));
    }

    #[test]
    fn a_record_shows_the_ops_that_were_counted(
        mut setup in setups().prop_filter("op", |setup| setup.unit == Unit::Op),
        pause_at in 0..144u32,
    ) {
        (setup.config.flags, setup.config.code_end) = (IBS_NO_JITTER, 0);
        setup.late_val_percent = 0;
        let mut device = setup.open();
        device.take(Step::Enable(0));
        for round in 0..8 {
            let before = device.hardware.count(Counter::OpsCounted);
            if round == 3 {
                device.take(Step::Restart);
            }
            // A pause keeps the count, where the CPU lets it be read.
            if setup.part != WITHOUT_OP_COUNTER {
                for step in [Step::Run(pause_at), Step::Pause(true), Step::Run(50), Step::Pause(false)] {
                    device.take(step);
                }
            }
            device.take(Step::Sample(1));
            device.take(Step::Read(1));
            let counted = device.hardware.count(Counter::OpsCounted) - before;
            prop_assert_eq!(u64::from(Unit::Op.period(device.records[round][0])), counted);
        }
    }
}
