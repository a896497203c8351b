// SPDX-License-Identifier: MIT OR GPL-2.0

//! The sums of accesses that need names, or the order of the file. One thread makes them.

use ibs_symbols::Symbolizer;

use crate::allocations::Allocations;
use crate::heap::Heap;
use crate::mem_op::MemOp;
use crate::sharing::Candidates;
use crate::typing::Typing;
use crate::variables::Variables;

#[derive(Default)]
pub(crate) struct Objects {
    pub variables: Variables,
    pub allocations: Allocations,
    pub typing: Typing,
    pub candidates: Candidates,
}

impl Objects {
    #[inline]
    pub fn add(&mut self, op: &MemOp, heap: &Heap, symbols: &mut Symbolizer) {
        self.variables.add(op, symbols);
        self.allocations.add(op, heap, symbols);
        self.typing.learn(op, heap, symbols);
        self.candidates.add(op, symbols.spaces());
    }
}
