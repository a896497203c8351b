// SPDX-License-Identifier: MIT OR GPL-2.0

//! Processes and threads, from procfs. Any of them can end at any moment, so a lookup
//! that fails gives nothing and is not an error.

use std::path::Path;

use foldhash::{HashMap, HashSet};

/// The text of a small file of procfs or sysfs, without its last newline.
pub fn read_value(path: impl AsRef<Path>) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into())
}

/// Every process.
pub fn pids() -> Vec<i32> {
    ids_in("/proc")
}

/// Whether procfs numbers tasks as this process does. In a pid namespace it may be the host's.
pub(crate) fn is_own() -> bool {
    std::fs::read_link("/proc/self")
        .is_ok_and(|link| link == Path::new(&std::process::id().to_string()))
}

/// The threads of a process. If they cannot be listed, that is its first alone.
pub(crate) fn threads(pid: i32) -> Vec<i32> {
    let threads = ids_in(&format!("/proc/{pid}/task"));
    if threads.is_empty() {
        vec![pid]
    } else {
        threads
    }
}

/// These processes and their descendants, except for this process and its own.
pub(crate) fn with_descendants(roots: &[i32]) -> Vec<i32> {
    let mut children = HashMap::<i32, Vec<i32>>::default();
    for pid in pids()
        .into_iter()
        .filter(|&pid| pid as u32 != std::process::id())
    {
        children
            .entry(id_in_status(pid, "PPid:").unwrap_or(0))
            .or_default()
            .push(pid);
    }
    let (mut all, mut seen, mut next) =
        (roots.to_vec(), HashSet::from_iter(roots.iter().copied()), 0);
    while let Some(parent) = all.get(next) {
        let more = children.remove(parent).unwrap_or_default();
        all.extend(more.into_iter().filter(|&child| seen.insert(child)));
        next += 1;
    }
    all
}

fn ids_in(folder: &str) -> Vec<i32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// A thread's name.
pub fn name(tid: i32) -> Option<String> {
    read_value(format!("/proc/{tid}/comm"))
}

/// Whether a thread is one of the kernel's own.
pub(crate) fn is_kernel_thread(tid: i32) -> bool {
    let stat = read_value(format!("/proc/{tid}/stat")).unwrap_or_default();
    // The name, in brackets, can hold anything. The flags are the seventh field after it.
    let flags = (stat.rsplit_once(") ")).and_then(|(_, rest)| rest.split(' ').nth(6)?.parse().ok());
    flags.is_some_and(|flags: i64| flags & i64::from(libc::PF_KTHREAD) != 0)
}

/// The process that a thread belongs to.
pub(crate) fn process_of(tid: i32) -> Option<i32> {
    id_in_status(tid, "Tgid:")
}

fn id_in_status(tid: i32, label: &str) -> Option<i32> {
    let status = read_value(format!("/proc/{tid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(label))?;
    value.trim().parse().ok()
}
