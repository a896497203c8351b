// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which cache lines count as contended.

use crate::trace::*;
use ibs_analysis::{ContendedLine, Sharing};
use ibs_core::abi::ibs_op;

const LINE: u64 = 0x7040;

fn read(tid: i32, offset: u64, source: u64) -> ibs_op {
    ibs_op {
        tid,
        ..miss(0x10, LINE + offset, source, 150)
    }
}

fn write(tid: i32, offset: u64) -> ibs_op {
    ibs_op {
        tid,
        ..access(0x20, LINE + offset, STORE | MISS)
    }
}

fn contended(generation: u32, ops: &[ibs_op]) -> Vec<ContendedLine> {
    let mut trace = Trace::new(&zen(generation));
    for &op in ops {
        trace.add(3, op);
    }
    trace.report().contended_lines
}

fn verdict(ops: &[ibs_op]) -> Option<Sharing> {
    contended(4, ops).first().map(|line| line.sharing)
}

#[test]
fn the_bytes_tell_false_sharing_from_true() {
    let reader = |offset| read(2, offset, MODIFIED_IN_PEER);
    assert_eq!(
        verdict(&[write(1, 0), reader(8)]),
        Some(Sharing::FalseSharing)
    );
    assert_eq!(
        verdict(&[write(1, 0), write(2, 8)]),
        Some(Sharing::FalseSharing)
    );
    assert_eq!(
        verdict(&[write(1, 0), reader(7)]),
        Some(Sharing::TrueSharing)
    );
    assert_eq!(
        verdict(&[read(1, 0, MODIFIED_IN_PEER), reader(0)]),
        Some(Sharing::Unknown)
    );
}

#[test]
fn readers_lone_threads_and_neighbouring_lines_do_not_contend() {
    assert_eq!(
        verdict(&[read(1, 0, CLEAN_IN_PEER), read(2, 8, CLEAN_IN_PEER)]),
        None
    );
    assert_eq!(verdict(&[write(1, 0), read(1, 8, MODIFIED_IN_PEER)]), None);
    assert_eq!(
        verdict(&[write(1, 56), read(2, 64, MODIFIED_IN_PEER)]),
        None
    );
}

#[test]
fn without_the_cache_state_it_takes_a_store() {
    let readers = [read(1, 0, MODIFIED_IN_PEER), read(2, 8, MODIFIED_IN_PEER)];
    assert!(contended(3, &readers).is_empty());
    let line = &contended(3, &[readers[0], readers[1], write(1, 0)])[0];
    assert_eq!((line.transfers, line.hit_modified), (9, 0));
}

#[test]
fn the_transfers_may_all_be_the_readers() {
    let reader = read(2, 8, MODIFIED_IN_PEER);
    let store_that_hits = ibs_op {
        tid: 1,
        ..access(0x20, LINE, STORE)
    };
    assert_eq!(contended(3, &[reader, reader, store_that_hits]).len(), 1);
}

#[test]
fn a_store_that_erratum_1293_spoils_is_no_transfer() {
    const JOINED: u64 = 1 << 16;
    let stores = [write(1, 0), write(2, 8)];
    let spoilt = stores.map(|op| ibs_op {
        op_data3: op.op_data3 | JOINED,
        ..op
    });
    assert_eq!([stores, spoilt].map(|ops| contended(3, &ops).len()), [1, 0]);
}

#[test]
fn lines_are_ranked_by_transfers_and_list_their_users() {
    let modified = MODIFIED_IN_PEER;
    let quiet = [write(1, 0), read(2, 8, modified)];
    let busy = [write(1, 64), read(2, 80, modified), read(2, 80, modified)];
    let lines = contended(4, &[&quiet[..], &busy].concat());
    let ranks = lines
        .iter()
        .map(|line| (line.address.0, line.transfers, line.cycles));
    assert_eq!(Vec::from_iter(ranks), [(LINE + 64, 9, 900), (LINE, 6, 450)]);
    let users = lines[0]
        .accesses
        .iter()
        .map(|a| (a.tid, a.offset, a.loads, a.stores));
    assert_eq!(Vec::from_iter(users), [(2, 16, 6, 0), (1, 0, 0, 3)]);
}

#[test]
fn processes_contend_only_in_shared_memory() {
    let lines = |path, shared, second_start: u64| {
        let mut trace = Trace::new(&zen(4));
        for (pid, start) in [(1, 0x7000), (2, second_start)] {
            let mut segment = mapping(start..start + 0x1000, path);
            (segment.pid, segment.shared) = (pid, shared);
            let load = miss(0x10, start + 8 * pid as u64, MODIFIED_IN_PEER, 150);
            trace.event(segment).add(
                3,
                ibs_op {
                    pid,
                    tid: pid,
                    ..load
                },
            );
        }
        trace.report().contended_lines.len()
    };
    assert_eq!(lines("/dev/shm/queue", true, 0x9000), 1);
    assert_eq!(lines("/dev/shm/queue", false, 0x7000), 0);
    assert_eq!(lines("/SYSV00001234 (deleted)", true, 0x9000), 1);
    assert_eq!(lines("/SYSV00000000 (deleted)", true, 0x9000), 0);
}
