// SPDX-License-Identifier: MIT OR GPL-2.0

//! The `ibs` command.

mod archive;
mod diff;
mod doctor;
mod errors;
mod export;
mod gaps;
mod input;
mod json;
mod manuals;
mod number;
mod pages;
mod pipe;
mod problem;
mod progress;
mod record;
mod report;
mod search;
mod selection;
mod selftest;
mod top;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Find the slow lines and the slow data of a program, with AMD IBS or Intel PEBS
#[derive(Parser)]
#[command(name = "ibs", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say whether sampling will work here and, if not, what to do
    Doctor(doctor::Args),
    /// Sample a command, running tasks, a cgroup or the whole machine into a trace
    Record(Box<record::Args>),
    /// Show the slow code and the slow data in a trace
    Report(Box<report::Args>),
    /// Show a function's source and disassembly, with the samples of each instruction
    Annotate(Box<report::annotate::Args>),
    /// Compare two traces, and tell a change from sampling noise
    Diff(Box<diff::Args>),
    /// Show the hot functions, data and cache lines, live
    Top(Box<top::Args>),
    /// Convert a trace to CSV, Parquet, perf.data or a viewer's format
    Export(Box<export::Args>),
    /// Pack a trace with its binaries, so that it reports the same on another machine
    Archive(archive::Args),
    /// Stream the hottest pages of running processes or a cgroup, as JSON lines
    Pages(pages::Args),
    /// Check the driver and the hardware against known loops
    Selftest(selftest::Args),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Manuals(manuals::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Doctor(args) => doctor::run(args),
        Command::Record(args) => record::run(*args),
        Command::Report(args) => report::run(*args),
        Command::Annotate(args) => report::annotate::run(*args),
        Command::Diff(args) => Ok(diff::run(*args)),
        Command::Top(args) => top::run(*args),
        Command::Export(args) => export::run(*args),
        Command::Archive(args) => archive::run(args),
        Command::Pages(args) => pages::run(args),
        Command::Selftest(args) => selftest::run(args),
        Command::Manuals(args) => manuals::run(args, Cli::command()),
    };
    outcome.unwrap_or_else(|error| errors::conclude(&error))
}
