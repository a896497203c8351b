// SPDX-License-Identifier: MIT OR GPL-2.0

//! Filters, and the tables by thread, CPU, node and time.

use std::fs::File;

use ibs_core::abi::ibs_op;
use ibs_core::registers::{OpData2, OpData3};
use ibs_trace::{Account, End, Header, KernelSymbol, KernelSymbols, Name, Stream, Writer};
use serde_json::{json, Value};
use tempfile::TempDir;

use super::{assert_has, json, page, run};

const TEXT: u64 = 0xffff_ffff_8100_0000;
const FUNCTIONS: [&str; 3] = [
    "fill(int)",
    "db::Table<int, long>::find(long) const",
    "idle",
];
const START: u64 = 5_000_000;

/// A load that takes `cycles` if it misses. The clock ticks once a microsecond.
fn load(microseconds: u64, function: u64, cycles: u16) -> ibs_op {
    let load = OpData3::new().with_ld_op(true).with_lin_addr_valid(true);
    let load = load.with_dc_miss(cycles > 0).with_l2_miss(cycles > 0);
    ibs_op {
        op_ctl: 0x100,
        op_rip: TEXT + 0x100 * function,
        op_data2: OpData2::new()
            .with_data_src_lo(3 * u8::from(cycles > 0))
            .into(),
        op_data3: load.with_dc_miss_lat(cycles).into(),
        dc_lin_ad: 0x10_0000 + microseconds % 7 * 0x1000,
        tsc: START + microseconds,
        pid: 10,
        tid: 10,
        ..Default::default()
    }
}

/// Four seconds. In the first, thread 10 fills. Then 11 and 12 search, and 12 misses. Process 20
/// stores a little in user mode throughout.
fn profile() -> Vec<ibs_op> {
    let sample = |index: u64| {
        let (time, turn) = (index * 1000, index as i32 % 2);
        match index {
            _ if index % 10 == 0 => ibs_op {
                op_rip: 0x40_0000,
                op_data3: OpData3::new().with_st_op(true).into(),
                pid: 20,
                tid: 20,
                cpu: 3,
                ..load(time, 0, 0)
            },
            ..1000 => load(time, 0, 0),
            _ => ibs_op {
                tid: 11 + turn,
                cpu: 1 + turn,
                ..load(time, 1, 300 * turn as u16)
            },
        }
    };
    (0..4000).map(sample).collect()
}

fn trace(records: &[ibs_op]) -> TempDir {
    let mut header = Header::default();
    let processor = &mut header.processor;
    (processor.family, processor.model, processor.capabilities) = (0x19, 0x11, 0xbff);
    (header.clock.tsc_khz, header.clock.tsc) = (1000, START);
    header.host.nodes = [(0, vec![0, 1]), (1, vec![2, 3])].into();
    header.streams = vec![Stream::default()];
    let dir = TempDir::new().unwrap();
    let file = File::create(dir.path().join("ibs.data")).unwrap();
    let mut writer = Writer::new(file, &header).unwrap();
    let mut symbols = KernelSymbols::default();
    for (start, name) in (TEXT..).step_by(0x100).zip(FUNCTIONS) {
        let mut symbol = KernelSymbol::default();
        (symbol.start, symbol.end, symbol.name) = (start, start + 0x100, name.into());
        symbols.symbols.push(symbol);
    }
    writer.write_event(symbols).unwrap();
    for (pid, tid, text) in [
        (10, 10, "server"),
        (10, 12, "a-very-long-nam"),
        (20, 20, "log"),
    ] {
        let mut name = Name::default();
        (name.pid, name.tid, name.name) = (pid, tid, text.into());
        writer.write_event(name).unwrap();
    }
    writer.write_records(records).unwrap();
    let mut account = Account::default();
    account.stored = records.len() as u64;
    writer.write_event(account).unwrap();
    writer.write_event(End::default()).unwrap();
    dir
}

fn words(options: &str) -> Vec<&str> {
    options.split('|').collect()
}

