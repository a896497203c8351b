// SPDX-License-Identifier: MIT OR GPL-2.0

//! What each thread was called, and when.

use std::collections::BTreeMap;

use ibs_trace::{Event, Sample};

/// How many forks back a name is sought. It also ends a loop in a damaged trace.
const MAX_STEPS: usize = 64;

enum Change {
    /// To the name with this index.
    Named(usize),
    /// The thread began, with the name of this one.
    Forked(i32),
    /// It began a new program, whose name the recorder saw a little later.
    Executed,
}

#[derive(Default)]
pub struct Names {
    texts: Vec<String>,
    /// By thread, time and order of arrival.
    changes: BTreeMap<(i32, u64, usize), Change>,
}

impl Names {
    pub fn add(&mut self, event: Event) {
        let (tid, tsc, change) = match event {
            Event::Name(name) => {
                self.texts.push(name.name);
                (name.tid, name.tsc, Change::Named(self.texts.len() - 1))
            }
            Event::Fork(fork) => (fork.tid, fork.tsc, Change::Forked(fork.parent)),
            Event::Exec(exec) => (exec.pid, exec.tsc, Change::Executed),
            _ => return,
        };
        self.changes.insert((tid, tsc, self.changes.len()), change);
    }

    /// The index of the name that the thread of `sample` had at its time.
    pub fn of_sample(&self, sample: &Sample) -> Option<usize> {
        let (mut tid, mut tsc) = (sample.tid?, sample.tsc.unwrap_or(0));
        for _ in 0..MAX_STEPS {
            let now = (tid, tsc, usize::MAX);
            let mut earlier = self.changes.range((tid, 0, 0)..=now);
            let later = || self.changes.range(now..=(tid, u64::MAX, usize::MAX));
            let change = match earlier.next_back() {
                None | Some((_, Change::Executed)) => later().next(),
                latest => latest,
            };
            match change? {
                (_, &Change::Named(index)) => return Some(index),
                (&(_, then, _), &Change::Forked(parent)) => (tid, tsc) = (parent, then),
                (_, Change::Executed) => return None,
            }
        }
        None
    }

    pub fn text(&self, index: usize) -> &str {
        &self.texts[index]
    }
}
