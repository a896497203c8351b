// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which allocation a sample goes to. The stacks have no binaries, so a site is an address.

use crate::trace::*;
use ibs_analysis::Report;
use ibs_core::abi::ibs_op;
use ibs_trace::HeapKind::{self, Malloc, Mmap, Pool};
use std::ops::{Range, RangeInclusive};

/// A trace with the stacks 1 to 4. The site of stack N is the address N.
fn trace() -> Trace {
    let mut trace = Trace::new(&zen(4));
    for id in 1..=4 {
        stack(&mut trace, id, id.into(), 1);
    }
    trace
}

fn stack(trace: &mut Trace, id: u32, site: u64, blocks: u64) {
    trace.event(with!(HeapStack {
        id: id,
        frames: vec![(0, site + 1)],
        blocks: blocks,
        bytes: 10 * blocks
    }));
}

fn block(trace: &mut Trace, kind: HeapKind, stack: u32, at: Range<u64>, span: RangeInclusive<u64>) {
    let block = with!(HeapBlock {
        pid: PID,
        kind: kind,
        stack: stack,
        start: at.start,
        size: at.end - at.start,
        allocated: stack.into(),
        first: *span.start(),
        last: *span.end()
    });
    trace.event(with!(HeapBlocks {
        blocks: vec![block]
    }));
}

fn load(address: u64, tsc: u64, cycles: u64) -> ibs_op {
    ibs_op {
        tsc,
        ..miss(0x1000, address, REMOTE_DRAM, cycles)
    }
}

/// The site and the cycles of each row.
fn rows(report: &Report) -> Vec<(u64, u64)> {
    let rows = report.allocations.iter();
    rows.map(|row| (row.site.location.address.unwrap().0, row.traffic.cycles))
        .collect()
}

#[test]
fn a_reused_address_goes_to_the_block_of_its_time() {
    let mut trace = trace();
    block(&mut trace, Malloc, 2, 0x5000..0x5040, 30..=40);
    block(&mut trace, Malloc, 1, 0x5000..0x5040, 10..=20);
    for (tsc, cycles) in [(9, 1), (10, 2), (20, 4), (25, 8), (30, 16), (41, 32)] {
        trace.add(1, load(0x5008, tsc, cycles));
    }
    let other_process = ibs_op {
        pid: PID + 1,
        ..load(0x5008, 10, 64)
    };
    trace.add(1, other_process);
    assert_eq!(rows(&trace.report()), [(2, 16), (1, 6)]);
}

#[test]
fn every_byte_of_a_block_is_found_and_no_other() {
    for (start, size) in [(0x503f, 127), (0x5040, 64), (0x5001, 1), (0x5ff0, 4097)] {
        let mut trace = trace();
        block(&mut trace, Malloc, 1, start..start + size, 10..=10);
        for address in start - 70..start + size + 70 {
            trace.add(1, load(address, 10, 1));
        }
        assert_eq!(rows(&trace.report()), [(1, size)]);
    }
}

#[test]
fn the_innermost_block_wins() {
    let mut trace = trace();
    block(&mut trace, Mmap, 1, 0x5000..0x9000, 10..=10);
    block(&mut trace, Malloc, 2, 0x6000..0x7000, 10..=10);
    block(&mut trace, Pool, 3, 0x6000..0x6010, 10..=10);
    for (address, cycles) in [(0x5000, 1), (0x6010, 2), (0x6000, 4)] {
        trace.add(1, load(address, 10, cycles));
    }
    assert_eq!(rows(&trace.report()), [(3, 4), (2, 2), (1, 1)]);
}

#[test]
fn a_row_sums_the_stacks_of_its_site_sampled_or_not() {
    let mut trace = trace();
    stack(&mut trace, 1, 1, 5);
    stack(&mut trace, 2, 1, 70);
    stack(&mut trace, 3, 1, 900);
    block(&mut trace, Malloc, 1, 0x5000..0x5040, 10..=10);
    block(&mut trace, Malloc, 1, 0x5000..0x5040, 20..=20);
    block(&mut trace, Malloc, 2, 0x6000..0x6040, 10..=10);
    // This one's stack is not in the trace.
    block(&mut trace, Malloc, 9, 0x7000..0x7040, 10..=10);
    for (address, tsc) in [(0x5000, 10), (0x5000, 20), (0x6000, 10), (0x7000, 10)] {
        trace.add(1, load(address, tsc, 100));
    }
    let report = trace.report();
    assert_eq!(rows(&report), [(1, 300)]);
    let row = &report.allocations[0];
    assert_eq!((row.blocks, row.bytes, row.sampled_blocks), (975, 9750, 2));
    assert_eq!(row.traffic.remote_dram, 3);
    assert_eq!(
        (row.levels[0].level, row.levels[0].loads),
        ("remote_dram", 3)
    );
}
