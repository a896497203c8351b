// SPDX-License-Identifier: MIT OR GPL-2.0

//! Processes and threads, from procfs. Any of them can end at any moment, so a lookup that
//! fails gives nothing and is not an error.

use std::collections::HashMap;
use std::path::Path;

/// The text of a small file of procfs or sysfs, without its last newline.
pub fn read_value(path: impl AsRef<Path>) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into())
}

/// Every process.
pub fn pids() -> Vec<i32> {
    numbers_in("/proc")
}

pub(crate) fn threads(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// A thread's name.
pub fn name(tid: i32) -> Option<String> {
    read_value(format!("/proc/{tid}/comm"))
}

/// The process that a thread belongs to.
pub(crate) fn process_of(tid: i32) -> Option<i32> {
    status(tid, "Tgid:")
}

pub(crate) fn children(pid: i32) -> Vec<i32> {
    by_parent().remove(&pid).unwrap_or_default()
}

/// A process and its descendants.
pub(crate) fn process_tree(pid: i32) -> Vec<i32> {
    let mut children = by_parent();
    let mut tree = vec![pid];
    let mut next = 0;
    while let Some(parent) = tree.get(next) {
        tree.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    tree
}

/// The threads of a process and of its descendants, starting with its own.
pub(crate) fn threads_of_tree(pid: i32) -> Vec<i32> {
    process_tree(pid).into_iter().flat_map(threads).collect()
}

fn by_parent() -> HashMap<i32, Vec<i32>> {
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for pid in pids() {
        if let Some(parent) = status(pid, "PPid:") {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

fn status(tid: i32, key: &str) -> Option<i32> {
    let text = read_value(format!("/proc/{tid}/status"))?;
    text.lines()
        .find_map(|line| line.strip_prefix(key))?
        .trim()
        .parse()
        .ok()
}

fn numbers_in(directory: &str) -> Vec<i32> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}