/// The members `names` of each of `rows`.
fn columns(rows: &Value, names: &[&str]) -> Value {
    let row = |row: &Value| Value::from_iter(names.iter().map(|name| row[name].clone()));
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_filter_gives_the_tables_of_a_trace_that_has_only_those_samples() {
    type Keeps = fn(&ibs_op) -> bool;
    let cases: [(&[&str], Keeps); 9] = [
        (
            &[
                "--pid|20",
                "-p| 20 ",
                "--comm|log",
                "--user",
                "--kind|Store",
                "--code|0x400000+1",
            ],
            |op| op.pid == 20,
        ),
        (
            &["--tid|11,12", "-t|11|-t|12", "-C|1-2", "--cpu|2|--cpu|1"],
            |op| op.tid == 11 || op.tid == 12,
        ),
        (
            &[
                "--function|find",
                "--function|Table::find, absent",
                "--function|find(long)",
            ],
            |op| op.op_rip == TEXT + 0x100,
        ),
        (&["--comms|server"], |op| op.tid == 10 || op.tid == 11),
        (
            &[
                "--comm|a-very-long-name",
                "--miss",
                "--l3-miss",
                "--ldlat|300",
                "--source|local-dram",
            ],
            |op| op.tid == 12,
        ),
        (
            &["--object|kernel", "--dsos|[kernel.kallsyms]", "--kernel"],
            |op| op.pid == 10,
        ),
        (&["--time|1..2", "--time|1000ms,2s", "--time|25%/2"], |op| {
            (1_000_000..2_000_000).contains(&(op.tsc - START))
        }),
        (&["--data|0x100000+4k"], |op| {
            op.dc_lin_ad == 0x10_0000 && op.pid == 10
        }),
        (&["--time|3..|--tid|10,11"], |op| {
            op.tid == 11 && op.tsc >= START + 3_000_000
        }),
    ];
    let whole = trace(&profile());
    for (spellings, keeps) in cases {
        let kept = Vec::from_iter(profile().into_iter().filter(keeps));
        let expected = json(&trace(&kept), &[]);
        for options in spellings {
            let got = json(&whole, &words(options));
            let tables = "totals functions lines levels traffic pages threads cpus nodes timeline";
            for member in tables.split(' ').chain(["unnamed", "sample_weight"]) {
                assert_eq!(got[member], expected[member], "{options}: {member}");
            }
            let sums = json!([{
                "engine": "op", "samples": kept.len(), "of": 4000, "estimated_total": kept.len() * 4096
            }]);
            assert_eq!(got["selection"]["samplers"], sums, "{options}");
            assert_eq!(got["recording"]["samplers"][0]["samples"], 4000);
        }
    }
}

#[test]
fn the_head_has_the_whole_and_the_selection() {
    let text = run(&trace(&profile()), &words("--tid|12|--time|2..|--miss"), 0).0;
    let expected = [
        "4,000 op, one in 4,096 ops, standing for about 16,400,000 retired ops\n",
        "Only      tid 12; time 2s..; L1 misses\n",
        "Selected  1,000 op samples (25.0%), standing for about 4,100,000 retired ops\n",
        "Latency   about 1.23G cycles in all, from 1,000 timed loads\n",
        "so there is no advice",
    ];
    assert_has(&text, &expected);
}

#[test]
fn the_estimate_of_a_selection_follows_its_own_periods() {
    let mut records = profile();
    records[3000..].iter_mut().for_each(|op| op.op_ctl = 0x400);
    let report = json(&trace(&records), &["--time", "3.."]);
    assert_eq!(report["sample_weight"], 16384.0);
}

#[test]
fn a_filter_that_matches_nothing_says_what_there_was() {
    let dir = trace(&profile());
    for (options, message) in [
        (
            "--pid|7",
            "no sample matches pid 7; the samples have 10 (server), 20 (log)",
        ),
        (
            "--tid|7|--json",
            "have 12 (a-very-long-nam), 11, 10 (server), 20 (log)",
        ),
        (
            "--comm|serv",
            "comm serv; the samples have server, a-very-long-nam, log",
        ),
        ("-C|8-15", "CPU 8-15; the samples have 0-3"),
        ("--time|5..6", "time 5s..6s; the samples have 0s..3.999s"),
        (
            "--function|FILL",
            "function FILL; the samples have fill(int), db::Table<int, long>::find",
        ),
        (
            "--object|libc",
            "object libc; the samples have [kernel], [unknown]",
        ),
        (
            "--kind|branch",
            "'branches'; the samples are loads or stores",
        ),
        ("--source|cxl", "the loads are from l1 or local_dram"),
        ("--min-latency|301", "the slowest took 300"),
        ("--data|0x10+1", "the addresses are in 0x100000-0x106000"),
        (
            "--pid|20|--miss",
            "at once; alone, pid 20 matches 400; L1 misses matches 1500",
        ),
    ] {
        let (text, errors) = run(&dir, &words(options), 1);
        assert_eq!(text, "");
        assert_has(&errors, &[message]);
    }
    assert_has(
        &run(&dir, &words("--pid|7,10"), 0).1,
        &["warning: ibs.data: no sample matches pid 7;"],
    );
    for options in ["--comm|", "--function| , ", "--time|3", "--pid|"] {
        assert_has(&run(&dir, &words(options), 2).1, &["expected"]);
    }
}

#[test]
fn threads_cpus_and_nodes_have_their_sums() {
    let dir = trace(&profile());
    let report = json(&dir, &[]);
    let threads = json!([
        [12, "a-very-long-nam", "server", 1500, 450_000],
        [11, "server", "server", 1200, 0],
        [10, "server", "server", 900, 0],
        [20, "log", "log", 400, 0]
    ]);
    let names = ["tid", "thread", "command", "samples", "cycles"];
    assert_eq!(columns(&report["threads"], &names), threads);
    let cpus = json!([[2, 1, 1500], [1, 0, 1200], [0, 0, 900], [3, 1, 400]]);
    assert_eq!(columns(&report["cpus"], &["cpu", "node", "samples"]), cpus);
    let nodes = json!([[0, 2100, 0], [1, 1900, 1500]]);
    assert_eq!(
        columns(&report["nodes"], &["node", "samples", "local_dram"]),
        nodes
    );
    for text in [run(&dir, &[], 0).0, page(&dir)] {
        assert_has(
            &text,
            &[
                "Threads",
                "CPUs",
                "NUMA nodes",
                "Timeline",
                "0s..1s",
                "1s..4s",
            ],
        );
    }
    // One row would say nothing, unless it is asked for.
    assert!(!run(&dir, &["--tid", "12"], 0).0.contains("Threads"));
    assert_has(
        &run(&dir, &words("--tid|12|--table|threads"), 0).0,
        &["100.0%"],
    );
}

/// The start, in milliseconds, and the busiest function of each phase of four seconds of samples.
fn phases(mut sample: impl FnMut(u64) -> Option<(u64, u16)>) -> Vec<(u64, String)> {
    let record = |time| sample(time / 1000).map(|(function, cycles)| load(time, function, cycles));
    let records = Vec::from_iter((0..4_000_000).step_by(500).filter_map(record));
    let report = json(&trace(&records), &[]);
    let phase = |phase: &Value| {
        let name = phase["functions"][0]["name"].as_str().unwrap_or_default();
        (phase["start_ns"].as_u64().unwrap() / 1_000_000, name.into())
    };
    let phases = report["timeline"]["phases"].as_array().unwrap();
    phases.iter().map(phase).collect()
}

#[test]
fn a_phase_ends_where_the_code_or_its_latency_changes_or_nothing_runs() {
    let [fill, find, idle] = FUNCTIONS.map(String::from);
    let got = phases(|milliseconds| match milliseconds {
        // This change comes within a slice.
        ..1040 => Some((0, 0)),
        1040..2000 => Some((1, 20)),
        2000..3000 => Some((1, 300)),
        3000..3500 => None,
        _ => Some((2, 0)),
    });
    let names = [fill, find.clone(), find, String::new(), idle];
    let starts = [0, 1000, 2000, 3000, 3500];
    assert_eq!(got, Vec::from_iter(starts.into_iter().zip(names)));
}

#[test]
fn chance_makes_no_phases() {
    for (seed, one_in) in [(1, 1), (2, 10), (3, 100)] {
        let mut rng = fastrand::Rng::with_seed(seed);
        let got = phases(|_| {
            let cycles = [0, 0, 0, 14, 50, 300][rng.usize(..6)];
            (rng.u32(..one_in) == 0).then(|| (rng.u64(..3), cycles))
        });
        assert_eq!(got.len(), 1, "{got:?}");
    }
}

#[test]
fn a_table_can_be_had_alone() {
    let dir = trace(&profile());
    for name in ["cpus", "CPU", " cpus "] {
        let text = run(&dir, &["--table", name], 0).0;
        assert!(
            text.starts_with("CPUs: ") && text.lines().count() == 6,
            "{text}"
        );
    }
    let text = run(&dir, &["--table", "timeline,node"], 0).0;
    assert!(text.starts_with("Timeline: ") && text.contains("\n\nNUMA nodes: "));
    let report = json(&dir, &["--table", "threads"]);
    assert_eq!(report["threads"], json(&dir, &[])["threads"]);
    assert!(report.get("functions").is_none());
    let errors = run(&dir, &["--table", "allocations"], 1).1;
    assert_has(&errors, &["with --heap; these have some: functions, lines"]);
    assert_has(
        &run(&dir, &["--table", "all"], 2).1,
        &["choose from functions, "],
    );
}

#[test]
fn the_manual_names_the_members_of_these_tables() {
    super::assert_described(&json(&trace(&profile()), &["--pid", "10"]));
}

#[test]
fn a_fix_that_raises_the_mean_lowers_the_total() {
    let report = |cheap: u64, dear: u64| {
        let cycles = |index| if index < cheap { 150 } else { 280 };
        let records = (0..cheap + dear).map(|index| load(index, 0, cycles(index)));
        run(&trace(&Vec::from_iter(records)), &[], 0).0
    };
    assert_has(
        &report(900, 100),
        &["163 cycles on average, about 668M cycles in all"],
    );
    assert_has(
        &report(0, 100),
        &["280 cycles on average, about 115M cycles in all"],
    );
}

#[test]
fn a_row_is_marked_if_its_samples_or_its_timed_loads_are_few() {
    let mut records = vec![load(0, 0, 100); 10];
    records.extend([load(0, 1, 0); 50].iter().chain(&[load(0, 1, 300); 2]));
    records.extend([load(0, 2, 0); 9]);
    let text = run(&trace(&records), &["--table", "functions"], 0).0;
    let marked = text.lines().filter(|line| line.starts_with('~'));
    let ends = Vec::from_iter(marked.filter_map(|line| line.rsplit("  ").next()));
    assert_eq!(
        ends,
        [
            FUNCTIONS[1],
            FUNCTIONS[2],
            "~ rests on fewer than 10 samples"
        ]
    );
}
