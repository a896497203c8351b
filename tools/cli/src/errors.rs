// SPDX-License-Identifier: MIT OR GPL-2.0

//! How errors, warnings and notes reach the user.
//!
//! Subcommands write their output with `writeln!` and `?`. `println!` would panic on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use ibs_trace::printable;

/// Writes `ibs: MESSAGE` to standard error. The message may hold text from a traced program.
pub fn note(message: impl Display) {
    let line = format!("ibs: {}\n", printable(&message.to_string()));
    // There is nowhere left to report a failure of standard error.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes `ibs: warning: MESSAGE` to standard error.
pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// Reports the error that ended a subcommand, and gives the exit status.
pub fn conclude(error: &anyhow::Error) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    note(format_args!("{error:#}"));
    ExitCode::FAILURE
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_pipe_is_found_under_context() {
        let wrapped = |kind| anyhow::Error::new(io::Error::from(kind)).context("cannot write");
        assert!(is_closed_pipe(&wrapped(io::ErrorKind::BrokenPipe)));
        assert!(!is_closed_pipe(&wrapped(io::ErrorKind::StorageFull)));
    }
}
