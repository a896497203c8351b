// SPDX-License-Identifier: MIT OR GPL-2.0

//! One pass over all of a binary's DWARF, for what cannot be found by following references.

use super::units::{Die, Entry, Units};
use crate::dwarf::Reader;
use foldhash::fast::FixedState;
use foldhash::HashMap;
use gimli::{constants as dw, AttributeValue, DwTag, Expression, Operation, Reader as _, UnitRef};
use std::hash::BuildHasher;
use std::ops::Range;

/// Scopes that are nested deeper are left out of a name.
const MAX_SCOPES: usize = 64;

#[derive(Default)]
pub(super) struct Index {
    /// In order of address.
    functions: Vec<(Range<u64>, Die)>,
    /// Variables, in order of their address.
    pub globals: Vec<(u64, Die)>,
    /// Variables, in order of their offset in the binary's thread-local storage.
    pub thread_locals: Vec<(u64, Die)>,
    /// Each type or namespace that is inside another, and that other; in order.
    parents: Vec<(Die, Die)>,
    /// Structs and typedefs by a hash of their qualified name. Those with the same size and source
    /// line, which are kept beside them, count as one.
    definitions: HashMap<u64, Vec<([u64; 2], Die)>>,
}

pub(super) fn is_struct(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
    )
}

fn qualified(scope: u64, name: &[u8]) -> u64 {
    FixedState::default().hash_one((scope, name))
}

/// The attributes that the index needs.
#[derive(Default)]
struct Attributes {
    name: Option<AttributeValue<Reader>>,
    location: Option<Expression<Reader>>,
    size: Option<u64>,
    line: u64,
    has_code: bool,
}

impl Index {
    pub fn new(units: &Units) -> Self {
        let mut index = Self::default();
        for unit in 0..units.count() {
            // What was read of a damaged unit is still true.
            _ = index.add_unit(units, unit);
        }
        index.functions.sort_by_key(|(range, _)| range.start);
        index.globals.sort_unstable();
        index.thread_locals.sort_unstable();
        index
    }

    fn add_unit(&mut self, units: &Units, number: u32) -> gimli::Result<()> {
        let unit = units.unit(number);
        let mut entries = unit.entries_raw(None)?;
        // The enclosing namespaces and structs: their depth, entry, and the hash of their name.
        let mut scopes: Vec<(isize, Die, u64)> = Vec::new();
        while !entries.is_empty() {
            let (depth, die) = (
                entries.next_depth(),
                Die::new(number, entries.next_offset()),
            );
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            let tag = abbreviation.tag();
            let is_scope = is_struct(tag) || tag == dw::DW_TAG_namespace;
            let is_type = matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_enumeration_type);
            let may_have_address = matches!(tag, dw::DW_TAG_variable | dw::DW_TAG_subprogram);
            while scopes.last().is_some_and(|scope| scope.0 >= depth) {
                scopes.pop();
            }
            if !(is_scope || is_type || may_have_address) {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            let mut found = Attributes::default();
            for &specification in abbreviation.attributes() {
                match specification.name() {
                    dw::DW_AT_low_pc | dw::DW_AT_ranges => found.has_code = true,
                    dw::DW_AT_location => {
                        found.location = entries.read_attribute(specification)?.exprloc_value();
                        continue;
                    }
                    dw::DW_AT_name | dw::DW_AT_byte_size | dw::DW_AT_decl_line
                        if !may_have_address =>
                    {
                        let attribute = entries.read_attribute(specification)?;
                        match attribute.name() {
                            dw::DW_AT_name => found.name = Some(attribute.value()),
                            dw::DW_AT_byte_size => found.size = attribute.udata_value(),
                            _ => found.line = attribute.udata_value().unwrap_or(0),
                        }
                        continue;
                    }
                    _ => {}
                }
                entries.skip_attributes(&[specification])?;
            }
            if found.has_code {
                let ranges = units.entry(die).into_iter().flat_map(|e| e.ranges());
                self.functions.extend(ranges.map(|range| (range, die)));
            }
            if may_have_address {
                (found.location).and_then(|location| self.add_variable(unit, location, die));
                continue;
            }
            let parent = scopes.last();
            self.parents.extend(parent.map(|parent| (die, parent.1)));
            let name = found.name.and_then(|name| unit.attr_string(name).ok());
            let hash = qualified(parent.map_or(0, |p| p.2), name.as_deref().unwrap_or(&[]));
            let is_definition = is_struct(tag) && found.size.is_some() || tag == dw::DW_TAG_typedef;
            if is_definition && name.is_some() {
                let key = [found.size.unwrap_or(u64::MAX), found.line];
                let known = self.definitions.entry(hash).or_default();
                if known.len() < MAX_SCOPES && known.iter().all(|other| other.0 != key) {
                    known.push((key, die));
                }
            }
            if is_scope {
                scopes.push((depth, die, hash));
            }
        }
        Ok(())
    }

    fn add_variable(
        &mut self,
        unit: UnitRef<Reader>,
        at: Expression<Reader>,
        die: Die,
    ) -> Option<()> {
        let mut bytes = at.0;
        let mut next = || match bytes.is_empty() {
            true => Some(None),
            false => Operation::parse(&mut bytes, unit.encoding()).ok().map(Some),
        };
        let (value, is_address) = match next()?? {
            Operation::Address { address } => (address, true),
            Operation::AddressIndex { index } => (unit.address(index).ok()?, true),
            Operation::ConstantIndex { index } => (unit.address(index).ok()?, false),
            Operation::UnsignedConstant { value } => (value, false),
            _ => return None,
        };
        match (next()?, next()?) {
            (None, _) if is_address && value != 0 => self.globals.push((value, die)),
            (Some(Operation::TLS), None) => self.thread_locals.push((value, die)),
            _ => {}
        }
        Some(())
    }

    /// The functions that have code at `address`. Each unit that uses an inline function describes
    /// it, and a linker may fold different functions with the same code into one.
    pub fn functions(&self, address: u64) -> impl Iterator<Item = Die> + '_ {
        let after = (self.functions).partition_point(|(range, _)| range.start <= address);
        let before = self.functions[..after].iter().rev();
        before.map_while(move |(range, die)| range.contains(&address).then_some(*die))
    }

    pub fn code(&self) -> impl Iterator<Item = &Range<u64>> {
        self.functions.iter().map(|(range, _)| range)
    }

    /// The names of the namespaces and structs around `entry`, and last its own. Those that have
    /// none are empty.
    pub fn names(&self, units: &Units, entry: &Entry) -> Vec<String> {
        let parent = |entry: &Entry| {
            let die = entry.origins().last()?.die;
            let at = self.parents.binary_search_by_key(&die, |pair| pair.0);
            units.entry(self.parents[at.ok()?].1)
        };
        let scopes = std::iter::successors(Some(entry.clone()), parent).take(MAX_SCOPES);
        let mut names: Vec<_> = scopes.map(|e| e.name().unwrap_or_default()).collect();
        names.reverse();
        names
    }

    /// The definition of a struct that is only declared, if just one has its name.
    pub fn definition(&self, names: &[String]) -> Option<Die> {
        let hash = (names.iter()).fold(0, |scope, name| qualified(scope, name.as_bytes()));
        let mut structs = (self.definitions.get(&hash)?.iter()).filter(|d| d.0[0] != u64::MAX);
        structs
            .next()
            .filter(|_| structs.next().is_none())
            .map(|d| d.1)
    }

    /// All structs and typedefs that have a name.
    pub fn definitions(&self) -> impl Iterator<Item = Die> + '_ {
        self.definitions.values().flatten().map(|known| known.1)
    }
}
