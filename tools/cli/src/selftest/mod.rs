// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs selftest`.

use std::process::ExitCode;

use anyhow::{bail, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<ExitCode> {
    bail!("this build has no `ibs selftest`")
}
