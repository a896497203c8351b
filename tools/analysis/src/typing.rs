// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the field of a sample, with the help of its heap block if that is known.

use crate::heap::{Block, Heap, StackId};
use crate::mem_op::{Flags, MemOp};
use foldhash::HashSet;
use ibs_symbols::{DataAccess, FieldId, InBlock, Symbolizer, Types};

#[derive(Default)]
pub(crate) struct Typing {
    pub types: Types,
    /// The stacks whose code has been read.
    stacks: HashSet<StackId>,
}

#[inline]
fn access(op: &MemOp) -> DataAccess<'_> {
    let in_block = |block: Block| {
        let offset = op.place.address - block.start;
        InBlock::new(block.stack.0.into(), offset, block.size)
    };
    let site = op.has(Flags::EXACT_IP).then_some(op.site);
    DataAccess::new(
        site,
        op.has(Flags::STORE),
        &op.place,
        op.block.map(in_block),
    )
}

impl Typing {
    /// Every access must come here before any comes to [`Self::field`].
    pub fn learn(&mut self, op: &MemOp, heap: &Heap, symbols: &mut Symbolizer) {
        if let Some(Block { stack, .. }) = op.block.filter(|block| self.stacks.insert(block.stack))
        {
            let calls = heap.calls(stack, symbols);
            (self.types).learn_site(symbols, stack.0.into(), &calls, heap.name(stack));
        }
        self.types.learn_from(symbols, access(op));
    }

    pub fn field(&mut self, op: &MemOp, symbols: &mut Symbolizer) -> Option<FieldId> {
        self.types.field_of(symbols, access(op))
    }

    /// The type of the blocks that `stack` allocates, or of their elements.
    pub fn type_of(&self, stack: StackId) -> Option<String> {
        self.types.site_type(stack.0.into())
    }
}
