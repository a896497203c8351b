// SPDX-License-Identifier: GPL-2.0

//! The programs that hold test cases: building them, and asking them for their cases.
//!
//! Such a program is a `tests/guest/NAME.c`, or is called `NAME.cases`. Its arguments are patterns
//! that select cases, and `--list` prints the names of all of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::available_parallelism;

use anyhow::{ensure, Context, Result};
use glob::Pattern;

use crate::table::Job;

fn is_guest_program(word: &str) -> bool {
    let source = format!("tests/guest/{}.c", word.trim_end_matches("-32"));
    word == "stress" || Path::new(&source).exists()
}

/// The path of the program that `command` starts and the text after it, if it has cases.
pub fn with_cases(command: &str) -> Option<(String, &str)> {
    let (word, patterns) = command.split_once(' ').unwrap_or((command, ""));
    if word.ends_with(".cases") {
        Some((word.to_owned(), patterns))
    } else {
        is_guest_program(word).then(|| (format!("build/guest/{word}"), patterns))
    }
}

/// The cases that `command` runs, if its program can list them.
pub fn cases_of(command: &str) -> Result<Option<Vec<String>>> {
    let Some((program, patterns)) = with_cases(command) else {
        return Ok(None);
    };
    let listing = Command::new(&program)
        .arg("--list")
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(listing.status.success(), "{program} --list failed");
    let patterns: Vec<_> = patterns
        .split_whitespace()
        .map(Pattern::new)
        .collect::<Result<_, _>>()?;
    let cases = String::from_utf8(listing.stdout)?
        .lines()
        .filter(|case| patterns.is_empty() || patterns.iter().any(|p| p.matches(case)))
        .map(str::to_owned)
        .collect();
    Ok(Some(cases))
}

/// Builds the guest programs that the jobs name, and runs the Makefile of each other area.
pub fn build(jobs: &[Job]) -> Result<()> {
    let targets: BTreeSet<_> = jobs
        .iter()
        .flat_map(|job| &job.commands)
        .flat_map(|command| command.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)))
        .filter(|word| is_guest_program(word))
        .map(|word| format!("../../build/guest/{word}"))
        .collect();
    if !targets.is_empty() {
        make("guest", &targets)?;
    }
    for area in jobs.iter().map(|job| &job.area).collect::<BTreeSet<_>>() {
        if area != "guest" && Path::new(&format!("tests/{area}/Makefile")).exists() {
            make(area, &BTreeSet::new())?;
        }
    }
    Ok(())
}

fn make(area: &str, targets: &BTreeSet<String>) -> Result<()> {
    fs::create_dir_all("build")?;
    // The lock keeps two runs in one checkout from writing the same file at once.
    let status = Command::new("flock")
        .args(["build/tests.lock", "make", "-s", "-C"])
        .arg(format!("tests/{area}"))
        .arg(format!("-j{}", available_parallelism()?))
        .args(targets)
        .env_remove("MAKEFLAGS")
        .status()
        .context("cannot run flock")?;
    ensure!(
        status.success(),
        "cannot build the programs of tests/{area}"
    );
    Ok(())
}
