// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--format toolkit-csv`: the same as the toolkit's where that is right, and right where it is not.

use std::fs;

use ibs_core::abi::{ibs_fetch, ibs_op};
use ibs_trace::RawRecord;

use crate::support::*;
use crate::toolkit_file;

const FORMAT: &str = "--format toolkit-csv";
const BOBCAT: Cpu = (0x14, 0x02, 0xff);
const BULLDOZER: Cpu = (0x15, 0x01, 0xff);
const JAGUAR: Cpu = (0x16, 0x00, 0xff);
const ZEN3_CLIENT: Cpu = (0x19, 0x21, 0x3ff);
const ZEN5: Cpu = (0x1a, 0x02, 0x8_1bff);

/// OpData3 of a load that missed L1 and L2.
const MISSED_LOAD: u64 = 1 | 1 << 7 | 1 << 20;
const TRANSLATED_FETCH: u64 = 1 << 52;

/// The named cells of one record's line, with commas between.
fn cells<R: RawRecord>(cpu: Cpu, record: R, titles: &str) -> String {
    let row = rows(&export(&trace(cpu, &[record]), FORMAT)).remove(0);
    titles
        .split(',')
        .map(|title| &*row[title])
        .collect::<Vec<_>>()
        .join(",")
}

fn op(op_data2: u64, op_data3: u64) -> ibs_op {
    ibs_op {
        op_data2,
        op_data3,
        ..Default::default()
    }
}

fn fetch(fetch_ctl: u64) -> ibs_fetch {
    ibs_fetch {
        fetch_ctl,
        ..Default::default()
    }
}

#[test]
fn the_toolkits_files_give_its_csv_byte_for_byte() {
    for cpu in ["k10", "carrizo", "zen2"] {
        for engine in ["op", "fetch"] {
            let file = toolkit_file(&format!("{cpu}-{engine}.dat"));
            let expected = fs::read(file.with_extension("csv")).unwrap();
            assert!(export(&file, FORMAT) == expected, "{cpu}-{engine}");
        }
    }
}

#[test]
fn the_forks_file_gives_the_same_and_says_what_it_is() {
    let file = fs::read(toolkit_file("zen2-op.dat")).unwrap();
    let (header, records) = file.split_at(file.len() - 120 * 104);
    let records = records
        .chunks(104)
        .flat_map(|record| [record, &[1; 16]].concat());
    let fork = file_of(&[header.to_vec(), records.collect()].concat());
    let expected = fs::read(toolkit_file("zen2-op.csv")).unwrap();

    let (csv, warning) = export_warned(&fork, FORMAT);
    assert!(csv == expected && warning.contains("120-byte"), "{warning}");
    assert!(export(&fork, "--format toolkit-csv --record-size 0x78") == expected);
}

#[test]
fn only_a_return_is_a_return() {
    for (op_data, expected) in [(1 << 37, "0,1"), (1 << 37 | 1 << 34, "1,1")] {
        let record = ibs_op {
            op_data,
            ..op(0, 0)
        };
        assert_eq!(cells(ZEN2, record, "IbsOpReturn,IbsOpBrnRet"), expected);
    }
}

#[test]
fn sources_have_five_bits_from_zen_4() {
    for (cpu, data2, expected) in [
        (ZEN4, 0x01, "local_L3,same_node,M"),
        (ZEN4, 0x22, "other_core_cache,same_node,O"),
        (ZEN4, 0x15, "far_CCX_cache,other_node,M"),
        (ZEN4, 0x06, "persistent_memory,same_node,-"),
        (ZEN4, 0x40, "extension_memory,same_node,-"),
        (ZEN5, 0x54, "peer_agent_memory,other_node,-"),
        (ZEN5, 0x43, "Reserved-11,same_node,-"),
        (ZEN2, 0x43, "DRAM,same_node,-"),
        (ZEN3, 0x02, "other_core_cache,same_node,-"),
    ] {
        assert_eq!(
            cells(cpu, op(data2, MISSED_LOAD), "DataSrc,RmtNode,CacheHitSt"),
            expected
        );
    }
}

#[test]
fn physical_addresses_have_52_bits() {
    let load = ibs_op {
        dc_phys_ad: u64::MAX,
        ..op(0, 1 | 3 << 17)
    };
    let fetch = ibs_fetch {
        fetch_phys_ad: u64::MAX,
        ..fetch(TRANSLATED_FETCH)
    };
    assert_eq!(cells(ZEN4, load, "IbsDcPhysAd"), "0xfffffffffffff");
    assert_eq!(cells(ZEN4, fetch, "IbsFetchPhysAd"), "0xfffffffffffff");
}

