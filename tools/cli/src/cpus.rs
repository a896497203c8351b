// SPDX-License-Identifier: MIT OR GPL-2.0

//! Lists of CPUs, in the kernel's notation.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{anyhow, Context, Result};

/// Above any kernel's `NR_CPUS`. It keeps a mistyped range from filling memory.
const LIMIT: u32 = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(pub BTreeSet<u32>);

impl CpuList {
    pub fn online() -> Result<Self> {
        const PATH: &str = "/sys/devices/system/cpu/online";
        let text = std::fs::read_to_string(PATH).with_context(|| format!("cannot read {PATH}"))?;
        Self::parse(&text).map_err(|why| anyhow!("{PATH}: {why}"))
    }

    /// Parses `0-3,8`; for clap's `value_parser`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<u32>().ok().filter(|&cpu| cpu < LIMIT);
        let mut cpus = BTreeSet::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => cpus.extend(first..=last),
                _ => {
                    return Err(format!(
                        "'{}' is neither a CPU nor a range such as 0-3",
                        part.trim()
                    ))
                }
            }
        }
        if cpus.is_empty() {
            return Err("expected CPUs such as 0-3,8".into());
        }
        Ok(Self(cpus))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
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
            assert_eq!(CpuList::parse(text).unwrap().to_string(), "0-3,8", "{text}");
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
            assert!(CpuList::parse(text).is_err(), "{text}");
        }
    }
}
