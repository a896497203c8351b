// SPDX-License-Identifier: MIT OR GPL-2.0

//! For the same random registers, `ibs export` agrees with `perf report -D`, to which it
//! gives them as a `perf.data`.
//!
//! This needs perf, so `tests/run workspace` runs it and a plain `cargo test` does not.
//! perf prints most fields whether they are valid or not. Each expectation is therefore what perf
//! printed, under the condition that the hardware's manual sets, also taken from perf's output.

mod levels;
#[path = "../export/support.rs"]
mod support;

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;
use ibs_core::abi::{ibs_fetch, ibs_op};
use ibs_trace::RawRecord;
use levels::perf;
use support::*;

const SAMPLES: usize = 2000;

/// perf's text for one sample.
#[derive(PartialEq)]
struct Dump(String);

impl Dump {
    /// The word after `name`, up to any `=`.
    fn word(&self, name: &str) -> Option<&str> {
        let mut words = self.0.split_whitespace();
        words.find(|&word| word == name)?;
        words.next()?.split('=').next()
    }

    fn is(&self, name: &str) -> bool {
        self.word(name)
            .unwrap_or_else(|| panic!("no {name} in {}", self.0))
            == "1"
    }

    fn address(&self, name: &str) -> Option<String> {
        Some(format!(
            "{:#x}",
            u64::from_str_radix(self.word(name)?, 16).unwrap()
        ))
    }

    fn when(&self, valid: bool, name: &str) -> Option<String> {
        self.word(name).filter(|_| valid).map(String::from)
    }

    fn tlb(&self, l1_miss: &str, l2_miss: &str) -> String {
        let level = usize::from(self.is(l1_miss)) << usize::from(self.is(l2_miss));
        ["l1_hit", "l2_hit", "miss"][level].into()
    }
}

type Expected = Vec<(&'static str, Option<String>)>;

fn op_source(cpu: Cpu, perf: &Dump) -> Option<&'static str> {
    let (uncached, missed) = (perf.is("DcUcMemAcc"), perf.is("DcMiss"));
    if !uncached && !missed {
        return Some("l1");
    } else if !uncached && perf.word("L2Miss")? == "0" {
        return Some("l2");
    }
    // perf names no source for code 0, or where erratum 1293 strikes.
    let source = match (perf.word("DataSrc")?, cpu == ZEN4) {
        ("1", true) => "l3",
        ("2", _) => "peer_cache",
        ("3", _) if perf.is("RmtNode") => "remote_dram",
        ("3", _) => "local_dram",
        ("4", false) | ("5", true) => "remote_cache",
        ("6", true) => "persistent",
        ("7", _) => "io",
        ("8", true) => "cxl",
        _ => "other",
    };
    (!uncached || source == "io").then_some(source)
}

fn expected_op(cpu: Cpu, perf: &Dump) -> Expected {
    let memory = perf.is("LdOp") || perf.is("StOp");
    let cached = memory && !perf.is("DcUcMemAcc");
    let missed = cached && perf.is("DcMiss");
    let (linear, physical) = (perf.is("DcLinAddrValid"), perf.is("DcPhyAddrValid"));
    let source = op_source(cpu, perf).filter(|_| perf.is("LdOp"));
    let l2_miss = perf
        .when(cached, "L2Miss")
        .map(|bit| if missed { bit } else { "0".into() });
    let mut expected = vec![
        ("period", perf.when(true, "MaxCnt")),
        ("ip", perf.address("IbsOpRip:")),
        ("completion_to_retire", perf.when(true, "CompToRetCtr")),
        ("tag_to_retire", perf.when(true, "TagToRetCtr")),
        ("branch", perf.when(true, "BrnRet")),
        ("branch_return", perf.when(true, "OpReturn")),
        ("branch_taken", perf.when(true, "OpBrnTaken")),
        ("branch_mispredicted", perf.when(true, "OpBrnMisp")),
        ("branch_target", perf.address("IbsBrTarget:")),
        ("load", perf.when(true, "LdOp")),
        ("store", perf.when(true, "StOp")),
        ("locked", perf.when(memory, "DcLockedOp")),
        ("prefetch", perf.when(memory, "SwPf")),
        ("misaligned", perf.when(memory, "DcMisAcc")),
        ("width", perf.when(memory, "OpMemWidth")),
        (
            "data_address",
            perf.address("IbsDCLinAd:").filter(|_| memory),
        ),
        (
            "physical_address",
            // Before Zen 4 perf also prints the false address of a microcode op.
            perf.address("IbsDCPhysAd:").filter(|_| memory && linear),
        ),
        ("cache_miss", perf.when(cached, "DcMiss")),
        ("l2_miss", l2_miss),
        ("joined_miss", perf.when(missed, "DcMissNoMabAlloc")),
        ("open_requests", perf.when(missed, "OpDcMissOpenMemReqs")),
        ("latency", perf.when(missed && perf.is("LdOp"), "DcMissLat")),
        ("source", source.map(String::from)),
        (
            "tlb",
            (memory && linear).then(|| perf.tlb("DcL1TlbMiss", "DcL2TlbMiss")),
        ),
        (
            "tlb_refill_latency",
            perf.when(memory && (physical || cpu != ZEN4), "TlbRefillLat"),
        ),
    ];
    // perf prints the cache state on Zen 3 too, which has none.
    if cpu != ZEN3 {
        let left_core = source.is_some_and(|source| !matches!(source, "l1" | "l2"));
        let owned = perf.when(left_core, "CacheHitSt");
        expected.push((
            "hit_modified",
            owned.map(|bit| u8::from(bit == "0").to_string()),
        ));
    }
    expected
}

