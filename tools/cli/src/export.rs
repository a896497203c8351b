// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs export`: a trace as a table with one row a sample, or in the format of another viewer.

mod args;
mod folded;
mod output;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{anyhow, ensure, Context, Result};
use ibs_analysis::{Namer, Object, Options, TraceEvents};
use ibs_export::{Error, Export, Format, Summary};
use ibs_symbols::KERNEL;
use ibs_trace::Reader;

use crate::{errors, number, selection};
pub use args::Args;

/// So many of the binaries that could not be used are named.
const NAMED_OBJECTS: usize = 5;

pub fn run(args: Args) -> Result<ExitCode> {
    let (input, format) = (&args.input, args.format().of_library());
    let has_stacks = format.is_none_or(Format::is_profile);
    ensure!(
        has_stacks || args.weight.is_none(),
        "--weight needs --format folded, pprof or firefox"
    );
    ensure!(
        !(has_stacks && args.no_symbols),
        "--no-symbols would leave the stacks without names"
    );
    let options = args.options()?;
    let Some(format) = format else {
        return folded::run(&args, &options);
    };

    let has_filters = !options.selection.keeps_all();
    let wants_symbols = format.has_symbols() && !args.no_symbols;
    // A named pipe is for whoever wants each row as soon as it is recorded.
    let waits_for_symbols = wants_symbols && input.file == Path::new("-");
    if has_filters || has_stacks || waits_for_symbols || format == Format::Perf {
        input.make_rereadable()?;
    }
    let is_stored = input.path().is_file() || input.path().is_dir();
    let mut reader = input.open()?;
    let mut export = prepare(&args, &reader, format, is_stored)?;
    export.set_weight(args.weight.unwrap_or_default());

    let has_symbols = wants_symbols && is_stored;
    let summary = match has_symbols || has_filters {
        true => write_with_namer(&args, &options, (export, has_symbols), &mut reader)?,
        false => {
            if format.has_thread_names() && is_stored {
                (export.read_names(input.open()?)).map_err(|error| explain(&args, error))?;
            }
            let mut out = output::create(&args)?;
            if wants_symbols {
                errors::note("rows from a named pipe have no names of code and data: give `-` to wait for those");
            }
            (export.write(&mut reader, &mut out)).map_err(|error| explain(&args, error))?
        }
    };

    input.warn(&reader);
    if has_stacks {
        folded::note_missing_stacks(input, reader.header());
    }
    if summary.skipped > 0 && args.engine.is_none() {
        errors::note(format_args!(
            "{} holds one engine: for the {} fetch samples, add --engine fetch",
            if has_stacks {
                "a profile"
            } else {
                "toolkit-csv"
            },
            number::grouped(summary.skipped)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn prepare(args: &Args, reader: &Reader, format: Format, is_stored: bool) -> Result<Export> {
    let mut export = Export::new(reader.header(), format, args.engine);
    // A file of that engine may have been appended to one of the other.
    if export.is_err() && is_stored && reader.format() == ibs_trace::Format::Toolkit {
        let mut all = args.input.open()?;
        while (all.next_item().with_context(|| args.input.context())?).is_some() {}
        export = Export::new(all.header(), format, args.engine);
    }
    export.map_err(|error| explain(args, error))
}

fn write_with_namer(
    args: &Args,
    options: &Options,
    (mut export, has_symbols): (Export, bool),
    reader: &mut Reader,
) -> Result<Summary> {
    let (input, explain) = (&args.input, |error| explain(args, error));
    let events = TraceEvents::read(&mut input.open()?).with_context(|| input.context())?;
    let namer = &mut Namer::new(&events, options);
    if !options.selection.keeps_all() {
        let selected = namer.survey(input.open()?, export.engine());
        selection::check(selected.with_context(|| input.context())?.as_ref(), input)?;
    }
    if has_symbols {
        (namer.learn_types(input.open()?)).with_context(|| input.context())?;
    }
    (export.read_selected(input.open()?, namer)).map_err(explain)?;

    let mut out = output::create(args)?;
    if !has_symbols {
        return (export.write_selected(reader, namer, &mut out)).map_err(explain);
    }
    let summary = (export.write_named(reader, namer, &mut out)).map_err(explain)?;
    warn_of_unnamed(&namer.objects());
    Ok(summary)
}

fn warn_of_unnamed(objects: &[Object]) {
    // Most files from other tools cannot have the kernel's names.
    let is_sampled_file = |object: &&Object| object.samples > 0 && object.path != KERNEL;
    let sampled = objects.iter().filter(is_sampled_file);
    let mut unusable = sampled.filter_map(|object| Some((object, object.problem.as_ref()?)));
    for (object, problem) in unusable.by_ref().take(NAMED_OBJECTS) {
        let path = &object.path;
        errors::warn(format_args!("the code of {path} has no names: {problem}"));
    }
    if let more @ 1.. = unusable.count() {
        errors::warn(format_args!("the same goes for {more} more"));
    }
}

/// Words an error in terms of the files and options that the user gave.
fn explain(args: &Args, error: Error) -> anyhow::Error {
    match error {
        Error::NotRecorded(engine) => {
            anyhow!(
                "{} has no {} samples",
                args.input.file.display(),
                engine.name()
            )
        }
        Error::NoToolkitColumns => {
            anyhow!("toolkit-csv has no columns for PEBS samples: use --format csv")
        }
        Error::NoRegisters => anyhow!(
            "toolkit-csv shows IBS registers, which perf saves only with -R: use --format csv"
        ),
        Error::Read(error) => anyhow!(error).context(args.input.context()),
        Error::Write(error) => anyhow!(error).context(output::context(args)),
        error => error.into(),
    }
}
