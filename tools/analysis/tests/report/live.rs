// SPDX-License-Identifier: MIT OR GPL-2.0

//! The window of a live recording: what it shows, and what it forgets.

use crate::fields::Subject;
use crate::trace::*;
use ibs_analysis::live::{View, Viewer, Window, MAX_SAMPLES};
use ibs_core::abi::ibs_op;
use ibs_trace::Reader;
use std::io::Cursor;
use std::time::Duration;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/report/fields.c");

/// A window of 10 seconds.
struct Live(Window, Viewer);

impl Live {
    fn new() -> Self {
        let viewer = Viewer::new(&zen(4), &Default::default(), &Default::default());
        Self(Window::new(Duration::from_secs(10)), viewer)
    }

    fn feed(&mut self, second: u64, trace: Trace) {
        let mut reader = Reader::new(Cursor::new(trace.into_bytes()), &Default::default()).unwrap();
        while let Some(item) = reader.next_item().unwrap() {
            self.0.add(item, Duration::from_secs(second));
        }
    }

    /// Feeds it what `write` adds to a trace, and gives the view then.
    fn at(&mut self, second: u64, write: impl FnOnce(&mut Trace) -> &mut Trace) -> View {
        let mut trace = Trace::new(&zen(4));
        write(&mut trace);
        self.feed(second, trace);
        self.1
            .view(self.0.snapshot(Duration::from_secs(second)), 10)
    }
}

fn data(view: &View) -> Vec<(&str, u64)> {
    Vec::from_iter(
        view.data
            .iter()
            .map(|row| (&*row.name, row.traffic.accesses)),
    )
}

#[test]
fn names_outlast_the_window_and_samples_do_not() {
    let (subject, mut live) = (Subject::of(SOURCE, ""), Live::new());
    let (ip, mass) = (
        subject.symbols["chain"].start,
        subject.symbols["bodies"].start + 56,
    );
    live.feed(0, subject.trace());
    for (second, added, expected) in [(0, 5, 5), (9, 3, 8), (11, 1, 4), (60, 2, 2)] {
        let view = live.at(second, |t| t.add(added, miss(ip, mass, LOCAL_DRAM, 9)));
        assert_eq!(view.functions[0].label, "chain");
        assert_eq!(
            (data(&view), view.arrived),
            (vec![("bodies", expected)], expected)
        );
    }
    let view = live.at(99, |t| t.add(1, miss(1, mass, LOCAL_DRAM, 9)));
    assert_eq!(
        view.data[0].field.as_ref().unwrap().field.as_deref(),
        Some("mass")
    );
}

#[test]
fn old_events_leave_the_mappings_of_running_processes() {
    let (mut live, child) = (Live::new(), PID + 1);
    live.at(0, |t| {
        t.event(mapping(0x1000..0x9000, "[wide]"));
        t.event(mapping(0x3000..0x4000, "[inner]"));
        t.event(with!(Fork {
            tsc: 1,
            pid: child,
            tid: child,
            parent: PID
        }));
        t.event(with!(Fork {
            tsc: 2,
            pid: child,
            tid: 7,
            parent: child
        }));
        t.event(with!(Exit {
            tsc: 3,
            pid: child,
            tid: child
        }));
        t.event(with!(Exit {
            tsc: 3,
            pid: PID,
            tid: PID
        }))
    });
    let load = |pid, address| ibs_op {
        pid,
        ..access(1, address, LOAD)
    };
    let view = live.at(20, |t| {
        t.add(2, load(child, 0x2000)).add(3, load(child, 0x8000));
        t.add(4, load(child, 0x3000)).add(1, load(PID, 0x3000))
    });
    let total = |name| {
        data(&view)
            .iter()
            .filter(|row| row.0 == name)
            .map(|row| row.1)
            .sum::<u64>()
    };
    assert_eq!(["[wide]", "[inner]", "[unknown]"].map(total), [5, 4, 1]);
}

#[test]
fn processes_whose_exits_were_lost_give_way_to_one_that_is_sampled() {
    let mut live = Live::new();
    let last = 150_000;
    let load = |pid| ibs_op {
        pid,
        ..access(1, 0x1000, LOAD)
    };
    live.at(0, |t| t.event(mapping(0x1000..0x2000, "[kept]")));
    live.at(20, |t| t.add(1, load(PID)));
    live.at(40, |t| {
        for pid in 1000..=last {
            t.event(with!(Fork {
                pid: pid,
                tid: pid,
                parent: PID
            }));
        }
        t
    });
    let view = live.at(60, |t| {
        t.add(4, load(PID)).add(2, load(last)).add(1, load(1000))
    });
    assert_eq!(
        data(&view),
        [("[kept]", 4), ("[kept]", 2), ("[unknown]", 1)]
    );
}

#[test]
fn a_flood_of_samples_is_thinned_evenly() {
    let mut live = Live::new();
    let loads = [0x1000, 0x1000, 0x1000, 0x2000].map(|address| access(1, address, LOAD));
    let view = live.at(0, |t| {
        t.event(mapping(0x1000..0x2000, "[most]"));
        (0..75).for_each(|_| t.add_all(&loads.repeat(1000)));
        t
    });
    let kept = view.totals.samples;
    assert_eq!(view.arrived, 300_000);
    assert!((MAX_SAMPLES / 4..=MAX_SAMPLES).contains(&(kept as usize)));
    let share = view.data[0].traffic.accesses as f64 / kept as f64;
    assert!((0.73..0.77).contains(&share), "{share}");
    assert_eq!(live.at(20, |t| t.add(9, op(1))).totals.samples, 9);
}

#[test]
fn a_line_that_two_threads_write_is_contended() {
    let view = Live::new().at(0, |t| {
        for tsc in 1..100 {
            let (tid, address) = (1 + tsc as i32 % 2, 0x5000 + tsc % 2 * 8);
            let mut update = miss(1, address, MODIFIED_IN_PEER, 200);
            update.op_data3 |= STORE;
            t.add(
                1,
                ibs_op {
                    tsc,
                    tid,
                    cpu: tid,
                    ..update
                },
            );
        }
        t
    });
    let line = &view.contended_lines[0];
    assert_eq!((line.address.0, line.threads), (0x5000, 2));
    assert_eq!(line.sharing, ibs_analysis::Sharing::FalseSharing);
}
