// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options of `ibs report` for stacks. They have the names of `perf report`'s.

use anyhow::{bail, ensure, Result};
use ibs_analysis::{Options, Report};
use ibs_trace::{printable, Header};

use super::tree::Shape;
use crate::selection::split_names;

/// A page lists the callers and callees of hundreds of functions, and so only the top ones of each.
const CALLS_IN_PAGE: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Call stacks")]
pub struct StackArgs {
    /// Also print the call tree: from the outermost function down (caller), or from the sampled one
    /// up (callee), without the branches under PERCENT [default: caller,0.5]. `none` ignores stacks
    #[arg(long, short = 'g', value_name = "ORDER[,PERCENT]", value_parser = parse_tree)]
    #[arg(num_args = 0..=1, default_missing_value = "caller")]
    call_graph: Option<Tree>,

    /// Show the callers and callees of just these functions; may be repeated
    #[arg(long, short = 'S', value_name = "NAME[,NAME...]")]
    symbols: Vec<String>,

    /// Rank functions by inclusive samples too, which is the default
    #[arg(long, overrides_with = "no_children")]
    children: bool,

    /// Leave out the table of inclusive figures
    #[arg(long)]
    no_children: bool,

    /// Give an inlined function a frame of its own, which is the default
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,

    /// Count an inlined function only as part of its caller
    #[arg(long)]
    no_inline: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tree {
    None,
    Shown(Shape),
}

/// Which of the tables of stacks to show.
pub struct View {
    pub children: bool,
    /// List the callers and callees of every function that has a row, not only of the busy ones.
    pub explains_all: bool,
    /// The most callers, and the most callees, to list for a function.
    pub most_calls: usize,
    pub(super) tree: Option<Shape>,
}

impl StackArgs {
    pub fn apply(&self, options: &mut Options) {
        options.stacks = self.call_graph != Some(Tree::None);
        options.inline = !self.no_inline;
        options.children = !self.no_children;
        options.symbols = self.names().map(String::from).collect();
    }

    /// `is_brief` says that the user has not chosen a number of rows.
    pub fn terminal(&self, is_brief: bool) -> View {
        View {
            children: !self.no_children,
            explains_all: !is_brief || !self.symbols.is_empty(),
            most_calls: usize::MAX,
            tree: match self.call_graph {
                Some(Tree::Shown(shape)) => Some(shape),
                _ => None,
            },
        }
    }

    /// For `--table`, which can name the tree without `-g`.
    pub fn every_table(&self, is_brief: bool, with_tree: bool) -> View {
        let view = self.terminal(is_brief);
        View {
            tree: view.tree.or(with_tree.then(Shape::default)),
            ..view
        }
    }

    /// The page has a flame graph in place of the tree.
    pub fn page(&self, is_brief: bool) -> View {
        View {
            most_calls: match is_brief && self.symbols.is_empty() {
                true => CALLS_IN_PAGE,
                false => usize::MAX,
            },
            tree: None,
            ..self.terminal(false)
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.symbols.iter().flat_map(|list| split_names(list))
    }

    /// Refuses to look for stacks in a trace that has none.
    pub fn check_trace(&self, header: &Header) -> Result<()> {
        let wants_tree = matches!(self.call_graph, Some(Tree::Shown(_)));
        ensure!(
            header.call_graph.is_some() || (self.symbols.is_empty() && !wants_tree),
            "the trace has no stacks: record with -g or --call-graph dwarf"
        );
        ensure!(
            self.call_graph != Some(Tree::None) || self.symbols.is_empty(),
            "--symbols needs the stacks that `--call-graph none` ignores"
        );
        Ok(())
    }

    /// Says of each name that no stack has that it was not found.
    pub fn unmatched(&self, report: &Report) -> Vec<String> {
        let graphs = report.call_graph.iter().chain(&report.fetch_call_graph);
        let rows = graphs.flat_map(|graph| &graph.functions);
        let missing =
            (self.names()).filter(|name| !rows.clone().any(|f| f.function.is_called(name)));
        let say = |name| format!("no stack has a function called '{}'", printable(name));
        missing.map(say).collect()
    }
}

fn parse_tree(text: &str) -> Result<Tree> {
    let mut shape = Shape::default();
    for word in text.split(',').map(str::trim) {
        match (&*word.to_lowercase(), word.trim_end_matches('%').parse()) {
            ("none", _) => return Ok(Tree::None),
            ("graph", _) => {}
            ("caller", _) => shape.from_callee = false,
            ("callee", _) => shape.from_callee = true,
            (_, Ok(percent @ 0.0..=100.0)) => shape.least_percent = percent,
            _ => bail!(
                "give caller, callee, none or a percentage, as in callee,2; \
                 the trace's name goes before -g"
            ),
        }
    }
    Ok(Tree::Shown(shape))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_asked_for_as_in_perf() {
        let shape = Shape {
            from_callee: true,
            least_percent: 2.0,
        };
        for text in ["graph,2,callee", "Callee, 2%"] {
            assert_eq!(parse_tree(text).unwrap(), Tree::Shown(shape));
        }
        for text in ["fractal", "101", "nan", "", "ibs.data"] {
            assert!(parse_tree(text).is_err(), "{text}");
        }
    }
}
