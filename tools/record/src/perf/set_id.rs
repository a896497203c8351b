// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the processes that perf has stopped following because they ran a set-id program.
//!
//! perf reports such an exec, and then an exit before the program is mapped. Any other exec maps
//! its program first.

use foldhash::HashMap;
use ibs_trace::{Event, Exit};

#[derive(Default)]
pub struct SetIdWatch {
    processes: HashMap<i32, Latest>,
    /// The exits of this pass over the rings, and those of the pass before.
    exits: [Vec<Exit>; 2],
}

/// The times of a process's latest exec and mapping.
#[derive(Default)]
struct Latest {
    exec: u64,
    mapping: u64,
}

impl SetIdWatch {
    pub fn note(&mut self, event: &Event) {
        let (time, tsc) = match event {
            Event::Exec(new) => (&mut self.latest(new.pid).exec, new.tsc),
            Event::Mapping(new) => (&mut self.latest(new.pid).mapping, new.tsc),
            Event::Exit(exit) if exit.pid == exit.tid => return self.exits[0].push(exit.clone()),
            _ => return,
        };
        *time = tsc.max(*time);
    }

    fn latest(&mut self, pid: i32) -> &mut Latest {
        self.processes.entry(pid).or_default()
    }

    /// Ends a pass over the rings, and gives the exits that were really set-id execs.
    ///
    /// An exit is judged one pass late, since an earlier record can be in a ring that was read just
    /// before it arrived. After the `last` pass nothing more can arrive.
    pub fn end_pass(&mut self, is_last: bool) -> Vec<Exit> {
        self.exits.swap(0, 1);
        let mut due = std::mem::take(&mut self.exits[0]);
        if is_last {
            due.append(&mut self.exits[1]);
        }
        due.retain(|exit| {
            let Latest { exec, mapping } = *self.latest(exit.pid);
            // After the exit, the id can be another thread's, which may go on to exec or map.
            if exec.max(mapping) <= exit.tsc {
                self.processes.remove(&exit.pid);
            }
            mapping < exec && exec <= exit.tsc
        });
        due
    }
}

#[cfg(test)]
mod tests {
    use ibs_trace::{Exec, Mapping};

    use super::*;

    /// The times at which process 7 is let go, after events such as `e2`: an exec at 2. A bar ends
    /// a pass.
    fn let_go(events: &str) -> Vec<u64> {
        let (mut watch, mut found) = (SetIdWatch::default(), Vec::new());
        for word in events.split(' ') {
            let tsc = word[1..].parse().unwrap_or(0);
            let (mut exec, mut mapping) = (Exec::default(), Mapping::default());
            let mut exit = Exit::default();
            ((exec.pid, exec.tsc), (mapping.pid, mapping.tsc)) = ((7, tsc), (7, tsc));
            (exit.pid, exit.tid, exit.tsc) = (7, 7, tsc);
            match &word[..1] {
                "e" => watch.note(&exec.into()),
                "m" => watch.note(&mapping.into()),
                "x" => watch.note(&exit.into()),
                _ => found.extend(watch.end_pass(false)),
            }
        }
        found.extend(watch.end_pass(true));
        found.iter().map(|exit| exit.tsc).collect()
    }

    #[test]
    fn only_an_exec_that_maps_nothing_counts_in_whatever_order_that_is_told() {
        for events in ["e1 x2", "e0 m0 e1 x2 | |", "x2 | e1"] {
            assert_eq!(let_go(events), [2], "{events}");
        }
        for events in [
            "x1",
            "e1 m2 x3",
            "e1 x3 | m2",
            "m2 | e1 x3",
            "x1 e2 | | m3 x4",
        ] {
            assert!(let_go(events).is_empty(), "{events}");
        }
    }
}
