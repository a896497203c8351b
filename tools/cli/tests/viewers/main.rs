// SPDX-License-Identifier: MIT OR GPL-2.0

//! The profiles of `ibs export`, as their real viewers read them.

mod firefox;
mod pprof;
#[path = "../export/subject.rs"]
mod subject;

use std::path::PathBuf;
use std::process::Command;

use subject::Subject;

/// How a viewer is to show [`subject::HOSTILE`].
const ESCAPED: &str = r#"=cmd("a",\u{1b}[2J\u{202e})"#;

/// The standard output of a command that must succeed.
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Exports the subject's trace to the file `name` beside it.
fn export(subject: &Subject, name: &str, options: &str) -> PathBuf {
    let mut ibs = Command::new(env!("CARGO_BIN_EXE_ibs"));
    ibs.arg("export").arg(subject.trace());
    stdout(
        ibs.args(options.split_whitespace())
            .arg("-o")
            .arg(subject.file(name)),
    );
    subject.file(name)
}
