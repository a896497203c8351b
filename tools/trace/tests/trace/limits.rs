// SPDX-License-Identifier: MIT OR GPL-2.0

//! What is at a stated limit is read whole, and what is past it is cut with a warning, or refused.

use crate::perf_file::{padded, record, words};
use crate::{assert_refused, chunk, open, perf_data, read, trace_of, Contents};
use ibs_trace::{Event, Options, Warning};

/// A trace with one chunk of `kind`, which may be the header.
fn trace(kind: u16, json: &str) -> Vec<u8> {
    let header = (kind != 1).then(|| chunk(1, 0, b"{}"));
    let rest = [chunk(kind, 0, json.as_bytes()), chunk(25, 0, b"{}")];
    trace_of(&Vec::from_iter(header.into_iter().chain(rest)))
}

fn shown(all: &Contents) -> String {
    format!("{:?} {:?}", all.header, all.events)
}

#[test]
fn a_text_is_cut_with_a_mark() {
    for (kind, json, limit) in [
        (1, r#"{"writer": "@"}"#, 4096),
        (1, r#"{"processor": {"name": "@"}}"#, 4096),
        (1, r#"{"host": {"name": "@"}}"#, 4096),
        (1, r#"{"streams": [{"name": "@"}]}"#, 4096),
        (1, r#"{"tasks": {"cgroup": "@"}}"#, 16384),
        (16, r#"{"name": "@"}"#, 4096),
        (20, r#"{"path": "@"}"#, 16384),
        (21, r#"{"boot_id": "@"}"#, 4096),
        (22, r#"{"symbols": [{"name": "@"}]}"#, 65536),
        (22, r#"{"symbols": [{"module": "@"}]}"#, 4096),
        (24, r#"{"name": "@"}"#, 4096),
        (35, r#"{"key": "@"}"#, 16384),
        (36, r#"{"symbols": [{"name": "@"}]}"#, 65536),
        (36, r#"{"symbols": [{"files": ["@"]}]}"#, 16384),
        (46, r#"{"mapping": {"path": "@"}}"#, 16384),
        (47, r#"{"name": "@"}"#, 4096),
        (60, r#"{"detail": "@"}"#, 4096),
    ] {
        let longest = "x".repeat(limit);
        let whole = read(&trace(kind, &json.replace('@', &longest)));
        assert_eq!(whole.warnings, [], "{json}");
        assert!(shown(&whole).contains(&format!("\"{longest}\"")), "{json}");

        let cut = read(&trace(kind, &json.replace('@', &format!("{longest}y"))));
        assert!(matches!(cut.warnings[..], [Warning::PastLimit(_, most)] if most == limit));
        assert!(shown(&cut).contains(&format!("\"{longest}…\"")), "{json}");
    }
}

#[test]
fn a_cut_splits_no_character_and_needs_no_samples_to_be_read() {
    let file = trace(16, &format!(r#"{{"name": "x{}"}}"#, "é".repeat(2048)));
    let mut reader = open(&file, &Options::default()).unwrap();
    let Some(Event::Name(thread)) = reader.next_event().unwrap() else {
        panic!("the name is missing");
    };
    assert_eq!(thread.name, format!("x{}…", "é".repeat(2047)));
    let warning = "it has more than 4096 bytes in a name, and the rest are left out";
    assert_eq!(reader.warnings()[0].to_string(), warning);
}

#[test]
fn a_list_is_cut() {
    for (kind, json, entry, limit) in [
        (1, r#"{"cpus": [@]}"#, "1", 65536),
        (1, r#"{"tasks": {"threads": [@]}}"#, "1", 65536),
        (1, r#"{"host": {"nodes": {"0": [@]}}}"#, "1", 65536),
        (1, r#"{"streams": [@]}"#, "{}", 64),
        (22, r#"{"symbols": [@]}"#, "{}", 600_000),
        (23, r#"{"filtered": [@]}"#, "1", 256),
        (47, r#"{"frames": [@]}"#, "[1, 2]", 1024),
    ] {
        let with = |count| {
            read(&trace(
                kind,
                &json.replace('@', &vec![entry; count].join(",")),
            ))
        };
        let (whole, cut) = (with(limit), with(limit + 5));
        assert_eq!(whole.warnings, [], "{json}");
        assert!(matches!(cut.warnings[..], [Warning::PastLimit(_, most)] if most == limit));
        assert!(
            (whole.header, whole.events) == (cut.header, cut.events),
            "{json}"
        );
    }
}

#[test]
fn too_many_counters_are_refused() {
    let with = |count| {
        let counters = (0..count).map(|n| chunk(24, 0, format!(r#"{{"name": "{n}"}}"#).as_bytes()));
        trace_of(&Vec::from_iter(
            [chunk(1, 0, b"{}")].into_iter().chain(counters),
        ))
    };
    assert_eq!(read(&with(1024)).events.len(), 1024);
    assert_refused(&with(1025), &Options::default(), "more than 1024 counters");
}

#[test]
fn deep_nesting_takes_no_stack() {
    let deep = ["[".repeat(1 << 20), "]".repeat(1 << 20)].concat();
    let unknown = read(&trace(20, &format!(r#"{{"later": {deep}, "pid": 7}}"#)));
    assert!(matches!(&unknown.events[0], Event::Mapping(mapping) if mapping.pid == 7));
    let known = read(&trace(20, &format!(r#"{{"path": {deep}}}"#)));
    assert!(matches!(known.warnings[..], [Warning::Damaged { .. }]));
}

/// A `struct perf_header_string`.
fn perf_string(text: &str) -> Vec<u8> {
    [
        &(padded(text).len() as u32).to_le_bytes()[..],
        &padded(text),
    ]
    .concat()
}

#[test]
fn a_perf_data_has_the_same_limits_and_some_of_its_own() {
    let mut file = perf_data::ibs();
    file.events[0].name = "y".repeat(5000).leak();
    let all = perf_data::read(&file.to_file());
    assert_eq!(all.header.streams[0].name, "y".repeat(4096) + "…");
    let warning = Warning::PastLimit("bytes in a name", 4096);
    assert!(all.warnings.contains(&warning));

    let mut file = perf_data::ibs();
    let host_name = record(80, 0, &[words(&[3]), perf_string("host")].concat());
    file.data.extend(host_name.repeat(1 << 16));
    assert_eq!(perf_data::read(&file.to_file()).header.host.name, "host");
    file.data.extend(host_name);
    let cause = "more than 65536 records that describe";
    assert_refused(&file.to_file(), &Options::default(), cause);
}
