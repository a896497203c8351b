// SPDX-License-Identifier: MIT OR GPL-2.0

//! What only a recording of `/dev/ibs` has: a share of the engine, a period that changes, and
//! mappings that are reported again and again.

use crate::trace::*;
use ibs_core::abi::{ibs_op, pebs_record, PEBS_EVENT_STORES};
use ibs_trace::{Engine, Mapping};

fn trace_of(engine: Engine, stored: u64) -> Trace {
    let mut header = zen(4);
    header.streams = vec![with!(Stream {
        engine: engine,
        period: 100,
        event_type: PEBS_EVENT_STORES
    })];
    let mut trace = Trace::new(&header);
    trace.event(with!(Account {
        engine: engine,
        stored: stored
    }));
    trace
}

#[test]
fn the_estimate_is_scaled_by_the_share() {
    for (running_ns, share, total) in [
        (1000, 1.0, Some(40_960)),
        (800, 0.8, Some(51_200)),
        (250, 0.25, Some(163_840)),
        (0, 0.0, None),
    ] {
        let mut trace = trace_of(Engine::Op, 10);
        trace.add(10, op(0x1000)).event(with!(RecordingStats {
            enabled_ns: 1000,
            running_ns: running_ns,
            missed_threads: 2,
            lost_task_records: 3
        }));
        let recording = trace.report().recording;
        let sampler = &recording.samplers[0];
        assert_eq!(
            (sampler.share, sampler.estimated_total),
            (Some(share), total)
        );
        assert_eq!(sampler.took_turns, share < 0.75);
        assert_eq!(
            (recording.missed_threads, recording.lost_task_records),
            (2, 3)
        );
    }
}

#[test]
fn a_sample_stands_for_its_period_and_its_part_of_the_gaps() {
    let mut trace = trace_of(Engine::Op, 10);
    trace.add(10, op(0x1000)).event(with!(Account {
        stored: 10,
        lost: 5
    }));
    trace.event(with!(RecordingStats {
        enabled_ns: 1000,
        running_ns: 500
    }));
    let sampler = trace.report().recording.samplers.remove(0);
    assert_eq!(sampler.events_per_sample(), Some(4096.0 * 1.5 * 2.0));
}

#[test]
fn each_whole_cpu_is_scaled_by_its_own_share_and_an_evicted_one_leaves_no_estimate() {
    const SECOND: u64 = 1_000_000_000;
    for (running_ns, total) in [(SECOND / 2, Some((9 + 2) * 4096)), (SECOND / 100, None)] {
        let mut trace = trace_of(Engine::Op, 10);
        for (cpu, stored, running_ns) in [(0, 9, SECOND), (1, 1, running_ns)] {
            trace.event(with!(Account {
                cpu: cpu,
                stored: stored,
                enabled_ns: SECOND,
                running_ns: running_ns
            }));
        }
        trace.add(10, op(0x1000)).event(with!(Gap {
            cause: ibs_trace::GapCause::Shared,
            engine: Some(Engine::Op),
            cpu: Some(1),
            enabled_ns: SECOND,
            missing_ns: SECOND - running_ns
        }));
        trace.event(with!(RecordingStats {
            enabled_ns: 2 * SECOND,
            running_ns: SECOND + running_ns
        }));
        assert_eq!(trace.report().recording.samplers[0].estimated_total, total);
    }
}

#[test]
fn a_short_pebs_period_that_counts_the_kernel_stands_for_what_the_driver_made_of_it() {
    let mut trace = trace_of(Engine::Pebs, 4);
    trace.add(4, pebs_record::default());
    let sampler = trace.report().recording.samplers.remove(0);
    assert_eq!(sampler.estimated_total, Some(4 * 512));
}

#[test]
fn a_pebs_sample_stands_for_the_period_of_its_time() {
    let mut trace = trace_of(Engine::Pebs, 4);
    for tsc in [10, 20, 30, 40] {
        trace.add(
            1,
            pebs_record {
                tsc,
                ..Default::default()
            },
        );
    }
    for (tsc, period) in [(35, 5000), (15, 1000)] {
        trace.event(with!(Period {
            engine: Engine::Pebs,
            tsc: tsc,
            period: period
        }));
    }
    let sampler = trace.report().recording.samplers.remove(0);
    assert_eq!(
        (sampler.estimated_total, sampler.period_changed),
        (Some(7100), true)
    );
}

fn lazy(tsc: u64, end: u64, path: &str) -> Mapping {
    let mut lazy = mapping(0x10_0000..end, path);
    (lazy.lazy, lazy.writable, lazy.tsc) = (true, true, tsc);
    lazy
}

#[test]
fn a_mapping_that_is_reported_again_stays_one_row() {
    for (path, shared) in [("[heap]", false), ("/table", true)] {
        let mut trace = Trace::new(&zen(4));
        for (tsc, end) in [(10, 0x20_0000), (20, 0x30_0000), (30, 0x40_0000)] {
            let mut again = lazy(tsc, end, path);
            (again.shared, again.device, again.modified_ns) = (shared, 1, tsc as i64);
            let load = access(0x1000, end - 8, LOAD);
            trace.event(again).add(1, ibs_op { tsc, ..load });
        }
        let rows = trace.report().mappings;
        let rows = Vec::from_iter(rows.iter().map(|m| (&*m.name, m.size, m.traffic.accesses)));
        assert_eq!(rows, [(path, 0x30_0000, 3)]);
    }
}

#[test]
fn processes_share_a_line_only_if_they_map_the_same_inode() {
    for (inodes, threads) in [([7, 7], 2), ([7, 8], 1)] {
        let mut trace = Trace::new(&zen(4));
        for (pid, inode) in [PID, PID + 1].into_iter().zip(inodes) {
            let mut memory = lazy(10, 0x20_0000, "/dev/zero (deleted)");
            (memory.pid, memory.shared, memory.device, memory.inode) = (pid, true, 1, inode);
            let load = miss(0x1000, 0x10_0000, MODIFIED_IN_PEER, 100);
            trace.event(memory).add(
                5,
                ibs_op {
                    pid,
                    tid: pid,
                    ..load
                },
            );
        }
        let lines = trace.report().contended_lines;
        assert_eq!(lines[0].threads, threads);
    }
}
