// SPDX-License-Identifier: GPL-2.0

//! Running jobs side by side, the longest first, and printing their results.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::Result;

use crate::execute::{self, LOGS};
use crate::script::{self, Results};
use crate::table::Job;

pub struct Settings {
    pub jobs_at_once: usize,
    pub fail_fast: bool,
    pub keep: bool,
    pub verbose: bool,
}

/// The results of all jobs so far.
#[derive(Default)]
pub struct Totals {
    pub passed: usize,
    pub failed: usize,
    /// The folder of each job that failed, with its failures.
    pub failures: Vec<(PathBuf, Vec<String>)>,
}

/// Runs each job once.
pub fn run(jobs: &[Job], settings: &Settings, totals: &mut Totals) -> Result<()> {
    let mut durations = read_durations();
    let mut order: Vec<_> = jobs.iter().collect();
    // A job that has never run may be long, and keeps its place in its table.
    order.sort_by_key(|job| Reverse(durations.get(&job.name()).copied().unwrap_or(u64::MAX)));

    let shared = Mutex::new((order.into_iter(), totals, &mut durations));
    let lock = || shared.lock().expect("another worker panicked");
    let next = || {
        let (queue, totals, _) = &mut *lock();
        queue
            .next()
            .filter(|_| !settings.fail_fast || totals.failed == 0)
    };
    let work = || -> Result<()> {
        while let Some(job) = next() {
            let folder = execute::new_folder(job)?;
            if settings.verbose {
                println!("{}: running in {}", job.name(), folder.display());
            }
            let start = Instant::now();
            let results = execute::run(job, &folder)?;
            let seconds = start.elapsed().as_secs();

            let (_, totals, durations) = &mut *lock();
            print(job, &results, &folder, seconds, settings.verbose);
            durations.insert(job.name(), seconds);
            totals.passed += results.passed;
            totals.failed += results.failures.len();
            if !results.failures.is_empty() {
                totals.failures.push((folder, results.failures));
            } else if !settings.keep {
                fs::remove_dir_all(folder)?;
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..settings.jobs_at_once.min(jobs.len()))
            .map(|_| scope.spawn(work))
            .collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;
    write_durations(&durations)
}

fn print(job: &Job, results: &Results, folder: &Path, seconds: u64, verbose: bool) {
    let failed = results.failures.len();
    for line in &results.lines {
        if verbose || failed > 0 && !script::is_pass(line) {
            println!("{line}");
        }
    }
    let (name, passed) = (job.name(), results.passed);
    print!("{name:<36} {passed:3} passed, {failed} failed, {seconds} s");
    match failed {
        0 => println!(),
        _ => println!("; the logs are in {}", folder.display()),
    }
}

/// The seconds that each job took when it last ran. They only decide the order.
fn read_durations() -> BTreeMap<String, u64> {
    fs::read_to_string(Path::new(LOGS).join("durations"))
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter_map(|(seconds, name)| Some((name.to_owned(), seconds.parse().ok()?)))
        .collect()
}

fn write_durations(durations: &BTreeMap<String, u64>) -> Result<()> {
    let lines: Vec<_> = durations
        .iter()
        .map(|(name, seconds)| format!("{seconds} {name}\n"))
        .collect();
    Ok(fs::write(
        Path::new(LOGS).join("durations"),
        lines.concat(),
    )?)
}