#[test]
fn a_withheld_physical_address_is_not_zero() {
    let mut header = header::<ibs_op>(ZEN4);
    header.confined = true;
    let file = trace_with(&header, |writer| {
        writer.write_records(&[op(0, 1 | 3 << 17)]).unwrap()
    });
    assert_eq!(rows(&export(&file, FORMAT))[0]["IbsDcPhysAd"], "-");
}

#[test]
fn wide_accesses_have_their_width() {
    for (code, expected) in [(6, "32"), (7, "64"), (8, "Reserved-8")] {
        assert_eq!(
            cells(ZEN4, op(0, 1 | code << 22), "IbsOpMemWidth"),
            expected
        );
    }
}

#[test]
fn microcode_and_fetch_l2_miss_outlive_family_17h() {
    for cpu in [ZEN3, ZEN4, ZEN5] {
        let microcoded = ibs_op {
            op_data: 1 << 40,
            ..op(0, 0)
        };
        assert_eq!(cells(cpu, microcoded, "IbsOpMicrocode"), "1");
        assert_eq!(cells(cpu, fetch(1 << 58 | 1 << 50), "IbsFetchL2Miss"), "1");
    }
}

#[test]
fn erratum_1293_spoils_prefetches_and_joined_misses() {
    let titles = "DataSrc,RmtNode,IbsL2Miss,IbsOpDcMissOpenMemReqs";
    for (cpu, bit, expected) in [
        (ZEN3, 1 << 16, "-,-,-,-"),
        (ZEN3, 1 << 21, "-,-,-,-"),
        (ZEN3, 0, "DRAM,same_node,1,5"),
        (ZEN3_CLIENT, 1 << 16, "DRAM,same_node,1,5"),
    ] {
        assert_eq!(
            cells(cpu, op(3, MISSED_LOAD | 5 << 26 | bit), titles),
            expected
        );
    }
}

#[test]
fn errata_1197_1238_and_1347_change_fetches() {
    let titles = "IbsFetchLinAd,IbsIcMiss,IbsL1TlbPgSz";
    for (code, size) in (0..).zip(["4 KB", "16 KB", "2 MB", "1 GB"]) {
        let record = fetch(TRANSLATED_FETCH | 1 << 51 | code << 53);
        assert_eq!(cells(ZEN3, record, titles), format!("-,-,{size}"));
    }
    let record = fetch(TRANSLATED_FETCH | 1 << 51 | 2 << 53);
    assert_eq!(cells(ZEN3_CLIENT, record, titles), "0x0,1,1 GB");
}

#[test]
fn erratum_717_clears_a_mab_hit_without_a_miss() {
    assert_eq!(cells(BULLDOZER, op(0, 1 | 1 << 16), "IbsDcMabHit"), "0");
    assert_eq!(
        cells(BULLDOZER, op(0, 1 | 1 << 16 | 1 << 7), "IbsDcMabHit"),
        "1"
    );
    assert_eq!(
        cells((0x15, 0x10, 0xff), op(0, 1 | 1 << 16), "IbsDcMabHit"),
        "1"
    );
}

#[test]
fn families_14h_and_16h_have_no_extra_cells() {
    const WRITE_COMBINING: u64 = 1 << 13;
    for (cpu, data3, expected) in [
        (BOBCAT, 1, "-,1"),
        (JAGUAR, 1, "-,1"),
        (BOBCAT, MISSED_LOAD, "DRAM,1"),
        (BOBCAT, MISSED_LOAD | WRITE_COMBINING, "-,1"),
        (JAGUAR, MISSED_LOAD | WRITE_COMBINING, "DRAM,1"),
    ] {
        assert_eq!(cells(cpu, op(3, data3), "NbIbsReqSrc,IbsLdOp"), expected);
    }
}

#[test]
fn a_trace_of_both_engines_gives_one_and_says_so() {
    let mut both = header::<ibs_fetch>(ZEN4);
    both.streams.extend(header::<ibs_op>(ZEN4).streams);
    let file = trace_with(&both, |writer| {
        writer.write_records(&[fetch(0); 2]).unwrap();
        writer.write_records(&[op(0, 0)]).unwrap();
    });
    let (csv, note) = export_warned(&file, FORMAT);
    assert!(matches!(&rows(&csv)[..], [row] if row.contains_key("IbsOpRip")));
    assert!(
        note.contains("2 fetch samples, add --engine fetch"),
        "{note}"
    );
    assert_eq!(
        rows(&export(&file, "--format toolkit-csv --engine fetch")).len(),
        2
    );
    assert_eq!(rows(&export(&file, "--format csv")).len(), 3);
}
