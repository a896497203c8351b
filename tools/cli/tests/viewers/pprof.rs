// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--format pprof`, read by Go's pprof.

use std::path::Path;
use std::process::Command;

use crate::subject::{Subject, SOURCE};
use crate::{export, stdout, ESCAPED};

/// What pprof prints, with single spaces between the words of each line.
fn pprof(profile: &Path, options: &str) -> Vec<String> {
    let mut go = Command::new("go");
    let text = stdout(
        go.args(["tool", "pprof"])
            .args(options.split(' '))
            .arg(profile),
    );
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    text.lines().map(words).collect()
}

/// The rows of `-top`, each as its own value, its inclusive value and its name, in order of name.
fn top(profile: &Path, options: &str) -> Vec<String> {
    let lines = pprof(profile, format!("-top {options}").trim());
    let rows = lines.iter().skip_while(|line| !line.starts_with("flat"));
    let cells = rows.skip(1).map(|row| Vec::from_iter(row.splitn(6, ' ')));
    let mut cells = Vec::from_iter(cells);
    cells.sort_by_key(|row| row[5]);
    let row = |row: &Vec<&str>| format!("{} {} {}", row[0], row[3], row[5]).replace("cycles", "");
    cells.iter().map(row).collect()
}

#[test]
fn each_function_has_its_samples_and_its_latency() {
    let subject = Subject::new();
    let profile = export(&subject, "ibs.pb.gz", "");
    let samples = [
        &format!("1 1 {ESCAPED}"),
        "0 9 [truncated]",
        "5 5 copy",
        "0 6 entry",
        "4 4 idle",
        "5 5 key_of (inline)",
        "0 5 lookup",
        "0 5 read",
    ];
    assert_eq!(top(&profile, ""), samples);
    let latency = [
        "0 1100 [truncated]",
        "100 100 copy",
        "0 100 entry",
        "1100 1100 key_of (inline)",
        "0 1100 lookup",
        "0 100 read",
    ];
    assert_eq!(top(&profile, "-sample_index=latency"), latency);
    assert_eq!(
        top(&export(&subject, "a.pprof", "--weight latency"), ""),
        latency
    );
    assert!(top(&profile, "-sample_index=misses").contains(&"5 5 copy".into()));
}

#[test]
fn stacks_and_lines_need_no_binary() {
    let subject = Subject::new();
    let profile = export(&subject, "profile", "--format pprof");
    std::fs::remove_file(subject.file("subject")).unwrap();
    let stacks = pprof(&profile, "-traces");
    assert!(stacks
        .windows(3)
        .any(|frames| frames == ["5 copy", "read", "entry"]));
    let lines = top(&profile, "-lines -focus=lookup -hide=truncated");
    let expected = [
        format!("5 5 key_of {SOURCE}:13 (inline)"),
        format!("0 5 lookup {SOURCE}:18"),
    ];
    assert_eq!(lines, expected);
}

#[test]
fn labels_and_filters_pick_samples() {
    let subject = Subject::new();
    let profile = export(&subject, "all.pprof", "--no-inline");
    for (label, row) in [
        ("variable=root", "2 2 lookup"),
        ("allocation=subject.c:23", "3 3 lookup"),
        ("field=key", "5 5 lookup"),
        ("comm=main", "4 4 idle"),
        ("tid=101", "3 3 lookup"),
    ] {
        let rows = top(&profile, &format!("-tagfocus={label}"));
        assert!(rows.contains(&row.into()), "{label}: {rows:?}");
    }
    let some = export(&subject, "some.pprof", "--function copy");
    assert_eq!(top(&some, ""), ["5 5 copy", "0 5 entry", "0 5 read"]);
}
