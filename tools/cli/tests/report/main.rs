// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs report`, as a user runs it. The figures themselves are tested in `ibs-analysis`.

mod diff;
mod input;
mod readable;
mod selection;
mod stacks;

use std::fs::{self, File};
use std::process::{Command, Stdio};

use ibs_core::abi::*;
use ibs_core::registers::{OpData2, OpData3};
use ibs_trace::{Account, Counter, End, Engine, Header, Mapping, Name, RawRecord, Stream, Writer};
use serde_json::Value;
use tempfile::TempDir;

const HOSTILE: &str = "<img src=x onerror=\"a('&')\">\x1b[2J\n";

/// A folder with an `ibs.data` of 100 slow loads, in which all that has a name is called `name`.
fn recording(name: &str, hardware_filters: bool) -> TempDir {
    let mut header = Header::default();
    header.processor.name = name.into();
    (header.processor.family, header.processor.model) = (0x19, 0x11);
    header.processor.capabilities = 0xbff;
    header.command = vec![name.into()];
    header.streams = vec![Stream::default()];
    header.streams[0].hardware_filters = hardware_filters;

    let dir = TempDir::new().unwrap();
    let file = File::create(dir.path().join("ibs.data")).unwrap();
    let mut trace = Writer::new(file, &header).unwrap();
    let mut mapping = Mapping::default();
    (mapping.end, mapping.executable) = (1 << 20, true);
    mapping.path = format!("/absent/{name}").into();
    trace.write_event(mapping).unwrap();
    let mut task = Name::default();
    task.name = name.into();
    trace.write_event(task).unwrap();
    let mut account = Account::default();
    (account.stored, account.lost, account.filtered) = (100, 25, vec![7]);
    trace.write_event(account).unwrap();
    for (name, value) in [("cycles", 4000), ("instructions", 6000), (name, 1)] {
        let mut counter = Counter::default();
        (counter.name, counter.value) = (name.into(), value);
        (counter.enabled_ns, counter.running_ns) = (10, 10);
        trace.write_event(counter).unwrap();
    }

    let miss = OpData3::new()
        .with_ld_op(true)
        .with_dc_miss(true)
        .with_l2_miss(true);
    let loads = (0..100).map(|index| ibs_op {
        op_ctl: 0x100,
        op_rip: 0x1234,
        op_data2: OpData2::new().with_data_src_lo(3).into(),
        op_data3: miss.with_lin_addr_valid(true).with_dc_miss_lat(300).into(),
        dc_lin_ad: index << 12,
        tsc: index + 1,
        ..Default::default()
    });
    trace.write_records(&Vec::from_iter(loads)).unwrap();
    trace.write_event(End::default()).unwrap();
    dir
}

/// Cuts the trace within the record that is so many from its end.
fn cut(dir: &TempDir, records: u64) {
    let file = File::options()
        .write(true)
        .open(dir.path().join("ibs.data"))
        .unwrap();
    file.set_len(file.metadata().unwrap().len() - records * 120)
        .unwrap();
}

fn command(dir: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ibs"));
    command.arg("report").args(arguments).current_dir(dir);
    command.env_remove("COLUMNS");
    command
}

/// Standard output and standard error, of a run that must end with `status`.
fn run(dir: &TempDir, arguments: &[&str], status: i32) -> (String, String) {
    let output = command(dir, arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr))
}

fn json(dir: &TempDir, arguments: &[&str]) -> Value {
    serde_json::from_str(&run(dir, &[&["--json"], arguments].concat(), 0).0).unwrap()
}

