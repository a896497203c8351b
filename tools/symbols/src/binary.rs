// SPDX-License-Identifier: MIT OR GPL-2.0

//! The names in one binary, from all the sources that it has.

use crate::bytes::Bytes;
use crate::dwarf::{Dwarf, Reader, Sections};
use crate::eh_frame::Fdes;
use crate::elf::Elf;
use crate::gopclntab::GoTable;
use crate::image::Image;
use crate::location::{Frame, Location};
use crate::plt;
use crate::region::File;
use crate::search::{unreadable, Search, SearchPaths, Unusable};
use crate::status::Status;
use crate::symtab::Symtab;
use crate::table::Table;
use addr2line::SplitDwarfLoad;
use gimli::SectionId;
use std::cell::OnceCell;
use std::mem;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) struct Binary {
    pub image: Image,
    pub symbols: Table,
    is_stripped: bool,
    fdes: Fdes,
    go: Option<GoTable>,
    sections: OnceCell<Sections>,
    dwarf: OnceCell<Option<Dwarf>>,
    search: Search,
}

impl Binary {
    pub fn open(file: &File, paths: &SearchPaths) -> Result<Self, Unusable> {
        let search = Search::new(file.clone(), paths);
        Ok(Self::new(search.binary()?, search))
    }

    /// A binary that is no file, such as the vDSO.
    pub fn from_bytes(bytes: Bytes, paths: &SearchPaths) -> Result<Self, Unusable> {
        let elf = Elf::new(bytes).map_err(unreadable)?;
        let file = File {
            build_id: elf.build_id.clone(),
            ..File::default()
        };
        Ok(Self::new(elf, Search::new(file, paths)))
    }

    fn new(elf: Elf, search: Search) -> Self {
        let debug = (!elf.has_dwarf).then(|| search.debug_file(&elf)).flatten();
        let mut symtab = Symtab::default();
        symtab.add(&elf);
        debug.iter().for_each(|debug| symtab.add(debug));
        if !symtab.has_locals {
            elf.minidebuginfo().inspect(|mini| symtab.add(mini));
        }
        let (is_stripped, fdes, go) = (!symtab.has_locals, Fdes::read(&elf), GoTable::read(&elf));
        let ifuncs = Table::new(mem::take(&mut symtab.ifuncs));
        let mut symbols = symtab.into_symbols(&fdes);
        symbols.extend(plt::stubs(&elf, &ifuncs));
        symbols.extend(go.iter().filter(|_| is_stripped).flat_map(GoTable::symbols));
        Self {
            image: Image {
                elf: elf.into(),
                debug: debug.map(Arc::new),
            },
            symbols: Table::new(symbols),
            is_stripped,
            fdes,
            go,
            sections: OnceCell::new(),
            dwarf: OnceCell::new(),
            search,
        }
    }

    pub fn status(&self) -> Status {
        let has_dwarf = self.dwarf_file().is_some() && !matches!(self.dwarf.get(), Some(None));
        if has_dwarf || self.go.is_some() {
            Status::Lines
        } else if self.is_stripped {
            Status::Stripped
        } else {
            Status::Symbols
        }
    }

    /// What has kept it from giving more names, if the user could mend that.
    pub fn hint(&self) -> Option<String> {
        self.search.hint()
    }

    /// The files that lookups have needed so far, with the keys under which a store has them.
    pub fn files(&self) -> Vec<(String, Bytes)> {
        self.search.used()
    }

    /// The code at `offset` in the file, which is called `object`.
    pub fn locate(&self, object: &str, offset: u64) -> Location {
        let Some(address) = self.image.code_address(offset) else {
            return Location::bare(object, offset);
        };
        let location = Location {
            entry: self.fdes.find(address).map_or(0, |fde| fde.start),
            ..Location::bare(object, address)
        };
        location.named(self.symbols.find(address), self.frames(address))
    }

    /// The paths at which this build was found. The one that is in use may be a later copy.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let original = self.search.at_its_path().ok().and_then(|elf| elf.path);
        original.into_iter().chain(self.image.elf.path.clone())
    }

    /// The addresses of the function that has `address`.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let named = self
            .symbols
            .find(address)
            .map(|found| found.start..found.end);
        named.or_else(|| self.fdes.find(address).cloned())
    }

    fn dwarf_file(&self) -> Option<&Arc<Elf>> {
        let Image { elf, debug } = &self.image;
        debug.iter().chain([elf]).find(|elf| elf.has_dwarf)
    }

    fn sections(&self) -> Option<&Sections> {
        let elf = self.dwarf_file()?;
        Some((self.sections).get_or_init(|| Sections::new(elf, &self.search)))
    }

    /// Its DWARF with the sections that only types need.
    pub fn whole_dwarf(&self) -> Option<gimli::Dwarf<Reader>> {
        let macros = [SectionId::DebugMacinfo, SectionId::DebugMacro];
        self.sections()?.load(&macros).ok()
    }

    pub fn split_unit(&self, load: &SplitDwarfLoad<Reader>) -> Option<gimli::Dwarf<Reader>> {
        self.dwarf()?.split_unit(load, &self.search)
    }

    fn note_unreadable(&self, error: gimli::Error) {
        (self.search).note(format!("its DWARF cannot be read: {error}"));
    }

    pub fn dwarf(&self) -> Option<&Dwarf> {
        let note = |error| self.note_unreadable(error);
        let load = || Dwarf::load(self.sections()?).map_err(note).ok();
        self.dwarf.get_or_init(load).as_ref()
    }

    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let (dwarf, note) = (self.dwarf(), |error| self.note_unreadable(error));
        let frames = dwarf.and_then(|d| d.frames(address, &self.search).map_err(note).ok());
        let from_go = || Some(vec![self.go.as_ref()?.frame(address)?]);
        let frames = frames.filter(|frames| !frames.is_empty());
        frames.or_else(from_go).unwrap_or_default()
    }
}
