// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs record`: samples a command, a process or the whole machine into a trace.

mod args;
mod explain;

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{ensure, Result};
use ibs_record::{Error, Options, SampleEvent, Summary, Warning};

pub use args::Args;

use crate::errors;
use crate::number::grouped;

pub fn run(args: Args) -> Result<ExitCode> {
    let options = Options::from(args);
    ensure!(
        options.output != Path::new("-"),
        "standard output is the command's; give -o a file or a named pipe"
    );
    match ibs_record::record(&options, show_warning) {
        Ok(summary) => Ok(show_summary(&summary, &options).into()),
        Err(Error::Exec { program, source }) => Ok(cannot_run(&program, &source).into()),
        Err(error) => Err(explain::error(error)),
    }
}

fn show_warning(warning: Warning) {
    match warning {
        Warning::WaitingForOrphans => {
            errors::note(format_args!("{warning}; Ctrl-C ends the recording"))
        }
        Warning::PrivilegesLost(_) => {
            errors::warn(format_args!("{warning}; --mappings proc avoids that"))
        }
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

/// Prints the closing warnings and the totals, and gives the exit status.
fn show_summary(summary: &Summary, options: &Options) -> u8 {
    let (stats, path) = (summary.stats, options.output.display());
    let mut status = match &summary.exec_error {
        Some(error) => cannot_run(&options.command[0], error),
        None => summary.exit_status.unwrap_or(0) as u8,
    };
    // Linux accepts almost any raw event, and one that the CPU lacks just never occurs.
    if let ([SampleEvent::Raw(code)], 0) = (&options.events[..], stats.taken) {
        errors::warn(format_args!(
            "event r{code:x} gave no sample; check that this CPU has it and that PEBS can sample it, \
             or try a shorter --period"
        ));
    }
    if stats.lost > 0 {
        errors::warn("samples were lost to full rings; try a larger --buffer or a longer --period");
    }
    if stats.throttles > 0 && stats.taken > 0 {
        errors::warn("the driver throttled sampling, so busy phases are under-counted; try a longer --period");
    }
    if summary.unmapped_samples > summary.samples / 100 {
        errors::warn(format_args!(
            "{} samples lack symbols: their processes ended before their mappings could be read",
            grouped(summary.unmapped_samples)
        ));
    }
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
