// SPDX-License-Identifier: GPL-2.0

//! Options, the private MSRs, and their agreement with `model.h`.

use std::fs;

use strum::IntoEnumIterator;

use crate::counters::{Counter, Violation};
use crate::cpu::{FIRST_COUNTER, FIRST_KNOB, FIRST_PEEK, INJECT_NMI, PEEK_LVT};
use crate::host::Refusal;
use crate::knobs::{Knob, Misbehaviour};
use crate::machine::Machine;
use crate::rig::*;

fn neighbour(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The members of a C enum, each as written up to its comma.
fn members(header: &str, name: &str) -> Vec<String> {
    let body = header
        .split(&format!("enum {name} {{"))
        .nth(1)
        .unwrap()
        .split("};")
        .next()
        .unwrap();
    body.lines()
        .filter_map(|line| Some(line.trim().split_once(',')?.0.to_lowercase()))
        .collect()
}

fn numbered<T: IntoEnumIterator + Into<&'static str>>(first: u32) -> Vec<String> {
    let mut names: Vec<_> = T::iter()
        .map(|member| format!("model_{}", member.into()))
        .collect();
    names[0] += &format!(" = {first:#x}");
    names
}

fn bits<T: IntoEnumIterator + Into<&'static str>>(prefix: &str) -> Vec<String> {
    T::iter()
        .enumerate()
        .map(|(bit, member)| format!("{prefix}{} = 1 << {bit}", member.into()))
        .collect()
}

#[test]
fn the_header_matches() {
    let header = neighbour("../model.h");
    assert_eq!(
        members(&header, "model_counter"),
        numbered::<Counter>(FIRST_COUNTER)
    );
    assert_eq!(members(&header, "model_knob"), numbered::<Knob>(FIRST_KNOB));
    assert_eq!(
        members(&header, "model_violation"),
        bits::<Violation>("model_violation_")
    );
    assert_eq!(
        members(&header, "model_misbehaviour"),
        bits::<Misbehaviour>("model_misbehave_")
    );
    for msr in [FIRST_PEEK, PEEK_LVT, INJECT_NMI] {
        assert!(header.contains(&format!("{msr:#x}u")));
    }
}

#[test]
fn the_manual_names_every_knob() {
    let manual = neighbour("../../docs/emulator.md");
    for name in Knob::iter().map(<&str>::from) {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn bad_options_are_named() {
    for (options, message) in [
        ("poison", "'poison' is not KEY=VALUE"),
        ("poison=yes", "poison: 'yes' is not a number"),
        ("colour=1", "no setting or knob is called 'colour'"),
        (
            "late_val_percent=101",
            "late_val_percent must be from 0 to 100",
        ),
        ("model=0x100", "model must be from 0 to 255"),
    ] {
        assert_eq!(Machine::new(options, 1, 1).err().as_deref(), Some(message));
    }
}

#[test]
fn a_knob_out_of_range_faults() {
    let mut rig = Rig::new("cycles_per_op=2");
    let knob = FIRST_KNOB + Knob::CyclesPerOp as u32;
    assert_eq!(rig.cpu.write_msr(knob, 0), Err(Refusal::Fault));
    assert_eq!(rig.read(knob), 2);
}

#[test]
fn cpuid_follows_the_settings() {
    let ask = |options, leaf| {
        let mut registers = [0x8000_001e, 0, 0, 0];
        Rig::new(options).cpu.cpuid(leaf, &mut registers);
        registers
    };
    assert_eq!(ask("family=0x1b,model=0x52", 1)[0], 0x00c5_0f20);
    assert_eq!(
        [ask("", 1)[2] >> 31, ask("hypervisor=0", 1)[2] >> 31],
        [1, 0]
    );
    assert_eq!(ask("caps=0x19", 0x8000_001b)[0], 0x19);
    assert_eq!(ask("caps_leaf=0", 0x8000_0000)[0], 0x8000_001a);
    assert!(bit(ask("", 0x8000_0001)[2].into(), 10));
    assert!(!bit(ask("ibs=0", 0x8000_0001)[2].into(), 10));
}

#[test]
fn misbehaviour_spoils_samples() {
    let mut rig = Rig::new("misbehave=13");
    let (_, data3) = rig.sample_access(0x1000, LOAD);
    assert_eq!(data3 & 3, 2);
    assert_eq!(rig.read(OP_LINEAR), 0x1000 + (1 << 40));
    assert_eq!(rig.read(OP_RIP), CODE + (1 << 40));

    let mut rig = Rig::new("misbehave=2");
    rig.write(OP_CTL, OP_EN | 10);
    rig.run(500);
    assert_eq!(rig.read(OP_RIP), CODE + 319);
}
