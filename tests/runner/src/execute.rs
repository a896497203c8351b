// SPDX-License-Identifier: GPL-2.0

//! Running one job, in a folder of its own that holds its logs.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::script::{self, Results};
use crate::table::Job;

pub const LOGS: &str = "build/tests";

/// The limit on a job for the host. `scripts/vm` has its own.
const HOST_SECONDS: u32 = 1800;

/// Makes a folder for one run of `job`, under a name that no existing folder has.
pub fn new_folder(job: &Job) -> Result<PathBuf> {
    fs::create_dir_all(LOGS)?;
    let name = job.name().replace('/', "-");
    let mut number = 1;
    loop {
        let folder = Path::new(LOGS).join(format!("{name}.{number}"));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(error).context(format!("cannot make {}", folder.display())),
        }
    }
}

/// Runs the commands of `job`, and then those that they left for the host in `on-host`.
pub fn run(job: &Job, folder: &Path) -> Result<Results> {
    let mut results = Results::default();
    let machine = job.machine.as_deref();
    run_script("output", machine, &job.commands, folder, &mut results)?;

    let left = folder.join("on-host");
    if left.exists() {
        let commands: Vec<_> = fs::read_to_string(left)?.lines().map(Into::into).collect();
        run_script("host-output", None, &commands, folder, &mut results)?;
    }
    Ok(results)
}

/// Writes the script to `NAME.sh`, and its output to `NAME.log`.
fn run_script(
    name: &str,
    machine: Option<&str>,
    commands: &[String],
    folder: &Path,
    results: &mut Results,
) -> Result<()> {
    fs::write(folder.join(format!("{name}.sh")), script::write(commands))?;
    let log_path = folder.join(format!("{name}.log"));
    let log = File::options().create(true).append(true).open(&log_path)?;
    let launcher = match machine {
        Some(options) => format!(
            r#"scripts/vm --writable "$TEST_DIR" --env "TEST_DIR=$TEST_DIR" {options} --log "$TEST_DIR/kernel.log" --"#
        ),
        None => format!("timeout --foreground --verbose {HOST_SECONDS}"),
    };
    let status = Command::new("bash")
        .arg("-uc")
        .arg(format!(r#"exec {launcher} bash "$TEST_DIR/{name}.sh""#))
        .env("TEST_DIR", path::absolute(folder)?)
        // For the machines that a job for the host starts itself.
        .env("IBS_VM_LOGS", path::absolute(folder)?)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()
        .context("cannot run bash")?;

    results.read(commands, &String::from_utf8_lossy(&fs::read(log_path)?));
    if !status.success() {
        let what = machine.map_or("the shell", |_| "the machine");
        results.fail(&format!("{what} ended with {status}"));
    }
    Ok(())
}
