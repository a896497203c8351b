// SPDX-License-Identifier: MIT OR GPL-2.0

//! Named address ranges.

use crate::demangle::demangle;
use std::cmp::Reverse;

/// A function or a variable.
#[derive(Debug)]
pub(crate) struct Symbol {
    pub start: u64,
    pub end: u64,
    /// As the linker spells it.
    pub name: Box<str>,
}

impl Symbol {
    pub fn demangled(&self) -> String {
        match self.name.strip_suffix("@plt") {
            Some(target) => demangle(target) + "@plt",
            None => demangle(&self.name),
        }
    }
}

/// Symbols in order of address.
#[derive(Debug, Default)]
pub(crate) struct Table(Vec<Symbol>);

impl Table {
    /// Of several names for one address, keeps the widest, and then the least decorated.
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        fn rank(symbol: &Symbol) -> impl Ord + '_ {
            let underscores = symbol.name.bytes().take_while(|&c| c == b'_').count();
            let plainness = (underscores, symbol.name.len(), &symbol.name);
            (symbol.start, Reverse(symbol.end), plainness)
        }
        symbols.retain(|symbol| symbol.start < symbol.end);
        symbols.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)));
        // This also drops a symbol that lies within another, which would hide the other's tail.
        symbols.dedup_by(|later, kept| later.end <= kept.end);
        Self(symbols)
    }

    /// The symbol that covers `address`. An address between two symbols has none.
    pub fn find(&self, address: u64) -> Option<&Symbol> {
        let after = self.0.partition_point(|symbol| symbol.start <= address);
        self.0[..after].last().filter(|symbol| address < symbol.end)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|symbol| &*symbol.name)
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbol(start: u64, end: u64, name: &str) -> Symbol {
        let name = name.into();
        Symbol { start, end, name }
    }

    #[test]
    fn an_address_has_the_symbol_that_covers_it_or_none() {
        let table = Table::new(vec![
            symbol(0x40, 0x50, "second"),
            symbol(0x10, 0x30, "__libc_malloc"),
            symbol(0x10, 0x30, "malloc"),
            symbol(0x18, 0x20, "label"),
        ]);
        let name = |address| table.find(address).map(|symbol| &*symbol.name);
        assert_eq!(name(0xf), None);
        assert_eq!(name(0x10), Some("malloc"));
        assert_eq!(name(0x2f), Some("malloc"));
        assert_eq!(name(0x30), None);
        assert_eq!(name(0x40), Some("second"));
        assert_eq!(name(0x50), None);
    }

    #[test]
    fn rust_and_cpp_names_are_demangled() {
        for (mangled, plain) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_4demo5chase", "demo::chase"),
            ("_ZN4grid4Cell4stepEi", "grid::Cell::step(int)"),
            ("_Z4stepv@plt", "step()@plt"),
            ("f", "f"),
        ] {
            assert_eq!(symbol(0, 1, mangled).demangled(), plain);
        }
    }
}
