// SPDX-License-Identifier: GPL-2.0

//! Keeps a line contended while the host runs only one of the CPUs that fight for it.
//!
//! Emulated CPUs often take turns of milliseconds, so such a line would move once a turn, where on
//! silicon it moves all the time. A line taken from a CPU therefore keeps coming from that CPU for
//! as long as it is among the last few that the CPU wrote.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const REMEMBERED_WRITES: usize = 8;
const REMEMBERED_LINES: usize = 16;

/// The lines of one CPU's last stores. Line 0 stands for none.
#[derive(Default)]
#[repr(align(64))]
pub struct RecentWrites([AtomicU64; REMEMBERED_WRITES]);

pub struct Contention {
    own: &'static RecentWrites,
    all: &'static [RecentWrites],
    next_write: usize,
    /// Lines that this CPU took, and from whom.
    taken: [Option<(u64, usize)>; REMEMBERED_LINES],
}

impl Contention {
    pub fn new(all: &'static [RecentWrites], cpu: usize) -> Self {
        Self {
            own: &all[cpu],
            all,
            next_write: 0,
            taken: [None; REMEMBERED_LINES],
        }
    }

    pub fn note_write(&mut self, line: u64) {
        self.next_write = (self.next_write + 1) % REMEMBERED_WRITES;
        self.own.0[self.next_write].store(line, Relaxed);
    }

    pub fn forget_writes(&self) {
        self.own.0.iter().for_each(|write| write.store(0, Relaxed));
    }

    pub fn note_taken(&mut self, line: u64, peer: usize) {
        self.taken[line as usize % REMEMBERED_LINES] = Some((line, peer));
    }

    /// The CPU that is still busy writing `line`, if any.
    pub fn rival(&mut self, line: u64) -> Option<usize> {
        let entry = &mut self.taken[line as usize % REMEMBERED_LINES];
        let (_, peer) = entry.filter(|&(taken, _)| taken == line)?;
        if self.all[peer]
            .0
            .iter()
            .any(|write| write.load(Relaxed) == line)
        {
            return Some(peer);
        }
        *entry = None;
        None
    }
}
