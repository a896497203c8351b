// SPDX-License-Identifier: MIT OR GPL-2.0

//! The entries of a binary's DWARF, wherever its units are stored.

use crate::dwarf::Reader;
use crate::text::cut;
use addr2line::SplitDwarfLoad;
use foldhash::HashMap;
use gimli::{
    constants as dw, AttributeValue, DebugInfoOffset, DebuggingInformationEntry, DwAt, DwLang,
    DwTag, Dwarf, UnitOffset, UnitRef, UnitType,
};
use std::ops::Range;
use std::sync::Arc;

/// How many abstract origins and specifications an attribute is looked for in.
const MAX_ORIGINS: usize = 8;

/// Identifies a debugging information entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Die {
    pub unit: u32,
    pub offset: u32,
}

struct Unit {
    /// The index of its file.
    file: usize,
    unit: gimli::Unit<Reader>,
}

#[derive(Default)]
pub(super) struct Units {
    /// The main file, then that of `dwz` if there is one, then split units.
    files: Vec<Arc<Dwarf<Reader>>>,
    units: Vec<Unit>,
    /// The units in `.debug_info`, in order of their file and offset.
    starts: Vec<((usize, usize), u32)>,
    signatures: HashMap<u64, Die>,
}

impl Units {
    /// `split` finds the file of a skeleton unit. A unit that cannot be read is left out.
    pub fn new(
        main: Dwarf<Reader>,
        split: impl Fn(&SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>>,
    ) -> Self {
        let (mut units, main) = (Self::default(), Arc::new(main));
        units.add(main.clone());
        let skeletons = units.units.len();
        main.sup.iter().for_each(|sup| units.add(sup.clone()));
        for skeleton in 0..skeletons {
            let load = split_load(&main, &units.units[skeleton].unit);
            let Some(file) = load.and_then(|load| split(&load)) else {
                continue;
            };
            let first = units.units.len();
            units.add(file.into());
            let (old, new) = units.units.split_at_mut(first);
            for Unit { unit, .. } in new {
                unit.copy_relocated_attributes(&old[skeleton].unit);
            }
        }
        units
    }

    fn add(&mut self, dwarf: Arc<Dwarf<Reader>>) {
        let (file, mut info, mut types) = (self.files.len(), dwarf.units(), dwarf.type_units());
        let info = std::iter::from_fn(|| info.next().ok()?);
        for header in info.chain(std::iter::from_fn(|| types.next().ok()?)) {
            let Ok(mut unit) = dwarf.unit(header) else {
                continue;
            };
            unit.line_program = None;
            let index = self.units.len() as u32;
            if let Some(start) = unit.header.offset().as_debug_info_offset() {
                self.starts.push(((file, start.0), index));
            }
            if let UnitType::Type {
                type_signature,
                type_offset,
            }
            | UnitType::SplitType {
                type_signature,
                type_offset,
            } = unit.header.type_()
            {
                let die = Die::new(index, type_offset);
                self.signatures.insert(type_signature.0, die);
            }
            self.units.push(Unit { file, unit });
        }
        self.files.push(dwarf);
    }

    pub fn count(&self) -> u32 {
        self.units.len() as u32
    }

    pub fn unit(&self, index: u32) -> UnitRef<'_, Reader> {
        let Unit { file, unit } = &self.units[index as usize];
        unit.unit_ref(&self.files[*file])
    }

    pub fn entry(&self, die: Die) -> Option<Entry<'_>> {
        let entry = self.unit(die.unit).unit.entry(die.in_unit()).ok()?;
        Some(Entry {
            units: self,
            die,
            entry,
        })
    }

    /// The entry that an attribute in `unit` refers to.
    pub fn follow(&self, unit: u32, value: AttributeValue<Reader>) -> Option<Die> {
        let (file, offset) = match value {
            AttributeValue::UnitRef(offset) => return Some(Die::new(unit, offset)),
            AttributeValue::DebugTypesRef(id) => return self.signatures.get(&id.0).copied(),
            AttributeValue::DebugInfoRef(at) => (self.units[unit as usize].file, at.0),
            AttributeValue::DebugInfoRefSup(at) if self.files[0].sup.is_some() => (1, at.0),
            _ => return None,
        };
        let after = (self.starts).partition_point(|&(start, _)| start <= (file, offset));
        let &((found, _), unit) = self.starts.get(after.checked_sub(1)?)?;
        let offset = DebugInfoOffset(offset).to_unit_offset(&self.unit(unit).header)?;
        (found == file).then(|| Die::new(unit, offset))
    }
}

