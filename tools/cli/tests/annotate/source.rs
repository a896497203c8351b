// SPDX-License-Identifier: MIT OR GPL-2.0

//! Source files that have moved, have changed, or are no source at all.

use std::fs;

use super::subject::{op, Subject};
use super::{assert_has, WIDE};

const LINE: &str = "at = at->next";

/// Dates the source before the build, whatever was done to it.
const BACKDATE: &str = "touch -d 2001-01-01 subject.cc";

#[track_caller]
fn assert_withheld(text: &str, why: &str) {
    assert_has(
        text,
        &["No source for ", why, "subject.cc:16\n", "0x8(%rdi)"],
    );
    assert!(!text.contains(LINE), "{text}");
}

#[test]
fn a_file_that_is_newer_than_the_binary_is_shown_only_on_request() {
    let subject = Subject::traced("");
    subject.shell("touch -r subject -d '1 second' subject.cc");
    assert_withheld(&subject.annotate(&[]), "it is newer than the binary");
    // The trace has the time of the build, so a later copy of the binary hides nothing.
    subject.shell("touch -d '1 hour' subject");
    assert_withheld(&subject.annotate(&[]), "it is newer than the binary");
    assert_has(
        &subject.annotate(&["--newer-source"]),
        &[LINE, "may not match"],
    );
    subject.shell("sed -i '17,$d' subject.cc");
    assert_withheld(&subject.annotate(&["--newer-source"]), "is shorter than");
}

#[test]
fn a_checksum_counts_for_more_than_a_time() {
    // The sum is that of "return 0;\n". The GNU assembler stores it backwards, and clang does not.
    let source = ".file 0 \"a.c\" md5 0xSUM\n.file 1 \"a.c\" md5 0xSUM\n\
                  .globl main\n.type main,@function\nmain: .loc 1 1\nret\n.size main,.-main\n";
    let sum = 0x4a4dee15bf0834d418702672f3fb5042_u128;
    for sum in [sum, sum.swap_bytes()] {
        let source = source.replace("SUM", &format!("{sum:032x}"));
        let subject = Subject::build("subject.s", &source, "-gdwarf-5 -z noexecstack");
        subject.record(&[op(subject.find("main", ""))]);
        subject.shell("echo 'return 0;' >a.c; touch -d '1 hour' a.c");
        assert_eq!(subject.json(&[])["sources"][0]["status"], "same");
        assert_has(&subject.annotate(&[]), &["a.c:1 return 0;\n"]);
        subject.shell("echo 'return 1;' >a.c; touch -d 2001-01-01 a.c");
        let text = subject.annotate(&["--newer-source"]);
        assert_has(
            &text,
            &["differs from the file that was compiled", "a.c:1\n"],
        );
    }
}

#[test]
fn a_moved_file_is_found_with_a_prefix_or_under_symfs() {
    let subject = Subject::traced("-fdebug-prefix-map=$PWD=/absent/src");
    assert_withheld(
        &subject.annotate(&[]),
        "/absent/src/subject.cc: it is missing",
    );
    assert_has(
        &subject.annotate(&["--prefix", ".", "--prefix-strip", "2"]),
        &[LINE],
    );
    subject.shell(
        "mkdir -p root/absent/src root/$PWD; mv subject.cc root/absent/src; cp subject root/$PWD",
    );
    assert_has(&subject.annotate(&["--prefix", "root"]), &[LINE]);
    assert_has(&subject.annotate(&["--symfs", "root"]), &[LINE]);
    assert_has(
        &subject.refusal(&["--prefix", "absent"]),
        &["absent is not a folder"],
    );
}

#[test]
fn what_is_no_source_file_is_not_read() {
    let subject = Subject::traced("");
    for (replace, why) in [
        ("mkfifo subject.cc", "not a regular file"),
        ("ln -s /dev/zero subject.cc", "not a regular file"),
        ("mkdir subject.cc", "not a regular file"),
        ("truncate -s 65M subject.cc", "larger than 64 MiB"),
        ("ln -s subject.cc subject.cc", "cannot be read"),
        ("ln -s /proc/self/maps subject.cc", "is shorter than"),
    ] {
        subject.shell(&format!("rm -r subject.cc; {replace}"));
        assert_withheld(&subject.annotate(&[]), why);
    }
}

#[test]
fn a_file_reads_the_same_as_windows_saves_it() {
    let subject = Subject::traced("");
    let expected = subject.annotate(&[]);
    let text = include_str!("subject.cc").replace('\n', "\r\n");
    fs::write(
        subject.path("subject.cc"),
        format!("\u{feff}{}", text.trim_end()),
    )
    .unwrap();
    subject.shell(BACKDATE);
    assert_eq!(subject.annotate(&[]), expected);
}

#[test]
fn source_stays_text_in_the_terminal_the_json_and_the_page() {
    let subject = Subject::traced("");
    let hostile = format!("\x1b[2J\u{9b}\u{202e}\r{}", "x".repeat(100_000));
    let text = include_str!("subject.cc").replace(LINE, &hostile);
    fs::write(
        subject.path("subject.cc"),
        [text.as_bytes(), b"\xff"].concat(),
    )
    .unwrap();
    subject.shell(BACKDATE);
    subject.ibs(WIDE, &["report", "--html", "page.html"], 0);
    let page = fs::read_to_string(subject.path("page.html")).unwrap();
    let json = subject.ibs(WIDE, &["annotate", "--json"], 0).0;
    for text in [&subject.ibs(WIDE, &["annotate"], 0).0, &json, &page] {
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']));
        assert!(!text.contains(&"x".repeat(400)));
    }
    assert!(page.contains("&lt;img src=x onerror=&quot;") && !page.contains("<img"));
}

#[test]
fn no_source_keeps_the_text_out_of_the_listing_and_the_page() {
    let subject = Subject::traced("");
    subject.ibs(WIDE, &["report", "--no-source", "--html", "page.html"], 0);
    let page = fs::read_to_string(subject.path("page.html")).unwrap();
    for text in [subject.annotate(&["--no-source"]), page] {
        assert_has(&text, &["subject.cc:16", "0x8(%rdi)"]);
        assert!(
            !text.contains("for (; at;") && !text.contains("No source"),
            "{text}"
        );
    }
}

#[test]
fn a_copy_of_the_binary_does_not_hide_the_time_of_the_build() {
    let subject = Subject::traced("");
    // Like perf, this leaves the binary's time out of the trace.
    subject.shell("touch -d @0 subject");
    subject.record(&[op(subject.find("_Z5totalPK4node", "0x8(%rdi)"))]);
    subject.ibs(WIDE, &["archive"], 0);
    subject.shell("touch -d 2002-01-01 subject");
    assert_withheld(
        &subject.annotate(&["-i", "ibs.data.archive"]),
        "it is newer than",
    );
    subject.shell(BACKDATE);
    assert_has(&subject.annotate(&["-i", "ibs.data.archive"]), &[LINE]);
    subject.shell("rm subject");
    assert_withheld(
        &subject.annotate(&["-i", "ibs.data.archive"]),
        "it may be newer than",
    );
}
