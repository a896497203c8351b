// SPDX-License-Identifier: MIT OR GPL-2.0

//! Source lines and inlined functions, from DWARF that may be spread over several files.

mod checksums;
mod nesting;
mod sections;

use crate::demangle::demangle;
use crate::elf::{to_path, Elf};
use crate::location::Frame;
use crate::search::{missing, Search};
use crate::text::{cut, CUT};

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, SectionId, UnitOffset};
use nesting::{has_too_deep_unit, Nesting, MAX_DEPTH};
use sections::section;
use std::cell::OnceCell;
use std::sync::Arc;

pub(crate) use sections::{Reader, Sections};

/// The most functions that are shown for one instruction, with those that are inlined.
const MAX_FRAMES: usize = 256;

/// These are large, are often compressed, and say nothing of lines.
const UNUSED_SECTIONS: [SectionId; 5] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugTypes,
];

pub(crate) struct Dwarf {
    elf: Arc<Elf>,
    context: Context<Reader>,
    nesting: Nesting,
    /// The `.dwp` files that may have its split units.
    packages: OnceCell<Vec<(Elf, DwarfPackage<Reader>)>>,
}

impl Dwarf {
    pub fn load(sections: &Sections) -> gimli::Result<Self> {
        let dwarf = Arc::new(sections.load(&UNUSED_SECTIONS)?);
        Ok(Self {
            elf: sections.elf.clone(),
            context: Context::from_arc_dwarf(dwarf.clone())?,
            nesting: Nesting::new(dwarf),
            packages: OnceCell::new(),
        })
    }

    /// What is at `address`, the innermost inlined function first.
    pub fn frames(&self, address: u64, search: &Search) -> gimli::Result<Vec<Frame>> {
        let note_nesting = || search.note(format!("its DWARF nests over {MAX_DEPTH} deep"));
        if self.nesting.is_too_deep_at(address) {
            note_nesting();
            return Ok(Vec::new());
        }
        let mut lookup = self.context.find_frames(address);
        let mut found = loop {
            lookup = match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } => {
                    let mut unit = self.split_unit(&load, search);
                    if unit.take_if(|unit| has_too_deep_unit(unit)).is_some() {
                        note_nesting();
                    }
                    continuation.resume(unit.map(Arc::new))
                }
            }
        };
        let (mut frames, mut outermost) = (Vec::new(), None);
        while let Some(frame) = found.next()? {
            outermost = frame.dw_die_offset;
            // Keep the innermost, and the function that all are in.
            if frames.len() == MAX_FRAMES {
                frames.pop();
                frames[MAX_FRAMES - 2] = Frame {
                    function: Some(CUT.into()),
                    ..Frame::default()
                };
            }
            let name = frame.function.as_ref().and_then(|f| f.raw_name().ok());
            frames.push(Frame {
                function: name.map(|name| demangle(&name)),
                file: frame.location.as_ref().and_then(|at| Some(cut(at.file?))),
                line: frame.location.and_then(|at| at.line),
            });
        }
        if outermost.is_some_and(|function| self.was_dropped(function, address) == Some(true)) {
            frames.clear();
        }
        Ok(frames)
    }

    /// GNU linkers keep the DWARF of a function that they drop, and give it the address 0. A long
    /// one then seems to cover real code.
    fn was_dropped(&self, function: UnitOffset, address: u64) -> Option<bool> {
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut ranges = unit.die_ranges(&unit.entry(function).ok()?).ok()?;
        Some(ranges.next().ok()??.begin == 0)
    }

    pub fn split_unit(&self, load: &SplitDwarfLoad<Reader>, search: &Search) -> Option<SplitUnit> {
        self.packaged(load, search).or_else(|| dwo(load, search))
    }

    /// A split unit from a `.dwp` file.
    fn packaged(&self, load: &SplitDwarfLoad<Reader>, search: &Search) -> Option<SplitUnit> {
        let parse = |elf: Elf| {
            let empty = section(&elf, None).ok()?;
            let package = DwarfPackage::load(|id| section(&elf, id.dwo_name()), empty).ok()?;
            Some((elf, package))
        };
        let open = || search.packages(&self.elf).filter_map(parse).collect();
        let mut packages = self.packages.get_or_init(open).iter();
        packages.find_map(|(elf, package)| {
            let unit = package.find_cu(load.dwo_id, &load.parent).ok()??;
            search.mark_used("dwp", elf);
            Some(unit)
        })
    }
}

type SplitUnit = gimli::Dwarf<Reader>;

/// A split unit from its `.dwo` file.
fn dwo(load: &SplitDwarfLoad<Reader>, search: &Search) -> Option<SplitUnit> {
    let path = |text: &Option<Reader>| to_path(text.as_deref().unwrap_or_default());
    let (dir, name) = (path(&load.comp_dir), path(&load.path));
    let kind = format!("dwo-{:016x}", load.dwo_id.0);
    let found = search.dwo_files(&kind, &dir, &name).find_map(|elf| {
        let mut dwarf = gimli::Dwarf::load(|id| section(&elf, id.dwo_name())).ok()?;
        let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        (unit.dwo_id == Some(load.dwo_id)).then(|| {
            search.mark_used(&kind, &elf);
            dwarf.make_dwo(&load.parent);
            dwarf
        })
    });
    if found.is_none() {
        let path = missing(&dir.join(name));
        search.note(format!("its inlined functions are in {path}"));
    }
    found
}
