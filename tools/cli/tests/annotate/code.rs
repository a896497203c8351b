// SPDX-License-Identifier: MIT OR GPL-2.0

//! The disassembly, and what is shown without it.

use std::fs::File;

use ibs_core::abi::{ibs_fetch, ibs_op};
use ibs_core::registers::FetchCtl;
use ibs_trace::{Header, Kernel, KernelSymbol, KernelSymbols, Writer};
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

#[test]
fn the_kernel_has_its_code_from_a_vmlinux_with_its_build_id() {
    const MOVED_BY: u64 = 0xffff_ffff_8100_0000;
    let subject = Subject::traced("");
    let start = subject.find("_Z5totalPK4node", "") + MOVED_BY;
    let load = subject.find("_Z5totalPK4node", "0x8(%rdi)") + MOVED_BY;
    subject.shell("mv subject vmlinux");
    let annotate = |build_id: [u8; 4]| {
        let file = File::create(subject.path("ibs.data")).unwrap();
        let mut trace = Writer::new(file, &Header::default()).unwrap();
        let (mut kernel, mut symbols) = (Kernel::default(), KernelSymbols::default());
        let mut symbol = KernelSymbol::default();
        (symbol.start, symbol.end, symbol.name) = (start, start + 64, "_Z5totalPK4node".into());
        (kernel.build_id, symbols.symbols) = (build_id.into(), vec![symbol]);
        trace.write_event(kernel).unwrap();
        trace.write_event(symbols).unwrap();
        trace
            .write_records(&[ibs_op {
                op_rip: load,
                ..op(0)
            }])
            .unwrap();
        drop(trace);
        subject.annotate(&["--debug-dir", "."])
    };
    let sampled = format!("at = at->next)\n100.0% 1 {load:x}: mov 0x8(%rdi),%rdi\n");
    assert_has(
        &annotate([0xab, 0xcd, 0xef, 0x01]),
        &[&sampled, "<total(..)+0x", "has patched"],
    );
    let other = annotate([0xab, 0xcd, 0xef, 0x02]);
    assert_has(
        &other,
        &["needs a vmlinux", &format!("100.0% 1 {load:x}:\n")],
    );
}

#[test]
fn a_program_of_32_bits_has_its_own_instructions_and_absolute_addresses() {
    let source = "long calls;\nint _start(void) { return ++calls; }\n";
    let flags = "-m32 -nostdlib -fno-PIE -no-pie -static -Wl,-Ttext-segment=0x10000000";
    let subject = Subject::build("subject.c", source, flags);
    subject.record(&[op(subject.find("_start", "") - BASE)]);
    assert_has(&subject.annotate(&[]), &[",%eax <calls>\n"]);
}

#[test]
fn a_page_limits_its_instructions_and_keeps_those_that_were_sampled() {
    const FUNCTIONS: u64 = 320;
    let body = |n| format!(".type f{n},@function\nf{n}: .fill 100,1,0x90\n.size f{n},100\n");
    let source = String::from_iter((0..FUNCTIONS).map(body)) + ".globl main\nmain: ret\n";
    let subject = Subject::build("subject.s", &source, "-g0 -z noexecstack");
    let start = subject.find("f0", "");
    subject.record(&Vec::from_iter((0..FUNCTIONS).map(|n| op(start + 100 * n))));
    subject.ibs(80, &["report", "-n", "0", "--html", "page.html"], 0);
    let page = std::fs::read_to_string(subject.path("page.html")).unwrap();
    assert_eq!(page.matches(" data-address=\"").count(), 300 * 100 + 20);
}
