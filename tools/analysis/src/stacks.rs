// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples by call stack.

mod folded;
mod graph;
mod names;
mod tree;
mod weights;

use ibs_symbols::{Symbolizer, Unwinder};
use ibs_trace::{Engine, Sample, Stack};

use tree::TreeBuilder;

pub(crate) use graph::Choice;
pub use graph::{Call, CallFigures, CallGraph};
pub(crate) use names::Detail;
pub use names::{FunctionName, TRUNCATED};
pub use tree::{CallNode, CallTree, MAX_CALL_TREE_NODES};
pub use weights::{Weight, Weights};

/// Builds one tree of fetch samples, and one of all others.
pub(crate) struct Trees {
    unwinder: Unwinder,
    /// Whether the trace has stacks. If not, no sample's stack counts as truncated.
    has_stacks: bool,
    ops: TreeBuilder,
    fetches: TreeBuilder,
}

impl Trees {
    pub fn new(detail: Detail, has_stacks: bool) -> Self {
        Self {
            unwinder: Unwinder::default(),
            has_stacks,
            ops: TreeBuilder::new(detail),
            fetches: TreeBuilder::new(detail),
        }
    }

    pub fn add(&mut self, sample: &Sample, stored: Option<Stack>, symbols: &mut Symbolizer) {
        let mut stack = self.unwinder.unwind(symbols, sample, stored);
        stack.truncated = stack.truncated.filter(|_| self.has_stacks);
        let tree = match sample.engine {
            Engine::Fetch => &mut self.fetches,
            _ => &mut self.ops,
        };
        tree.add(sample, &stack, &self.unwinder);
    }

    /// The tree of the others and that of fetches, if they have samples.
    pub fn finish(self) -> [Option<CallTree>; 2] {
        drop(self.unwinder);
        [self.ops, self.fetches].map(|tree| Some(tree.finish()).filter(|t| t.total.samples > 0))
    }
}
