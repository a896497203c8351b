// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs export --format folded`: a line for each stack.

use std::io::BufWriter;
use std::process::ExitCode;

use anyhow::{ensure, Context, Result};
use ibs_analysis::Options;
use ibs_trace::Header;

use super::args::Args;
use super::output;
use crate::input::Input;
use crate::{errors, number, selection};

pub fn run(args: &Args, options: &Options) -> Result<ExitCode> {
    let input = &args.input;
    input.make_rereadable()?;
    let mut reader = input.open()?;
    let tree = ibs_analysis::call_tree(&mut reader, input.open()?, args.engine, options)
        .with_context(|| input.context())?;
    let file = input.file.display();
    if let Some(engine) = args.engine {
        let is_recorded = tree.total.samples > 0 || reader.header().stream(engine).is_some();
        ensure!(is_recorded, "{file} has no {} samples", engine.name());
    }

    input.warn(&reader);
    selection::check(tree.selection.as_ref(), input)?;
    note_missing_stacks(input, reader.header());
    if let cut @ 1.. = tree.truncated.values().sum::<u64>() + tree.over_limit {
        errors::note(format_args!(
            "{} of {} stacks are cut short and begin with [truncated]: `ibs report` says why",
            number::grouped(cut),
            number::grouped(tree.total.samples)
        ));
    }
    let out = BufWriter::new(output::create(args)?);
    (tree.write_folded(out, args.weight.unwrap_or_default()))
        .with_context(|| output::context(args))?;
    Ok(ExitCode::SUCCESS)
}

pub fn note_missing_stacks(input: &Input, header: &Header) {
    if header.call_graph.is_none() {
        errors::note(format_args!(
            "{} has no stacks, so each has only the sampled function: record with -g",
            input.file.display()
        ));
    }
}
