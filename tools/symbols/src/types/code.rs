// SPDX-License-Identifier: MIT OR GPL-2.0

//! A function's instructions and basic blocks.

use crate::image::Image;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    Register,
};
use std::ops::Range;

/// A longer function is not analysed.
const MAX_INSTRUCTIONS: usize = 200_000;

pub(super) const RAX: usize = 0;
pub(super) const RDX: usize = 2;
pub(super) const RSP: usize = 4;
pub(super) const RBP: usize = 5;
pub(super) const RDI: usize = 7;

/// The registers in which a function gets its arguments.
pub(super) const ARGUMENTS: [usize; 6] = [RDI, 6, RDX, 1, 8, 9];

/// The number of a general register, or of the one that it is a part of.
pub(super) fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

pub(super) fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

pub(super) struct Op {
    pub instruction: Instruction,
    /// A bit for each general register that it changes.
    pub written: u16,
    /// What it does to the memory that one of its operands names.
    pub memory: Option<OpAccess>,
}

impl Op {
    fn new(instruction: Instruction, factory: &mut InstructionInfoFactory) -> Self {
        let info = factory.info(&instruction);
        let written = info.used_registers().iter().filter(|r| writes(r.access()));
        let written = written.filter_map(|used| number(used.register()));
        let operand = (instruction.op_kinds()).position(|kind| kind == iced_x86::OpKind::Memory);
        let mut op = Self {
            instruction,
            written: written.fold(0, |all, register| all | 1 << register),
            memory: (operand.map(|operand| info.op_access(operand as u32)))
                .filter(|&access| !matches!(access, OpAccess::NoMemAccess | OpAccess::None)),
        };
        // Code reads any other register after a call only if it knows that the call preserves it.
        if op.is_call() {
            op.written = 1 << RAX | 1 << RDX;
        }
        op
    }

    pub fn is_call(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Call
    }

    /// That of its operand in memory, in bytes.
    pub fn width(&self) -> u64 {
        self.instruction.memory_size().size() as u64
    }

    pub fn is_written(&self) -> bool {
        self.memory.is_some_and(writes)
    }

    /// Those of its operand in memory, if that has no index.
    pub fn base_and_displacement(&self) -> Option<(usize, i64)> {
        let instruction = &self.instruction;
        (self.memory).filter(|_| instruction.memory_index() == Register::None)?;
        let displacement = instruction.memory_displacement64() as i64;
        Some((number(instruction.memory_base())?, displacement))
    }

    pub fn changes(&self, register: usize) -> bool {
        self.written >> register & 1 != 0
    }
}

#[derive(Default)]
pub(super) struct Block {
    pub ops: Range<usize>,
    pub successors: Vec<usize>,
    predecessors: Vec<usize>,
}

pub(super) struct Code {
    /// In order of address.
    pub ops: Vec<Op>,
    /// In the same order. The last is empty, and stands between the indirect jumps and their
    /// targets, which are taken to be the blocks that nothing else leads to.
    pub blocks: Vec<Block>,
    pub entry: usize,
}

impl Code {
    /// The function starts with the first of its `ranges`.
    pub fn decode(image: &Image, ranges: &[Range<u64>]) -> Option<Self> {
        let (mut ops, mut factory) = (Vec::new(), InstructionInfoFactory::new());
        for range in ranges {
            let bytes = image.code(range.start)?.slice(0..range.end - range.start)?;
            for instruction in Decoder::with_ip(64, &bytes, range.start, DecoderOptions::AMD) {
                if instruction.is_invalid() || ops.len() == MAX_INSTRUCTIONS {
                    return None;
                }
                ops.push(Op::new(instruction, &mut factory));
            }
        }
        ops.sort_by_key(|op| op.instruction.ip());
        let mut code = Self {
            ops,
            blocks: Vec::new(),
            entry: 0,
        };
        code.split(code.op_at(ranges.first()?.start)?);
        Some(code)
    }

    /// The first instruction at or after `address`.
    pub fn op_from(&self, address: u64) -> usize {
        self.ops.partition_point(|op| op.instruction.ip() < address)
    }

    pub fn op_at(&self, address: u64) -> Option<usize> {
        let index = self.op_from(address);
        (self.ops.get(index)?.instruction.ip() == address).then_some(index)
    }

    pub fn block_of(&self, op: usize) -> usize {
        self.blocks.partition_point(|block| block.ops.end <= op)
    }

