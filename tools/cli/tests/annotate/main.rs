// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs annotate`, as a user runs it, on made-up samples in real binaries.

mod code;
mod source;
mod subject;

use serde_json::{json, Value};

use subject::Subject;

const WIDE: usize = 200;

impl Subject {
    /// What `ibs annotate` prints, with one space for each run of them.
    #[track_caller]
    fn annotate(&self, arguments: &[&str]) -> String {
        squeeze(&self.ibs(WIDE, &[&["annotate"], arguments].concat(), 0).0)
    }

    #[track_caller]
    fn refusal(&self, arguments: &[&str]) -> String {
        let (output, errors) = self.ibs(WIDE, &[&["annotate"], arguments].concat(), 1);
        assert_eq!(output, "");
        squeeze(&errors)
    }

    #[track_caller]
    fn json(&self, arguments: &[&str]) -> Value {
        let (text, _) = self.ibs(WIDE, &[&["annotate", "--json"], arguments].concat(), 0);
        serde_json::from_str(&text).unwrap()
    }
}

fn squeeze(text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
    text.lines().map(line).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[test]
fn each_instruction_has_its_samples_latency_levels_field_and_mispredictions() {
    let subject = Subject::traced("");
    let at = |text| subject.find("_Z5totalPK4node", text);
    let expected = [
        "total(node const*)\n",
        "200 of 215 samples (93.0%), 100.0% of the load latency",
        &format!(
            "subject.cc:16 for (; at; at = at->next)\n60.0% 120 90.0% 400 {:x}: \
             mov 0x8(%rdi),%rdi # node.next; Local DRAM 75.0%, L1 25.0%\n",
            at("0x8(%rdi)")
        ),
        &format!(
            "20.0% 40 10.0% 100 {:x}: add (%rdi),%rax # node.key; Local DRAM\n",
            at("(%rdi),")
        ),
        // These samples have the address of the compare that the branch was fused with.
        &format!(
            "20.0% 40 {:x}: jne {:#x} <total(..)+0x",
            at("jne"),
            at("(%rdi),")
        ),
        "> # mispredicted 25.0% of 40\n",
    ];
    assert_has(&subject.annotate(&[]), &expected);
    assert_has(&subject.annotate(&["-M", "intel"]), &["mov rdi,[rdi+0x8]"]);
}

#[test]
fn the_json_adds_up_and_the_manual_names_its_members() {
    fn check(value: &Value) {
        let manuals = [
            include_str!("../../../../docs/annotate.md"),
            include_str!("../../../../docs/report.md"),
        ];
        for (name, member) in value.as_object().into_iter().flatten() {
            let is_line = name.parse::<u32>().is_ok();
            let is_named = manuals
                .iter()
                .any(|text| text.contains(&format!("`{name}`")));
            assert!(is_line || is_named, "{name} is not described");
            check(member);
        }
        value.as_array().into_iter().flatten().for_each(check);
    }
    let function = Subject::traced("").json(&[]);
    check(&function);
    let instructions = function["instructions"].as_array().unwrap();
    for (figure, sum) in [("samples", 200), ("cycles", 40_000), ("loads", 160)] {
        let parts = instructions
            .iter()
            .map(|each| each[figure].as_u64().unwrap());
        assert_eq!((parts.sum::<u64>(), &function[figure]), (sum, &json!(sum)));
    }
}

#[test]
fn a_function_has_several_names() {
    let subject = Subject::traced("");
    let address = |text| format!("{:#x}", subject.find("_Z5totalPK4node", text));
    let hottest = subject.annotate(&[]);
    for name in [
        "total",
        " total ",
        "total(node const *)",
        &address(""),
        &address("0x8(%rdi)"),
    ] {
        assert_eq!(subject.annotate(&[name]), hottest, "{name}");
    }
    assert_eq!(subject.annotate(&["--stdio", "-s", "total"]), hottest);
    assert_has(
        &subject.annotate(&["scale(int)"]),
        &["7 of 215 samples", "imul $0x4d,"],
    );
}

#[test]
fn an_inlined_function_is_shown_in_its_caller() {
    let source = "static inline int third(int x) { return x / 3; }\n\
                  int main(int count)\n{\n\treturn third(count) ^ 5;\n}\n";
    let subject = Subject::build("subject.c", source, "");
    subject.record(&[subject::op(subject.find("main", "imul"))]);
    let (text, errors) = subject.ibs(WIDE, &["annotate", "third"], 0);
    assert_has(&errors, &["third was inlined into main"]);
    let lines = "subject.c:4 return third(count) ^ 5;\nsubject.c:1 in third static inline int";
    assert_has(&squeeze(&text), &[lines]);
}

#[test]
fn a_name_that_means_several_functions_or_none_says_what_there_is() {
    let subject = Subject::traced("");
    let row = |samples, symbol, name| {
        format!("{samples} {:#x} subject {name}\n", subject.find(symbol, ""))
    };
    let scales = row(7, "_Z5scalei", "scale(int)") + &row(5, "_Z5scaled", "scale(double)");
    assert_has(
        &subject.refusal(&["scale"]),
        &["'scale' can mean 2 functions", &scales],
    );
    let similar = subject.refusal(&["Scal"]);
    assert_has(
        &similar,
        &["no function called 'Scal' has samples", &scales],
    );
    assert!(!similar.contains("total"), "{similar}");
    assert_has(
        &subject.refusal(&["absent"]),
        &["200 0x", "total(node const*)", &scales],
    );
    assert_has(&subject.refusal(&["ibs.data"]), &["give it as -i ibs.data"]);
    assert_has(&subject.refusal(&["-i", "absent"]), &["cannot read absent"]);
    subject.record::<ibs_core::abi::ibs_op>(&[]);
    assert_has(&subject.refusal(&[]), &["ibs.data has no sample"]);
}

#[test]
fn filters_choose_the_samples_and_so_the_hottest_function() {
    let subject = Subject::traced("");
    assert_has(
        &subject.annotate(&["--cpu", "1"]),
        &["main\n", "3 of 3 samples", "pass the filters"],
    );
    assert_eq!(subject.json(&["--min-latency", "200"])["samples"], 90);
    assert_has(
        &subject.refusal(&["--cpu", "1", "total"]),
        &["that pass the filters", "main"],
    );
    assert_has(&subject.refusal(&["--pid", "7"]), &["100"]);
}

#[test]
fn every_line_fits_the_terminal_and_no_finding_is_lost() {
    let subject = Subject::traced("");
    for columns in [50, 60, 80, 100, 120] {
        let text = subject.ibs(columns, &["annotate"], 0).0;
        assert!(text.lines().all(|line| line.len() <= columns), "{text}");
        assert_has(
            &text,
            &[
                "0x8(%rdi),%rdi",
                "node.next",
                "90.0%",
                "L1 25.0%",
                "mispredicted 25.0%",
            ],
        );
    }
}

#[test]
fn a_perf_data_an_archive_and_a_moved_binary_give_the_same_listing() {
    let subject = Subject::traced("");
    let expected = subject.json(&[]);
    subject.ibs(WIDE, &["export", "--format", "perf", "-o", "perf.data"], 0);
    assert_eq!(subject.json(&["-i", "perf.data"]), expected);
    subject.ibs(WIDE, &["archive"], 0);
    subject.shell("mkdir -p root/$PWD; mv subject root/$PWD");
    assert_eq!(subject.json(&["--input", "ibs.data.archive"]), expected);
    assert_eq!(subject.json(&["--symfs", "root"]), expected);
}

#[test]
fn the_page_draws_each_phase_in_the_colour_of_its_function() {
    let subject = Subject::traced("");
    let places = [subject.find("_Z5scalei", ""), subject.find("main", "")];
    // A tick is a millisecond.
    let sample = |tick: u64| ibs_core::abi::ibs_op {
        tsc: 1000 + tick,
        ..subject::op(places[usize::from(tick >= 1500)])
    };
    subject.record(&Vec::from_iter((0..2000).map(sample)));
    subject.ibs(WIDE, &["report", "--html", "page.html"], 0);
    let page = std::fs::read_to_string(subject.path("page.html")).unwrap();
    let bars = |class| page.matches(&format!("<rect class=\"{class}\"")).count();
    assert_eq!(["phase0", "phase1"].map(bars), [30, 10]);
    let parts = [
        "1s..1.05s: 50 samples",
        "phase0\"></i>scale(int)",
        "phase1\"></i>main",
        "1s..2.5s",
    ];
    assert_has(&page, &parts);
}
