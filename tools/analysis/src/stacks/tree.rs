// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums stacks in a tree, in which those that begin alike share their nodes.

use std::collections::hash_map::Entry;
use std::collections::BTreeMap;

use foldhash::HashMap;
use ibs_symbols::{CallStack, Truncation, Unwinder};
use ibs_trace::Sample;

use super::names::{Detail, FunctionName, Names};
use super::weights::Weights;
use crate::selection::Selected;

/// Once a tree has so many nodes, a stack that needs another keeps only its innermost frame.
pub const MAX_CALL_TREE_NODES: usize = 8_000_000;

/// The parent of the outermost functions, while the tree is built.
const NONE: u32 = u32::MAX;

/// All stacks of some samples, by function.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallTree {
    /// The functions that the nodes refer to.
    pub functions: Vec<FunctionName>,
    /// Each node is followed by the subtrees of its callees, in the order of their names.
    pub nodes: Vec<CallNode>,
    /// The sum of all samples.
    pub total: Weights,
    /// How many samples have a stack that is cut short, for each reason.
    pub truncated: BTreeMap<Truncation, u64>,
    /// How many more lost their callers because the tree had [`MAX_CALL_TREE_NODES`].
    pub over_limit: u64,
    /// What the filters of [`crate::call_tree`] kept, if it had any.
    pub selection: Option<Selected>,
}

/// A function, as called through one chain of callers.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallNode {
    /// The number of those callers.
    pub depth: u32,
    /// An index into [`CallTree::functions`].
    pub function: u32,
    /// The samples whose stack ends here.
    pub own: Weights,
    /// Those, and the samples of its callees.
    pub inclusive: Weights,
}

impl CallTree {
    /// The function of one of its nodes.
    pub fn function(&self, node: &CallNode) -> &FunctionName {
        &self.functions[node.function as usize]
    }
}

pub(crate) struct TreeBuilder {
    names: Names,
    limit: usize,
    /// Each node's index in `own`, by its parent and function. A parent comes before its children.
    indexes: HashMap<(u32, u32), u32>,
    own: Vec<Weights>,
    /// The functions of the current stack, the outermost first.
    path: Vec<u32>,
    sums: CallTree,
}

impl TreeBuilder {
    pub fn new(detail: Detail) -> Self {
        Self {
            names: Names::new(detail),
            limit: MAX_CALL_TREE_NODES,
            indexes: HashMap::default(),
            own: Vec::new(),
            path: Vec::new(),
            sums: CallTree::default(),
        }
    }

    pub fn add(&mut self, sample: &Sample, stack: &CallStack, unwinder: &Unwinder) {
        self.path.clear();
        if let Some(reason) = stack.truncated {
            *self.sums.truncated.entry(reason).or_default() += 1;
            self.path.push(Names::TRUNCATED);
        }
        let mut innermost = 0;
        for &frame in stack.frames.iter().rev() {
            innermost = self.path.len();
            self.names.append(frame, unwinder, &mut self.path);
        }
        let node = self.node(self.limit).or_else(|| {
            self.sums.over_limit += u64::from(stack.truncated.is_none());
            self.path.splice(..innermost, [Names::TRUNCATED]);
            self.node(usize::MAX)
        });
        if let Some(own) = node.and_then(|node| self.own.get_mut(node as usize)) {
            let weights = Weights::of(sample);
            *own += weights;
            self.sums.total += weights;
        }
    }

    /// The node at the end of the current path, unless the tree would have over `limit` nodes.
    fn node(&mut self, limit: usize) -> Option<u32> {
        let mut parent = NONE;
        for (depth, &function) in self.path.iter().enumerate() {
            parent = match self.indexes.entry((parent, function)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(_) if self.own.len() + self.path.len() - depth > limit => {
                    return None
                }
                Entry::Vacant(new) => {
                    self.own.push(Weights::default());
                    *new.insert(self.own.len() as u32 - 1)
                }
            };
        }
        Some(parent)
    }

    pub fn finish(self) -> CallTree {
        let mut tree = self.sums;
        tree.functions = self.names.finish();
        let mut by_name = Vec::from_iter(0..tree.functions.len());
        by_name.sort_unstable_by_key(|&function| &tree.functions[function]);
        let mut ranks = vec![0; by_name.len()];
        for (rank, function) in by_name.into_iter().enumerate() {
            ranks[function] = rank;
        }
        let mut edges = Vec::from_iter(self.indexes);
        edges.sort_unstable_by_key(|&((parent, function), _)| (parent, ranks[function as usize]));
        let children = |node| {
            let rest = &edges[edges.partition_point(|&((parent, _), _)| parent < node)..];
            rest.iter()
                .take_while(move |((parent, _), _)| *parent == node)
        };

        // Each ancestor of the next node, as its place in `nodes` and its children that are left.
        let mut ancestors = vec![(None, children(NONE))];
        tree.nodes.reserve_exact(edges.len());
        while let Some((place, left)) = ancestors.last_mut() {
            if let Some(&((_, function), node)) = left.next() {
                let own = self.own[node as usize];
                tree.nodes.push(CallNode {
                    depth: ancestors.len() as u32 - 1,
                    function,
                    own,
                    inclusive: own,
                });
                ancestors.push((Some(tree.nodes.len() - 1), children(node)));
                continue;
            }
            let done = *place;
            ancestors.pop();
            if let (Some(done), Some(&(Some(parent), _))) = (done, ancestors.last()) {
                let inclusive = tree.nodes[done].inclusive;
                tree.nodes[parent].inclusive += inclusive;
            }
        }
        tree
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ibs_symbols::{AddressSpaces, FrameId, SearchPaths, Symbolizer};

    #[test]
    fn a_full_tree_keeps_each_sample_and_its_own_function() {
        let (spaces, paths) = (AddressSpaces::default(), SearchPaths::default());
        let (sample, mut unwinder) = (Sample::default(), Unwinder::default());
        let mut stack = unwinder.unwind(&mut Symbolizer::new(&spaces, &paths), &sample, None);
        stack.truncated = None;
        let mut builder = TreeBuilder::new(Detail {
            inline: true,
            namesakes: true,
        });
        builder.limit = 3;
        for depth in [3, 4, 2, 50, 3] {
            stack.frames.resize(depth, FrameId::UNKNOWN);
            builder.add(&sample, &stack, &unwinder);
        }
        let tree = builder.finish();
        let nodes = tree.nodes.iter();
        let nodes = nodes.map(|n| (&*tree.function(n).label, n.depth, n.inclusive.samples));
        let expected = [
            ("[truncated]", 0, 2),
            ("[unknown]", 1, 2),
            ("[unknown]", 0, 3),
            ("[unknown]", 1, 3),
            ("[unknown]", 2, 2),
        ];
        assert_eq!(Vec::from_iter(nodes), expected);
        assert_eq!((tree.over_limit, tree.total.samples), (2, 5));
    }
}
