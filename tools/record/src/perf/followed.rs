// SPDX-License-Identifier: MIT OR GPL-2.0

//! The threads whose samples are kept, where whole CPUs are sampled in their place.

use std::ops::Range;

use foldhash::HashMap;
use ibs_trace::Event;

#[derive(Default)]
pub struct Followed {
    /// When each was alive. Its id may be another thread's before and after.
    lives: HashMap<i32, Range<u64>>,
    /// The threads and processes that a followed one starts are followed too.
    pub inherits: bool,
}

impl Followed {
    pub fn add(&mut self, tid: i32, since: u64) {
        self.lives.insert(tid, since..u64::MAX);
    }

    #[inline]
    pub fn contains(&self, tid: i32, tsc: u64) -> bool {
        self.lives.get(&tid).is_some_and(|life| life.contains(&tsc))
    }

    /// Whether the thread has been followed at any time.
    pub fn was_seen(&self, tid: i32) -> bool {
        self.lives.contains_key(&tid)
    }

    /// Takes note of what perf has reported of a followed thread, in order of time.
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Fork(fork) if self.inherits => self.add(fork.tid, fork.tsc),
            // A command is followed from its exec on. Any other thread that calls exec takes over
            // the id of its leader, which has just ended.
            Event::Exec(exec) if self.inherits => {
                self.lives.entry(exec.pid).or_insert(exec.tsc..0).end = u64::MAX;
            }
            Event::Exit(exit) if self.inherits || self.lives.contains_key(&exit.tid) => {
                self.lives.entry(exit.tid).or_insert(exit.tsc..0).end = exit.tsc;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use ibs_trace::{Exec, Exit, Fork};

    use super::*;

    /// The times from 1 to 9 at which task 7 is followed, after each event such as `f2`: a fork at 2.
    fn times(inherits: bool, events: &str) -> String {
        let mut followed = Followed {
            inherits,
            ..Followed::default()
        };
        for word in events.split(' ') {
            let tsc = word[1..].parse().unwrap();
            let (mut fork, mut exec, mut exit) =
                (Fork::default(), Exec::default(), Exit::default());
            ((fork.tid, fork.tsc), (exec.pid, exec.tsc)) = ((7, tsc), (7, tsc));
            (exit.tid, exit.tsc) = (7, tsc);
            match &word[..1] {
                "a" => followed.add(7, tsc),
                "f" => followed.note(&fork.into()),
                "e" => followed.note(&exec.into()),
                _ => followed.note(&exit.into()),
            }
        }
        let times = (1..10).filter(|&tsc| followed.contains(7, tsc));
        times.map(|tsc| tsc.to_string()).collect()
    }

    #[test]
    fn a_thread_is_followed_while_it_lives() {
        assert_eq!(times(true, "f2 x5"), "234");
        assert_eq!(times(true, "f2 e3 x5"), "234");
        assert_eq!(times(true, "e3"), "3456789");
        assert_eq!(times(true, "f2 x4 e5 x8"), "234567");
        assert_eq!(times(true, "f1 x2 f7"), "789");
        assert_eq!(times(false, "f2 e3 x5"), "");
        assert_eq!(times(false, "a0 x3 f5"), "12");
    }
}
