// SPDX-License-Identifier: MIT OR GPL-2.0

//! The order in which threads used a line, which tells contention from a hand-over.
//!
//! Private data is often written by one thread, used by a second and read back by the first, and
//! on AMD its misses look like transfers. Only a line that keeps moving is contended.

use super::transfer::{writes, Thread, Transfer};
use crate::mem_op::MemOp;
use std::collections::BTreeMap;

/// How many samples of one kind are kept for each thread of a line.
const KEPT: usize = 32;

/// A thread that migrates finds its own lines modified in the core that it left. Such loads
/// show another writer only if there are more than this many for each migration.
const LOADS_PER_MIGRATION: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    thread: Thread,
    writes: bool,
    transfer: Transfer,
}

/// The time and the CPU of a sample.
type Stamp = (u64, Option<u32>);

struct Event {
    tsc: u64,
    cpu: Option<u32>,
    thread: Thread,
    writes: bool,
    transfer: Transfer,
}

/// An evenly spaced selection of at most [`KEPT`] samples.
struct Selection {
    stamps: Vec<Stamp>,
    seen: u64,
    halvings: u32,
}

impl Selection {
    /// Takes all its memory at once, so that a longer trace of the same program needs no more.
    fn new() -> Self {
        Self {
            stamps: Vec::with_capacity(KEPT),
            seen: 0,
            halvings: 0,
        }
    }

    fn add(&mut self, stamp: Stamp) {
        if self.seen.trailing_zeros() >= self.halvings {
            if self.stamps.len() == KEPT {
                let mut keep = [true, false].into_iter().cycle();
                self.stamps.retain(|_| keep.next() == Some(true));
                self.halvings += 1;
            }
            self.stamps.push(stamp);
        }
        self.seen += 1;
    }
}

/// One thread's state in [`History::moves`].
struct Visitor<'a> {
    last: &'a Event,
    /// Certain transfers that no other thread's sample accounts for.
    unexplained: u64,
    migrations: u64,
}

/// Some of a line's samples. Writes and transfers are selected apart, so that rare ones stay.
#[derive(Default)]
pub(super) struct History(BTreeMap<Kind, Selection>);

impl History {
    pub fn add(&mut self, thread: Thread, op: &MemOp, transfer: Transfer) {
        let kind = Kind {
            thread,
            writes: writes(op),
            transfer,
        };
        let stamp = (op.tsc().unwrap_or(0), op.cpu());
        self.0.entry(kind).or_insert_with(Selection::new).add(stamp);
    }

    fn in_order(&self) -> Vec<Event> {
        let events = self.0.iter().flat_map(|(kind, selection)| {
            selection.stamps.iter().map(|&(tsc, cpu)| Event {
                tsc,
                cpu,
                thread: kind.thread,
                writes: kind.writes,
                transfer: kind.transfer,
            })
        });
        let mut events: Vec<_> = events.collect();
        events.sort_by_key(|event| event.tsc);
        events
    }

    /// How many times the line is known to have moved between threads.
    ///
    /// With `misses_show_writes`, a possible transfer is taken to follow another thread's write.
    pub fn moves(&self, misses_show_writes: bool) -> u64 {
        let events = self.in_order();
        let mut visitors = BTreeMap::<Thread, Visitor>::new();
        let (mut previous, mut last_write) = (None::<&Event>, None::<&Event>);
        let mut moves = 0;
        for event in &events {
            let visitor = visitors.entry(event.thread).or_insert(Visitor {
                last: event,
                unexplained: 0,
                migrations: 0,
            });
            let last = std::mem::replace(&mut visitor.last, event);
            // Whether `other` came from another CPU, since this thread's last sample.
            let intervened = |other: Option<&Event>| {
                other.is_some_and(|other| other.tsc > last.tsc && other.cpu != event.cpu)
            };
            visitor.migrations += u64::from(event.cpu != last.cpu);
            if event.transfer != Transfer::Certain {
                let is_miss = misses_show_writes && event.transfer == Transfer::Possible;
                let took_it_back = (event.writes || is_miss) && intervened(previous);
                moves += u64::from(took_it_back || intervened(last_write));
            } else if previous.is_some_and(|previous| previous.thread != event.thread) {
                moves += 1;
            } else {
                visitor.unexplained += u64::from(event.cpu == last.cpu);
            }
            previous = Some(event);
            last_write = previous.filter(|event| event.writes).or(last_write);
        }
        let visitors = visitors.values();
        let settled = visitors.filter(|v| v.unexplained > LOADS_PER_MIGRATION * v.migrations);
        moves + settled.map(|visitor| visitor.unexplained).sum::<u64>()
    }
}
