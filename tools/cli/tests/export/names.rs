// SPDX-License-Identifier: MIT OR GPL-2.0

//! The columns that name code and data, and the filters of every format.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use ibs_core::abi::{ibs_op, pebs_record};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

use crate::subject::{Subject, HOSTILE, SOURCE};
use crate::support::*;
use crate::toolkit_file;

const NAMES: &str = "node,function,inlined,file,line,object,mapping,variable,allocation,type,field";

/// The distinct lines of some CSV, from the column `node` on.
fn names(csv: &[u8]) -> Vec<String> {
    let lines = std::str::from_utf8(csv).unwrap().lines();
    let mut lines = Vec::from_iter(lines.map(|line| line.splitn(47, ',').last().unwrap().into()));
    lines.dedup();
    lines
}

#[test]
fn each_row_names_its_code_and_its_data() {
    let subject = Subject::new();
    let program = subject.file("subject").display().to_string();
    let lookup = format!("lookup,key_of,{SOURCE},13,{program}");
    let expected = [
        NAMES.into(),
        format!("0,{lookup},{program},root,,struct node,key"),
        format!("3,{lookup},[heap],,subject.c:23 in make,struct node,key"),
        format!("0,idle,,{SOURCE},21,{program},,,,,"),
        "3,copy,,,,[kernel],[kernel],,,,".into(),
        r#"3,"'=cmd(""a"",\u{1b}[2J\u{202e})",,,,[kernel],,,,,"#.into(),
    ];
    assert_eq!(names(&export(&subject.trace(), "")), expected);
}

#[test]
fn parquet_has_the_same_names_unchanged() {
    let subject = Subject::new();
    let table = file_of(&export(&subject.trace(), "--format parquet"));
    let reader = SerializedFileReader::new(File::open(&table).unwrap()).unwrap();
    let rows = Vec::from_iter(reader.get_row_iter(None).unwrap().map(Result::unwrap));
    let cell = |row: usize, title: &str| {
        let mut cells = rows[row].get_column_iter();
        cells.find(|(name, _)| *name == title).unwrap().1.clone()
    };
    let text = |text: &str| Field::Str(text.into());
    assert_eq!(cell(2, "comm"), text("worker"));
    assert_eq!(cell(2, "allocation"), text("subject.c:23 in make"));
    assert_eq!(cell(2, "field"), text("key"));
    assert_eq!([cell(2, "line"), cell(2, "node")], [13, 3].map(Field::UInt));
    assert_eq!(cell(2, "variable"), Field::Null);
    assert_eq!(cell(14, "function"), text(HOSTILE));
}

#[test]
fn the_registers_keep_their_places() {
    let csv = export(&trace((6, 0x55, 0), &[pebs_record::default()]), "");
    let titles = Vec::from_iter(
        csv.lines()
            .next()
            .unwrap()
            .unwrap()
            .split(',')
            .map(String::from),
    );
    assert_eq!(
        [&titles[45], &titles[46], &titles[63]],
        ["microcode", "tsx", "r15"]
    );
    assert_eq!(titles[64..].join(","), NAMES);
}

#[test]
fn a_missing_binary_is_named_unless_no_symbols_are_wanted() {
    let subject = Subject::new();
    fs::remove_file(subject.file("subject")).unwrap();
    let (csv, warning) = export_warned(&subject.trace(), "--user");
    assert!(warning.contains("/subject has no names: "), "{warning}");
    assert!(rows(&csv).iter().all(|row| row["function"].is_empty()));
    let csv = export(&subject.trace(), "--no-symbols");
    assert_eq!(names(&csv)[1..3], ["0,,,,,,,,,,", "3,,,,,,,,,,"]);
}

#[test]
fn standard_input_gives_all_names() {
    let subject = Subject::new();
    for options in ["", "-f pprof", "-f firefox --function copy"] {
        let mut cat = Command::new("cat");
        let mut cat = cat
            .arg(subject.trace())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut from_pipe = command("-".as_ref(), options);
        let output = from_pipe
            .stdin(cat.stdout.take().unwrap())
            .output()
            .unwrap();
        cat.wait().unwrap();
        assert!(
            output.stdout == export(&subject.trace(), options),
            "{options}"
        );
    }
}

