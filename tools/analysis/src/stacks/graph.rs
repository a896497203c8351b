// SPDX-License-Identifier: MIT OR GPL-2.0

//! Each function's inclusive and self figures, and its callers and callees.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use ibs_symbols::Truncation;
use serde::Serialize;

use super::names::{FunctionName, Names};
use super::tree::CallTree;
use super::weights::Weights;
use crate::rank;

/// What the stacks of one kind of samples show.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallGraph {
    /// The sum of the samples.
    #[serde(flatten)]
    pub total: Weights,
    /// As in [`CallTree`].
    pub truncated: BTreeMap<Truncation, u64>,
    /// As in [`CallTree`].
    pub over_limit: u64,
    /// Functions by inclusive samples, followed by the top ones by self samples and self latency.
    pub functions: Vec<CallFigures>,
    /// Every stack.
    #[serde(skip)]
    pub tree: CallTree,
}

/// A function's place in the stacks. A sample counts once, however often its stack has the function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallFigures {
    /// Which function it is.
    #[serde(flatten)]
    pub function: FunctionName,
    /// The samples that have it anywhere in their stack.
    pub inclusive: Weights,
    /// The samples of its own code, and of the code inlined into it.
    #[serde(rename = "self")]
    pub own: Weights,
    /// The functions that called it, by samples and then by latency.
    pub callers: Vec<Call>,
    /// Those that it called, ranked likewise.
    pub callees: Vec<Call>,
}

/// The other end of a call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// The caller or callee.
    #[serde(flatten)]
    pub function: FunctionName,
    /// The samples that have this call in their stack.
    #[serde(flatten)]
    pub weights: Weights,
}

/// Which functions get a row.
pub(crate) struct Choice<'a> {
    pub top: usize,
    /// Whether to rank by inclusive samples too.
    pub children: bool,
    /// If there are any names here, just the functions that have them.
    pub symbols: &'a [String],
}

/// Sums weights by key along the paths of a tree, and counts a key once on each path.
#[derive(Default)]
struct OncePerPath<K> {
    /// Each key's sum, and how often the current path has it.
    sums: HashMap<K, (Weights, u32)>,
    path: Vec<K>,
}

impl<K: Copy + Eq + Hash> OncePerPath<K> {
    fn enter(&mut self, depth: usize, key: K, weights: Weights) {
        for left in self.path.drain(depth..) {
            self.sums.entry(left).or_default().1 -= 1;
        }
        let (sum, on_path) = self.sums.entry(key).or_default();
        if *on_path == 0 {
            *sum += weights;
        }
        *on_path += 1;
        self.path.push(key);
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    number: u32,
    inclusive: Weights,
    own: Weights,
    /// It is a caller of `main`, or stands for missing frames.
    is_outside: bool,
}

impl CallGraph {
    pub(crate) fn new(tree: CallTree, choice: &Choice) -> Self {
        let (sums, calls) = sum(&tree);
        let chosen = choose(&tree, &sums, choice);
        let numbers = HashSet::from_iter(chosen.iter().map(|sums| sums.number));
        let mut neighbours = HashMap::<_, Vec<_>>::default();
        for (&(caller, callee), (weights, _)) in &calls.sums {
            let Some(caller) = caller else { continue };
            for (own, other, is_caller) in [(callee, caller, true), (caller, callee, false)] {
                if numbers.contains(&own) {
                    let other = (&tree.functions[other as usize], weights);
                    neighbours.entry((own, is_caller)).or_default().push(other);
                }
            }
        }
        let mut top_calls = |key| {
            let all = neighbours.remove(&key).unwrap_or_default();
            let top = rank::top(all, choice.top, |w| (w.samples, w.cycles)).into_iter();
            Vec::from_iter(top.map(|(function, &weights)| Call {
                function: function.clone(),
                weights,
            }))
        };
        let functions = chosen.into_iter().map(|sums| CallFigures {
            function: tree.functions[sums.number as usize].clone(),
            inclusive: sums.inclusive,
            own: sums.own,
            callers: top_calls((sums.number, true)),
            callees: top_calls((sums.number, false)),
        });
        Self {
            functions: functions.collect(),
            total: tree.total,
            truncated: tree.truncated.clone(),
            over_limit: tree.over_limit,
            tree,
        }
    }
}

/// The sums of each function, and those of each pair of caller and callee.
fn sum(tree: &CallTree) -> (Vec<Sums>, OncePerPath<(Option<u32>, u32)>) {
    let mut sums = vec![Sums::default(); tree.functions.len()];
    let (mut functions, mut calls) = (OncePerPath::<u32>::default(), OncePerPath::default());
    for node in &tree.nodes {
        let depth = node.depth as usize;
        functions.enter(depth, node.function, node.inclusive);
        let path = &functions.path;
        let callers = &path[..depth];
        calls.enter(
            depth,
            (callers.last().copied(), node.function),
            node.inclusive,
        );

        let is_real = |&function: &u32| !tree.functions[function as usize].inlined;
        let frame = &path[path.iter().rposition(is_real).unwrap_or(0)..];
        for (index, &function) in frame.iter().enumerate() {
            if node.own.samples > 0 && !frame[..index].contains(&function) {
                sums[function as usize].own += node.own;
            }
        }
        if tree.function(node).label == "main" && functions.sums[&node.function].1 == 1 {
            callers
                .iter()
                .for_each(|&f| sums[f as usize].is_outside = true);
        }
    }
    for (number, (inclusive, _)) in functions.sums {
        let sums = &mut sums[number as usize];
        (sums.number, sums.inclusive) = (number, inclusive);
    }
    sums[Names::TRUNCATED as usize].is_outside = true;
    (sums, calls)
}

fn choose<'a>(tree: &'a CallTree, sums: &'a [Sums], choice: &Choice) -> Vec<&'a Sums> {
    let rows = || tree.functions.iter().zip(sums);
    let by_inclusive = |s: &Sums| (s.inclusive.samples, 0);
    let mut chosen = Vec::new();
    if !choice.symbols.is_empty() {
        let is_named = |f: &FunctionName| choice.symbols.iter().any(|name| f.is_called(name));
        chosen = rank::top(
            rows().filter(|row| is_named(row.0)),
            usize::MAX,
            by_inclusive,
        );
    } else {
        if choice.children {
            // The C library's start-up code is in every stack, and would fill a short table.
            let is_ranked = |row: &(_, &Sums)| !row.1.is_outside || choice.top == usize::MAX;
            chosen = rank::top(rows().filter(is_ranked), choice.top, by_inclusive);
        }
        chosen.extend(rank::top(rows(), choice.top, |s| {
            (s.own.samples, s.own.cycles)
        }));
    }
    let mut seen = HashSet::default();
    let chosen = chosen.into_iter().map(|(_, sums)| sums);
    chosen.filter(|sums| seen.insert(sums.number)).collect()
}
