// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options for disassembly and source, which `ibs annotate` and the web page share.

use std::path::PathBuf;

use anyhow::{ensure, Result};
use ibs_analysis::{AnnotateOptions, SourceSearch, Syntax};

use crate::input::one_of;
use crate::number;

#[derive(clap::Args)]
pub struct ListingArgs {
    /// The syntax of the disassembly
    #[arg(short = 'M', long, value_name = "STYLE", default_value = "att")]
    #[arg(value_parser = one_of([("att", Syntax::Att), ("intel", Syntax::Intel)]))]
    disassembler_style: Syntax,

    /// Read no source files, and show only their names and line numbers
    #[arg(long)]
    no_source: bool,

    /// Look for source files under this folder first
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,

    /// Leave out the first N folders of their paths there
    #[arg(long, value_name = "N", requires = "prefix", value_parser = number::parse::<usize>)]
    prefix_strip: Option<usize>,

    /// Show a source file even if it is newer than the binary, as it is after a checkout
    #[arg(long)]
    newer_source: bool,
}

impl ListingArgs {
    pub fn options(&self) -> Result<AnnotateOptions> {
        if let Some(dir) = &self.prefix {
            ensure!(dir.is_dir(), "{} is not a folder", dir.display());
        }
        let mut source = SourceSearch::default();
        source.prefix = self.prefix.clone();
        source.prefix_strip = self.prefix_strip.unwrap_or(0);
        source.trust_newer = self.newer_source;
        let mut options = AnnotateOptions::default();
        options.syntax = self.disassembler_style;
        options.source = (!self.no_source).then_some(source);
        Ok(options)
    }
}
