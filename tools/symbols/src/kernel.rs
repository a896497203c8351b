// SPDX-License-Identifier: MIT OR GPL-2.0

//! The kernel's symbols, from the trace or from the running kernel.

use crate::location::KERNEL;
use crate::table::{Symbol, Table};
use ibs_trace::{parse_kallsyms, KernelSymbol};
use std::collections::BTreeMap;
use std::fs;

/// The symbols of the kernel and of each module.
#[derive(Debug, Default)]
pub(crate) struct Kernel {
    symbols: Table,
    /// The module, or the kernel itself, that has the symbols from each address on.
    owners: BTreeMap<u64, Box<str>>,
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
        let kernel = Self::new(parse_kallsyms(&read("/proc/kallsyms")?));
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
        Kernel::new(parse_kallsyms(kallsyms))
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
