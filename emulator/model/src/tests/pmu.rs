// SPDX-License-Identifier: GPL-2.0

//! Core counters and PEBS.

use crate::host::{Refusal, Tracing};
use crate::rig::*;

const USER: u64 = 1 << 16;
const KERNEL: u64 = 1 << 17;
const INTERRUPT: u64 = 1 << 20;
const ENABLE: u64 = 1 << 22;

#[test]
fn an_amd_counter_obeys_its_select() {
    let inverted_threshold = (2 << 24) | (1 << 23);
    for (select, count) in [
        (0xc0 | USER, 100),
        (0x76 | USER, 300),
        (0xc0 | KERNEL, 0),
        (0xc0 | USER | (1 << 40), 0),
        (0xc0 | USER | inverted_threshold, 300),
        (0x76 | USER | (1 << 18), 1),
        (0x1_0000_00c0 | USER, 0),
    ] {
        let mut rig = Rig::new("cycles_per_op=3");
        rig.write(0xc001_0202, select | ENABLE);
        rig.run(100);
        assert_eq!(
            (rig.read(0xc001_0005), rig.cpu.read_pmc(1)),
            (count, Ok(count)),
            "{select:#x}"
        );
    }
}

#[test]
fn an_amd_counter_interrupts_when_it_wraps() {
    let mut rig = Rig::new("family=0x10");
    assert_eq!(rig.cpu.read_msr(0xc001_0200), Err(Refusal::Fault));
    rig.write(0xc001_0004, 10u64.wrapping_neg());
    rig.write(0xc001_0000, 0xc0 | USER | ENABLE | INTERRUPT);
    rig.run(9);
    assert_eq!(rig.emulator.counter_interrupts.get(), 0);
    rig.run(3);
    assert_eq!(
        (rig.emulator.counter_interrupts.get(), rig.read(0xc001_0004)),
        (1, 2)
    );
}

#[test]
fn pebs_records_the_event_after_the_wrap_until_the_buffer_is_full() {
    const AREA: u64 = 0x9000;
    const BUFFER: u64 = 0xa000;
    let minus_two = 2u64.wrapping_neg();
    let mut rig = Rig::new("family=6,model=0x5e,ibs=0");
    let area = [
        (0x28, BUFFER),
        (0x30, BUFFER + 400),
        (0x38, BUFFER + 400),
        (0x48, minus_two),
    ];
    rig.emulator
        .words
        .borrow_mut()
        .extend(area.map(|(offset, value)| (AREA + offset, value)));
    for (msr, value) in [
        (0x600, AREA),
        (0x3f6, 3),
        (0x3f1, 2),
        (0x4c2, minus_two),
        (0x187, 0x1cd | USER | ENABLE),
    ] {
        rig.write(msr, value);
    }
    assert_eq!(rig.cpu.tracing(), Tracing::Steps);
    (1..=12).for_each(|page| rig.access(page << 12, LOAD));

    assert!(bit(rig.read(0x38e), 62));
    assert_eq!(rig.emulator.counter_interrupts.get(), 1);
    let words = rig.emulator.words.borrow();
    let record = |offsets: [u64; 6]| offsets.map(|offset| words[&(BUFFER + offset)]);
    assert_eq!(
        record([0x08, 0x18, 0x90, 0x98, 0xa0, 0xb0]),
        [CODE + 1, 103, 2, 0x3000, 0x1a, CODE]
    );
    assert_eq!(
        (words[&(BUFFER + 200 + 0x98)], words[&(AREA + 0x28)]),
        (0x6000, BUFFER + 400)
    );
}
