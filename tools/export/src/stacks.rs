// SPDX-License-Identifier: MIT OR GPL-2.0

//! The stacks of a profile, in a tree in which those that begin alike share their nodes.

use foldhash::HashMap;
use ibs_analysis::{Namer, MAX_CALL_TREE_NODES, TRUNCATED};
use ibs_core::decode::is_kernel_address;
use ibs_symbols::FrameId;
use ibs_trace::{printable, Sample, Stack};

/// A function at one of its lines.
pub struct Line {
    pub function: String,
    pub file: String,
    /// 0 if it is not known.
    pub line: u32,
}

/// An instruction in a stack. Its texts are safe to print.
pub struct Frame {
    pub object: String,
    pub is_kernel: bool,
    /// The innermost inlined function first. There is at least one.
    pub lines: Vec<Line>,
}

impl Frame {
    /// `None` stands for the frames that are missing from the outer end of a stack.
    pub fn new(id: Option<FrameId>, namer: &Namer) -> Self {
        let line = |function: &str, frame: Option<&ibs_symbols::Frame>| Line {
            function: printable(function).into(),
            file: printable(frame.and_then(|f| f.file.as_deref()).unwrap_or_default()).into(),
            line: frame.and_then(|frame| frame.line).unwrap_or(0),
        };
        let Some(location) = id.map(|id| namer.location(id)) else {
            return Self {
                object: TRUNCATED.into(),
                is_kernel: false,
                lines: vec![line(TRUNCATED, None)],
            };
        };
        let (outermost, inlined) = location.frames.split_last().unzip();
        let inlined = inlined.filter(|_| namer.options().inline).into_iter();
        let inlined = (inlined.flatten()).filter_map(|f| Some(line(f.function.as_ref()?, Some(f))));
        Self {
            object: printable(&location.object).into(),
            is_kernel: is_kernel_address(location.address.map_or(location.entry, |at| at.0)),
            lines: (inlined.chain([line(&location.label(), outermost)])).collect(),
        }
    }
}

/// A frame, as called through one chain of callers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub caller: Option<u32>,
    /// As for [`Frame::new`].
    pub frame: Option<FrameId>,
}

#[derive(Default)]
pub struct Stacks {
    nodes: Vec<Node>,
    indexes: HashMap<Node, u32>,
}

impl Stacks {
    /// The index of the node of the sampled instruction.
    pub fn add(&mut self, sample: &Sample, stored: Option<Stack>, namer: &mut Namer) -> u32 {
        let stack = namer.stack(sample, stored);
        let root = stack.truncated.map(|_| None);
        let frames = || stack.frames.iter().rev().copied().map(Some);
        // As in a report, a stack that does not fit keeps only its innermost frame.
        self.path(root.into_iter().chain(frames()), MAX_CALL_TREE_NODES)
            .or_else(|| self.path([None].into_iter().chain(frames().next_back()), usize::MAX))
            .expect("a path without a limit has a node")
    }

    fn path(&mut self, frames: impl Iterator<Item = Option<FrameId>>, limit: usize) -> Option<u32> {
        let mut caller = None;
        for frame in frames {
            let node = Node { caller, frame };
            caller = Some(match self.indexes.get(&node) {
                Some(&index) => index,
                None if self.nodes.len() >= limit => return None,
                None => {
                    self.indexes.insert(node, self.nodes.len() as u32);
                    self.nodes.push(node);
                    self.nodes.len() as u32 - 1
                }
            });
        }
        caller
    }

    /// The node `index`, and then those of its callers, each with its index.
    pub fn outwards(&self, index: u32) -> impl Iterator<Item = (u32, Node)> + '_ {
        let node = |index: u32| (index, self.nodes[index as usize]);
        std::iter::successors(Some(node(index)), move |(_, inner)| inner.caller.map(node))
    }
}