    /// The instructions that always run before the one at `index`, the nearest first.
    fn before(&self, index: usize) -> impl Iterator<Item = &Op> {
        let own = self.block_of(index);
        let only_predecessor = |&block: &usize| match self.blocks[block].predecessors[..] {
            [only] if block != self.entry => Some(only),
            _ => None,
        };
        let earlier = std::iter::successors(only_predecessor(&own), only_predecessor);
        let earlier = earlier.flat_map(|block| self.blocks[block].ops.clone().rev());
        let indices = (self.blocks[own].ops.start..index).rev().chain(earlier);
        indices.map(|index| &self.ops[index])
    }

    /// The accesses near the one at `index` that always run with it, through the same value of its
    /// base register. Each comes with its distance from that one.
    pub fn with_same_base(&self, index: usize) -> Vec<(&Op, i64)> {
        const REACH: usize = 64;
        let plain = Op::base_and_displacement;
        let Some((base, own)) = plain(&self.ops[index]) else {
            return Vec::new();
        };
        let before = self.before(index).take_while(|op| !op.changes(base));
        let rest = self.ops[index..self.blocks[self.block_of(index)].ops.end].windows(2);
        let after = rest.map_while(|two| (!two[0].changes(base)).then_some(&two[1]));
        let near = before.take(REACH).chain(after.take(REACH));
        let with_base = near.filter_map(|op| Some((op, plain(op).filter(|at| at.0 == base)?.1)));
        with_base
            .map(|(op, at)| (op, at.wrapping_sub(own)))
            .collect()
    }

    /// The instruction that can follow one, and the one that it can jump to.
    fn after(&self, op: &Op) -> [Option<usize>; 2] {
        let next = || self.op_at(op.instruction.next_ip());
        let target = || self.op_at(op.instruction.near_branch_target());
        match op.instruction.flow_control() {
            FlowControl::ConditionalBranch => [next(), target()],
            FlowControl::UnconditionalBranch => [None, target()],
            FlowControl::Return | FlowControl::IndirectBranch | FlowControl::Exception => [None; 2],
            _ if op.instruction.mnemonic() == Mnemonic::Int3 => [None; 2],
            _ => [next(), None],
        }
    }

    fn split(&mut self, entry: usize) {
        let count = self.ops.len();
        let mut starts = vec![0, entry, count];
        // Padding that is never run must not lead into the block after it.
        let mut is_padding = vec![false; count + 1];
        let mut is_dead = false;
        for (index, op) in self.ops.iter().enumerate() {
            let [next, target] = self.after(op);
            is_padding[index] = is_dead && op.instruction.mnemonic() == Mnemonic::Nop;
            is_dead = is_padding[index] || next.is_none();
            starts.extend(target);
            starts.extend((is_dead || target.is_some()).then_some(index + 1));
        }
        starts.sort_unstable();
        starts.dedup();

        let block_at = |op: usize| starts.partition_point(|&start| start < op);
        let dispatch = starts.len() - 1;
        self.entry = block_at(entry);
        let mut is_reached = vec![false; dispatch + 1];
        is_reached[self.entry] = true;
        for bounds in starts.windows(2) {
            let last = &self.ops[bounds[1] - 1];
            let mut successors =
                Vec::from_iter(self.after(last).into_iter().flatten().map(block_at));
            if last.instruction.flow_control() == FlowControl::IndirectBranch {
                successors.push(dispatch);
            }
            if !is_padding[bounds[0]] || is_reached[self.blocks.len()] {
                successors
                    .iter()
                    .for_each(|&block| is_reached[block] = true);
            }
            let ops = bounds[0]..bounds[1];
            self.blocks.push(Block {
                ops,
                successors,
                predecessors: Vec::new(),
            });
        }
        let is_case = |&block: &usize| !is_reached[block] && !is_padding[starts[block]];
        self.blocks.push(Block {
            ops: count..count,
            successors: (0..dispatch).filter(is_case).collect(),
            predecessors: Vec::new(),
        });
        for block in self.order() {
            for next in self.blocks[block].successors.clone() {
                self.blocks[next].predecessors.push(block);
            }
        }
    }

    /// The blocks that can run, in reverse postorder: an edge leads back only if it closes a loop.
    pub fn order(&self) -> Vec<usize> {
        let mut seen = vec![false; self.blocks.len()];
        seen[self.entry] = true;
        let (mut stack, mut order) = (vec![(self.entry, 0)], Vec::new());
        while let Some((block, done)) = stack.pop() {
            let Some(&next) = self.blocks[block].successors.get(done) else {
                order.push(block);
                continue;
            };
            stack.push((block, done + 1));
            if !std::mem::replace(&mut seen[next], true) {
                stack.push((next, 0));
            }
        }
        order.reverse();
        order
    }
}
