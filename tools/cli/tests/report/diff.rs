// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs diff`, as a user runs it. The verdicts themselves are tested in `ibs-analysis`.

use std::fs::File;
use std::process::{Command, Stdio};

use ibs_core::abi::ibs_op;
use ibs_core::registers::OpData3;
use ibs_trace::{End, Header, KernelSymbol, KernelSymbols, Stream, Writer};
use serde_json::Value;
use tempfile::TempDir;

const TEXT: u64 = 0xffff_ffff_8100_0000;

/// Traces with so many samples in each of two functions. The loads of the second take so many cycles.
fn traces() -> TempDir {
    let mut header = Header::default();
    (header.processor.family, header.processor.model) = (0x19, 0x11);
    header.processor.capabilities = 0xbff;
    header.streams = vec![Stream::default()];
    let mut symbols = KernelSymbols::default();
    for (start, name) in (TEXT..).zip(["steady", "walk\x1b[2J"]) {
        let mut symbol = KernelSymbol::default();
        (symbol.start, symbol.end, symbol.name) = (start, start + 1, name.into());
        symbols.symbols.push(symbol);
    }
    let dir = TempDir::new().unwrap();
    for (name, samples, cycles) in [
        ("fast", 2000, [100, 100]),
        ("slow", 2000, [100, 200]),
        ("few-fast", 10, [100, 100]),
        ("few-slow", 10, [100, 200]),
        ("untimed", 2000, [0, 0]),
    ] {
        let mut trace = Writer::new(File::create(dir.path().join(name)).unwrap(), &header).unwrap();
        trace.write_event(symbols.clone()).unwrap();
        for (op_rip, cycles) in (TEXT..).zip(cycles) {
            let load = OpData3::new().with_ld_op(true).with_dc_miss(cycles > 0);
            let load = ibs_op {
                op_ctl: 0x100,
                op_rip,
                op_data3: load.with_dc_miss_lat(cycles).into(),
                ..Default::default()
            };
            trace.write_records(&vec![load; samples]).unwrap();
        }
        trace.write_event(End::default()).unwrap();
    }
    dir
}

fn command(dir: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ibs"));
    command.arg("diff").args(arguments.split(' '));
    command.current_dir(dir).env("COLUMNS", "80");
    command
}

/// Standard output with single spaces, and standard error, of a run that must end with `status`.
fn run(dir: &TempDir, arguments: &str, status: i32) -> (String, String) {
    let output = command(dir, arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!out.contains('\x1b'));
    let words = out.split(' ').filter(|word| !word.is_empty());
    (Vec::from_iter(words).join(" "), err)
}

#[test]
fn the_text_tells_a_change_from_noise() {
    let dir = traces();
    let (text, _) = run(&dir, "fast slow", 0);
    for part in [
        "rose by 50.0%",
        "+100.0% noise [kernel] walk",
        "noise noise [kernel] steady",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(!text.contains("no change"));
    assert!(run(&dir, "fast fast", 0).0.contains("Result no change"));
    assert!(run(&dir, "fast slow --function steady", 0)
        .0
        .contains("Result no change"));
    assert!(run(&dir, "few-fast fast -n 1", 0)
        .0
        .contains("1 more changed"));
    assert!(run(&dir, "untimed untimed", 0).0.contains("Functions: ops"));
}

#[test]
fn json_has_the_totals_and_the_rows() {
    let diff: Value = serde_json::from_str(&run(&traces(), "--json slow fast", 0).0).unwrap();
    assert_eq!(
        (&diff["changed"], &diff["unit"]),
        (&true.into(), &"ops".into())
    );
    assert_eq!(diff["totals"]["latency"]["before"], 2000.0 * 4096.0 * 300.0);
    let row = &diff["functions"][0];
    assert_eq!(row["after"]["name"], "walk\x1b[2J");
    assert_eq!(row["latency"]["percent"], -50.0);
    assert_eq!(row["latency"]["verdict"], "fell");
    assert_eq!(row["events"]["verdict"], "noise");
}

#[test]
fn only_a_real_rise_above_the_limit_has_the_status_1() {
    let dir = traces();
    for (arguments, status, message) in [
        (
            "fast slow --fail-above 49.9%",
            1,
            "rose by 50.0%, which is more than 49.9%",
        ),
        ("fast slow --json --fail-above 0", 1, "more than 0%"),
        ("untimed slow --fail-above 500", 1, "rose from nothing"),
        ("fast slow --fail-above 50", 0, ""),
        ("slow fast --fail-above 0", 0, ""),
        (
            "few-fast few-slow --fail-above 5",
            1,
            "within sampling noise",
        ),
        ("untimed untimed --fail-above 5", 2, "neither trace has any"),
        ("fast absent --fail-above 5", 2, "cannot read absent"),
        ("fast slow --function absent", 2, "absent"),
        ("fast slow --fail-above -5", 2, "expected a percentage"),
        ("fast slow --fail-above nan", 2, "expected a percentage"),
    ] {
        let (_, errors) = run(&dir, arguments, status);
        assert!(errors.contains(message), "{arguments}: {errors}");
        assert_eq!(
            errors.is_empty(),
            message.is_empty(),
            "{arguments}: {errors}"
        );
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_rise() {
    let dir = traces();
    let (_, closed) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).unwrap();
    let mut command = command(&dir, "fast slow --fail-above 5");
    let status = command.stdout(closed).stderr(Stdio::null()).status();
    assert_eq!(status.unwrap().code(), Some(1));
}
