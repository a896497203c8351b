// SPDX-License-Identifier: MIT OR GPL-2.0

//! What perf shows for the data sources that the emulated machine seldom gives.

use std::path::Path;
use std::process::Command;

use ibs_core::abi::ibs_op;
use ibs_core::registers::{OpData2, OpData3};

use crate::support::*;

/// The output of a perf that has nothing to warn of.
pub fn perf(arguments: &str, file: &Path) -> String {
    let mut perf = Command::new("perf");
    perf.args(arguments.split(' ')).arg("-i").arg(file);
    let output = perf.env("PERF_CONFIG", "/dev/null").output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{errors}");
    String::from_utf8_lossy(&output.stdout).into()
}

/// A load of one line that leaves the core, and gets the hardware's `code` for its source.
fn load(code: u8, is_remote: bool) -> ibs_op {
    let source = OpData2::new()
        .with_data_src_lo(code & 7)
        .with_data_src_hi(code >> 3);
    let access = OpData3::new().with_ld_op(true).with_lin_addr_valid(true);
    ibs_op {
        op_rip: 0x401000,
        op_data2: source.with_rmt_node(is_remote).into(),
        op_data3: access
            .with_dc_miss(true)
            .with_l2_miss(true)
            .with_dc_miss_lat(300)
            .into(),
        dc_lin_ad: 0x7f00_0000_1040,
        ..Default::default()
    }
}

#[test]
fn perf_names_each_level() {
    let levels = [
        (load(1, false), "L3"),
        (load(2, false), "same node Any cache"),
        (load(3, false), "Local RAM"),
        (load(3, true), "same socket RAM"),
        (load(5, false), "same socket Any cache"),
        (load(6, false), "PMEM"),
        (load(7, false), "I/O"),
        (load(8, false), "CXL"),
    ];
    let file = file_of(&export(
        &trace(ZEN4, &levels.map(|(op, _)| op)),
        "--format perf",
    ));
    let lines = perf("script -F data_src", &file);
    assert_eq!(lines.lines().count(), levels.len());
    for (line, (_, level)) in lines.lines().zip(levels) {
        assert!(line.contains(&format!("{level} ")), "no {level} in {line}");
    }
}

#[test]
fn perf_c2c_finds_a_line_on_zen_3_by_its_peer_hits() {
    let file = file_of(&export(&trace(ZEN3, &[load(2, false); 9]), "--format perf"));
    let report = perf("c2c report --stdio --no-source --display peer", &file);
    let is_top = |line: &str| line.split_whitespace().take(2).eq(["0", "0x7f0000001040"]);
    assert!(report.lines().any(is_top), "{report}");
}
