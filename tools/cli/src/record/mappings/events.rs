// SPDX-License-Identifier: MIT OR GPL-2.0

//! The trace's events about processes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use ibs_trace::{Exec, Mapping, Name, Unmap};

use crate::os::maps::Region;

/// `region` holds from `tsc` on.
pub fn mapping(pid: i32, tsc: u64, region: &Region, build_id: Vec<u8>) -> Mapping {
    let mut mapping = Mapping::default();
    (mapping.pid, mapping.tsc) = (pid, tsc);
    (mapping.start, mapping.end) = (region.start, region.end);
    mapping.executable = region.executable;
    mapping.writable = region.writable;
    mapping.shared = region.shared;
    mapping.path = region.path.clone();
    if !region.is_file() {
        return mapping;
    }
    mapping.offset = region.offset;
    if build_id.is_empty() {
        if let Ok(file) = region.path.metadata() {
            mapping.file_size = file.size();
            mapping.modified_ns = file
                .mtime()
                .saturating_mul(1_000_000_000)
                .saturating_add(file.mtime_nsec());
        }
    } else if let Some(path) = region
        .path
        .as_os_str()
        .as_bytes()
        .strip_suffix(b" (deleted)")
    {
        // The build id will tell whether what is there by then is the same.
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
