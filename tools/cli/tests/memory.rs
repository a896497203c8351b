// SPDX-License-Identifier: MIT OR GPL-2.0

//! The peak memory of `ibs report`. Linux counts a parent's towards its child's, so this is a
//! process of its own, and a small one.

use std::fs::File;
use std::io;
use std::process::{Command, Stdio};

use ibs_core::abi::ibs_op;
use ibs_trace::{End, Header, Mapping, Writer};
use rustix::thread::{sched_getcpu, sched_setaffinity, CpuSet};

const CODE: u64 = 0x40_0000;

/// Of a report of so many `instructions`, each sampled once, in a binary whose path is so long.
fn peak_mib(instructions: u64, path_bytes: usize) -> i64 {
    let dir = tempfile::tempdir().unwrap();
    let file = File::create(dir.path().join("ibs.data")).unwrap();
    let mut trace = Writer::new(file, &Header::default()).unwrap();
    let mut code = Mapping::default();
    (code.start, code.end, code.executable) = (CODE, CODE + instructions * 4, true);
    code.path = format!("/{}", "p".repeat(path_bytes)).into();
    trace.write_event(code).unwrap();
    for first in (0..instructions).step_by(1000) {
        let loads = (first..first + 1000).map(|index| ibs_op {
            op_rip: CODE + index * 4,
            op_data3: 1 | 1 << 17,
            dc_lin_ad: 1 << 32,
            ..Default::default()
        });
        trace.write_records(&Vec::from_iter(loads)).unwrap();
    }
    trace.write_event(End::default()).unwrap();

    // Each core adds some buffers, and the result should not depend on the host.
    let mut cpus = CpuSet::new();
    cpus.set(sched_getcpu());
    sched_setaffinity(None, &cpus).unwrap();
    let mut report = Command::new(env!("CARGO_BIN_EXE_ibs"));
    report.arg("report").current_dir(&dir).stdout(Stdio::null());
    let pid = report.spawn().map(|child| child.id() as i32).unwrap();
    // SAFETY: The struct is plain data, for which zeros are valid.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed() });
    // SAFETY: Both pointers are valid for writing.
    let waited = unsafe { libc::wait4(pid, &mut status, 0, &mut usage) };
    assert_eq!((waited, status), (pid, 0), "{}", io::Error::last_os_error());
    usage.ru_maxrss / 1024
}

#[test]
fn half_a_million_instructions_take_at_most_250_mib() {
    let mib = peak_mib(500_000, 40);
    assert!(mib <= 250, "{mib} MiB");
}

/// A copy for each instruction would take 160 MB.
#[test]
fn a_path_is_not_kept_for_each_instruction() {
    let mib = peak_mib(40_000, 4000);
    assert!(mib <= 100, "{mib} MiB");
}
