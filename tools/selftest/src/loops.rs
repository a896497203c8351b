// SPDX-License-Identifier: MIT OR GPL-2.0

//! Loops whose instructions and addresses are known.

use std::ops::Range;

const SIZE: usize = 8 << 20;
/// Where in the memory the stores go. Their low bits differ from the loads', so none seems to alias.
const STORES: usize = 2048;
const LINES: u64 = 1536;

std::arch::global_asm!(include_str!("loops.s"), size = const SIZE, stores = const STORES, lines = const LINES);

extern "sysv64" {
    fn ibs_steady(rounds: u64, memory: *mut u64);
    fn ibs_steady_end();
    fn ibs_mixed(rounds: u64, memory: *mut u64, line: u64) -> u64;
    fn ibs_mixed_middle();
    fn ibs_cold_jumps(rounds: u64);
    fn ibs_jumps(rounds: u64);
    fn ibs_jumps_end();
}

/// The share of loads among the accesses of [`Loop::Steady`].
pub const LOAD_SHARE: f64 = 0.75;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loop {
    /// Loads and stores that hit.
    Steady,
    /// Every kind of op, with hits and misses.
    Mixed,
    /// A jump from each line of code to the next.
    Jumps,
    /// The same, with nothing cached.
    ColdJumps,
    /// System calls, with some work in user mode between them.
    Syscalls,
}

impl Loop {
    /// How many instructions a round has or, for the jumps, how many fetches at least.
    pub fn length(self) -> u64 {
        match self {
            Self::Steady => 23,
            Self::Mixed => 11,
            Self::Jumps => LINES,
            Self::ColdJumps => 2 * LINES,
            Self::Syscalls => 16 * Self::Steady.length(),
        }
    }
}

/// The memory that the loops use.
pub struct Loops {
    memory: Vec<u64>,
    /// The index of its first aligned page.
    first: usize,
    line: u64,
}

impl Loops {
    pub fn new() -> Self {
        let mut memory = vec![0u64; (SIZE + 4096) / 8];
        // Pages that have never been written would all be the one page of zeros.
        memory.iter_mut().step_by(512).for_each(|word| *word = 1);
        let first = memory.as_ptr().align_offset(4096);
        Self {
            memory,
            first,
            line: 0,
        }
    }

    pub fn run(&mut self, which: Loop, rounds: u64) {
        let rounds = rounds.max(1);
        let memory = self.memory[self.first..][..SIZE / 8].as_mut_ptr();
        match which {
            // SAFETY: It follows the ABI, and stays within the `SIZE` bytes at `memory`.
            Loop::Steady => unsafe { ibs_steady(rounds, memory) },
            // SAFETY: So does this one, which masks `line` before using it.
            Loop::Mixed => self.line = unsafe { ibs_mixed(rounds, memory, self.line) },
            // SAFETY: It follows the ABI, and touches no memory.
            Loop::Jumps => unsafe { ibs_jumps(rounds) },
            // SAFETY: It follows the ABI, and only flushes its own code.
            Loop::ColdJumps => unsafe { ibs_cold_jumps(rounds) },
            Loop::Syscalls => (0..rounds).for_each(|_| {
                let _ = rustix::process::getppid();
                self.run(Loop::Steady, 16);
            }),
        }
    }

    /// What [`Loop::Steady`] loads, and [`Loop::Mixed`] when it hits.
    pub fn loaded(&self) -> Range<u64> {
        let start = self.memory[self.first..].as_ptr() as u64;
        start..start + 24
    }

    /// What [`Loop::Steady`] stores to.
    pub fn stored(&self) -> Range<u64> {
        let start = self.loaded().start + STORES as u64;
        start..start + 8
    }
}

fn between(start: *const (), end: *const ()) -> Range<u64> {
    start as u64..end as u64
}

pub fn steady_code() -> Range<u64> {
    between(ibs_steady as _, ibs_steady_end as _)
}

/// The part of [`Loop::Mixed`] with the load that misses.
pub fn missing_code() -> Range<u64> {
    between(ibs_mixed as _, ibs_mixed_middle as _)
}

pub fn jumps_code() -> Range<u64> {
    between(ibs_jumps as _, ibs_jumps_end as _)
}
