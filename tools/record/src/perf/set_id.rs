// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the processes that perf has stopped following because they ran a set-id program.
//!
//! perf reports such an exec, and then an exit before the program is mapped. Any other exec maps
//! its program first.

use foldhash::HashSet;
use ibs_trace::Event;

#[derive(Default)]
pub struct SetIdWatch {
    /// The processes that have mapped nothing since their exec.
    unmapped: HashSet<i32>,
}

impl SetIdWatch {
    /// Takes each event in order of time, and says whether it is an exit that was really a set-id exec.
    pub fn note(&mut self, event: &Event) -> bool {
        match event {
            Event::Exec(exec) => drop(self.unmapped.insert(exec.pid)),
            Event::Mapping(mapping) => drop(self.unmapped.remove(&mapping.pid)),
            Event::Exit(exit) => return self.unmapped.remove(&exit.tid),
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use ibs_trace::{Exec, Exit, Mapping};

    use super::*;

    /// Whether process 7 is let go, if it runs a program (`e`), maps (`m`) and exits (`x`) in this order.
    fn is_let_go(events: &str) -> bool {
        let mut watch = SetIdWatch::default();
        events.chars().any(|letter| {
            let (mut exec, mut mapping) = (Exec::default(), Mapping::default());
            let mut exit = Exit::default();
            (exec.pid, mapping.pid, exit.pid, exit.tid) = (7, 7, 7, 7);
            watch.note(&match letter {
                'e' => exec.into(),
                'm' => mapping.into(),
                _ => exit.into(),
            })
        })
    }

    #[test]
    fn only_an_exec_that_maps_nothing_counts() {
        assert_eq!(["ex", "emex"].map(is_let_go), [true; 2]);
        assert_eq!(["x", "emx", "xemx"].map(is_let_go), [false; 3]);
    }
}
