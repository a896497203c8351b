// SPDX-License-Identifier: MIT OR GPL-2.0

//! A file's DWARF sections, which are unpacked once for both lines and types.

use crate::bytes::Bytes;
use crate::elf::Elf;
use crate::search::Search;
use foldhash::HashMap;
use gimli::{Abbreviations, EndianReader, LittleEndian, SectionId};
use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::sync::Arc;

pub(crate) type Reader = EndianReader<LittleEndian, Bytes>;

/// A section that the file lacks is empty.
pub(super) fn section(elf: &Elf, name: Option<&str>) -> gimli::Result<Reader> {
    let data = name.and_then(|name| Some(elf.section(name)?.data));
    Ok(Reader::new(data.unwrap_or_default(), LittleEndian))
}

pub(crate) struct Sections {
    pub elf: Arc<Elf>,
    /// Those of the file that `dwz` moved common parts to.
    supplement: Option<Box<Sections>>,
    unpacked: RefCell<HashMap<SectionId, Reader>>,
    /// By their offset. Parsed, they can take more memory than all the sections.
    abbreviations: RefCell<HashMap<usize, Arc<Abbreviations>>>,
}

impl Sections {
    pub fn new(elf: &Arc<Elf>, search: &Search) -> Self {
        let of = |elf, supplement| Self {
            elf,
            supplement,
            unpacked: RefCell::default(),
            abbreviations: RefCell::default(),
        };
        let supplement = search.supplement(elf);
        of(elf.clone(), supplement.map(|s| of(s.into(), None).into()))
    }

    /// All but the `unused` ones.
    pub fn load(&self, unused: &[SectionId]) -> gimli::Result<gimli::Dwarf<Reader>> {
        let mut unpacked = self.unpacked.borrow_mut();
        let mut dwarf = gimli::Dwarf::load(|id| match unpacked.entry(id) {
            _ if unused.contains(&id) => section(&self.elf, None),
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => Ok(new.insert(section(&self.elf, Some(id.name()))?).clone()),
        })?;
        self.share_abbreviations(&mut dwarf);
        if let Some(supplement) = &self.supplement {
            dwarf.set_sup(supplement.load(unused)?);
        }
        Ok(dwarf)
    }

    /// A table that cannot be read counts as empty, so the readers of its units fail at once.
    fn share_abbreviations(&self, dwarf: &mut gimli::Dwarf<Reader>) {
        let (mut tables, mut units) = (self.abbreviations.borrow_mut(), dwarf.units());
        while let Ok(Some(unit)) = units.next() {
            let offset = unit.debug_abbrev_offset();
            let table = tables.entry(offset.0).or_insert_with(|| {
                let table = dwarf.debug_abbrev.abbreviations(offset).unwrap_or_default();
                // A copy has no spare capacity, which is a third of the original's memory.
                table.clone().into()
            });
            (dwarf.abbreviations_cache).set::<Reader>(offset, table.clone());
        }
    }
}
