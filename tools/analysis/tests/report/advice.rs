// SPDX-License-Identifier: MIT OR GPL-2.0

//! Where the evidence for advice ends. The tests in the emulated machine take the advice.

use crate::trace::*;
use ibs_analysis::{Advice, Change, Options};
use ibs_core::abi::ibs_op;
use ibs_trace::{Header, HeapKind, Mapping};

const START: u64 = 0x1000_0000;
const MIB: u64 = 1 << 20;

/// OpData3: the first-level TLB had a page of 2 MiB.
const HUGE_HIT: u64 = 1 << 4;

fn anonymous(bytes: u64) -> Mapping {
    mapping(START..START + bytes, "")
}

fn shared(bytes: u64) -> Mapping {
    let mut shared = mapping(START..START + bytes, "/dev/zero (deleted)");
    shared.shared = true;
    shared
}

/// `ops` are in order of time.
fn trace(header: &Header, memory: Mapping, ops: &[&[ibs_op]]) -> Trace {
    let mut trace = Trace::new(header);
    trace.event(memory);
    for (op, tsc) in ops.concat().into_iter().zip(1..) {
        trace.add(1, ibs_op { tsc, ..op });
    }
    trace
}

fn advice(memory: Mapping, ops: &[&[ibs_op]]) -> Vec<Advice> {
    trace(&zen(4), memory, ops).report().advice
}

/// Each CPU has a thread of its own.
fn on(cpu: i32, op: ibs_op) -> ibs_op {
    let tid = PID + cpu;
    ibs_op { cpu, tid, ..op }
}

/// Hits in L1, outside the mapping.
fn hits(count: usize) -> Vec<ibs_op> {
    vec![access(1, 0x1000, LOAD); count]
}

/// Each round has two transfers of the line at `START`.
fn contend(rounds: usize, written: u64, read: u64) -> Vec<ibs_op> {
    let write = access(1, START + written, STORE | MISS);
    let read = miss(2, START + read, MODIFIED_IN_PEER, 150);
    [on(0, write), on(1, read)].repeat(rounds)
}

#[test]
fn padding_needs_enough_transfers_of_false_sharing() {
    let count = |ops: &[&[ibs_op]]| advice(anonymous(MIB), ops).len();
    assert_eq!(count(&[&contend(25, 0, 8)]), 1);
    assert_eq!(count(&[&contend(24, 0, 8)]), 0);
    assert_eq!(count(&[&contend(25, 0, 8), &hits(51_000)]), 0);
    assert_eq!(count(&[&contend(500, 0, 0)]), 0);
    assert_eq!(count(&[&contend(500, 0, 8), &contend(500, 16, 16)]), 0);
}

#[test]
fn padding_names_the_writer_first_and_needs_no_latency() {
    let stores =
        [(0, 8), (0, 8), (1, 0)].map(|(cpu, at)| on(cpu, access(1, START + at, STORE | MISS)));
    let advice = advice(anonymous(MIB), &[&stores.repeat(30)]);
    let Change::Pad {
        data, apart_from, ..
    } = &advice[0].change
    else {
        panic!("{advice:?}");
    };
    assert_eq!(
        (data.len(), data[0].offset, apart_from[0].offset),
        (1, 8, 0)
    );
}

#[test]
fn lines_with_the_same_data_add_up_however_few_are_shown() {
    let lines = Vec::from_iter((0..5).flat_map(|line| contend(20, 64 * line, 64 * line + 8)));
    let mut options = Options::default();
    options.top = 1;
    let report = trace(&zen(4), anonymous(MIB), &[&lines]).report_with(&options);
    assert_eq!((report.contended_lines.len(), report.advice.len()), (1, 1));
    assert!(matches!(
        report.advice[0].change,
        Change::Pad { lines: 5, .. }
    ));
    assert_eq!(report.advice[0].samples, 200);
}

fn spread(count: u64, stride: u64, kind: u64) -> Vec<ibs_op> {
    Vec::from_iter((0..count).map(|n| access(1, START + n * stride, LOAD | kind)))
}

#[test]
fn huge_pages_need_many_walks_that_they_would_save() {
    let count = |memory, ops: &[&[ibs_op]]| advice(memory, ops).len();
    let walks = &spread(50, 4096, WALK);
    assert_eq!(count(anonymous(2 * MIB), &[walks]), 1);
    assert_eq!(count(shared(2 * MIB), &[walks]), 1);

    assert_eq!(count(anonymous(2 * MIB), &[&walks[1..]]), 0, "too few");
    assert_eq!(
        count(anonymous(2 * MIB), &[walks, &hits(10_200)]),
        0,
        "too rare"
    );
    assert_eq!(
        count(anonymous(2 * MIB), &[walks, &spread(451, 8, 0)]),
        0,
        "a scan"
    );
    assert_eq!(count(anonymous(MIB), &[walks]), 0, "less than a huge page");
    let file = mapping(START..START + 2 * MIB, "/data/file");
    assert_eq!(count(file, &[walks]), 0, "the page cache");
    let sparse = &spread(100, 2 * MIB, WALK);
    assert_eq!(
        count(anonymous(200 * MIB), &[sparse]),
        0,
        "one page in each"
    );
}

