// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs record`: samples a command, running tasks, a cgroup or the whole machine into a trace.

mod args;
mod call_graph;
mod explain;
pub mod filters;
pub mod targets;
pub mod values;

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{ensure, Result};
use ibs_record::{Delay, Error, Options, SampleEvent, Summary, Warning};
use ibs_trace::{GapCause, Reader};
use rustix::fs::{fstat, FileType};

pub use args::Args;
pub use values::backend;

use crate::errors;
use crate::gaps;
use crate::number::grouped;

pub fn run(args: Args) -> Result<ExitCode> {
    let options = Options::from(args);
    if options.output_fd.is_some() {
        check_stdout()?;
    }
    match ibs_record::record(&options, show_warning) {
        Ok(summary) => Ok(show_summary(&summary, &options).into()),
        Err(Error::Exec { program, source }) => Ok(cannot_run(&program, &source).into()),
        Err(error) => Err(explain::error(error)),
    }
}

fn check_stdout() -> Result<()> {
    ensure!(
        !io::stdout().is_terminal(),
        "a trace is not for a terminal: pipe it to `ibs report -`, or give -o a file"
    );
    let (out, messages) = (fstat(io::stdout())?, fstat(io::stderr())?);
    let is_shared = (out.st_dev, out.st_ino) == (messages.st_dev, messages.st_ino);
    ensure!(
        !is_shared || FileType::from_raw_mode(out.st_mode) == FileType::CharacterDevice,
        "standard error goes where the trace does, and messages would damage it: leave out 2>&1"
    );
    Ok(())
}

/// Records for a subcommand that reads the samples as they come.
pub fn stream(
    options: &Options,
    read: impl FnOnce(Reader) -> Result<()> + Send,
) -> Result<ExitCode> {
    let streamed = ibs_record::stream(options, show_warning, |reader| read(reader?));
    let (summary, outcome) = match streamed {
        Err(Error::Exec { program, source }) => return Ok(cannot_run(&program, &source).into()),
        streamed => streamed.map_err(explain::error)?,
    };
    show_gaps(&summary, options);
    outcome?;
    let not_run = summary
        .exec_error
        .map(|error| cannot_run(&options.command[0], &error));
    Ok(not_run.unwrap_or(0).into())
}

fn show_warning(warning: Warning) {
    match warning {
        Warning::WaitingForOrphans => {
            errors::note(format_args!("{warning}; Ctrl-C ends the recording"))
        }
        Warning::EndedBeforeCommand
        | Warning::WithoutDriver { .. }
        | Warning::PeriodRounded { .. } => errors::note(warning),
        // Nothing may be missing, and a report says so itself if it is.
        Warning::NamesAbandoned if !io::stderr().is_terminal() => {}
        _ => errors::warn(warning),
    }
}

/// Says why a program did not start, and gives a shell's status for that.
fn cannot_run(program: &OsStr, error: &io::Error) -> u8 {
    errors::note(format_args!(
        "cannot run {}: {error}",
        program.to_string_lossy()
    ));
    match error.kind() {
        io::ErrorKind::NotFound => 127,
        _ => 126,
    }
}

/// Says why the samples may not stand for all that ran.
fn show_gaps(summary: &Summary, options: &Options) {
    let stats = &summary.stats;
    if summary.was_never_enabled {
        return errors::warn(match options.delay {
            Delay::UntilEnabled => "sampling was never enabled; see ibs_region.h, or --control",
            _ => "the recording ended before --delay had passed",
        });
    }
    // Linux accepts almost any raw event, and one that the CPU lacks just never occurs.
    if let ([SampleEvent::Raw(code)], 0) = (&options.events[..], stats.taken) {
        errors::warn(format_args!(
            "event r{code:x} gave no sample; check that this CPU has it and that PEBS can sample it, \
             or try a shorter --period"
        ));
    }
    // Missing names were mentioned when that happened.
    for gap in (summary.gaps.iter()).filter(|gap| gap.cause != GapCause::Names) {
        let remedy = remedy(gap.cause, summary, options).map(|remedy| format!("; {remedy}"));
        errors::warn(gaps::describe(gap) + &remedy.unwrap_or_default());
    }
    // The waits are the same for every engine.
    if let Some(totals) = stats.engines.last().filter(|totals| totals.waits > 0) {
        errors::note(format_args!(
            "threads waited {} times for the recorder, {:.3} s in all",
            grouped(totals.waits),
            totals.waited_ns as f64 / 1e9
        ));
    }
    if summary.used_threads {
        errors::note("one thread did not keep up with the rings, so each NUMA node got its own");
    }
}

fn remedy(cause: GapCause, summary: &Summary, options: &Options) -> Option<&'static str> {
    Some(match cause {
        GapCause::Lost if options.lossless => "that code could not wait, so try a larger --buffer",
        GapCause::Lost if summary.used_perf => {
            "try a larger --buffer, a longer --period, or the module's --lossless"
        }
        GapCause::Lost => "try a larger --buffer, a longer --period, or --lossless",
        GapCause::Throttled if summary.used_perf => {
            "try a longer --period, or a higher kernel.perf_event_max_sample_rate"
        }
        GapCause::Throttled | GapCause::Collision => "try a longer --period",
        GapCause::Evicted => "end that program's sampling, and record again",
        GapCause::Unscanned | GapCause::Stale => "the ibs module reports every mapping",
        GapCause::LostTaskRecords => "try a larger --buffer",
        _ => return None,
    })
}

/// Prints the closing warnings and the totals, and gives the exit status.
fn show_summary(summary: &Summary, options: &Options) -> u8 {
    let (stats, path) = (&summary.stats, options.output.display());
    let mut status = match &summary.exec_error {
        Some(error) => cannot_run(&options.command[0], error),
        None => summary.exit_status.unwrap_or(0) as u8,
    };
    show_gaps(summary, options);
    if let Some(error) = &summary.write_error {
        errors::note(format_args!(
            "cannot write {path}: {error}; what came before is kept"
        ));
        status = status.max(1);
    }
    errors::note(format_args!(
        "{} samples, {} lost, {} filtered, in {path}",
        grouped(summary.samples),
        grouped(stats.lost),
        grouped(stats.filtered),
    ));
    status
}
