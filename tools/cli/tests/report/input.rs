// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reports of pipes.

use std::fs;
use std::io::{ErrorKind, Write};
use std::process::{Child, Stdio};

use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{assert_has, command, recording, run};

fn start(dir: &TempDir, temporary: &str) -> Child {
    let mut command = command(dir, &["-", "--json"]);
    command.env("TMPDIR", temporary).stdin(Stdio::piped());
    let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// A trace that is longer than a pipe holds, so that writing it shows the report to be reading.
fn long_trace(dir: &TempDir) -> Vec<u8> {
    let path = dir.path().join("ibs.data");
    let mut bytes = fs::read(&path).unwrap();
    let header_bytes = u32::from_le_bytes(bytes[16..20].try_into().unwrap());
    bytes.extend(bytes[28 + header_bytes as usize..].repeat(100));
    fs::write(path, &bytes).unwrap();
    bytes
}

#[test]
fn a_pipe_gives_the_report_of_the_file_even_after_ctrl_c() {
    let dir = recording("demo", false);
    let bytes = long_trace(&dir);
    let mut report = start(&dir, ".");
    let (most, end) = bytes.split_at(bytes.len() - 100);
    let mut pipe = report.stdin.take().unwrap();
    pipe.write_all(most).unwrap();
    kill(Pid::from_raw(report.id() as i32), Signal::SIGINT).unwrap();
    pipe.write_all(end).unwrap();
    drop(pipe);

    let output = report.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    let (of_file, _) = run(&dir, &["--json"], 0);
    assert_has(&of_file, &["\"samples\": 10100"]);
    assert_eq!(String::from_utf8(output.stdout).unwrap(), of_file);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1, "a copy is left");
}

#[test]
fn a_pipe_that_cannot_be_reported_is_not_read_to_its_end() {
    let dir = recording("demo", false);
    for (temporary, bytes, message) in [
        (".", vec![b'y'; 2 << 20], "cannot read -: not an ibs trace"),
        ("absent", long_trace(&dir), "to absent (set TMPDIR"),
    ] {
        let mut report = start(&dir, temporary);
        let written = report.stdin.take().unwrap().write_all(&bytes);
        assert_eq!(written.unwrap_err().kind(), ErrorKind::BrokenPipe);
        let output = report.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8(output.stderr).unwrap(), &[message]);
    }
}
