// SPDX-License-Identifier: MIT OR GPL-2.0

//! Functions and variables from ELF symbol tables.

use crate::eh_frame::Fdes;
use crate::elf::{has_flag, Elf};
use crate::plt;
use crate::table::Symbol;
use crate::text::{cut_at, MAX_SYMBOL_BYTES};
use object::elf::{SHF_EXECINSTR, STT_GNU_IFUNC};
use object::{Object, ObjectSection, ObjectSymbol, SymbolFlags, SymbolKind};

/// A symbol in code that has no size, as is usual in hand-written assembly.
struct Label {
    /// It reaches to the end of its section.
    symbol: Symbol,
    /// It is global or has a type, and so is no mere target of a jump.
    is_function: bool,
}

/// The symbols of a binary and of the files that go with it.
#[derive(Default)]
pub(crate) struct Symtab {
    sized: Vec<Symbol>,
    labels: Vec<Label>,
    /// The indirect functions, each at the address of its resolver or, as lld can have it, its stub.
    pub ifuncs: Vec<Symbol>,
    /// There is more than the exported symbols.
    pub has_locals: bool,
}

impl Symtab {
    pub fn add(&mut self, elf: &Elf) {
        let Some(file) = elf.parse() else { return };
        self.has_locals |= elf.has_symtab;
        for entry in file.symbols().chain(file.dynamic_symbols()) {
            self.add_entry(&file, &entry);
        }
    }

    fn add_entry(&mut self, file: &object::File, entry: &object::Symbol) -> Option<()> {
        // A thread-local symbol's value is no address. Assembly often leaves the kind unknown.
        let kinds = [SymbolKind::Text, SymbolKind::Data, SymbolKind::Unknown];
        kinds.contains(&entry.kind()).then_some(())?;
        let section = file.section_by_index(entry.section_index()?).ok()?;
        // A symbol table may append a version, as in `stdout@GLIBC_2.2.5`.
        let name = entry.name_bytes().ok()?.split(|&c| c == b'@').next()?;
        let name = cut_at(
            Some(name).filter(|name| !name.is_empty())?,
            MAX_SYMBOL_BYTES,
        );
        let start = entry.address();
        let symbol = |end| Symbol {
            start,
            end,
            name: name.as_str().into(),
        };
        let in_plt = section
            .name()
            .is_ok_and(|name| plt::SECTIONS.contains(&name));
        let is_ifunc = matches!(entry.flags(), SymbolFlags::Elf { st_info, .. } if st_info & 0xf == STT_GNU_IFUNC);
        if is_ifunc || in_plt && entry.kind() == SymbolKind::Text {
            self.ifuncs.push(symbol(start.checked_add(1)?));
        }
        (!in_plt).then_some(())?;
        if entry.size() != 0 {
            self.sized.push(symbol(start.checked_add(entry.size())?));
        } else if has_flag(&section, SHF_EXECINSTR) && section.address() <= start {
            // In data, a symbol without a size is mostly the linker's, such as `__bss_start`.
            self.labels.push(Label {
                symbol: symbol(section.address().checked_add(section.size())?),
                is_function: entry.is_global() || entry.kind() == SymbolKind::Text,
            });
        }
        Some(())
    }

    /// All symbols. One that has no size reaches to the next symbol or function.
    pub fn into_symbols(mut self, fdes: &Fdes) -> Vec<Symbol> {
        self.sized.sort_unstable_by_key(|symbol| symbol.start);
        self.drop_inner_labels(fdes);
        let starts = |label: &Label| label.symbol.start;
        let mut starts: Vec<_> = self.labels.iter().map(starts).collect();
        starts.extend(self.sized.iter().map(|symbol| symbol.start));
        starts.sort_unstable();

        for Label { mut symbol, .. } in self.labels {
            let next = starts.get(starts.partition_point(|&start| start <= symbol.start));
            let fde_end = fdes.find(symbol.start).map(|fde| fde.end);
            // Without local symbols, only an FDE shows that the code beyond is the same function.
            if self.has_locals || fde_end.is_some() {
                let ends = [next.copied(), fde_end, fdes.next_start(symbol.start)];
                symbol.end = ends.into_iter().flatten().fold(symbol.end, u64::min);
                self.sized.push(symbol);
            }
        }
        self.sized
    }

    /// Drops the labels that are known to lie within a function.
    fn drop_inner_labels(&mut self, fdes: &Fdes) {
        let sized = &self.sized;
        self.labels.retain(|Label { symbol, .. }| {
            let before = &sized[..sized.partition_point(|other| other.start <= symbol.start)];
            before.last().is_none_or(|other| other.end <= symbol.start)
        });
        (self.labels).sort_by_key(|label| (label.symbol.start, !label.is_function));
        self.labels.dedup_by(|label, previous| {
            let (inner, outer) = (&label.symbol, &previous.symbol);
            // NASM calls a local label `function.label`.
            let suffix = inner.name.strip_prefix(&*outer.name);
            let is_inner = suffix.is_some_and(|suffix| suffix.starts_with('.'))
                || inner.start == outer.start && previous.is_function
                || (fdes.find(inner.start)).is_some_and(|fde| fde.contains(&outer.start));
            is_inner && !label.is_function
        });
    }
}
