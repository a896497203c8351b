// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs export --format folded`: a line for each stack.

use anyhow::{ensure, Context, Result};
use ibs_analysis::{CallTree, Options, Weight};
use ibs_trace::Engine;

use crate::input::{one_of, Input};
use crate::search::Search;
use crate::{errors, number};

const WEIGHTS: [(&str, Weight); 3] = [
    ("samples", Weight::Samples),
    ("latency", Weight::Latency),
    ("misses", Weight::Misses),
];

#[derive(clap::Args)]
#[command(next_help_heading = "Folded stacks")]
pub struct Folded {
    /// What the count of a stack is: its samples, the cycles of their loads, or their L1 misses
    /// [default: samples]
    #[arg(long, value_parser = one_of(WEIGHTS))]
    pub weight: Option<Weight>,

    /// Give an inlined function no frame of its own
    #[arg(long)]
    no_inline: bool,

    #[command(flatten)]
    search: Search,
}

impl Folded {
    pub fn read(&self, input: &Input, engine: Option<Engine>) -> Result<CallTree> {
        input.make_rereadable()?;
        let mut options = Options::default();
        options.search = self.search.paths()?;
        options.inline = !self.no_inline;
        let mut reader = input.open()?;
        let tree = ibs_analysis::call_tree(&mut reader, input.open()?, engine, &options)
            .with_context(|| input.context())?;
        let file = input.file.display();
        if let Some(engine) = engine {
            let is_recorded = tree.total.samples > 0 || reader.header().stream(engine).is_some();
            ensure!(is_recorded, "{file} has no {} samples", engine.name());
        }

        input.warn(&reader);
        if reader.header().call_graph.is_none() {
            errors::note(format_args!(
                "{file} has no stacks, so each line has only the sampled function: record with -g"
            ));
        }
        if let cut @ 1.. = tree.truncated.values().sum::<u64>() + tree.over_limit {
            errors::note(format_args!(
                "{} of {} stacks are cut short and begin with [truncated]: `ibs report` says why",
                number::grouped(cut),
                number::grouped(tree.total.samples)
            ));
        }
        Ok(tree)
    }
}
