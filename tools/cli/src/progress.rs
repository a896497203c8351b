// SPDX-License-Identifier: MIT OR GPL-2.0

//! Shows on a terminal how far the analysis of a long file has got.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use ibs_analysis::Options;

/// A file that takes less time than this gets no line.
const DELAY: Duration = Duration::from_millis(300);

thread_local! {
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The length of the line that is on the terminal.
    static SHOWN: Cell<usize> = const { Cell::new(0) };
}

/// Calls `analyse` with `options` that report its progress, and erases the line afterwards.
pub fn with<T>(options: &Options, analyse: impl FnOnce(&Options) -> T) -> T {
    let mut options = options.clone();
    options.progress = io::stderr().is_terminal().then_some(show);
    START.set(Some(Instant::now()));
    let result = analyse(&options);
    // Spaces work on any terminal, unlike an escape sequence.
    if let length @ 1.. = SHOWN.take() {
        write(&format!("\r{}\r", " ".repeat(length)));
    }
    result
}

fn show(percent: u32) {
    if START.get().is_some_and(|start| start.elapsed() >= DELAY) {
        let line = format!("ibs: analysing, {percent}%");
        SHOWN.set(line.len());
        write(&format!("\r{line}"));
    }
}

fn write(text: &str) {
    // The report is still worth having if the terminal has gone.
    let _ = io::stderr().write_all(text.as_bytes());
}
