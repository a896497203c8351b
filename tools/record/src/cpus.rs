// SPDX-License-Identifier: MIT OR GPL-2.0

//! Lists of CPUs, in the kernel's notation.

use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::str::FromStr;

/// Above any kernel's `NR_CPUS`. It keeps a mistyped range from filling memory.
const LIMIT: u32 = 1 << 16;

/// A set of CPUs. It is parsed from, and displayed as, a list such as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(pub BTreeSet<u32>);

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
        let text = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
        text.parse().map_err(io::Error::other)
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
