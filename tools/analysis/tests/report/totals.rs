// SPDX-License-Identifier: MIT OR GPL-2.0

//! What is counted, and where.

use crate::trace::*;
use ibs_analysis::{Address, Line, Options, Ratio, Sampler};
use ibs_core::abi::{self, ibs_fetch, ibs_op, pebs_record};
use ibs_trace::{Account, Engine, Header};

fn addresses(lines: &[Line]) -> Vec<Option<u64>> {
    lines
        .iter()
        .map(|line| line.location.address.map(|a| a.0))
        .collect()
}

fn pair(ratio: Ratio) -> (u64, u64) {
    (ratio.count, ratio.of)
}

#[test]
fn the_slowest_line_is_first_and_the_busiest_is_kept() {
    let mut trace = Trace::new(&zen(4));
    trace.add(50, op(0x10)).add(20, op(0x20));
    trace
        .add(3, miss(0x30, 0x5000, LOCAL_DRAM, 300))
        .add(5, miss(0x40, 0x5000, LOCAL_DRAM, 100));
    let mut options = Options::default();
    options.top = 1;
    let report = trace.report_with(&options);
    assert_eq!(addresses(&report.lines), [Some(0x30), Some(0x10)]);
    assert_eq!(
        (report.lines[0].counts.cycles, report.totals.cycles),
        (900, 1400)
    );
    assert_eq!(report.totals.samples, 78);
}

#[test]
fn local_remote_and_cxl_memory_are_apart() {
    let mut trace = Trace::new(&zen(4));
    trace
        .event(mapping(0x1000..0x3000, "[heap]"))
        .event(mapping(0x8000..0x9000, ""));
    trace
        .add(9, miss(0x10, 0x1008, LOCAL_DRAM, 200))
        .add(1, miss(0x10, 0x1ff8, LOCAL_DRAM, 900));
    trace
        .add(4, miss(0x10, 0x2000, REMOTE_DRAM, 400))
        .add(2, miss(0x10, 0x8000, CXL, 700));
    trace.add(1, access(0x10, 0x8000, LOAD | WALK | 64 << 48));
    let report = trace.report();

    let levels = report.levels.iter();
    let levels = levels.map(|l| (l.level, l.loads, l.latency.as_ref().map(|l| (l.p90, l.p99))));
    let expected = [
        ("l1", 1, None),
        ("local_dram", 10, Some((200, 900))),
        ("remote_dram", 4, Some((400, 400))),
        ("cxl", 2, Some((700, 700))),
    ];
    assert_eq!(Vec::from_iter(levels), expected);

    let split = |t: ibs_analysis::Traffic| [t.local_dram, t.remote_dram, t.cxl, t.tlb_walks];
    let pages = report
        .pages
        .iter()
        .map(|page| (page.address.0, split(page.traffic)));
    let expected = [
        (0x1000, [10, 0, 0, 0]),
        (0x2000, [0, 4, 0, 0]),
        (0x8000, [0, 0, 2, 1]),
    ];
    assert_eq!(Vec::from_iter(pages), expected);
    let mappings = report
        .mappings
        .iter()
        .map(|area| (&*area.name, split(area.traffic)));
    assert_eq!(
        Vec::from_iter(mappings),
        [("[heap]", [10, 4, 0, 0]), ("[anon]", [0, 0, 2, 1])]
    );
    assert_eq!(report.tlb_lines[0].counts.tlb_refill_cycles, Some(64));
}

#[test]
fn a_growing_heap_is_one_mapping() {
    let mut trace = Trace::new(&zen(4));
    let mut grown = mapping(0x1000..0x9000, "[heap]");
    grown.tsc = 2000;
    trace.event(grown).event(mapping(0x1000..0x2000, "[heap]"));
    trace.add(1, access(0x10, 0x1000, LOAD));
    trace.add(
        1,
        ibs_op {
            tsc: 3000,
            ..access(0x10, 0x8000, LOAD)
        },
    );
    let report = trace.report();
    let mappings = report
        .mappings
        .iter()
        .map(|area| (area.size, area.traffic.accesses));
    assert_eq!(Vec::from_iter(mappings), [(0x8000, 2)]);
}

