// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the field of a sample, with the help of its heap block if that is known.

use crate::heap::{Block, Heap, StackId};
use foldhash::HashSet;
use ibs_symbols::{FieldId, InBlock, Place, Symbolizer, Types};
use ibs_trace::Sample;

#[derive(Default)]
pub(crate) struct Typing {
    pub types: Types,
    /// The stacks whose code has been read.
    stacks: HashSet<StackId>,
}

fn in_block(block: Block, place: &Place) -> InBlock {
    InBlock::new(
        block.stack.0.into(),
        place.address - block.start,
        block.size,
    )
}

impl Typing {
    /// Every access must come here before any comes to [`Self::field`].
    pub fn learn(&mut self, sample: &Sample, place: &Place, heap: &Heap, symbols: &mut Symbolizer) {
        let block = heap.block(sample);
        if let Some(Block { stack, .. }) = block.filter(|block| self.stacks.insert(block.stack)) {
            let calls = heap.calls(stack, symbols);
            (self.types).learn_site(symbols, stack.0.into(), &calls, heap.name(stack));
        }
        let block = block.map(|block| in_block(block, place));
        self.types.learn(symbols, sample, place, block);
    }

    pub fn field(
        &mut self,
        sample: &Sample,
        place: &Place,
        block: Option<Block>,
        symbols: &mut Symbolizer,
    ) -> Option<FieldId> {
        let block = block.map(|block| in_block(block, place));
        self.types.field(symbols, sample, place, block)
    }

    /// The type of the blocks that `stack` allocates, or of their elements.
    pub fn type_of(&self, stack: StackId) -> Option<String> {
        self.types.site_type(stack.0.into())
    }
}
