// SPDX-License-Identifier: GPL-2.0

//! A block together with what the caches and the predictor made of it.

use crate::memory::Service;
use crate::trace::{Access, AccessKind, Block, Insn};

#[derive(Clone, Copy)]
pub struct Branch {
    pub taken: bool,
    pub mispredicted: bool,
    pub target: u64,
}

pub struct Retired<'a> {
    pub block: Block<'a>,
    /// How each of the block's accesses was served.
    pub services: &'a [Service],
    /// Present if the last instruction is a branch.
    pub branch: Option<Branch>,
}

/// Everything that is known of one instruction.
pub struct Op {
    pub insn: Insn,
    pub pc: u64,
    pub branch: Option<Branch>,
    pub memory: Option<(Access, Service)>,
}

impl Retired<'_> {
    pub fn len(&self) -> usize {
        self.block.insns.len()
    }

    pub fn op(&self, index: usize) -> Op {
        let insn = self.block.insns[index];
        Op {
            insn,
            pc: self.block.pc(insn),
            branch: self.branch_at(index),
            memory: self.operand(index),
        }
    }

    pub fn branch_at(&self, index: usize) -> Option<Branch> {
        self.branch.filter(|_| index + 1 == self.len())
    }

    /// The instruction's first access. QEMU splits an update or a wide access; this joins it.
    pub fn operand(&self, index: usize) -> Option<(Access, Service)> {
        let mut parts = (self.block.accesses.iter().zip(self.services))
            .filter(|(access, _)| usize::from(access.insn) == index);
        let (&(mut whole), &service) = parts.next()?;
        for (part, _) in parts {
            let distance = part.address.linear.wrapping_sub(whole.address.linear);
            if distance == 0 {
                whole.kind = AccessKind::from_bits(whole.kind.into_bits() | part.kind.into_bits());
            } else if distance == whole.size.into() && part.kind == whole.kind {
                whole.size = whole.size.saturating_add(part.size);
            }
        }
        Some((whole, service))
    }
}
