// SPDX-License-Identifier: MIT OR GPL-2.0

//! The source lines of the kernel and its modules, from `vmlinux` and `.ko` files that have DWARF.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::bytes::Bytes;
use crate::dwarf::{Dwarf, Sections};
use crate::elf::Elf;
use crate::location::{Frame, KERNEL};
use crate::region::File;
use crate::relocation;
use crate::search::{Search, SearchPaths};
use crate::text::cut;

/// The kernel is moved by a multiple of this when it boots.
const KERNEL_ALIGNMENT: u64 = 2 << 20;

/// The debug files that have been looked for, by their build id.
#[derive(Default)]
pub(crate) struct KernelLines(HashMap<Vec<u8>, Option<DebugFile>>);

struct DebugFile {
    /// The address and size of each function with some name.
    functions: HashMap<Box<str>, Vec<(u64, u64)>>,
    elf: Arc<Elf>,
    dwarf: Dwarf,
    search: Search,
}

/// A function in `/proc/kallsyms`.
pub(crate) struct Function<'a> {
    /// As in [`crate::Location::object`].
    pub object: &'a str,
    pub build_id: &'a [u8],
    pub name: &'a str,
    pub start: u64,
}

impl KernelLines {
    /// What DWARF says of `address`, the innermost inlined function first.
    pub fn frames(&mut self, function: &Function, address: u64, paths: &SearchPaths) -> Vec<Frame> {
        let file = self.file(function, paths);
        let frames = file.and_then(|file| file.frames(function, address));
        frames.unwrap_or_default()
    }

    /// The file that has `function`, and its address and size there.
    pub fn code(
        &mut self,
        function: &Function,
        paths: &SearchPaths,
    ) -> Option<(Arc<Elf>, u64, u64)> {
        let file = self.file(function, paths)?;
        let (start, size) = file.place(function)?;
        Some((file.elf.clone(), start, size))
    }

    fn file(&mut self, function: &Function, paths: &SearchPaths) -> Option<&DebugFile> {
        if function.build_id.is_empty() {
            return None;
        }
        let file = self.0.entry(function.build_id.into());
        file.or_insert_with(|| DebugFile::open(function, paths))
            .as_ref()
    }

    /// The files that have been used, with the keys under which a store has them.
    pub fn files(&self) -> impl Iterator<Item = (String, Bytes)> + '_ {
        (self.0.values().flatten()).flat_map(|file| file.search.used())
    }
}

impl DebugFile {
    fn open(function: &Function, paths: &SearchPaths) -> Option<Self> {
        // A kernel's debug file has up to a gigabyte, and almost every report has a sample of it.
        let mut paths = paths.clone();
        paths.debuginfod = false;
        let file = File {
            path: PathBuf::new(),
            build_id: function.build_id.into(),
            size: 0,
            modified_ns: 0,
            clues: Default::default(),
        };
        let search = Search::new(file, &paths);
        let by_name = || {
            let mut files = named_files(function.object, &paths).filter_map(|p| Elf::read(&p).ok());
            let found = files.find(|elf| elf.has_dwarf && elf.build_id == function.build_id)?;
            search.mark_used("debuginfo", &found);
            Some(found)
        };
        let with_dwarf = |elf: Elf| match elf.has_dwarf {
            true => Some(elf),
            false => search.debug_file(&elf),
        };
        let elf = Arc::new(search.binary().ok().and_then(with_dwarf).or_else(by_name)?);

        let (parsed, mut functions) = (elf.parse()?, HashMap::<_, Vec<_>>::default());
        for symbol in parsed.symbols().filter(|s| s.kind() == SymbolKind::Text) {
            let place = (relocation::address(&parsed, &symbol), symbol.size());
            let name = symbol.name().unwrap_or_default();
            functions.entry(cut(name).into()).or_default().push(place);
        }
        Some(Self {
            functions,
            dwarf: Dwarf::load(&Sections::new(&elf, &search)).ok()?,
            elf: elf.clone(),
            search,
        })
    }

    /// Nothing says where a module's sections were loaded, so the function is found by its name.
    fn place(&self, function: &Function) -> Option<(u64, u64)> {
        let mut namesakes = self.functions.get(function.name)?.clone();
        if function.object == KERNEL && namesakes.len() > 1 {
            namesakes.retain(|(start, _)| (start ^ function.start) % KERNEL_ALIGNMENT == 0);
        }
        (namesakes.len() == 1).then(|| namesakes[0])
    }

    fn frames(&self, function: &Function, address: u64) -> Option<Vec<Frame>> {
        let offset = address - function.start;
        let (start, _) = self.place(function).filter(|&(_, size)| offset < size)?;
        (self.dwarf.frames(start.checked_add(offset)?, &self.search)).ok()
    }
}

/// The files in the debug folders that are called `vmlinux*`, or like the module `object`.
fn named_files(object: &str, paths: &SearchPaths) -> impl Iterator<Item = PathBuf> {
    let prefix = match object {
        KERNEL => "vmlinux".into(),
        module => format!("{}.ko", module.trim_matches(['[', ']'])),
    };
    let root = paths.symfs.clone().unwrap_or("/".into());
    let folders = [&paths.debug_dirs[..], &[root.join("usr/lib/debug/boot")]].concat();
    let entries = folders
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    // Linux turns the dashes in a module's name into underscores.
    let fits = move |entry: &fs::DirEntry| {
        (entry.file_name().to_string_lossy().replace('-', "_")).starts_with(&prefix)
    };
    entries.filter(fits).map(|entry| entry.path())
}
