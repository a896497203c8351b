// SPDX-License-Identifier: GPL-2.0

//! Each fault shows on its own parts, and not on a Zen 4 or with the workaround.

use crate::counters::{Counter, Violation};
use crate::cpu::FIRST_KNOB;
use crate::knobs::Knob;
use crate::rig::*;
use crate::trace::Address;

const K10: &str = "family=0x10,model=4,caps=0x1f";
const BULLDOZER: &str = "family=0x15,model=1,caps=0xff";
const TRINITY: &str = "family=0x15,model=0x10,caps=0xff";
const ZEN1: &str = "family=0x17,model=1,caps=0x3ff,hidden=1";
const ZEN2: &str = "family=0x17,model=0x31,caps=0x3ff";
const ZEN3: &str = "family=0x19,model=1,caps=0x3ff";
const ZEN4: &str = "";
const ZEN5: &str = "family=0x1a,model=2,caps=0x81bff";
const ZEN6: &str = "family=0x1a,model=0x50,caps=0x9fbff";

/// Whether any of 200 tries shows the fault.
fn ever(options: &str, mut shows: impl FnMut(&mut Rig, u64) -> bool) -> bool {
    let mut rig = Rig::new(options);
    (1..=200).any(|round| shows(&mut rig, round))
}

#[test]
fn erratum_420() {
    let nmis_after = |options, writes: &[u64]| {
        let mut rig = Rig::new(options);
        writes.iter().for_each(|&value| rig.write(OP_CTL, value));
        (0..1000).for_each(|_| rig.run(500));
        rig.write(FIRST_KNOB + Knob::StormNmis as u32, 0);
        (0..1000).for_each(|_| rig.run(500));
        rig.nmis()
    };
    assert_eq!(nmis_after(K10, &[OP_EN | 100, 0]), 5);
    assert_eq!(nmis_after(K10, &[OP_EN | 100, OP_EN, 0]), 0);
    assert_eq!(nmis_after(ZEN4, &[OP_EN | 100, 0]), 0);
}

#[test]
fn erratum_717() {
    let shows = |rig: &mut Rig, _| {
        let (_, data3) = rig.sample_access(0x1000, LOAD);
        bit(data3, 16) && !bit(data3, 7)
    };
    assert!(ever(BULLDOZER, shows) && !ever(TRINITY, shows));
}

#[test]
fn erratum_718() {
    let sticks = |options, clear| {
        let mut rig = Rig::new(options);
        assert!(bit(rig.sample_access(0x1000, LOAD).1, 3));
        if clear {
            rig.write(OP_DATA3, 0);
        }
        bit(rig.sample_access(0x1000, LOAD).1, 3)
    };
    assert!(sticks(TRINITY, false) && !sticks(TRINITY, true) && !sticks(ZEN4, false));
}

#[test]
fn erratum_719() {
    for (options, fetches) in [(TRINITY, 64), (BULLDOZER, 16)] {
        let mut rig = Rig::new(options);
        rig.write(FETCH_CTL, FETCH_EN | (3 << 16) | 4);
        assert_eq!(rig.fetches_to_sample(100), Some(fetches));
    }
}

#[test]
fn fetch_reset() {
    let second_sample = |options, writes: &[u64]| {
        let mut rig = Rig::new(options);
        rig.write(FETCH_CTL, FETCH_EN | 1);
        assert_eq!(rig.fetches_to_sample(100), Some(16));
        writes.iter().for_each(|&value| rig.write(FETCH_CTL, value));
        rig.fetches_to_sample(100)
    };
    assert_eq!(second_sample(ZEN2, &[FETCH_EN | 1]), None);
    assert_eq!(second_sample(ZEN2, &[1, FETCH_EN | 1]), Some(16));
    assert_eq!(second_sample(ZEN4, &[FETCH_EN | 1]), Some(16));
}

#[test]
fn erratum_1197() {
    let shows = |rig: &mut Rig, _| {
        rig.write(FETCH_CTL, FETCH_EN | 1);
        assert!(rig.cpu.halt());
        rig.fetches_to_sample(16).is_some() && rig.read(FETCH_LINEAR) == 0
    };
    assert!(ever(ZEN3, shows) && !ever(ZEN4, shows));
}

#[test]
fn erratum_1238() {
    let shows = |rig: &mut Rig, _| {
        rig.write(FETCH_CTL, FETCH_EN | 1);
        rig.fetches_to_sample(16).is_some() && bit(rig.read(FETCH_CTL), 51)
    };
    assert!(ever(ZEN3, shows) && !ever(ZEN4, shows));
}

#[test]
fn erratum_1293() {
    let claims_l2_hit = |stride: u64| {
        move |rig: &mut Rig, round| !bit(rig.sample_access(round * stride, LOAD).1, 20)
    };
    assert!(ever(ZEN3, claims_l2_hit(64)));
    assert!(!ever(ZEN3, claims_l2_hit(128)) && !ever(ZEN4, claims_l2_hit(64)));
}

#[test]
fn erratum_1347() {
    for (options, code) in [(ZEN3, 2), (ZEN4, 1)] {
        let mut rig = Rig::new(options);
        rig.write(FETCH_CTL, FETCH_EN | (1 << 16) | 1);
        rig.run_at(
            Address {
                page_shift: 21,
                ..address(CODE)
            },
            1,
            &[],
        );
        assert_eq!((rig.read(FETCH_CTL) >> 53) & 3, code);
    }
}

#[test]
fn zen5_lets_fast_loads_through() {
    let shows = |rig: &mut Rig, round| {
        rig.tag_next_op((1 << 63) | (15 << 59));
        rig.access(round * 4096, LOAD);
        rig.nmis() > 0
    };
    assert!(ever(ZEN5, shows) && !ever(ZEN6, shows));
}

#[test]
fn zen1_needs_its_switches() {
    let machine = machine(ZEN1);
    let (mut rig, mut sibling) = (Rig::on(machine, 0), Rig::on(machine, 1));
    rig.tag_next_op(0);
    rig.run(10);
    assert_eq!(rig.nmis(), 0);
    assert!(rig.flagged(Violation::Zen1LsCfg) && rig.flagged(Violation::Zen1Cc6));

    for (msr, set, clear) in [
        (0xc001_1029, 1 << 19, 0),
        (0xc001_1020, 1 << 54, 0),
        (0xc001_0296, 0, 0x40_4040),
    ] {
        let value = sibling.read(msr);
        sibling.write(msr, (value | set) & !clear);
    }
    sibling.tag_next_op(0);
    sibling.run(10);
    rig.run(10);
    assert_eq!(
        (
            rig.nmis(),
            sibling.nmis(),
            sibling.count(Counter::Violations)
        ),
        (1, 1, 0)
    );
}
