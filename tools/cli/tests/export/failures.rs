// SPDX-License-Identifier: MIT OR GPL-2.0

//! Bad input, and output that cannot be written.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use ibs_core::abi::{ibs_op, pebs_record};

use crate::support::*;
use crate::toolkit_file;

const FORMATS: [&str; 3] = ["--format csv", "--format parquet", "--format toolkit-csv"];

#[track_caller]
fn assert_fails(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(
        message.contains(cause) && message.lines().count() == 1,
        "{message}"
    );
}

#[test]
fn a_bad_file_is_named_with_its_cause_and_spares_the_output() {
    let mut noise = fs::read(toolkit_file("zen2-op.dat")).unwrap();
    noise[700..].fill(0xff);
    let out = file_of(b"earlier");
    for (bytes, cause) in [
        (&b""[..], "the file is empty"),
        (
            b"some text\n",
            "not an ibs trace or an ibs_monitor file (for a raw PEBS dump, give --pebs-format)",
        ),
        (b"IBSTRACE\x09\0\0\0", "the file has format version 9"),
        (&noise, "cannot tell the size of its records"),
    ] {
        let file = file_of(bytes);
        let message = format!("cannot read {}: {cause}", file.display());
        assert_fails(command(&file, "-o").arg(&out), &message);
    }
    assert_fails(
        &mut command(Path::new("no-such.data"), ""),
        "no-such.data: No such file",
    );
    assert_fails(&mut command(Path::new("."), ""), "Is a directory");
    assert_eq!(fs::read(&out).unwrap(), b"earlier");
}

#[test]
fn a_truncated_file_gives_its_whole_records_and_a_warning() {
    let ours = fs::read(trace(ZEN4, &[ibs_op::default(); 120])).unwrap();
    for whole in [ours, fs::read(toolkit_file("zen2-op.dat")).unwrap()] {
        let (csv, warning) = export_warned(&file_of(&whole[..whole.len() - 80]), "");
        assert_eq!(rows(&csv), rows(&export(&file_of(&whole), ""))[..119]);
        assert!(
            warning.contains("warning") && warning.contains("truncated"),
            "{warning}"
        );
    }
}

#[test]
fn the_input_is_never_overwritten() {
    let file = trace(ZEN4, &[ibs_op::default()]);
    let before = fs::read(&file).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    std::os::unix::fs::symlink(&file, &link).unwrap();
    assert_fails(command(&file, "-o").arg(link), "it is the file being read");
    let appending = File::options().append(true).open(&file).unwrap();
    assert_fails(
        command(&file, "").stdout(appending),
        "it is the file being read",
    );
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn another_recording_is_not_overwritten() {
    let [input, other] = [1, 2].map(|count| trace(ZEN4, &vec![ibs_op::default(); count]));
    let before = fs::read(&other).unwrap();
    assert_fails(command(&input, "-o").arg(&other), "it is a recording");
    assert_eq!(fs::read(&other).unwrap(), before);

    fs::write(&other, &before[..20]).unwrap();
    assert_fails(command(&input, "-o").arg(&other), "it is a recording");
}

#[test]
fn samples_that_are_not_there_are_not_promised() {
    let pebs = trace(ZEN4, &[pebs_record::default()]);
    assert_fails(&mut command(&pebs, "--engine op"), "has no op samples");
    assert_fails(
        &mut command(&pebs, "--format toolkit-csv"),
        "no columns for PEBS",
    );
}

#[test]
fn a_full_disk_is_an_error() {
    for format in FORMATS {
        let mut command = command(&toolkit_file("k10-fetch.dat"), format);
        assert_fails(
            command.args(["-o", "/dev/full"]),
            "/dev/full: No space left",
        );
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    // Enough that every format outgrows the pipe.
    let mut rng = fastrand::Rng::with_seed(1);
    let op = |_| ibs_op {
        tsc: rng.u64(..),
        op_rip: rng.u64(..),
        ..Default::default()
    };
    let file = trace(ZEN4, &(0..10_000).map(op).collect::<Vec<_>>());
    for format in FORMATS {
        let mut command = command(&file, format);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn the_input_can_be_a_pipe() {
    let file = trace(ZEN4, &[ibs_op::default(); 3]);
    let mut command = command(Path::new("-"), "");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&fs::read(&file).unwrap())
        .unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, export(&file, ""));
}
