// SPDX-License-Identifier: MIT OR GPL-2.0

//! The kernel's symbols, from the trace or from the running kernel.

use super::table::{Symbol, Table};
use ibs_trace::KernelSymbol;
use std::collections::BTreeMap;
use std::fs;

/// The name under which the kernel itself is reported. A module's is like `[ext4]`.
pub(crate) const KERNEL: &str = "[kernel]";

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

/// The symbols of the kernel and of each module.
#[derive(Debug, Default)]
pub(crate) struct Kernel {
    symbols: Table,
    /// Who owns the symbols from each address on.
    owners: BTreeMap<u64, Box<str>>,
}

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

/// The symbols in the text of `/proc/kallsyms`, by address. It has none for a reader who may not
/// know addresses.
pub fn kernel_symbols(kallsyms: &str) -> Vec<KernelSymbol> {
    let mut entries: Vec<_> = (kallsyms.lines().filter_map(Entry::parse))
        .filter(|entry| ibs_core::decode::is_kernel_address(entry.address))
        .collect();
    entries.sort_by_key(|entry| entry.address);

    let named = entries
        .iter()
        .filter(|entry| !END_MARKERS.contains(&entry.name));
    let symbols = named.map(|entry| {
        let next = entries.partition_point(|other| other.address <= entry.address);
        let mut symbol = KernelSymbol::default();
        symbol.start = entry.address;
        symbol.end = entry.end(entries.get(next));
        symbol.name = entry.name.into();
        symbol.module = entry.module.trim_matches(['[', ']']).into();
        symbol
    });
    symbols.collect()
}

impl Kernel {
    pub fn new(mut symbols: Vec<KernelSymbol>) -> Self {
        symbols.sort_by_key(|symbol| symbol.start);
        let runs = symbols.chunk_by(|a, b| a.module == b.module);
        let owners = runs.map(|run| match run[0].module.trim_matches(['[', ']']) {
            "" => (run[0].start, KERNEL.into()),
            module => (run[0].start, format!("[{module}]").into()),
        });
        let owners = owners.collect();
        let symbols = symbols.into_iter().map(|symbol| Symbol {
            start: symbol.start,
            end: symbol.end,
            name: symbol.name.into(),
        });
        let symbols = Table::new(symbols.collect());
        Self { symbols, owners }
    }

    /// Reads `/proc/kallsyms`, if this is still the boot called `boot_id`, or says why not.
    pub fn of_boot(boot_id: Option<&str>) -> Result<Self, String> {
        let recorded = boot_id.ok_or("the trace does not say which boot it is from")?;
        let read = |path| fs::read_to_string(path).map_err(|error| format!("{path}: {error}"));
        if read("/proc/sys/kernel/random/boot_id")?.trim() != recorded.trim() {
            return Err("the trace is from another boot or machine".into());
        }
        let kernel = Self::new(kernel_symbols(&read("/proc/kallsyms")?));
        if kernel.symbols.is_empty() {
            return Err("/proc/kallsyms hides its addresses from this user".into());
        }
        Ok(kernel)
    }

    /// The symbol at `address`, and the module that has it.
    pub fn find(&self, address: u64) -> Option<(&Symbol, &str)> {
        let (_, owner) = self.owners.range(..=address).next_back()?;
        Some((self.symbols.find(address)?, owner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(kallsyms: &str) -> Kernel {
        Kernel::new(kernel_symbols(kallsyms))
    }

    #[test]
    fn symbols_end_with_their_section_or_module() {
        let kernel = parse(
            "ffffffff81000000 T _text\n\
             ffffffff81000000 T startup\n\
             ffffffff81000100 t schedule\n\
             ffffffff81000200 T _etext\n\
             ffffffff81200000 D jiffies\n\
             ffffffffc0000000 t ext4_read\t[ext4]\n\
             ffffffffc0008000 t xfs_read\t[xfs]\n",
        );
        let find = |address| kernel.find(address).map(|(s, owner)| (&*s.name, owner));
        assert_eq!(find(0xffffffff810000ff), Some(("startup", KERNEL)));
        assert_eq!(find(0xffffffff810001ff), Some(("schedule", KERNEL)));
        assert_eq!(find(0xffffffff81000200), None);
        assert_eq!(find(0xffffffffc0000010), Some(("ext4_read", "[ext4]")));
        assert_eq!(find(0xffffffffc0004000), None);
        assert_eq!(find(0xffffffffc0008000), Some(("xfs_read", "[xfs]")));
    }

    #[test]
    fn hidden_addresses_give_no_symbols() {
        let kernel = parse("0000000000000000 T schedule\n0000000000000000 T idle\n");
        assert!(kernel.symbols.is_empty());
    }

    #[test]
    fn another_boot_is_refused() {
        let refusal = Kernel::of_boot(Some("not this one")).unwrap_err();
        assert!(refusal.contains("another boot"), "{refusal}");
        assert!(Kernel::of_boot(None).is_err());
    }
}
