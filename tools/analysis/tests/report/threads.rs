// SPDX-License-Identifier: MIT OR GPL-2.0

//! A report does not depend on the threads that make it.

use std::cell::RefCell;
use std::io::Cursor;

use ibs_analysis::{Options, Report};
use ibs_core::abi::ibs_op;
use ibs_trace::{Reader, Writer};

use crate::trace::*;

const BATCHES: u64 = 40;
const BATCH: u64 = 600;
const DATA: u64 = 1 << 32;

/// Four threads contend for some lines, and stream through many pages.
fn sample(index: u64) -> ibs_op {
    let random = index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
    let (ip, thread) = (0x1000 + random % 300, (random >> 10) % 4);
    let shared = DATA + (random >> 12) % 8 * 64 + thread * 8;
    let op = match (random >> 16) % 4 {
        0 => op(ip),
        1 => miss(ip, shared, MODIFIED_IN_PEER, random % 500),
        2 => access(ip, shared, STORE | MISS),
        _ => miss(ip, DATA + index * 256, REMOTE_DRAM, random % 900),
    };
    ibs_op {
        tsc: 1000 + index,
        tid: PID + thread as i32,
        cpu: thread as i32,
        ..op
    }
}

fn trace() -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), &zen(4)).unwrap();
    for first in (0..BATCHES).map(|batch| batch * BATCH) {
        let batch = Vec::from_iter((first..first + BATCH).map(sample));
        writer.write_records(&batch).unwrap();
    }
    writer.write_event(mapping(DATA..2 * DATA, "")).unwrap();
    writer.into_inner()
}

fn report(bytes: &[u8], options: &Options) -> Report {
    let open = || Reader::new(Cursor::new(bytes.to_vec()), &Default::default());
    ibs_analysis::analyse(&mut open().unwrap(), open, options).unwrap()
}

#[test]
fn any_number_of_threads_gives_one_report_of_a_damaged_trace() {
    let mut bytes = trace();
    let length = bytes.len();
    bytes[length / 3] ^= 1;
    bytes[length * 2 / 3] ^= 1;
    let mut options = Options::default();
    let [alone, others @ ..] = [1, 2, 5].map(|threads| {
        options.threads = threads;
        report(&bytes, &options)
    });
    assert_eq!(alone.totals.samples, (BATCHES - 2) * BATCH);
    assert_eq!(alone.contended_lines.len(), 8);
    assert_eq!(alone.pages[0].threads, 4);
    let cells = alone.heat_map.as_ref().unwrap().bands[0].rows.concat();
    assert_eq!(cells.iter().sum::<u64>(), alone.traffic.accesses);
    assert!(!alone.advice.is_empty() && alone.warnings[0].contains("damaged"));
    for other in others {
        assert_eq!(format!("{other:?}"), format!("{alone:?}"));
    }
}

/// A thread counts an instruction in bytes at first.
#[test]
fn a_hot_fused_pair_keeps_every_count() {
    let mut pair = miss(0x1000, DATA, LOCAL_DRAM, 60_000);
    // A retired branch that is fused, taken and mispredicted.
    pair.op_data = 1 << 39 | 1 << 37 | 1 << 36 | 1 << 35;
    let mut trace = Trace::new(&zen(4));
    trace.add(1000, pair);
    let totals = trace.report().totals;
    assert_eq!((totals.samples, totals.cycles), (1000, 60_000_000));
    assert_eq!((totals.l2_misses.count, totals.taken.count), (1000, 1000));
    assert_eq!((totals.mispredicted.count, totals.taken.of), (1000, 1000));
}

#[test]
fn progress_rises_to_the_end_on_the_callers_thread() {
    thread_local!(static TOLD: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) });
    let mut options = Options::default();
    options.threads = 2;
    options.progress = Some(|percent| TOLD.with_borrow_mut(|told| told.push(percent)));
    report(&trace(), &options);
    let told = TOLD.take();
    assert!(told
        .windows(2)
        .all(|two| (1..=5).contains(&(two[1] - two[0]))));
    assert!(told[0] < 5 && told.ends_with(&[100]), "{told:?}");
}
