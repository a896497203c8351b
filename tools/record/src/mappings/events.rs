// SPDX-License-Identifier: MIT OR GPL-2.0

//! The trace's events about processes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use ibs_trace::{Exec, Mapping, Name, Unmap};

use crate::os::maps::Vma;

/// The event which says that `vma` is mapped from `tsc` on.
pub fn mapping(pid: i32, tsc: u64, vma: &Vma, build_id: Vec<u8>) -> Mapping {
    let mut mapping = Mapping::default();
    (mapping.pid, mapping.tsc) = (pid, tsc);
    (mapping.start, mapping.end) = (vma.start, vma.end);
    mapping.executable = vma.executable;
    mapping.writable = vma.writable;
    mapping.shared = vma.shared;
    mapping.path = vma.path.clone();
    if !vma.is_file() {
        return mapping;
    }
    mapping.offset = vma.offset;
    if build_id.is_empty() {
        if let Ok(file) = vma.path.metadata() {
            mapping.file_size = file.size();
            mapping.modified_ns = file
                .mtime()
                .saturating_mul(1_000_000_000)
                .saturating_add(file.mtime_nsec());
        }
    } else if let Some(path) = vma.path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        // The file may be put back before the report, which checks its build id anyway.
        mapping.path = OsStr::from_bytes(path).into();
    }
    mapping.build_id = build_id;
    mapping
}

pub fn unmap(pid: i32, tsc: u64, start: u64, end: u64) -> Unmap {
    let mut unmap = Unmap::default();
    (unmap.pid, unmap.tsc, unmap.start, unmap.end) = (pid, tsc, start, end);
    unmap
}

pub fn exec(pid: i32, tsc: u64) -> Exec {
    let mut exec = Exec::default();
    (exec.pid, exec.tsc) = (pid, tsc);
    exec
}

pub fn name(pid: i32, tid: i32, tsc: u64, text: String) -> Name {
    let mut name = Name::default();
    (name.pid, name.tid, name.tsc, name.name) = (pid, tid, tsc, text);
    name
}