#[test]
fn a_field_that_is_not_valid_is_not_counted() {
    let mut trace = Trace::new(&zen(4));
    let no_address = miss(0x10, 0xdead_0000, LOCAL_DRAM, 100);
    trace.add(
        1,
        ibs_op {
            op_data3: no_address.op_data3 & !HAS_ADDRESSES | WALK,
            ..no_address
        },
    );
    // Neither a store nor a prefetch has a latency or a source, and the last is no branch.
    trace.add(
        1,
        ibs_op {
            op_data2: CXL,
            ..access(0x20, 0x1000, STORE | MISS | 999 << 32)
        },
    );
    trace.add(
        1,
        ibs_op {
            op_data2: CXL,
            ..access(0x30, 0x2000, LOAD | PREFETCH | MISS | 999 << 32)
        },
    );
    trace.add(
        1,
        ibs_op {
            op_data: 1 << 36 | 1 << 38,
            ..op(0xdead)
        },
    );
    let report = trace.report();

    assert_eq!(
        Vec::from_iter(report.pages.iter().map(|page| page.address)),
        [Address(0x1000)]
    );
    assert_eq!(
        (
            report.totals.cycles,
            report.traffic.cycles,
            report.traffic.cxl
        ),
        (100, 0, 0)
    );
    assert_eq!(
        Vec::from_iter(report.levels.iter().map(|l| l.level)),
        ["local_dram"]
    );
    assert_eq!(pair(report.totals.tlb_walks), (0, 1));
    assert_eq!(pair(report.totals.mispredicted), (0, 0));
    assert_eq!(
        addresses(&report.lines),
        [Some(0x10), None, Some(0x20), Some(0x30)]
    );
}

#[test]
fn a_source_that_erratum_1293_spoils_is_unknown() {
    let level = |generation| {
        let mut joined = miss(0x10, 0x1000, LOCAL_DRAM, 100);
        joined.op_data3 |= 1 << 16;
        let mut trace = Trace::new(&zen(generation));
        trace.add(1, joined);
        trace.report().levels[0].level
    };
    assert_eq!([level(3), level(4)], ["unknown", "local_dram"]);
}

#[test]
fn branches_are_ranked_by_mispredictions() {
    let branch = |ip, wrong: u64| ibs_op {
        op_data: 1 << 37 | wrong << 36,
        ..op(ip)
    };
    let mut trace = Trace::new(&zen(4));
    trace.add(90, branch(0x10, 0)).add(1, branch(0x20, 1));
    trace.add(4, branch(0x30, 1)).add(6, branch(0x30, 0));
    let report = trace.report();
    assert_eq!(addresses(&report.branches), [Some(0x30), Some(0x20)]);
    assert_eq!(pair(report.branches[0].counts.mispredicted), (4, 10));
}

#[test]
fn fetches_are_kept_apart_and_erratum_1238_hides_their_cache_misses() {
    let report = |generation| {
        let (complete, cache_miss, walk) = (1 << 50 | 1 << 52, 1 << 51, 3 << 55);
        let fetch = |fetch_ctl, fetch_ctl_extd| ibs_fetch {
            fetch_ctl,
            fetch_ctl_extd,
            fetch_lin_ad: 0x10,
            ..Default::default()
        };
        let mut trace = Trace::new(&zen(generation));
        trace.add(3, fetch(complete | 5 << 32, 0));
        trace.add(1, fetch(complete | cache_miss | walk | 85 << 32, 60));
        trace.report()
    };
    let zen4 = report(4);
    let counts = zen4.fetch_functions[0].counts;
    assert_eq!((counts.cycles, counts.tlb_refill_cycles), (100, Some(60)));
    assert_eq!(
        [counts.cache_misses, counts.tlb_misses].map(pair),
        [(1, 4); 2]
    );
    assert_eq!(zen4.fetch_latency.map(|l| (l.p50, l.max)), Some((5, 85)));
    assert!(zen4.functions.is_empty() && zen4.levels.is_empty());
    assert_eq!(pair(report(3).fetch_totals.cache_misses), (0, 0));
}

#[test]
fn pebs_loads_have_the_same_levels() {
    let load = |ip, level: u64, latency| pebs_record {
        ip,
        latency,
        data_address: 0x1000,
        data_source: 1 << 1 | level << 33,
        valid: (abi::PEBS_VALID_IP
            | abi::PEBS_VALID_DATA_ADDRESS
            | abi::PEBS_VALID_DATA_SOURCE
            | abi::PEBS_VALID_LATENCY)
            .into(),
        ..Default::default()
    };
    let mut trace = Trace::new(&Header::default());
    trace
        .add(10, load(0x10, 0x1, 5))
        .add(2, load(0x20, 0x1d, 400));
    let report = trace.report();
    let levels = report
        .levels
        .iter()
        .map(|l| (l.level, l.latency.as_ref().unwrap().cycles));
    assert_eq!(Vec::from_iter(levels), [("l1", 50), ("remote_dram", 800)]);
    assert_eq!(addresses(&report.lines), [Some(0x20), Some(0x10)]);
    assert_eq!(report.recording.samplers[0].inexact, 12);
}

