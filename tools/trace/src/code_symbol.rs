// SPDX-License-Identifier: MIT OR GPL-2.0

//! A function that is at its address only for a time.

use serde::{Deserialize, Serialize};

/// A function of a [`crate::CodeSymbols`] event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CodeSymbol {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// Its name, not demangled. If this is empty, the range has no known code from then on.
    pub name: String,
    /// Its kernel module, or `bpf`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module: String,
    /// That module's GNU build id, if it is known.
    #[serde(with = "crate::text::hex", skip_serializing_if = "Vec::is_empty")]
    pub build_id: Vec<u8>,
    /// It came at some time from this one to `tsc`.
    pub earliest_tsc: u64,
    /// It was there by this time.
    pub tsc: u64,
    /// Its source files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// Its source lines, in order of address. Each reaches to the next.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<CodeLine>,
}

/// An offset from a function's start, an index into its files, and the line there.
pub type CodeLine = (u32, u32, u32);

impl CodeSymbol {
    /// A function that came exactly at `tsc`.
    pub fn new(start: u64, size: u64, name: String, tsc: u64) -> Self {
        Self {
            start,
            end: start.saturating_add(size),
            name,
            earliest_tsc: tsc,
            tsc,
            ..Self::default()
        }
    }

    /// What says that this function is gone from `tsc` on.
    pub fn removal(&self, tsc: u64) -> Self {
        let size = self.end.saturating_sub(self.start);
        Self::new(self.start, size, String::new(), tsc)
    }

    /// Sets its lines from the address, file and line of each. Those outside it are left out.
    pub fn set_lines<'a>(&mut self, lines: impl IntoIterator<Item = (u64, &'a str, u32)>) {
        let mut indices = std::collections::BTreeMap::new();
        (self.files, self.lines) = (Vec::new(), Vec::new());
        for (address, file, line) in lines {
            let is_inside = (self.start..self.end).contains(&address);
            if let (true, Ok(offset)) = (is_inside, address.wrapping_sub(self.start).try_into()) {
                let index = *indices.entry(file).or_insert_with(|| {
                    self.files.push(file.into());
                    self.files.len() as u32 - 1
                });
                self.lines.push((offset, index, line));
            }
        }
        self.lines.sort_by_key(|&(offset, ..)| offset);
    }

    /// The source file and line of `address`.
    pub fn line(&self, address: u64) -> Option<(&str, u32)> {
        let offset = address.checked_sub(self.start)?;
        let after = (self.lines).partition_point(|line| u64::from(line.0) <= offset);
        let &(_, file, line) = self.lines[..after].last().filter(|line| line.2 != 0)?;
        Some((self.files.get(file as usize)?, line))
    }
}