#[test]
fn huge_pages_are_advised_only_for_small_ones() {
    let count =
        |bytes, hits: &[ibs_op]| advice(anonymous(bytes), &[&spread(50, 4096, WALK), hits]).len();
    assert_eq!(count(64 * MIB, &spread(1, 8, HUGE_HIT)), 0);
    // This much has walks in huge pages too, and a walk does not give the size.
    assert_eq!(count(8192 * MIB, &[]), 0);
    assert_eq!(count(8192 * MIB, &spread(10, 8, 0)), 1);
}

#[test]
fn small_blocks_get_huge_pages_through_their_allocator() {
    let mut trace = trace(&zen(4), anonymous(4 * MIB), &[&spread(60, 4096, WALK)]);
    let block = |n: u64| {
        with!(HeapBlock {
            pid: PID,
            kind: HeapKind::Malloc,
            stack: 1,
            start: START + n * 4096,
            size: 48,
            last: 100
        })
    };
    trace.event(with!(HeapStack {
        id: 1,
        frames: vec![(0, 9)]
    }));
    trace.event(with!(HeapBlocks {
        blocks: (0..60).map(block).collect()
    }));
    let advice = trace.report().advice;
    let Change::HugePages { memory, .. } = &advice[0].change else {
        panic!("{advice:?}");
    };
    assert!(memory.small_blocks && memory.allocation.is_some());
}

/// Loads by `cpu` from all over the first `bytes` of the mapping.
fn loads(cpu: i32, count: u64, bytes: u64, source: u64) -> Vec<ibs_op> {
    let load = |n| on(cpu, miss(1, START + n * bytes / count, source, 300));
    (0..count).map(load).collect()
}

/// The node to move to, and whether only partly. Node N has the CPUs 2N and 2N + 1.
fn moves(nodes: u32, memory: Mapping, ops: &[&[ibs_op]]) -> Vec<(Option<u32>, bool)> {
    let mut header = zen(4);
    header.host.nodes = (0..nodes).map(|n| (n, vec![2 * n, 2 * n + 1])).collect();
    let advice = trace(&header, memory, ops).report().advice.into_iter();
    let target = |advice: Advice| match advice.change {
        Change::MoveToNode { node, partly, .. } => (node, partly),
        other => panic!("{other:?}"),
    };
    advice.map(target).collect()
}

#[test]
fn memory_moves_to_the_one_node_that_uses_it() {
    let remote = |cpu, count| loads(cpu, count, MIB, REMOTE_DRAM);
    let moves = |nodes, ops: &[&[ibs_op]]| moves(nodes, anonymous(MIB), ops);
    assert_eq!(
        moves(4, &[&remote(2, 25), &remote(3, 25)]),
        [(Some(1), false)]
    );
    assert_eq!(moves(4, &[&remote(2, 49)]), [], "too few");
    assert_eq!(moves(4, &[&remote(2, 50), &hits(51_000)]), [], "too rare");
    assert_eq!(
        moves(4, &[&remote(2, 800), &remote(4, 800)]),
        [],
        "two nodes"
    );
    assert_eq!(moves(1, &[&remote(1, 800)]), [], "Linux sees one node");

    assert_eq!(moves(0, &[&remote(2, 50)]), [(None, false)]);
    assert_eq!(
        moves(0, &[&remote(2, 800), &remote(3, 800)]),
        [],
        "unknown nodes"
    );
}

#[test]
fn memory_that_its_own_node_uses_stays() {
    let (remote, local) = (
        &loads(2, 800, MIB, REMOTE_DRAM),
        loads(0, 200, MIB, LOCAL_DRAM),
    );
    let changed = |change: fn(&ibs_op) -> ibs_op| Vec::from_iter(local.iter().map(change));
    let stores = changed(|load| access(1, load.dc_lin_ad, STORE | MISS));
    assert_eq!(moves(2, anonymous(MIB), &[remote, &local]), []);
    assert_eq!(moves(2, anonymous(MIB), &[remote, &stores]), []);
    assert_eq!(
        moves(2, shared(MIB), &[remote]),
        [],
        "its users may not be in the trace"
    );

    // A forked child reads its parent's pages.
    let mut trace = trace(&zen(4), anonymous(MIB), &[remote]);
    let mut inherited = anonymous(MIB);
    inherited.pid = PID + 9;
    trace.event(inherited);
    for load in changed(|&load| ibs_op {
        pid: PID + 9,
        ..load
    }) {
        trace.add(1, load);
    }
    assert!(trace.report().advice.is_empty());
}

#[test]
fn only_the_misplaced_part_moves() {
    let mut near = loads(0, 800, MIB / 2, LOCAL_DRAM);
    near.iter_mut().for_each(|load| load.dc_lin_ad += MIB / 2);
    let far = loads(2, 800, MIB / 2, REMOTE_DRAM);
    assert_eq!(moves(2, anonymous(MIB), &[&near, &far]), [(Some(1), true)]);
}
