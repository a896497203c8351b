// SPDX-License-Identifier: MIT OR GPL-2.0

//! The disassembly, and what is shown without it.

use ibs_core::abi::ibs_fetch;
use ibs_core::registers::FetchCtl;
use serde_json::Value;

use super::assert_has;
use super::subject::{op, Subject, BASE};

fn addresses(function: &Value) -> Vec<u64> {
    let instructions = function["instructions"].as_array().unwrap().iter();
    let hex = instructions.map(|each| &each["address"].as_str().unwrap()[2..]);
    hex.map(|hex| u64::from_str_radix(hex, 16).unwrap())
        .collect()
}

fn assembled(body: &str) -> Subject {
    let source = format!(".globl main\n.type main,@function\nmain:\n{body}\n.size main,.-main\n");
    Subject::build("subject.s", &source, "-z noexecstack")
}

#[test]
fn the_instructions_are_those_that_objdump_finds() {
    let subject = Subject::traced("");
    for (symbol, name) in [("_Z5totalPK4node", "total"), ("main", "main")] {
        let listed = subject.objdump(symbol);
        let expected = Vec::from_iter(listed.iter().map(|each| each.address));
        assert_eq!(addresses(&subject.json(&[name])), expected);
    }
}

#[test]
fn calls_and_variables_are_named() {
    let text = Subject::traced("").annotate(&["main"]);
    assert_has(
        &text,
        &[" <total(..)>\n", "(%rip) <calls>\n", " <puts@plt>\n"],
    );
    let text = Subject::traced("-fno-plt").annotate(&["main"]);
    assert_has(&text, &["(%rip) <puts@got>\n"]);
}

#[test]
fn a_long_function_shows_the_code_near_its_samples() {
    let subject = assembled(".fill 1000,1,0x90\nret");
    let start = subject.find("main", "");
    subject.record(&[op(start + 100), op(start + 900)]);
    let near = (start + 94..=start + 106).chain(start + 894..=start + 906);
    assert_eq!(addresses(&subject.json(&[])), Vec::from_iter(near));
    assert_eq!(subject.annotate(&[]).matches("\n...\n").count(), 3);
    assert_eq!(addresses(&subject.json(&["--full"])).len(), 1001);
}

#[test]
fn a_sample_is_never_given_to_the_instruction_that_overlaps_it() {
    // The byte of data is the start of a `mov` that would take the next four as its operand.
    let subject = assembled("jmp 1f\n.byte 0xb8\n1: imul %rdi,%rax\nret\n.byte 0x06");
    let start = subject.find("main", "");
    subject.record(&[op(start + 3)]);
    let sampled = format!("100.0% 1 {:x}: imul %rdi,%rax\n", start + 3);
    assert_has(&subject.annotate(&[]), &[&sampled, ": ret\n", ": (bad)\n"]);
}

#[test]
fn a_fetch_counts_at_the_instruction_that_it_starts_in() {
    let subject = assembled("nop\nmov $1,%eax\nret");
    let start = subject.find("main", "");
    let control = FetchCtl::new().with_val(true).with_comp(true);
    subject.record(&[ibs_fetch {
        fetch_ctl: control.into(),
        fetch_lin_ad: BASE + start + 3,
        tsc: 1000,
        pid: 100,
        tid: 100,
        ..Default::default()
    }]);
    let function = subject.json(&[]);
    assert_eq!(addresses(&function), [start, start + 1, start + 6]);
    assert_eq!(function["instructions"][1]["samples"], 1);
    assert_has(&subject.annotate(&[]), &["1 of 1 fetch samples"]);
}

#[test]
fn without_the_code_the_sampled_addresses_remain() {
    let subject = Subject::traced("");
    let load = format!(
        "120 90.0% 400 {:x}: # ",
        subject.find("_Z5totalPK4node", "0x8(%rdi)")
    );
    subject.shell(
        "mkdir -p debug/.build-id/ab; objcopy --only-keep-debug subject debug/.build-id/ab/cdef01.debug
         strip subject",
    );
    let stripped = subject.annotate(&[]);
    assert_has(
        &stripped,
        &[
            "subject+0x",
            "mov 0x8(%rdi),%rdi",
            "No source lines for this function",
        ],
    );

    subject.shell("cc -O1 -o subject subject.cc");
    let rebuilt = subject.annotate(&[]);
    assert_has(
        &rebuilt,
        &[
            "No code for",
            "rebuilt or replaced",
            &load,
            "(the branch after it)",
        ],
    );
    assert_has(
        &subject.refusal(&["total"]),
        &["no symbols for", "rebuilt or replaced"],
    );

    subject.shell("rm subject");
    let lines = subject.annotate(&["--debug-dir", "debug"]);
    assert_has(
        &lines,
        &["only its debug file was found", &load, "at = at->next"],
    );
    assert_has(&subject.annotate(&[]), &["subject: it is missing."]);
    assert!(!rebuilt.contains("%rdi") && !lines.contains("%rdi"));
}