#[test]
fn the_heat_map_follows_address_and_time() {
    let mut trace = Trace::new(&zen(4));
    for (tsc, address, times) in [
        (1000, 0x10_0000, 3),
        (1320, 0x10_8000, 1),
        (1639, 0x11_ffff, 2),
    ] {
        trace.add(
            times,
            ibs_op {
                tsc,
                ..access(0x10, address, LOAD)
            },
        );
    }
    let report = trace.report();
    assert_eq!(report.recording.seconds, Some(0.639));
    let band = &report.heat_map.unwrap().bands[0];
    assert_eq!(
        (band.start.0, band.row_bytes, band.rows.len()),
        (0x10_0000, 0x800, 64)
    );
    assert_eq!(
        [band.rows[0][0], band.rows[16][32], band.rows[63][63]],
        [3, 1, 2]
    );
}

fn sampler(hardware_filters: bool, throttles: u64) -> Sampler {
    let mut header = zen(4);
    header.streams = vec![with!(Stream {
        engine: Engine::Op,
        require: abi::IBS_REQUIRE_L3_MISS,
        kinds: abi::IBS_KIND_LOAD | abi::IBS_KIND_STORE,
        hardware_filters: hardware_filters,
    })];
    let account = |cpu, stored| -> Account {
        with!(Account {
            cpu: cpu,
            stored: stored,
            lost: 1,
            filtered: vec![2, 3],
            throttles: throttles
        })
    };
    let mut trace = Trace::new(&header);
    trace
        .add(8, op(0x10))
        .event(account(0, 1))
        .event(account(0, 5))
        .event(account(1, 3));
    trace.report().recording.samplers.remove(0)
}

#[test]
fn each_cpus_last_account_is_summed() {
    let sampler = sampler(false, 0);
    let accounts = sampler.accounts.unwrap();
    assert_eq!(
        (accounts.stored, accounts.lost, accounts.filtered),
        (8, 2, 10)
    );
    assert_eq!(sampler.estimated_total, Some(10 * 4096));
    assert_eq!(sampler.filters, ["L3 misses", "loads or stores"]);
}

#[test]
fn a_hardware_filter_or_throttling_leaves_no_total() {
    assert_eq!(sampler(true, 0).estimated_total, None);
    assert_eq!(sampler(false, 1).estimated_total, None);
}

#[test]
fn counters_are_summed_and_scaled() {
    let mut trace = Trace::new(&zen(4));
    let rows = [
        ("cycles", 0, 1, 1),
        ("cycles", 0, 300, 50),
        ("cycles", 1, 100, 100),
        ("gaps", 0, 10, 100),
        ("gaps", 1, 0, 0),
        ("idle", 0, 0, 0),
    ];
    for (name, cpu, value, running_ns) in rows {
        trace.event(with!(Counter {
            name: name.into(),
            cpu: cpu,
            value: value,
            enabled_ns: 100,
            running_ns: running_ns
        }));
    }
    let counters = trace.report().recording.counters;
    let counters = counters.iter().map(|c| (&*c.name, c.value, c.scaled));
    assert_eq!(
        Vec::from_iter(counters),
        [
            ("cycles", 400, Some(700)),
            ("gaps", 10, Some(20)),
            ("idle", 0, None)
        ]
    );
}

#[test]
fn extreme_values_do_not_overflow() {
    let mut trace = Trace::new(&zen(4));
    let mut everything = mapping(0..u64::MAX, "/no/such/file");
    (everything.offset, everything.executable) = (u64::MAX, true);
    trace.event(everything);
    for cpu in 0..2 {
        trace.event(with!(Account {
            cpu: cpu,
            stored: u64::MAX,
            lost: u64::MAX,
            filtered: vec![u64::MAX; 2]
        }));
        trace.event(with!(Counter {
            cpu: cpu,
            value: u64::MAX,
            enabled_ns: u64::MAX,
            running_ns: 1
        }));
    }
    for value in [1, u64::MAX >> 1, u64::MAX] {
        trace.add(
            1,
            ibs_op {
                tsc: value,
                ..miss(value, value, MODIFIED_IN_PEER, 0xffff)
            },
        );
    }
    let report = trace.report();
    assert_eq!((report.totals.samples, report.pages.len()), (3, 3));
    assert_eq!(report.recording.samplers[0].estimated_total, None);
    assert_eq!(report.recording.counters[0].scaled, None);
}
