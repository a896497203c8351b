// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which loads of `grouping.c` call for moving fields into one line.

use crate::fields::Subject;
use crate::trace::*;
use ibs_analysis::Change;
use ibs_core::abi::ibs_op;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/report/grouping.c");
const OBJECT: u64 = 0x7000_0000;

/// A miss by each instruction of `function` that loads a field.
fn misses(subject: &Subject, function: &str, source: u64) -> Vec<ibs_op> {
    // The latency tells which byte a field's instruction starts at.
    let (code, mut trace) = (subject.symbols[function].clone(), subject.trace());
    for ip in code.clone() {
        trace.add(1, miss(ip, OBJECT, LOCAL_DRAM, ip - code.start));
    }
    let fields = trace.report().fields;
    assert!(!fields.is_empty() && fields.iter().all(|row| row.usage.loads == 1));
    let ips = fields
        .iter()
        .map(|row| code.start + row.usage.traffic.cycles);
    ips.map(|ip| miss(ip, OBJECT, source, 300)).collect()
}

/// The names of the fields to move, given so many of each of those ops.
fn advised(subject: &Subject, ops: &[(usize, &[ibs_op])]) -> String {
    let mut trace = subject.trace();
    for &(times, ops) in ops {
        ops.iter().for_each(|&op| _ = trace.add(times, op));
    }
    let advice = trace.report().advice.into_iter();
    let fields = advice.flat_map(|advice| match advice.change {
        Change::GroupFields { fields, .. } => fields,
        other => panic!("{other:?}"),
    });
    Vec::from_iter(fields.filter_map(|info| info.field)).join(" ")
}

#[test]
fn fields_are_grouped_only_if_that_saves_a_miss() {
    let subject = &Subject::of(SOURCE, "");
    let of = |function| misses(subject, function, LOCAL_DRAM);
    let alone = |function| advised(subject, &[(50, &of(function))]);
    assert_eq!(["together", "search"].map(alone), ["a b", "a next"]);
    assert_eq!(
        ["adjacent", "two_objects", "two_elements"].map(alone),
        [""; 3]
    );

    let pair = &of("together")[..];
    let with = |times, function| advised(subject, &[(50, pair), (times, &of(function))]);
    assert_eq!(advised(subject, &[(49, pair)]), "", "too few");
    assert_eq!([with(4, "rare"), with(5, "rare")], ["a b", "a b rare"]);
    assert_eq!(with(5, "name"), "", "the array does not fit");
}

#[test]
fn fields_that_other_threads_may_write_stay_apart() {
    let subject = &Subject::of(SOURCE, "");
    let from = |source| misses(subject, "together", source);
    assert_eq!(advised(subject, &[(50, &from(MODIFIED_IN_PEER))]), "");

    let own = from(MODIFIED_IN_CCX);
    let other = ibs_op {
        tid: PID + 1,
        dc_lin_ad: OBJECT + 4096,
        ..own[0]
    };
    assert_eq!(advised(subject, &[(50, &own)]), "a b");
    assert_eq!(advised(subject, &[(50, &own), (1, &[other])]), "");
}