#[test]
fn a_named_pipe_gives_rows_before_it_ends() {
    // The rows outgrow the export's buffer, and the two files fit in their pipes.
    let trace = fs::read(trace(ZEN4, &[ibs_op::default(); 1000])).unwrap();
    let mut child = command("/dev/stdin".as_ref(), "");
    let child = child.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = child.stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(&trace).unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.nth(1).unwrap().unwrap().starts_with("op,"));
    drop(input);
    assert_eq!(lines.count(), 999);
    let note = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(note.contains("no names of code and data"), "{note}");
}

#[test]
fn every_format_takes_the_filters() {
    let subject = Subject::new();
    let lines = |options: &str| export(&subject.trace(), options).lines().count();
    for (filter, samples) in [
        ("--function key_of", 5),
        ("--comm worker --object subject", 3),
        ("--tid 100 --no-symbols", 6),
        ("--cpu 1 --kernel --miss", 5),
        ("--min-latency 100 --time 2ms..", 4),
    ] {
        assert_eq!(lines(filter), 1 + samples, "{filter}");
        assert_eq!(lines(&format!("-f toolkit-csv {filter}")), 1 + samples);
        let table = file_of(&export(&subject.trace(), &format!("-f parquet {filter}")));
        let table = SerializedFileReader::new(File::open(&table).unwrap()).unwrap();
        assert_eq!(table.metadata().file_metadata().num_rows(), samples as i64);
        let perf = file_of(&export(&subject.trace(), &format!("-f perf {filter}")));
        assert_eq!(export(&perf, filter), export(&subject.trace(), filter));
        assert_eq!(export(&perf, "").lines().count(), 1 + samples);
    }
    let folded = export(
        &subject.trace(),
        "-f folded --function copy --weight latency",
    );
    assert_eq!(folded, b"entry;read;copy 100\n");
}

#[test]
fn a_perf_data_counts_what_was_left_out_as_filtered() {
    let subject = Subject::new();
    let perf = file_of(&export(&subject.trace(), "-f perf --function idle"));
    let mut report = Command::new(env!("CARGO_BIN_EXE_ibs"));
    let output = report
        .args(["report", "--json"])
        .arg(&perf)
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let sampler = &report["recording"]["samplers"][0];
    assert_eq!(sampler["accounts"]["filtered"], 11);
    assert_eq!(sampler["estimated_total"], 4 * 4096);
}

#[test]
fn a_filter_that_matches_nothing_says_what_there_was_and_writes_nothing() {
    let subject = Subject::new();
    let earlier = file_of(b"earlier");
    for format in [
        "csv",
        "parquet",
        "toolkit-csv",
        "folded",
        "perf",
        "pprof",
        "firefox",
    ] {
        let mut command = command(&subject.trace(), &format!("--comm nobody -f {format} -o"));
        let output = command.arg(&earlier).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains("nobody") && said.contains("worker"), "{said}");
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(fs::read(&earlier).unwrap(), b"earlier");
    }
}

#[test]
fn joined_ibs_monitor_files_give_each_engine_as_it_was() {
    let [op, fetch] = ["zen2-op.dat", "zen2-fetch.dat"].map(|name| fs::read(toolkit_file(name)));
    let (op, fetch) = (op.unwrap(), fetch.unwrap());
    let joined = file_of(&[&op[..], &fetch, &op].concat());
    assert_eq!(rows(&export(&joined, "")).len(), 120 + 60 + 120);
    let fetches = export(&joined, "-f toolkit-csv --engine fetch");
    assert_eq!(fetches, fs::read(toolkit_file("zen2-fetch.csv")).unwrap());
}

#[test]
fn the_archive_of_a_compressed_trace_has_the_same_names() {
    let subject = Subject::new();
    let (expected, archive) = (export(&subject.trace(), ""), subject.file("archive"));
    let mut pack = Command::new(env!("CARGO_BIN_EXE_ibs"));
    pack.arg("archive")
        .arg(subject.trace())
        .arg("-o")
        .arg(&archive);
    assert!(pack.output().unwrap().status.success());
    fs::remove_file(subject.file("subject")).unwrap();
    assert!(fs::read(&archive).unwrap().starts_with(b"IBSTRACE\x02"));
    assert_eq!(names(&export(&archive, "")), names(&expected));
}
