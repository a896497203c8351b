// SPDX-License-Identifier: MIT OR GPL-2.0

//! The call tree of `ibs report -g`.

use std::collections::BTreeMap;

use ibs_analysis::{CallTree, Weights};

use crate::report::names;
use crate::report::table::{Cell, Table};

/// Deeper branches are not indented further, or the names would not fit.
const MAX_INDENT: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The sampled functions come first, each with its callers below it.
    pub from_callee: bool,
    /// The share of the samples that a branch needs.
    pub least_percent: f64,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            from_callee: false,
            least_percent: 0.5,
        }
    }
}

/// A row, and the nodes that it stands for, each with the part of its samples that is in the row.
struct Row {
    function: u32,
    weights: Weights,
    nodes: Vec<(usize, Weights)>,
    indent: usize,
    begins_branch: bool,
}

pub fn table(name: (&'static str, &'static str), tree: &CallTree, shape: Shape) -> Option<Table> {
    let all = &tree.total;
    let caption = match shape.from_callee {
        true => "each function is followed by its callers; + begins a branch",
        false => "each function is followed by those that it calls; + begins a branch",
    };
    let function = |row: &Row| {
        let name = names::stack_function(&tree.functions[row.function as usize]);
        let mark = if row.begins_branch { '+' } else { ' ' };
        let indent = 2 * row.indent.min(MAX_INDENT);
        Cell::text(format!("{:indent$}{mark} {name}", ""))
    };
    Table::new(
        name,
        caption,
        &rows(tree, shape),
        &[
            ("Share", &|r| Cell::share(r.weights.samples, all.samples)),
            ("Samples", &|r| Cell::samples(r.weights.samples)),
            ("Latency", &|r| Cell::share(r.weights.cycles, all.cycles)),
            ("Function", &function),
        ],
    )
}

fn rows(tree: &CallTree, shape: Shape) -> Vec<Row> {
    let least = shape.least_percent / 100.0 * tree.total.samples as f64;
    let (mut parents, mut path) = (Vec::new(), Vec::new());
    let mut children = BTreeMap::<Option<usize>, Vec<_>>::new();
    for (index, node) in tree.nodes.iter().enumerate() {
        path.truncate(node.depth as usize);
        parents.push(path.last().copied());
        if node.inclusive.samples as f64 >= least {
            let siblings = children.entry(parents[index]).or_default();
            siblings.push((index, node.inclusive));
        }
        path.push(index);
    }
    // One row for each function among `nodes`, the greatest last.
    let group = |nodes: Vec<(usize, Weights)>, above: Option<&Row>| {
        let mut groups = BTreeMap::<_, (Weights, Vec<_>)>::new();
        for (index, weights) in nodes {
            let group = groups.entry(tree.nodes[index].function).or_default();
            group.0 += weights;
            group.1.push((index, weights));
        }
        groups.retain(|_, (weights, _)| weights.samples as f64 >= least);
        let continued = above.filter(|_| groups.len() == 1);
        let rows = groups.into_iter().map(|(function, (weights, nodes))| Row {
            function,
            weights,
            nodes,
            indent: continued.map_or(above.map_or(0, |row| row.indent + 1), |row| row.indent),
            begins_branch: continued.is_none(),
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| row.weights.samples);
        rows
    };

    let sampled = tree.nodes.iter().map(|node| node.own).enumerate();
    let mut waiting = match shape.from_callee {
        true => group(sampled.filter(|(_, own)| own.samples > 0).collect(), None),
        false => group(children.remove(&None).unwrap_or_default(), None),
    };
    let mut rows = Vec::new();
    while let Some(mut row) = waiting.pop() {
        let nodes = std::mem::take(&mut row.nodes).into_iter();
        let next = match shape.from_callee {
            true => Vec::from_iter(nodes.filter_map(|(node, part)| Some((parents[node]?, part)))),
            false => (nodes.filter_map(|(node, _)| children.remove(&Some(node))))
                .flatten()
                .collect(),
        };
        waiting.extend(group(next, Some(&row)));
        rows.push(row);
    }
    rows
}
