// SPDX-License-Identifier: MIT OR GPL-2.0

//! Processes and threads, from procfs. Any of them can end at any moment.

use std::collections::HashMap;

use crate::machine::setting;

pub fn all() -> Vec<i32> {
    numbers_in("/proc")
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

pub fn name(tid: i32) -> Option<String> {
    setting(format!("/proc/{tid}/comm"))
}

/// The process that a thread belongs to.
pub fn process_of(tid: i32) -> Option<i32> {
    status(tid, "Tgid:")
}

pub fn children(pid: i32) -> Vec<i32> {
    by_parent().remove(&pid).unwrap_or_default()
}

/// A process and its descendants.
pub fn family(pid: i32) -> Vec<i32> {
    let mut children = by_parent();
    let mut family = vec![pid];
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    family
}

fn by_parent() -> HashMap<i32, Vec<i32>> {
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for pid in all() {
        if let Some(parent) = status(pid, "PPid:") {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

fn status(tid: i32, key: &str) -> Option<i32> {
    let text = setting(format!("/proc/{tid}/status"))?;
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
