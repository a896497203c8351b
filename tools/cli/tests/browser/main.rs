// SPDX-License-Identifier: MIT OR GPL-2.0

//! The web page in Chromium. `steps.js` uses it as a reader would, and notes what it then shows.

#[path = "../annotate/subject.rs"]
mod subject;

use std::fs;
use std::process::Command;

use ibs_core::abi::ibs_op;
use serde_json::{json, Value};

use subject::{load, Subject};

/// Opens the report of `subject`, and gives what the function `steps` of `steps.js` returns.
fn browse(subject: &Subject, options: &[&str], steps: &str) -> Value {
    subject.ibs(
        80,
        &[&["report", "--html", "page.html"], options].concat(),
        0,
    );
    let page = fs::read_to_string(subject.path("page.html")).unwrap();
    let script = format!(
        "<script>{}\nrun({steps});</script></body>",
        include_str!("steps.js")
    );
    fs::write(subject.path("page.html"), page.replace("</body>", &script)).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-dev-shm-usage",
        "--window-size=1200,800",
        "--dump-dom",
    ]);
    chromium.arg(format!(
        "--user-data-dir={}",
        subject.path("profile").display()
    ));
    // Chromium's sandbox refuses to run as root.
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    let output = chromium
        .arg(subject.path("page.html"))
        .output()
        .expect("chromium");
    let document = String::from_utf8_lossy(&output.stdout);
    let result = document
        .split_once("<body>RESULT ")
        .and_then(|(_, rest)| rest.split_once("</body>"));
    let (result, _) = result.unwrap_or_else(|| panic!("the steps did not end: {output:?}"));
    serde_json::from_str(
        &result
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&"),
    )
    .unwrap()
}

#[test]
fn a_search_finds_a_function_and_a_click_opens_it() {
    let seen = browse(&Subject::traced(""), &[], "searchAndClick");
    let expected = json!({
        "all": ["total(node const*)", "scale(int)", "scale(double)", "main"],
        "scale": ["scale(int)", "scale(double)"],
        "two words": ["scale(double)"],
        "other tables": false,
        "nothing": "No row",
        "restored": 4,
        "title": "total(node const*)",
        "hottest": ["60.0%", "120", "90.0%", "400", "mov    0x8(%rdi),%rdi", "node.next", "Local DRAM 75.0%, L1 25.0%"],
        "source": "sum += key_of(at); // <img src=x onerror=\"a('&')\"></noscript>",
        "images": 0,
        "jumped to": "add    (%rdi),%rax",
        "open after Close": false,
        "open after another click": true,
    });
    assert_eq!(seen, expected);
}

#[test]
fn ten_thousand_rows_are_searched_and_sorted_but_not_laid_out() {
    const ROWS: u64 = 10_000;
    let functions = (0..ROWS).map(|n| format!(".type f{n},@function\nf{n}: ret\n.size f{n},1\n"));
    let source = format!(".globl main\nmain: ret\n{}", String::from_iter(functions));
    let subject = Subject::build("subject.s", &source, "-g0 -z noexecstack");
    let first = subject.find("f0", "");
    let loads = (0..ROWS).map(|n| ibs_op {
        dc_lin_ad: n << 12,
        ..load(first + n, 20_000 - n as u16)
    });
    subject.record(&Vec::from_iter(loads));
    let expected = json!({
        "at first": 100,
        "after scrolling": 200,
        "least latency": "f9999",
        "by name": ["f0", "f1", "f2"],
        "found": ["f987", "f9870", "f9871", "f9872", "f9873", "f9874", "f9875", "f9876", "f9877", "f9878", "f9879"],
        "title": "f9879",
    });
    let seen = browse(&subject, &["-n", "0"], "manyRows");
    println!("milliseconds, which are not checked: {}", seen[1]);
    assert_eq!(seen[0], expected);
}
