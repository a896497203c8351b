// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs manuals`: man pages and shell completions, for packaging.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// Where they go, laid out as under /usr/share
    directory: PathBuf,
}

pub fn run(args: Args, mut command: clap::Command) -> Result<ExitCode> {
    let make = |folder: &str| {
        let path = args.directory.join(folder);
        fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
        anyhow::Ok(path)
    };
    let pages = make("man/man1")?;
    clap_mangen::generate_to(command.clone(), &pages)
        .with_context(|| format!("cannot write to {}", pages.display()))?;
    for (shell, folder, name) in [
        (Shell::Bash, "bash-completion/completions", "ibs"),
        (Shell::Zsh, "zsh/vendor-completions", "_ibs"),
        (Shell::Fish, "fish/vendor_completions.d", "ibs.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "ibs", &mut script);
        let path = make(folder)?.join(name);
        fs::write(&path, script).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
