// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps deeply nested DWARF from addr2line, which reads inlined functions by recursion and would
//! overflow the stack.
//!
//! Reading all of a large binary's DWARF takes seconds, so a unit is checked only when it is needed.

use super::Reader;
use gimli::{DebugInfoOffset, Dwarf, Range, UnitType};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The deepest that a unit's entries may nest.
pub(super) const MAX_DEPTH: usize = 1024;

struct UnitRange {
    range: Range,
    /// The highest end of this range and all that start before it.
    max_end: u64,
    unit: DebugInfoOffset,
}

pub(super) struct Nesting {
    dwarf: Arc<Dwarf<Reader>>,
    /// By their start.
    ranges: Vec<UnitRange>,
    /// Whether a unit that declares no addresses is too deep. It may then cover any.
    is_all_too_deep: bool,
    checked: RefCell<BTreeMap<DebugInfoOffset, bool>>,
}

impl Nesting {
    pub fn new(dwarf: Arc<Dwarf<Reader>>) -> Self {
        let (mut ranges, mut is_all_too_deep) = (Vec::new(), false);
        let mut add = |unit, range| {
            let max_end = 0;
            ranges.push(UnitRange {
                range,
                max_end,
                unit,
            });
        };
        // addr2line finds a unit by this table, or by the unit's own ranges.
        let mut tables = dwarf.debug_aranges.headers();
        while let Ok(Some(table)) = tables.next() {
            let mut entries = table.entries();
            while let Some(entry) = entries.next().transpose() {
                (entry.iter()).for_each(|entry| add(table.debug_info_offset(), entry.range()));
            }
        }
        for offset in large_units(&dwarf) {
            let own = own_ranges(&dwarf, offset).unwrap_or_default();
            is_all_too_deep |= own.is_empty() && is_too_deep(&dwarf, offset);
            own.into_iter().for_each(|range| add(offset, range));
        }
        ranges.sort_unstable_by_key(|known| known.range.begin);
        let mut max_end = 0;
        for known in &mut ranges {
            max_end = known.range.end.max(max_end);
            known.max_end = max_end;
        }
        Self {
            dwarf,
            ranges,
            is_all_too_deep,
            checked: RefCell::default(),
        }
    }

    /// Whether any unit that covers `address` is too deep.
    pub fn is_too_deep_at(&self, address: u64) -> bool {
        let after = (self.ranges).partition_point(|known| known.range.begin <= address);
        let mut checked = self.checked.borrow_mut();
        let mut check =
            |unit| *(checked.entry(unit)).or_insert_with(|| is_too_deep(&self.dwarf, unit));
        self.is_all_too_deep
            || (self.ranges[..after].iter().rev())
                .take_while(|known| known.max_end > address)
                .any(|known| known.range.end > address && check(known.unit))
    }
}

/// Whether any unit of `dwarf` is too deep. This reads all of it.
pub(super) fn has_too_deep_unit(dwarf: &Dwarf<Reader>) -> bool {
    large_units(dwarf).any(|offset| is_too_deep(dwarf, offset))
}

/// Those that could be too deep, since each level takes at least a byte. addr2line looks for code
/// only in the kinds that are kept here.
fn large_units(dwarf: &Dwarf<Reader>) -> impl Iterator<Item = DebugInfoOffset> {
    let mut units = dwarf.units();
    std::iter::from_fn(move || units.next().ok()?)
        .filter(|unit| unit.unit_length() > MAX_DEPTH)
        .filter(|unit| !matches!(unit.type_(), UnitType::Type { .. } | UnitType::Partial))
        .filter_map(|unit| unit.offset().as_debug_info_offset())
}

fn own_ranges(dwarf: &Dwarf<Reader>, offset: DebugInfoOffset) -> gimli::Result<Vec<Range>> {
    let unit = dwarf.unit(dwarf.debug_info.header_from_offset(offset)?)?;
    let (mut ranges, mut all) = (dwarf.unit_ranges(&unit)?, Vec::new());
    while let Some(range) = ranges.next()? {
        all.extend((range.begin < range.end).then_some(range));
    }
    Ok(all)
}

/// A damaged unit is judged by the part before the damage, where addr2line stops too.
fn is_too_deep(dwarf: &Dwarf<Reader>, offset: DebugInfoOffset) -> bool {
    let read = || {
        let header = dwarf.debug_info.header_from_offset(offset)?;
        let abbreviations = dwarf.abbreviations(&header)?;
        let mut entries = header.entries_raw(&abbreviations, None)?;
        // Surplus ends of lists take the depth below 0, and nesting can start again from there.
        let mut lowest = 0;
        while !entries.is_empty() {
            lowest = entries.next_depth().min(lowest);
            if entries.next_depth().abs_diff(lowest) > MAX_DEPTH {
                return Ok(true);
            }
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entries.skip_attributes(abbreviation.attributes())?;
            }
        }
        gimli::Result::Ok(false)
    };
    read().unwrap_or(false)
}
