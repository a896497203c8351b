// SPDX-License-Identifier: MIT OR GPL-2.0

//! A report of real C++: its width, its names, and the lines of inlined library code.

use std::fs::{self, File};
use std::process::Command;

use ibs_core::abi::ibs_op;
use ibs_core::registers::OpData3;
use ibs_trace::{End, Header, Mapping, Writer};
use serde_json::Value;
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

use super::{assert_has, command, json, recording, run};

const SOURCE: &str = "#include <map>
long look_up(const std::map<long, std::pair<long, long>> &orders, long id) {
    return orders.find(id)->second.first;
}
int main() {}
";

/// The program, with a slow load at every byte of `look_up`.
fn trace() -> TempDir {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("orders.cc"), SOURCE).unwrap();
    let script = "g++ -O2 -g -no-pie -Wl,--build-id=0xabcdef01 -o orders orders.cc && nm -S orders | grep look_up";
    let mut shell = Command::new("sh");
    let output = shell
        .args(["-c", script])
        .current_dir(&dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let symbol = String::from_utf8(output.stdout).unwrap();
    let mut numbers = symbol
        .split(' ')
        .map(|word| u64::from_str_radix(word, 16).unwrap());
    let (start, size) = (numbers.next().unwrap(), numbers.next().unwrap());

    let mut header = Header::default();
    header.clock.tsc_khz = 1;
    let file = File::create(dir.path().join("ibs.data")).unwrap();
    let mut writer = Writer::new(file, &header).unwrap();
    let mut mapping = Mapping::default();
    (mapping.start, mapping.end, mapping.executable) = (0x40_0000, 0x50_0000, true);
    mapping.path = dir.path().join("orders");
    mapping.build_id = vec![0xab, 0xcd, 0xef, 0x01];
    writer.write_event(mapping).unwrap();
    let miss = OpData3::new().with_ld_op(true).with_dc_miss(true);
    let loads = (0..size).map(|offset| ibs_op {
        op_rip: start + offset,
        op_data3: miss.with_lin_addr_valid(true).with_dc_miss_lat(300).into(),
        dc_lin_ad: 0x7f00_0000_0000,
        tsc: offset + 1,
        ..Default::default()
    });
    writer.write_records(&Vec::from_iter(loads)).unwrap();
    writer.write_event(End::default()).unwrap();
    dir
}

#[test]
fn a_report_of_cxx_is_short_and_about_the_users_lines() {
    let dir = trace();
    let lines = |options: &[&str]| json(&dir, options)["lines"].as_array().unwrap().clone();
    let is_own = |line: &Value| {
        line["frames"][0]["file"]
            .as_str()
            .unwrap()
            .ends_with("orders.cc")
    };
    let (folded, apart) = (lines(&[]), lines(&["--library-lines"]));
    assert!(folded.iter().all(is_own) && !apart.iter().all(is_own));
    let outermost = |line: &&Value| line["frames"].as_array().unwrap().last().unwrap()["line"] == 3;
    let samples = |line: &Value| line["samples"].as_u64().unwrap();
    let parts = Vec::from_iter(apart.iter().filter(outermost).map(samples));
    assert!(parts.len() > 3 && outermost(&&folded[0]), "{parts:?}");
    assert_eq!(samples(&folded[0]), parts.iter().sum::<u64>());

    // The short name can be given back, and so can that of an inlined function.
    let name = "look_up(std::map<..> const&, long)";
    assert_has(&run(&dir, &[], 0).0, &[&format!("orders.cc:3 in {name}: ")]);
    let kept = |name| json(&dir, &["--function", name])["totals"]["samples"].as_u64();
    let all = Some(folded.iter().map(samples).sum());
    assert_eq!([kept(name), kept("look_up")], [all; 2]);
    assert!(kept("std::map::find") < all);

    for width in [40, 80, 120] {
        let mut report = command(&dir, &["--library-lines", "-n", "0"]);
        let output = report.env("COLUMNS", width.to_string()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert_has(&text, &["Source lines", "Timeline"]);
        assert!(text.lines().all(|line| line.width() <= width), "{text}");
    }
}

#[test]
fn json_has_no_raw_control_or_direction_characters() {
    let name = "\u{9b}2J\u{202e}\x7f";
    let dir = recording(name, false);
    for options in [&["--json"][..], &["--json", "--table", "threads"]] {
        let text = run(&dir, options, 0).0;
        assert!(text.is_ascii() && !text.contains('\x7f'), "{text}");
    }
    assert_eq!(json(&dir, &[])["threads"][0]["thread"], name);
}
