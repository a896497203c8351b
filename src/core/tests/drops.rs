// SPDX-License-Identifier: MIT OR GPL-2.0

//! Counting the PEBS records that perf has dropped.

use ibs_core::intel::drops::DropCounter;

const PERIOD: u64 = 100;

fn update(drops: &mut DropCounter, count: u64, callbacks: u64) -> u64 {
    drops.update(PERIOD, callbacks, count, callbacks)
}

#[test]
fn a_period_without_a_callback_is_counted_once() {
    let mut drops = DropCounter::new(1);
    assert_eq!(update(&mut drops, 250, 2), 0);
    assert_eq!(update(&mut drops, 710, 4), 3);
    assert_eq!(update(&mut drops, 790, 4), 0);
    assert_eq!(update(&mut drops, 901, 5), 1);
}

#[test]
fn an_armed_counter_and_a_callback_after_the_read_are_no_drops() {
    let mut drops = DropCounter::new(1);
    assert_eq!(update(&mut drops, 100, 0), 0);
    assert_eq!(update(&mut drops, 199, 2), 0);
    assert_eq!(update(&mut drops, 301, 2), 1);
}

#[test]
fn unfinished_periods_on_several_kinds_of_core_are_no_drops() {
    let mut drops = DropCounter::new(3);
    assert_eq!(update(&mut drops, 3 * 99, 0), 0);
    assert_eq!(update(&mut drops, 3 * 99 + 500, 1), 4);
}

#[test]
fn a_reload_that_perf_took_for_a_wrap_is_no_drop() {
    for bits in [40, 48] {
        let mut drops = DropCounter::new(1);
        assert_eq!(update(&mut drops, 190, 1), 0);
        assert_eq!(update(&mut drops, (1 << bits) + 105, 1), 0);
        assert_eq!(update(&mut drops, (1 << bits) + 405, 2), 2);
        assert_eq!(drops.events(), 490);
    }
}

#[test]
fn events_of_an_earlier_period_are_not_held_against_a_shorter_one() {
    let mut drops = DropCounter::new(1);
    drops.period_changed();
    assert_eq!(update(&mut drops, 50_000, 5), 0);
    assert_eq!(update(&mut drops, 50_350, 6), 2);
}

#[test]
fn callbacks_that_overtake_the_read_are_no_drops() {
    let mut drops = DropCounter::new(1);
    drops.period_changed();
    assert_eq!(drops.update(PERIOD, 5, 550, 305), 0);
    assert_eq!(update(&mut drops, 30_560, 305), 0);
}