fn expected_fetch(cpu: Cpu, perf: &Dump) -> Expected {
    let page_size = match perf.word("L1TlbPgSz") {
        Some("4KB") => Some(4 << 10),
        Some("16KB") => Some(16 << 10),
        Some("2MB") => Some(2 << 20),
        Some("1GB") => Some(1 << 30),
        _ => None,
    };
    let mut expected = vec![
        ("period", perf.when(true, "MaxCnt")),
        ("ip", perf.address("IbsFetchLinAd:")),
        ("physical_address", perf.address("IbsFetchPhysAd:")),
        ("latency", perf.when(true, "Lat")),
        ("fetch_completed", perf.when(true, "Comp")),
        ("cache_miss", perf.when(true, "IcMiss")),
        ("l2_miss", perf.when(true, "L2Miss")),
        ("tlb", Some(perf.tlb("L1TlbMiss", "L2TlbMiss"))),
        ("page_size", page_size.map(|bytes: u32| bytes.to_string())),
        (
            "tlb_refill_latency",
            perf.when(perf.is("Comp"), "IbsItlbRefillLat"),
        ),
    ];
    if cpu == ZEN4 {
        expected.push(("op_cache_miss", perf.when(true, "FetchOcMiss")));
        expected.push(("l3_miss", perf.when(true, "FetchL3Miss")));
    }
    expected
}

fn dump(file: &Path, pmu: &str) -> Vec<Dump> {
    let (text, first_word) = (perf("report -D", file), format!("{pmu}_ctl:"));
    let samples = text.split(&first_word).skip(1).map(|text| {
        // The next line starts with the time or the offset of the record.
        let registers = text
            .lines()
            .take_while(|line| !line.contains("PERF_RECORD"));
        Dump(Vec::from_iter(registers.filter(|line| !line.is_empty())).join("\n"))
    });
    samples.collect()
}

/// Gives the columns that were compared but never had a value.
fn compare<R: RawRecord>(
    cpu: Cpu,
    records: Vec<R>,
    expect: fn(Cpu, &Dump) -> Expected,
) -> BTreeSet<&'static str> {
    let pmu = format!("ibs_{}", R::ENGINE.name());
    let trace = trace(cpu, &records);
    let dumps = dump(&file_of(&export(&trace, "--format perf")), &pmu);
    let ours = rows(&export(&trace, ""));
    assert_eq!((dumps.len(), ours.len()), (SAMPLES, SAMPLES));

    let mut unused: BTreeSet<_> = expect(cpu, &dumps[0])
        .iter()
        .map(|(title, _)| *title)
        .collect();
    for (dump, row) in dumps.iter().zip(ours) {
        for (title, value) in expect(cpu, dump) {
            assert_eq!(
                row[title],
                value.as_deref().unwrap_or(""),
                "{title} on {cpu:x?}: {}",
                dump.0
            );
            if value.is_some() {
                unused.remove(title);
            }
        }
    }
    unused
}

fn ops(cpu: Cpu) {
    let mut rng = Rng::with_seed(1);
    let samples = (0..SAMPLES).map(|_| {
        let source = rng.u64(..=12);
        ibs_op {
            op_ctl: rng.u64(..) | 3 << 17,
            op_rip: rng.u64(..),
            op_data: rng.u64(..),
            op_data2: source & 7 | source >> 3 << 6 | rng.u64(..4) << 4,
            op_data3: rng.u64(..),
            dc_lin_ad: rng.u64(..),
            dc_phys_ad: rng.u64(1..1 << 52),
            br_target: rng.u64(..) * rng.u64(..2),
            ..Default::default()
        }
    });
    assert_eq!(compare(cpu, samples.collect(), expected_op), [].into());
}

fn fetches(cpu: Cpu) -> BTreeSet<&'static str> {
    let mut rng = Rng::with_seed(2);
    let samples = (0..SAMPLES).map(|_| ibs_fetch {
        fetch_ctl: rng.u64(..) | 3 << 48,
        fetch_lin_ad: rng.u64(1..),
        fetch_phys_ad: rng.u64(1..1 << 52),
        fetch_ctl_extd: rng.u64(..),
        ..Default::default()
    });
    compare(cpu, samples.collect(), expected_fetch)
}

#[test]
fn ops_agree() {
    [ZEN2, ZEN3, ZEN4].into_iter().for_each(ops);
}

#[test]
fn fetches_agree() {
    assert_eq!(fetches(ZEN2), [].into());
    // Erratum 1238.
    assert_eq!(fetches(ZEN3), ["cache_miss"].into());
    assert_eq!(fetches(ZEN4), [].into());
}
