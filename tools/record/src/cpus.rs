// SPDX-License-Identifier: MIT OR GPL-2.0

//! Lists of CPUs, in the kernel's notation.

use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::str::FromStr;

use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};

/// Above any kernel's `NR_CPUS`. It keeps a mistyped range from filling memory.
const LIMIT: u32 = 1 << 16;

/// A set of CPUs. It is parsed from, and displayed as, a list such as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(pub BTreeSet<u32>);

/// The CPUs of a recording.
pub(crate) struct Cpus {
    /// Those that are sampled from the start.
    pub sampled: CpuList,
    /// Those that get a ring, which may come online later.
    pub with_ring: CpuList,
    /// How many of them the followed tasks can keep busy.
    pub usable: usize,
}

/// Why some text is not a [`CpuList`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseCpuListError {
    /// It names no CPU.
    #[error("expected CPUs such as 0-3,8")]
    Empty,
    /// This part of it makes no sense.
    #[error("'{0}' is neither a CPU nor a range such as 0-3")]
    Invalid(String),
}

impl CpuList {
    /// The CPUs that are online now.
    pub fn online() -> io::Result<Self> {
        Self::read("cpu/online")
    }

    /// The CPUs that are online, or could be brought online.
    pub(crate) fn present() -> io::Result<Self> {
        Self::read("cpu/present")
    }

    /// The same, but for the threads that cannot be brought online while SMT is off. Each CPU costs
    /// perf descriptors and locked memory.
    pub(crate) fn worth_events() -> io::Result<Self> {
        let smt = std::fs::read_to_string("/sys/devices/system/cpu/smt/control");
        match smt.unwrap_or_default().trim() {
            "off" | "forceoff" => Self::online(),
            _ => Self::present(),
        }
    }

    fn read(name: &str) -> io::Result<Self> {
        let text = std::fs::read_to_string(format!("/sys/devices/system/{name}"))?;
        text.parse().map_err(io::Error::other)
    }

    /// Each NUMA node that has CPUs online, with those. A kernel without NUMA has none.
    pub fn of_nodes() -> Vec<(u32, Self)> {
        // Nodes are listed as CPUs are.
        let nodes = Self::read("node/has_cpu").unwrap_or_default();
        let read = |node| Some((node, Self::read(&format!("node/node{node}/cpulist")).ok()?));
        nodes.iter().filter_map(read).collect()
    }

    /// These CPUs, split up by NUMA node.
    pub(crate) fn by_node(&self) -> Vec<Self> {
        let within = |(_, node): (u32, Self)| Self(&node.0 & &self.0);
        let mut groups: Vec<_> = Self::of_nodes().into_iter().map(within).collect();
        groups.retain(|group| !group.0.is_empty());
        // A CPU that is offline is in no node's list.
        let unlisted = groups
            .iter()
            .fold(self.0.clone(), |rest, group| &rest - &group.0);
        match groups.first_mut() {
            Some(first) => first.0.extend(unlisted),
            None => groups.push(Self(unlisted)),
        }
        groups
    }

    /// Those of these CPUs that the calling thread may run on; all of them if that is not known.
    pub(crate) fn allowed_here(&self) -> Self {
        let Ok(allowed) = sched_getaffinity(None) else {
            return self.clone();
        };
        let is_allowed =
            |&cpu: &u32| (cpu as usize) < CpuSet::MAX_CPU && allowed.is_set(cpu as usize);
        Self(self.iter().filter(is_allowed).collect())
    }

    /// Confines the calling thread to those of these CPUs that it may run on, if there are any.
    pub(crate) fn move_here(&self) {
        let mut set = CpuSet::new();
        let cpus = self.allowed_here().0.into_iter().map(|cpu| cpu as usize);
        cpus.filter(|&cpu| cpu < CpuSet::MAX_CPU)
            .for_each(|cpu| set.set(cpu));
        // If this fails, the thread is only further from its memory.
        let _ = sched_setaffinity(None, &set);
    }

    /// The CPUs, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }
}

impl FromStr for CpuList {
    type Err = ParseCpuListError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse::<u32>().ok().filter(|&cpu| cpu < LIMIT);
        let mut cpus = BTreeSet::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => cpus.extend(first..=last),
                _ => return Err(ParseCpuListError::Invalid(part.trim().into())),
            }
        }
        if cpus.is_empty() {
            return Err(ParseCpuListError::Empty);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cpus = self.iter().peekable();
        let mut separator = "";
        while let Some(first) = cpus.next() {
            let mut last = first;
            while let Some(next) = cpus.next_if_eq(&(last + 1)) {
                last = next;
            }
            write!(f, "{separator}{first}")?;
            if last != first {
                write!(f, "-{last}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::CpuList;

    #[test]
    fn lists_are_read_in_any_order_and_written_in_one() {
        for text in ["0-3,8\n", "8, 0 - 3", "3,2,1,0,8,8,", "0-2,1-3,08"] {
            assert_eq!(
                text.parse::<CpuList>().unwrap().to_string(),
                "0-3,8",
                "{text}"
            );
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "",
            ",",
            "3-1",
            "-1",
            "1-",
            "a",
            "0 1",
            "0-4294967295",
            "1.5",
        ] {
            assert!(text.parse::<CpuList>().is_err(), "{text}");
        }
    }
}
