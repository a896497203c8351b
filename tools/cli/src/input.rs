// SPDX-License-Identifier: MIT OR GPL-2.0

//! The file that `ibs report` and `ibs export` read, and what it cannot say about itself.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ibs_trace::{Options, Reader};

use crate::{errors, number};

#[derive(clap::Args)]
pub struct Input {
    /// A trace, a file from the AMD IBS Toolkit's ibs_monitor, or a raw PEBS dump
    #[arg(default_value = "ibs.data")]
    pub file: PathBuf,

    /// The record size of an ibs_monitor op file: 104, or 120 for the ParCoreLab fork's
    #[arg(long, value_name = "BYTES", value_parser = number::parse::<usize>)]
    record_size: Option<usize>,
}

impl Input {
    /// Opens the file at its start.
    pub fn open(&self) -> Result<Reader> {
        let mut options = Options::default();
        options.record_size = self.record_size;
        Reader::open(&self.file, &options).with_context(|| self.context())
    }

    /// What to put before an error in reading the file.
    pub fn context(&self) -> String {
        format!("cannot read {}", self.file.display())
    }

    /// Tells the user what was amiss with the file. Call it once, after the last sample.
    pub fn warn(&self, reader: &Reader) {
        for warning in reader.warnings() {
            errors::warn(format_args!("{}: {warning}", self.file.display()));
        }
    }
}
