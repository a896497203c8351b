// SPDX-License-Identifier: GPL-2.0

//! A branch predictor that learns a bias, and no pattern.

use crate::trace::Insn;

const ENTRIES: usize = 4096;

pub struct Predictor {
    /// Two-bit counters; 2 and 3 predict "taken".
    bias: Box<[u8; ENTRIES]>,
    last_target: Box<[u64; ENTRIES]>,
}

impl Predictor {
    pub fn new() -> Self {
        Self {
            bias: Box::new([1; ENTRIES]),
            last_target: Box::new([0; ENTRIES]),
        }
    }

    /// Learns from a branch, and says if it was mispredicted. Returns and direct jumps never are.
    pub fn mispredicts(&mut self, insn: Insn, pc: u64, taken: bool, target: u64) -> bool {
        let entry = pc as usize % ENTRIES;
        if insn.conditional() {
            let bias = self.bias[entry];
            self.bias[entry] = if taken {
                (bias + 1).min(3)
            } else {
                bias.saturating_sub(1)
            };
            (bias >= 2) != taken
        } else {
            insn.indirect() && std::mem::replace(&mut self.last_target[entry], target) != target
        }
    }
}
