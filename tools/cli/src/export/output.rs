// SPDX-License-Identifier: MIT OR GPL-2.0

//! The file that an export goes to.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use anyhow::{bail, ensure, Context, Result};

use super::args::{Args, Format};

/// What to put before an error in writing it.
pub fn context(args: &Args) -> String {
    match args.output() {
        Some(path) => format!("cannot write {}", path.display()),
        None => "cannot write to standard output".into(),
    }
}

/// Call this last, so that a bad input or filter leaves an earlier output alone.
pub fn create(args: &Args) -> Result<File> {
    open(args).with_context(|| context(args))
}

fn open(args: &Args) -> Result<File> {
    let refuse_input = |output: fs::Metadata| {
        let input = fs::metadata(args.input.path())?;
        let same = (input.dev(), input.ino()) == (output.dev(), output.ino());
        ensure!(!(same && output.is_file()), "it is the file being read");
        Ok(())
    };
    let file = match args.output() {
        Some(path) => {
            fs::metadata(path).map_or(Ok(()), refuse_input)?;
            ensure!(!crate::input::is_recording(path), "it is a recording");
            File::create(path)?
        }
        None => {
            // `Stdout` would search every write for line ends, to flush at them.
            let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            refuse_input(file.metadata()?)?;
            file
        }
    };
    let binary = match args.format() {
        Format::Parquet => Some("Parquet"),
        Format::Perf => Some("perf.data"),
        Format::Pprof => Some("a pprof profile"),
        _ => None,
    };
    if let Some(name) = binary.filter(|_| file.is_terminal()) {
        bail!("{name} is not for a terminal: give -o FILE");
    }
    Ok(file)
}
