// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads the text of `/proc/kallsyms`.

use crate::KernelSymbol;

/// Symbols that end a section, and name nothing.
const END_MARKERS: [&str; 7] = [
    "_etext",
    "_einittext",
    "_edata",
    "_end",
    "__end_rodata",
    "__init_end",
    "__bss_stop",
];

/// kallsyms gives no sizes, so a symbol ends at the next. A longer gap than this is a hole.
const LONGEST_FUNCTION: u64 = 1 << 18;
const LONGEST_VARIABLE: u64 = 1 << 24;

struct Entry<'a> {
    address: u64,
    is_code: bool,
    name: &'a str,
    module: &'a str,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        Some(Self {
            address: u64::from_str_radix(words.next()?, 16).ok()?,
            is_code: matches!(words.next()?, "t" | "T" | "w" | "W"),
            name: words.next()?,
            module: words.next().unwrap_or_default(),
        })
    }

    fn end(&self, next: Option<&Self>) -> u64 {
        let longest = match self.is_code {
            true => LONGEST_FUNCTION,
            false => LONGEST_VARIABLE,
        };
        let end_of_page = (self.address | 0xfff).saturating_add(1);
        match next {
            Some(next) if next.module == self.module && next.address - self.address <= longest => {
                next.address
            }
            Some(next) => end_of_page.min(next.address),
            None => end_of_page,
        }
    }
}

/// The symbols in the text of `/proc/kallsyms`, in order of address.
///
/// The result is empty if the kernel has hidden the addresses from whoever read the file.
pub fn parse_kallsyms(kallsyms: &str) -> Vec<KernelSymbol> {
    let mut entries: Vec<_> = (kallsyms.lines().filter_map(Entry::parse))
        .filter(|entry| ibs_core::decode::is_kernel_address(entry.address))
        .collect();
    entries.sort_by_key(|entry| entry.address);

    let named = entries
        .iter()
        .filter(|entry| !END_MARKERS.contains(&entry.name));
    let symbols = named.map(|entry| {
        let next = entries.partition_point(|other| other.address <= entry.address);
        KernelSymbol {
            start: entry.address,
            end: entry.end(entries.get(next)),
            name: entry.name.into(),
            module: entry.module.trim_matches(['[', ']']).into(),
        }
    });
    symbols.collect()
}
