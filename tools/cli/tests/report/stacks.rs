// SPDX-License-Identifier: MIT OR GPL-2.0

//! Stacks in reports and in `ibs export`. They are kernel stacks, whose names the trace itself has.

use std::fs::File;
use std::process::Command;

use ibs_core::abi::ibs_op;
use ibs_core::registers::OpData3;
use ibs_trace::{
    CallGraph, End, Header, KernelSymbol, KernelSymbols, StackEnd, StackParts, Writer,
};
use serde_json::{json, Value};
use tempfile::TempDir;

use super::{assert_has, json, page, recording, run, HOSTILE};

const TEXT: u64 = 0xffff_ffff_8100_0000;

/// A stack from the outermost function, how often it was sampled, and the cycles of each load.
/// A stack that begins with `?` is cut short. If it ends with `@NAME`, the sampled instruction is in
/// that function and not where the interrupt came.
type Sampled<'a> = (&'a [&'a str], usize, u16);

const PROFILE: &[Sampled] = &[
    (&["main", "often", "hot"], 60, 0),
    (&["main", "seldom", "hot"], 20, 300),
    (&["main", "often"], 5, 0),
    (&["main", "again", "again", "again"], 10, 0),
    (&["?", "again"], 5, 0),
];

fn trace(stacks: &[Sampled]) -> TempDir {
    let mut header = Header::default();
    header.call_graph = Some(CallGraph::frame_pointers());
    let dir = TempDir::new().unwrap();
    let file = File::create(dir.path().join("ibs.data")).unwrap();
    let mut writer = Writer::new(file, &header).unwrap();
    let mut symbols = KernelSymbols::default();
    let mut starts = std::collections::BTreeMap::new();
    for &(stack, count, cycles) in stacks {
        let mut address = |name: &&str| {
            let next = TEXT + 0x100 * starts.len() as u64;
            *starts.entry(name.to_string()).or_insert(next) + 0x20
        };
        let sampled = stack[stack.len() - 1].strip_prefix('@');
        let stack = &stack[..stack.len() - usize::from(sampled.is_some())];
        let known = stack.strip_prefix(&["?"]);
        let frames = Vec::from_iter(known.unwrap_or(stack).iter().rev().map(&mut address));
        let mut parts = StackParts::default();
        parts.kernel_frames = &frames;
        parts.kernel_end = known.map_or(StackEnd::Complete, |_| StackEnd::TooDeep);
        parts.user_end = StackEnd::Complete;
        let load = OpData3::new().with_ld_op(true).with_dc_miss(cycles > 0);
        let record = ibs_op {
            op_ctl: 0x100,
            op_rip: sampled.as_ref().map_or(frames[0], &mut address),
            op_data3: load.with_dc_miss_lat(cycles).into(),
            ..Default::default()
        };
        writer
            .write_with_stacks(&vec![(record, parts); count])
            .unwrap();
    }
    for (name, start) in starts {
        let mut symbol = KernelSymbol::default();
        (symbol.start, symbol.end, symbol.name) = (start, start + 0x100, name);
        symbols.symbols.push(symbol);
    }
    writer.write_event(symbols).unwrap();
    writer.write_event(End::default()).unwrap();
    dir
}

/// Standard output and standard error.
fn folded(dir: &TempDir, arguments: &[&str]) -> (String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ibs"));
    command
        .args(["export", "--format", "folded"])
        .args(arguments);
    let output = command.current_dir(dir).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr))
}

/// Each function's name, inclusive and self samples, callers and callees.
fn rows(report: &Value) -> Vec<Value> {
    let calls = |calls: &Value| {
        let calls = calls.as_array().unwrap().iter();
        Value::from_iter(calls.map(|call| json!([call["name"], call["samples"]])))
    };
    let functions = report["call_graph"]["functions"].as_array().unwrap();
    let row = |f: &Value| {
        let (inclusive, own) = (&f["inclusive"]["samples"], &f["self"]["samples"]);
        json!([
            f["name"],
            inclusive,
            own,
            calls(&f["callers"]),
            calls(&f["callees"])
        ])
    };
    functions.iter().map(row).collect()
}

#[test]
fn each_function_has_its_figures_and_recursion_counts_once() {
    let report = json(&trace(PROFILE), &[]);
    let expected = [
        json!([
            "main",
            95,
            0,
            [],
            [["often", 65], ["seldom", 20], ["again", 10]]
        ]),
        json!(["hot", 80, 80, [["often", 60], ["seldom", 20]], []]),
        json!(["often", 65, 5, [["main", 65]], [["hot", 60]]]),
        json!(["seldom", 20, 0, [["main", 20]], [["hot", 20]]]),
        json!([
            "again",
            15,
            15,
            [["again", 10], ["main", 10], [null, 5]],
            [["again", 10]]
        ]),
    ];
    assert_eq!(rows(&report), expected);
    let graph = &report["call_graph"];
    assert_eq!(graph["truncated"], json!({"too_deep": 5}));
    let seldom = json!({"samples": 20, "cycles": 6000, "cache_misses": 20});
    assert_eq!(graph["functions"][3]["inclusive"], seldom);
    assert_eq!(graph["cycles"], report["totals"]["cycles"]);
    assert_eq!(report["fetch_call_graph"], Value::Null);
}

#[test]
fn the_terminal_has_callers_and_says_what_is_cut_short() {
    let (text, errors) = run(&trace(PROFILE), &[], 0);
    assert_eq!(errors, "");
    let expected = [
        "Stacks    cut short for 5.0% of the samples",
        "The stacks of 5.0% of the samples have more frames than are kept.",
        "  95.0%   0.0%         100.0%   6.00k          0.0%  [kernel]  main\n",
        "  75.0%       60     0.0%  hot       called by  often\n",
        "  25.0%       20   100.0%  hot       called by  seldom\n",
        "again     called by  [truncated]\n",
    ];
    assert_has(&text, &expected);
}