fn page(dir: &TempDir) -> String {
    assert_eq!(run(dir, &["--html", "page.html"], 0).0, "");
    fs::read_to_string(dir.path().join("page.html")).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[test]
fn the_terminal_report_has_the_answer_and_its_limits() {
    let (text, errors) = run(&recording("demo", false), &[], 0);
    assert_eq!(errors, "");
    let expected = [
        "100 op, one in 4,096 ops, standing for about 512,000 retired ops",
        "includes some hundreds of the interrupt handler's ops",
        "25 lost, 7 filtered, 0 discarded, 0 throttles",
        "20.0% of the op samples were lost",
        "1.50 instructions a cycle",
        "No symbols for /absent/demo: it is missing.",
        "demo:0x1234: 100.0% of load latency, 300 cycles on average, about 154M cycles in all",
        "  Level        Share  Loads  Latency  Est. cycles  p50  p90  p99  Max\n",
        "  Local DRAM  100.0%    100   100.0%         154M  300  300  300  300\n",
    ];
    assert_has(&text, &expected);
}

#[test]
fn each_word_for_samples_left_out_is_defined_beside_it() {
    let dir = recording("demo", false);
    for text in [run(&dir, &[], 0).0, page(&dir)] {
        assert_has(
            &text,
            &["lost: ", "filtered: ", "discarded: ", "throttles: "],
        );
    }
}

#[test]
fn a_hardware_filter_is_stated_in_place_of_a_total() {
    let dir = recording("demo", true);
    for text in [run(&dir, &[], 0).0, page(&dir)] {
        assert!(
            text.contains("hardware filter") && !text.contains("standing for"),
            "{text}"
        );
    }
}

/// The terminal's report and the page of 100 such records, of an AMD or Intel `cpu`.
fn reports<R: RawRecord + Copy>(cpu: [u32; 3], mut stream: Stream, record: R) -> [String; 2] {
    let (mut header, mut account) = (Header::default(), Account::default());
    let processor = &mut header.processor;
    [processor.family, processor.model, processor.capabilities] = cpu;
    (stream.engine, stream.period, account.engine) = (R::ENGINE, 100_000, R::ENGINE);
    header.streams = vec![stream];
    let dir = TempDir::new().unwrap();
    let file = File::create(dir.path().join("ibs.data")).unwrap();
    let mut trace = Writer::new(file, &header).unwrap();
    trace.write_records(&[record; 100]).unwrap();
    trace.write_event(account).unwrap();
    [run(&dir, &[], 0).0, page(&dir)]
}

#[test]
fn a_count_of_cycles_is_only_a_lower_bound() {
    let mut stream = Stream::default();
    stream.flags = IBS_COUNT_CYCLES;
    for text in reports([0x19, 0x11, 0xbff], stream, ibs_op::default()) {
        assert_has(&text, &["standing for at least 10,000,000 cycles"]);
    }
}

#[test]
fn the_head_says_what_a_cpu_cannot_measure() {
    for (cpu, rest) in [
        ([0x19, 0x11, 0xbff], "."),
        (
            [0x19, 0x01, 0x3ff],
            "; modified lines in other caches; CXL memory.",
        ),
        (
            [0x10, 0x04, 0x1f],
            "; L2 hits and misses; TLB refill cycles; CXL memory.",
        ),
    ] {
        for text in reports(cpu, Stream::default(), ibs_op::default()) {
            let note = format!("do not measure: the latency of stores and of L1 hits{rest}");
            assert_has(&text, &[&note]);
        }
    }
    for text in reports([0x19, 0x01, 0x3ff], Stream::default(), ibs_fetch::default()) {
        assert_has(&text, &["fetch samples do not measure: L1 misses; L3 and"]);
    }
}

#[test]
fn loads_without_a_latency_or_a_level_get_a_note_and_no_table() {
    let load = pebs_record {
        valid: (PEBS_VALID_IP | PEBS_VALID_DATA_ADDRESS | PEBS_VALID_DATA_SOURCE).into(),
        data_source: 1 << 1,
        ..Default::default()
    };
    for text in reports([6, 0x86, 0], Stream::default(), load) {
        let figures = "stores; load latency; memory levels; cache misses; TLB misses; branches.";
        assert_has(&text, &[figures, "Hot pages"]);
        assert!(!text.contains("Memory by level"), "{text}");
    }
}

#[test]
fn names_from_the_program_stay_text() {
    let dir = recording(HOSTILE, false);
    let (text, page) = (run(&dir, &[], 0).0, page(&dir));
    assert!(
        !text.contains('\x1b') && text.contains("\\u{1b}[2J\\n"),
        "{text}"
    );
    for markup in ["<img", "onerror=\"", "'&'", "\x1b"] {
        assert!(!page.contains(markup), "{markup} in:\n{page}");
    }
    assert_has(&page, &["&lt;img src=x onerror=&quot;"]);
    assert_eq!(json(&dir, &[])["pages"][0]["command"], HOSTILE);
}

#[test]
fn the_page_has_its_charts_and_refers_to_no_other_file() {
    let page = page(&recording("demo", false));
    assert_has(
        &page,
        &["Local DRAM: 100 of 256 to 319 cycles", "class=\"heat\""],
    );
    assert_eq!(
        page.matches("href=").count(),
        page.matches("href=\"#").count()
    );
    assert!(!page.contains("src=") && !page.contains("url("));
}

#[test]
fn top_limits_the_rows_and_zero_does_not() {
    let dir = recording("demo", false);
    let rows = |top| {
        json(&dir, &["--top", top])["pages"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(["3", "0x10", "0"].map(rows), [3, 16, 100]);
}

fn assert_described(value: &Value) {
    let manual = include_str!("../../../../docs/report.md");
    for (name, member) in value.as_object().into_iter().flatten() {
        assert!(
            manual.contains(&format!("`{name}`")),
            "{name} is not described"
        );
        assert_described(member);
    }
    value
        .as_array()
        .into_iter()
        .flatten()
        .for_each(assert_described);
}

#[test]
fn the_manual_names_every_member_of_the_json() {
    assert_described(&json(&recording("demo", false), &[]));
}

#[test]
fn the_toolkits_files_are_read() {
    let dir = TempDir::new().unwrap();
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../trace/tests/data/toolkit");
    for (name, totals) in [
        ("k10-op", "totals"),
        ("zen2-op", "totals"),
        ("zen2-fetch", "fetch_totals"),
    ] {
        let file = format!("{data}/{name}.dat");
        let mut export = Command::new(env!("CARGO_BIN_EXE_ibs"));
        let csv = export.args(["export", &file]).output().unwrap().stdout;
        let rows = csv.iter().filter(|&&byte| byte == b'\n').count() - 1;
        assert!(rows > 0);
        assert_eq!(json(&dir, &[&file])[totals]["samples"], rows, "{name}");
        let text = run(&dir, &[&file], 0).0;
        assert!(
            text.contains("[unknown]") && !text.contains("[no valid address]:"),
            "{text}"
        );
        run(&dir, &[&file, "--html", "page.html"], 0);
    }
}

#[test]
fn a_truncated_trace_gives_its_whole_records_and_one_warning() {
    let dir = recording("demo", false);
    cut(&dir, 10);
    assert_eq!(run(&dir, &[], 0).1.matches("truncated").count(), 1);
    assert_eq!(json(&dir, &[])["totals"]["samples"], 90);
    assert_has(&page(&dir), &["truncated"]);
}

#[test]
fn a_few_samples_make_no_headline() {
    let dir = recording("demo", false);
    cut(&dir, 91);
    let text = run(&dir, &[], 0).0;
    assert!(
        text.contains("Source lines") && !text.contains("Slowest"),
        "{text}"
    );
}

#[test]
fn random_records_give_a_report_in_every_form() {
    let dir = TempDir::new().unwrap();
    let file = File::create(dir.path().join("ibs.data")).unwrap();
    let mut trace = Writer::new(file, &Header::default()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for engine in [Engine::Op, Engine::Fetch, Engine::Pebs] {
        let words = (0..500 * engine.record_size() / 8).flat_map(|_| {
            let choices = [0, u64::MAX, rng.u64(..256), rng.u32(..).into(), rng.u64(..)];
            choices[rng.usize(..choices.len())].to_le_bytes()
        });
        trace.write_batch(engine, &Vec::from_iter(words)).unwrap();
    }
    let report = json(&dir, &["--top", "0"]);
    assert_eq!(report["totals"]["samples"], 1000);
    assert_eq!(report["fetch_totals"]["samples"], 500);
    for text in [run(&dir, &[], 0).0, page(&dir)] {
        assert!(
            text.contains("Instruction fetch") && !text.contains("NaN"),
            "{text}"
        );
    }
}

#[test]
fn a_trace_without_samples_says_so() {
    let dir = TempDir::new().unwrap();
    Writer::new(
        File::create(dir.path().join("ibs.data")).unwrap(),
        &Header::default(),
    )
    .unwrap();
    assert_has(&run(&dir, &[], 0).0, &["There are no samples"]);
    assert_has(&page(&dir), &["There are no samples"]);
}

#[test]
fn mistakes_are_named_and_no_trace_is_overwritten() {
    let dir = recording("demo", false);
    fs::write(dir.path().join("empty"), "").unwrap();
    fs::copy(dir.path().join("ibs.data"), dir.path().join("other.data")).unwrap();
    for (arguments, message) in [
        (&["absent"][..], "cannot read absent: No such file"),
        (&["empty"], "the file is empty"),
        (&["-"], "cannot read -: the file is empty"),
        (&["--symfs", "absent"], "absent is not a folder"),
        (
            &["--html", "absent/page.html"],
            "cannot write absent/page.html",
        ),
        (&["--html", "ibs.data"], "would overwrite the trace"),
        (&["--html", "other.data"], "would overwrite the trace"),
    ] {
        assert_has(&run(&dir, arguments, 1).1, &[message]);
    }
    assert_eq!(json(&dir, &["other.data"]), json(&dir, &[]));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let dir = recording("demo", false);
    for arguments in [&[][..], &["--json"]] {
        // The far end of this pipe is closed before the report starts.
        let mut reader = Command::new("true").stdin(Stdio::piped()).spawn().unwrap();
        let pipe = reader.stdin.take().unwrap();
        reader.wait().unwrap();
        let output = command(&dir, arguments).stdout(pipe).output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}
