// SPDX-License-Identifier: MIT OR GPL-2.0

//! The commands that need the driver. A trace's header shows what each option did.

use std::path::Path;
use std::process::Command;

use ibs_trace::Event;
use serde_json::{json, to_value, Value};

use crate::support::{assert_contains, command, ibs, output_of, read, status_of, Contents};

/// Records `true` with these options, and checks the trace's header.
fn record(options: &str, header: Value) -> Contents {
    ibs(&format!("record {options} -- true"));
    let trace = read("ibs.data");
    assert_eq!(trace.warnings, []);
    assert_contains(&to_value(&trace.header).unwrap(), &header, options);
    trace
}

fn sets(options: &str, streams: Value) -> Contents {
    record(options, json!({ "streams": streams }))
}

pub fn amd_settings() {
    let trace = sets(
        "--period 32k --cycles --random-mask 0xff0 --buffer 1.5M --mappings auto --software-filters
         --user --no-idle --miss --l3-miss --min-latency 200 --count cycles,instructions:u
         --kind load,store,branch,locked,streaming-store --code 0x1000-0x2000 --data 0x3000+4k
         --source l1,l2,l3,peer-cache,remote-cache,local-dram,remote-dram,persistent,cxl,io,other",
        json!([{
            "engine": "op", "period": 32768, "flags": 5, "random_mask": 0xff0, "require": 0x1d,
            "min_latency": 200, "kinds": 0x1f, "sources": 0x7ff, "hardware_filters": false,
            "code_start": 0x1000, "code_end": 0x2000, "data_start": 0x3000, "data_end": 0x4000,
        }]),
    );
    for name in ["cycles", "instructions:u"] {
        let is_count =
            |event: &Event| matches!(event, Event::Counter(c) if c.name == name && c.value > 0);
        assert!(trace.events.iter().any(is_count), "{name}");
    }
    sets(
        "-c 65_536 -m 64KiB --mappings perf --all-user --ldlat 300 --kind load --source cxl,l2
         --code 0x1000..0x3000",
        json!([{
            "period": 65536, "require": 1, "min_latency": 300, "kinds": 1, "sources": 0x102,
            "code_end": 0x3000,
        }]),
    );
    sets("--kernel --mappings ptrace", json!([{ "require": 2 }]));
    sets("--all-kernel --mappings proc", json!([{ "require": 2 }]));
}

pub fn amd_events() {
    let trace = sets(
        "-e op,fetch -c 16384 --fetch-period 0x1000",
        json!([{ "engine": "op", "period": 16384 }, { "engine": "fetch", "period": 4096 }]),
    );
    for stream in &trace.header.streams {
        assert!(trace
            .samples
            .iter()
            .any(|sample| sample.engine == stream.engine));
    }
    sets(
        "--event ibs_op/,ibs_fetch//",
        json!([{ "engine": "op" }, { "engine": "fetch" }]),
    );
    sets(
        "-e loads,load,mem-loads",
        json!([{ "engine": "op", "kinds": 1 }]),
    );
    sets(
        "-e stores,store,mem-stores",
        json!([{ "engine": "op", "kinds": 2 }]),
    );
}

pub fn intel_events() {
    let trace = sets(
        "-c 1009",
        json!([{ "engine": "pebs", "event_type": 0, "period": 1009 }]),
    );
    assert!(!trace.samples.is_empty());
    sets(
        "-e loads --min-latency 30",
        json!([{ "event_type": 0, "min_latency": 30 }]),
    );
    sets("-e stores", json!([{ "event_type": 1 }]));
    sets("-e r81d0", json!([{ "event_type": 2, "event": 0x81d0 }]));
}

pub fn subjects() {
    record(
        "-a --cpu 0-1",
        json!({ "target": null, "cpus": [0, 1], "command": ["true"] }),
    );
    record("--all-cpus -C 1", json!({ "target": null, "cpus": [1] }));
    let mut other = Command::new("sleep").arg("1000000").spawn().unwrap();
    for option in ["-p", "--pid"] {
        record(
            &format!("{option} {}", other.id()),
            json!({ "target": other.id() }),
        );
    }
    other.kill().unwrap();
    other.wait().unwrap();

    assert_eq!(status_of("record -o short.ibs false"), Some(1));
    let is_end = |event: &Event| matches!(event, Event::End(end) if end.exit_status == Some(1));
    assert!(read("short.ibs").events.iter().any(is_end));

    // The orphan outlives the recording, since it waits for a file that is made afterwards.
    let orphan = "(until [ -e recorded ]; do sleep 0.01; done) >/dev/null 2>&1 &";
    output_of(command("record --output short.ibs --leave-orphans -- sh -c").arg(orphan));
    std::fs::write("recorded", "").unwrap();
    assert!(Path::new("short.ibs.old").exists());
}

pub fn doctor_and_selftest() {
    ibs("doctor");
    ibs("selftest -C 1 --samples 100");
    // A whole self-test is slow, so the long option is given a CPU that it must refuse.
    assert_eq!(status_of("selftest --cpu 63"), Some(1));
    assert_eq!(status_of("selftest --no-such-option"), Some(2));
}
