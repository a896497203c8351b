// SPDX-License-Identifier: MIT OR GPL-2.0

//! A file's DWARF sections, which are unpacked once for both lines and types.

use crate::bytes::Bytes;
use crate::elf::Elf;
use crate::search::Search;
use foldhash::HashMap;
use gimli::{Abbreviations, DebugAbbrevOffset, EndianReader, LittleEndian, Section, SectionId};
use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::Entry;
use std::collections::BTreeSet;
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
    /// Parsed, they can take more memory than all the sections.
    abbreviations: OnceCell<Vec<(DebugAbbrevOffset, Arc<Abbreviations>)>>,
}

impl Sections {
    pub fn new(elf: &Arc<Elf>, search: &Search) -> Self {
        let of = |elf, supplement| Self {
            elf,
            supplement,
            unpacked: RefCell::default(),
            abbreviations: OnceCell::new(),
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
        for (offset, table) in self.abbreviations.get_or_init(|| abbreviations(&dwarf)) {
            (dwarf.abbreviations_cache).set::<Reader>(*offset, table.clone());
        }
        if let Some(supplement) = &self.supplement {
            dwarf.set_sup(supplement.load(unused)?);
        }
        Ok(dwarf)
    }
}

/// The tables that the units use. Those with the same bytes, as small units have them, are one.
fn abbreviations(dwarf: &gimli::Dwarf<Reader>) -> Vec<(DebugAbbrevOffset, Arc<Abbreviations>)> {
    let (section, mut units) = (dwarf.debug_abbrev.reader(), dwarf.units());
    let starts = std::iter::from_fn(|| Some(units.next().ok()??.debug_abbrev_offset().0));
    let starts = BTreeSet::from_iter(starts);
    let ends = starts.iter().copied().skip(1).chain([section.len()]);
    let mut by_bytes = HashMap::<_, Arc<Abbreviations>>::default();
    let tables = starts.iter().zip(ends).map(|(&start, end)| {
        let offset = DebugAbbrevOffset(start);
        let table = by_bytes.entry(section.get(start..end)).or_insert_with(|| {
            // One that cannot be read counts as empty, so the readers of its units fail at once.
            let table = dwarf.debug_abbrev.abbreviations(offset).unwrap_or_default();
            // A copy has no spare capacity, which is a third of the original's memory.
            table.clone().into()
        });
        (offset, table.clone())
    });
    tables.collect()
}