/// What it takes to find the rest of `unit`, if that is a skeleton.
fn split_load(
    main: &Arc<Dwarf<Reader>>,
    unit: &gimli::Unit<Reader>,
) -> Option<SplitDwarfLoad<Reader>> {
    Some(SplitDwarfLoad {
        dwo_id: unit.dwo_id?,
        comp_dir: unit.comp_dir.clone(),
        path: main.attr_string(unit, unit.dwo_name().ok()??).ok(),
        parent: main.clone(),
    })
}

impl Die {
    pub fn new(unit: u32, offset: UnitOffset) -> Self {
        let offset = offset.0.try_into().unwrap_or(u32::MAX);
        Self { unit, offset }
    }

    fn in_unit(self) -> UnitOffset {
        UnitOffset(self.offset as usize)
    }
}

/// An entry. Whatever cannot be read of it counts as absent.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    units: &'a Units,
    pub die: Die,
    entry: DebuggingInformationEntry<'a, 'a, Reader>,
}

impl<'a> Entry<'a> {
    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn unit(&self) -> UnitRef<'a, Reader> {
        self.units.unit(self.die.unit)
    }

    /// A partial unit, as `dwz` makes them, may have none. That of the first unit that has one is taken.
    pub fn language(&self) -> Option<DwLang> {
        [self.die.unit]
            .into_iter()
            .chain(0..self.units.count())
            .find_map(|unit| {
                let mut entries = self.units.unit(unit).unit.entries();
                let root = entries.next_dfs().ok()??.1;
                match root.attr_value(dw::DW_AT_language).ok()?? {
                    AttributeValue::Language(language) => Some(language),
                    _ => None,
                }
            })
    }

    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.entry.attr_value(name).ok()?
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.value(name)?.udata_value()
    }

    pub fn flag(&self, name: DwAt) -> bool {
        self.value(name) == Some(AttributeValue::Flag(true))
    }

    pub fn reference(&self, name: DwAt) -> Option<Die> {
        self.units.follow(self.die.unit, self.value(name)?)
    }

    /// This entry, and those that it completes.
    pub fn origins(&self) -> impl Iterator<Item = Self> {
        let origin = |entry: &Self| {
            let links = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];
            (entry.units).entry(links.into_iter().find_map(|link| entry.reference(link))?)
        };
        std::iter::successors(Some(self.clone()), origin).take(MAX_ORIGINS)
    }

    pub fn name(&self) -> Option<String> {
        self.text(dw::DW_AT_name)
    }

    pub fn text(&self, name: DwAt) -> Option<String> {
        self.origins().find_map(|entry| {
            let name = entry.unit().attr_string(entry.value(name)?);
            Some(cut(&*name.ok()?))
        })
    }

    pub fn ty(&self) -> Option<Die> {
        (self.origins()).find_map(|entry| entry.reference(dw::DW_AT_type))
    }

    /// The addresses of its code.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut ranges = self.unit().die_ranges(&self.entry).ok();
        let ranges = std::iter::from_fn(|| ranges.as_mut()?.next().ok()?);
        // A linker moves the code that it discards to address 0.
        let kept = ranges.filter(|range| range.begin > 1 && range.begin < range.end);
        kept.map(|range| range.begin..range.end).collect()
    }

    pub fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let mut read = || {
            let mut tree = self.unit().unit.entries_tree(Some(self.die.in_unit()))?;
            let mut nodes = tree.root()?.children();
            while let Some(node) = nodes.next()? {
                let die = Die::new(self.die.unit, node.entry().offset());
                children.extend(self.units.entry(die));
            }
            gimli::Result::Ok(())
        };
        read().map_or(Vec::new(), |()| children)
    }
}
