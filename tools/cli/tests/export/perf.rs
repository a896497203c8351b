// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--format perf`, and a `perf.data` as the input.

use std::process::Stdio;

use ibs_core::abi::ibs_op;
use ibs_trace::PerfRecord;

use crate::support::*;

#[track_caller]
fn assert_refused(command: &mut std::process::Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && message.contains(cause),
        "{message}"
    );
}

#[test]
fn the_name_chooses_the_format_and_only_an_export_is_overwritten() {
    let trace = trace(ZEN4, &[ibs_op::default(); 3]);
    let dir = tempfile::tempdir().unwrap();
    let out = dir.path().join("perf.data");
    for _ in 0..2 {
        assert!(command(&trace, "-o").arg(&out).status().unwrap().success());
    }
    let mut bytes = std::fs::read(&out).unwrap();
    assert_eq!(bytes, export(&trace, "--format perf"));
    assert_eq!(export(&out, ""), export(&trace, ""));

    // Without the trace in it, the file is one like perf's own.
    let at = bytes
        .windows(8)
        .position(|magic| magic == b"IBSTRACE")
        .unwrap();
    bytes[at] = 0;
    std::fs::write(&out, bytes).unwrap();
    assert_eq!(rows(&export(&out, "")).len(), 3);
    assert_refused(command(&trace, "-o").arg(&out), "it is a recording");
}

#[test]
fn a_pipe_is_exported_as_its_file_is() {
    let trace = trace(ZEN4, &[ibs_op::default(); 3]);
    let mut cat = std::process::Command::new("cat");
    let mut cat = cat.arg(&trace).stdout(Stdio::piped()).spawn().unwrap();
    let mut from_pipe = command("-".as_ref(), "--format perf");
    let output = from_pipe
        .stdin(cat.stdout.take().unwrap())
        .output()
        .unwrap();
    assert!(cat.wait().unwrap().success());
    assert_eq!(output.stdout, export(&trace, "--format perf"));
}

#[test]
fn only_a_perf_data_has_events_to_choose_from() {
    let trace = trace(ZEN4, &[ibs_op::default()]);
    assert_refused(
        &mut command(&trace, "--perf-event cycles"),
        "only a perf.data",
    );
}

#[test]
fn the_toolkits_csv_needs_registers() {
    let mut from_perf_mem = PerfRecord::default();
    from_perf_mem.flags = PerfRecord::IBS_OP;
    let as_op = trace_with(&header::<ibs_op>(ZEN4), |writer| {
        writer.write_records(&[from_perf_mem]).unwrap()
    });
    let perf_mem = file_of(&export(&as_op, "--format perf"));
    for file in [perf_mem, trace(ZEN4, &[PerfRecord::default()])] {
        assert_refused(&mut command(&file, "--format toolkit-csv"), "only with -R");
    }
}