#[test]
fn options_choose_the_functions_and_the_tree() {
    let dir = trace(PROFILE);
    let names = |arguments: &[&str]| {
        Value::from_iter(
            rows(&json(&dir, arguments))
                .iter()
                .map(|row| row[0].clone()),
        )
    };
    assert_eq!(names(&["-n", "1"]), json!(["main", "hot"]));
    assert_eq!(names(&["--no-children"]), json!(["hot", "again", "often"]));
    assert_eq!(names(&["-S", "seldom, often"]), json!(["often", "seldom"]));
    assert_eq!(json(&dir, &["-g", "none"])["call_graph"], Value::Null);
    assert!(!run(&dir, &["--no-children"], 0)
        .0
        .contains("Inclusive and self"));
    assert_has(
        &run(&dir, &["-S", "ho"], 0).1,
        &["no stack has a function called 'ho'"],
    );

    let tree = |order| {
        let text = run(&dir, &["-g", order], 0).0;
        let lines = text
            .lines()
            .skip_while(|line| !line.starts_with("Call tree"));
        let rows = lines.skip(2).take_while(|line| !line.is_empty());
        Vec::from_iter(rows.map(|row| format!("{}{}", &row[14..16], &row[26..])))
    };
    let down = [
        "95 + main",
        "65   + often",
        "60     hot",
        "20   + seldom",
        "20     hot",
    ];
    assert_eq!(tree("caller,15"), down);
    let up = [
        "80 + hot",
        "60   + often",
        "60     main",
        "20   + seldom",
        "20     main",
    ];
    assert_eq!(tree("callee,20"), up);
}

#[test]
fn stacks_are_folded_by_each_weight() {
    let dir = trace(PROFILE);
    let (lines, notes) = folded(&dir, &[]);
    let expected = "[truncated];again 5\nmain;again;again;again 10\nmain;often 5\n\
                    main;often;hot 60\nmain;seldom;hot 20\n";
    assert_eq!(lines, expected);
    assert_has(&notes, &["5 of 100 stacks are cut short"]);
    assert_eq!(
        folded(&dir, &["--weight", "latency"]).0,
        "main;seldom;hot 6000\n"
    );
    assert_eq!(
        folded(&dir, &["--weight", "misses"]).0,
        "main;seldom;hot 20\n"
    );
    assert_has(
        &folded(&dir, &["--engine", "fetch"]).1,
        &["has no fetch samples"],
    );
    assert_has(
        &folded(&dir, &["-o", "ibs.data"]).1,
        &["it is the file being read"],
    );
}

#[test]
fn the_sampled_function_is_on_top_though_the_interrupt_came_in_another() {
    let dir = trace(&[
        (&["main", "outer", "inner", "@outer"], 1, 0),
        (&["main", "outer", "@inner"], 10, 0),
        // Frame pointers skip `outer` while `inner` is in its prologue.
        (&["main", "inner", "@outer"], 100, 0),
    ]);
    assert_eq!(folded(&dir, &[]).0, "main;outer 101\nmain;outer;inner 10\n");
}

#[test]
fn a_trace_without_stacks_is_not_passed_off_as_having_them() {
    let dir = recording("demo", false);
    assert_eq!(json(&dir, &[])["call_graph"], Value::Null);
    assert_has(
        &run(&dir, &["-g"], 1).1,
        &["the trace has no stacks: record with -g"],
    );
    let (lines, notes) = folded(&dir, &[]);
    assert_eq!(lines, "[demo] 100\n");
    assert_has(&notes, &["has no stacks"]);
}

#[test]
fn the_names_in_a_stack_stay_text() {
    let dir = trace(&[(&["a;b c", HOSTILE, "</script>"], 3, 0)]);
    let page = page(&dir);
    assert_has(
        &page,
        &["data-object=\"[kernel]\">&lt;img src=x onerror=&quot;"],
    );
    assert!(!page.contains("<img") && page.matches("</script>").count() == 1);
    assert!(!run(&dir, &["-g"], 0).0.contains('\x1b'));
    let line = "a:b c;<img src=x onerror=\"a('&')\">\\u{1b}[2J\\n;</script> 3\n";
    assert_eq!(folded(&dir, &[]).0, line);
}

#[test]
fn a_flame_graph_has_a_bounded_size_and_keeps_what_is_slow() {
    let names = Vec::from_iter((0..80).map(|n| format!("{n}{}", "x".repeat(1000))));
    let pairs = names
        .iter()
        .flat_map(|a| names.iter().map(move |b| [&**a, &**b]));
    let pairs = Vec::from_iter(pairs);
    let mut stacks = Vec::from_iter(pairs.iter().map(|pair| (&pair[..], 2, 0)));
    stacks.push((&["rare", "slow"], 1, 500));
    stacks.push((&["deep"; 1000], 500, 0));
    let page = page(&trace(&stacks));
    let flame = page
        .split("<section")
        .find(|part| part.contains("class=\"flame\""));
    let flame = flame.unwrap();
    assert_eq!(flame.matches("data-spans").count(), 1 + 5000);
    assert_eq!(flame.matches(">deep<").count(), 300);
    assert_has(
        flame,
        &["2,482 narrow or deep frames are left out", ">slow<"],
    );
    assert!(flame.len() < 2 << 20, "{}", flame.len());
}
