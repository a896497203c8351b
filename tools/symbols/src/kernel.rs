// SPDX-License-Identifier: MIT OR GPL-2.0

//! The kernel's symbols, from the trace or from the running kernel.

use crate::bytes::Bytes;
use crate::location::KERNEL;
use crate::search::{hex, Store};
use crate::table::{Symbol, Table};
use ibs_trace::{parse_kallsyms, KernelSymbol};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

/// The key under which an archive has the text of `/proc/kallsyms`, if its trace had no symbols.
pub(crate) const KALLSYMS_KEY: &str = "kernel/kallsyms";

/// The symbols of the kernel and of each module.
#[derive(Debug, Default)]
pub(crate) struct Kernel {
    symbols: Table,
    /// The module, or the kernel itself, that has the symbols from each address on.
    owners: BTreeMap<u64, Box<str>>,
    /// The build id of each of those modules.
    pub build_ids: BTreeMap<Box<str>, Vec<u8>>,
    /// The text that they were read from, if they are not the trace's own.
    pub kallsyms: Option<Bytes>,
}

impl Kernel {
    pub fn new(mut symbols: Vec<KernelSymbol>) -> Self {
        symbols.sort_by_key(|symbol| symbol.start);
        let runs = symbols.chunk_by(|a, b| a.module == b.module);
        let (mut owners, mut build_ids) = (BTreeMap::new(), BTreeMap::new());
        for first in runs.map(|run| &run[0]) {
            let owner = Box::<str>::from(object_name(&first.module));
            build_ids.insert(owner.clone(), first.build_id.clone());
            owners.insert(first.start, owner);
        }
        let symbols = symbols.into_iter().map(|symbol| Symbol {
            start: symbol.start,
            end: symbol.end,
            name: symbol.name.into(),
        });
        Self {
            symbols: Table::new(symbols.collect()),
            owners,
            build_ids,
            kallsyms: None,
        }
    }

    /// For a trace without symbols: those of the `recorded` kernel, or why there are none.
    ///
    /// Modules and BPF programs are left out, since others may have been at their addresses.
    pub fn of_trace(
        recorded: Option<&ibs_trace::Kernel>,
        stored: &dyn Store,
    ) -> Result<Self, String> {
        let recorded = recorded.ok_or("the trace does not say which boot it is from")?;
        let kallsyms = (stored.get(KALLSYMS_KEY)).map_or_else(|| read_kallsyms(recorded), Ok)?;
        let mut symbols = parse_kallsyms(&String::from_utf8_lossy(&kallsyms));
        symbols.retain(|symbol| symbol.module.is_empty());
        let text = symbols.iter().find(|symbol| symbol.name == "_stext");
        let text = text.ok_or("/proc/kallsyms hides its addresses from this user")?;
        // Each boot loads the kernel at another address.
        let shift = match recorded.text_start {
            0 => 0,
            start => start.wrapping_sub(text.start),
        };
        for symbol in &mut symbols {
            symbol.start = symbol.start.wrapping_add(shift);
            symbol.end = symbol.end.wrapping_add(shift);
        }
        Ok(Self {
            kallsyms: Some(kallsyms),
            ..Self::new(symbols)
        })
    }

    /// The symbol at `address`, and the module that has it.
    pub fn find(&self, address: u64) -> Option<(&Symbol, &str)> {
        let (_, owner) = self.owners.range(..=address).next_back()?;
        Some((self.symbols.find(address)?, owner))
    }
}

/// What a report calls `module`. An empty one is the kernel proper.
pub(crate) fn object_name(module: &str) -> String {
    match module.trim_matches(['[', ']']) {
        "" => KERNEL.into(),
        module => format!("[{module}]"),
    }
}

/// The running kernel's, if that is the `recorded` one, or else the copy that `perf record` kept.
fn read_kallsyms(recorded: &ibs_trace::Kernel) -> Result<Bytes, String> {
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let is_same_boot = !boot_id.is_empty() && boot_id.trim() == recorded.boot_id.trim();
    let id = &recorded.build_id[..];
    let can_be_moved = !id.is_empty() && recorded.text_start != 0;
    let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
    let bytes = if is_same_boot || can_be_moved && notes.windows(id.len()).any(|at| at == id) {
        fs::read("/proc/kallsyms").map_err(|error| format!("/proc/kallsyms: {error}"))
    } else {
        let home = env::var_os("HOME")
            .filter(|_| can_be_moved)
            .map(PathBuf::from);
        let name = format!(".debug/[kernel.kallsyms]/{}/kallsyms", hex(id));
        let copy = home.and_then(|home| fs::read(home.join(name)).ok());
        copy.ok_or("the trace is from another boot or machine".into())
    };
    bytes.map(Bytes::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored::StoredFiles;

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
        let (mut recorded, stored) = (ibs_trace::Kernel::default(), StoredFiles::default());
        recorded.boot_id = "not this one".into();
        let refusal = Kernel::of_trace(Some(&recorded), &stored).unwrap_err();
        assert!(refusal.contains("another boot"), "{refusal}");
        assert!(Kernel::of_trace(None, &stored).is_err());
    }

    #[test]
    fn symbols_read_later_are_moved_and_have_no_modules() {
        let kallsyms = "ffffffff81000000 T _stext\nffffffff81000100 t schedule\n\
                        ffffffff81000200 T _etext\nffffffffc0000000 t read\t[ext4]\n";
        let parts = ibs_trace::StoredFile::parts(KALLSYMS_KEY, kallsyms.as_bytes());
        let mut recorded = ibs_trace::Kernel::default();
        recorded.text_start = 0xffffffff82000000;
        let kernel = Kernel::of_trace(Some(&recorded), &StoredFiles::new(parts.collect())).unwrap();
        let name = |address| kernel.find(address).map(|(symbol, _)| &*symbol.name);
        assert_eq!(name(0xffffffff82000100), Some("schedule"));
        for address in [0xffffffff81000100, 0xffffffffc0000000, 0xffffffffc1000000] {
            assert_eq!(name(address), None);
        }
    }
}
