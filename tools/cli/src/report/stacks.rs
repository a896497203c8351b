// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a report says of call stacks.

mod args;
mod tree;

use ibs_analysis::{
    Call, CallFigures, CallGraph, FunctionName, Report, Truncation, MAX_CALL_TREE_NODES,
};

use super::names;
use super::table::{percent, Cell, Field, Table, FEW_SAMPLES};
use crate::number::grouped;

pub use args::{StackArgs, View};

/// The terminal lists the callers and callees of a function that has one sample in so many itself.
const EXPLAINED: u64 = 100;

/// A reason for truncation gets a note if one stack in so many has it.
const NOTEWORTHY: u64 = 100;

/// A call graph, and the anchors and titles of its parts.
pub struct Graph<'a> {
    pub graph: &'a CallGraph,
    pub flame: (&'static str, &'static str),
    inclusive: (&'static str, &'static str),
    calls: (&'static str, &'static str),
    tree: (&'static str, &'static str),
    /// What its samples are called.
    samples: &'static str,
}

pub fn graphs(report: &Report) -> impl Iterator<Item = Graph<'_>> {
    let ops = report.call_graph.iter().map(|graph| Graph {
        graph,
        flame: ("flame", "Flame graph"),
        inclusive: ("inclusive", "Inclusive and self"),
        calls: ("calls", "Callers and callees"),
        tree: ("tree", "Call tree"),
        samples: "samples",
    });
    ops.chain(report.fetch_call_graph.iter().map(|graph| Graph {
        graph,
        flame: ("fetch-flame", "Flame graph of fetches"),
        inclusive: ("fetch-inclusive", "Inclusive and self fetches"),
        calls: ("fetch-calls", "Callers and callees of fetches"),
        tree: ("fetch-tree", "Call tree of fetches"),
        samples: "fetch samples",
    }))
}

impl Graph<'_> {
    pub fn tables(&self, view: &View) -> impl Iterator<Item = Table> {
        let tree = (view.tree).and_then(|shape| tree::table(self.tree, &self.graph.tree, shape));
        let inclusive = self.inclusive_table().filter(|_| view.children);
        [inclusive, self.call_table(view), tree]
            .into_iter()
            .flatten()
    }

    fn inclusive_table(&self) -> Option<Table> {
        let all = &self.graph.total;
        Table::new(
            self.inclusive,
            "Inclusive counts a function and all that it calls, and Self the function alone",
            &self.graph.functions,
            &[
                ("Inclusive", &|f| Cell {
                    is_weak: f.inclusive.samples < FEW_SAMPLES,
                    ..Cell::share(f.inclusive.samples, all.samples)
                }),
                ("Self", &|f| Cell::share(f.own.samples, all.samples)),
                ("Incl. latency", &|f| {
                    Cell::share(f.inclusive.cycles, all.cycles)
                }),
                ("Self latency", &|f| Cell::share(f.own.cycles, all.cycles)),
                ("Object", &|f| Cell::path(&f.function.object)),
                ("Function", &|f| names::stack_cell(&f.function)),
            ],
        )
    }

    fn call_table(&self, view: &View) -> Option<Table> {
        type Row<'a> = (&'a CallFigures, &'static str, &'a Call);
        let all = &self.graph.total;
        let is_busy = |f: &CallFigures| {
            f.own.samples > all.samples / EXPLAINED || f.own.cycles > all.cycles / EXPLAINED
        };
        let mut functions = Vec::from_iter(&self.graph.functions);
        if !view.explains_all {
            functions.retain(|f| is_busy(f));
            functions.sort_by_key(|f| std::cmp::Reverse(f.own.samples));
        }
        let rows = functions.into_iter().flat_map(|f| {
            let lists = [("called by", &f.callers), ("calls", &f.callees)];
            lists.into_iter().flat_map(move |(relation, calls)| {
                let top = calls.iter().take(view.most_calls);
                top.map(move |call| (f, relation, call))
            })
        });
        let function = |f: &FunctionName| Cell {
            detail: Some(f.object.clone()),
            ..names::stack_cell(f)
        };
        let fields: [Field<Row>; 6] = [
            ("Share", &|(f, _, c)| {
                Cell::share(c.weights.samples, f.inclusive.samples)
            }),
            ("Samples", &|(_, _, c)| Cell::samples(c.weights.samples)),
            ("Latency", &|(f, _, c)| {
                Cell::share(c.weights.cycles, f.inclusive.cycles)
            }),
            ("Function", &|(f, _, _)| function(&f.function)),
            ("Relation", &|(_, relation, _)| Cell::text(*relation)),
            ("Caller or callee", &|(_, _, c)| function(&c.function)),
        ];
        let caption = "Share and Latency are parts of the function's inclusive figures";
        Table::new(self.calls, caption, &Vec::from_iter(rows), &fields)
    }

    /// The line in the report's head.
    pub fn fact(&self) -> String {
        let (graph, samples) = (self.graph, self.samples);
        match graph.truncated.values().sum::<u64>() + graph.over_limit {
            0 => format!("whole for all {samples}"),
            cut => format!(
                "cut short for {} of the {samples}, whose outermost caller is shown as [truncated]",
                percent(cut, graph.total.samples)
            ),
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let all = self.graph.total.samples;
        let note = |count, why: &str| {
            let (share, samples) = (percent(count, all), self.samples);
            format!("The stacks of {share} of the {samples} {why}.")
        };
        let truncated = self.graph.truncated.iter();
        let common = truncated.filter(|&(_, &count)| count > all / NOTEWORTHY);
        let mut notes = Vec::from_iter(common.map(|(&why, &count)| note(count, reason(why))));
        if let count @ 1.. = self.graph.over_limit {
            let limit = grouped(MAX_CALL_TREE_NODES as u64);
            let why = format!("did not fit in a call tree of {limit} nodes: try --no-inline");
            notes.push(note(count, &why));
        }
        notes
    }
}

fn reason(truncation: Truncation) -> &'static str {
    match truncation {
        Truncation::TooDeep => "have more frames than are kept",
        Truncation::BeyondCopy => {
            "go beyond the part that was copied: record with a larger SIZE in --call-graph dwarf,SIZE"
        }
        Truncation::NoFramePointer => {
            "end in code without frame pointers: record with --call-graph dwarf, \
             or build with -fno-omit-frame-pointer"
        }
        Truncation::NoUnwindTable => "end in code without .eh_frame, or whose binary cannot be used",
        Truncation::Broken => "could not be read, or lead to an address that has no code",
        Truncation::Skid => "had changed too much between the sampled instruction and the interrupt",
        _ => "were not recorded",
    }
}
