// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds when each kernel module was loaded, by polling. Linux has no record for that.
//!
//! A module has names only from the first poll that saw it to the last. Before and after, another
//! one may have been at its address.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;

use ibs_trace::{CodeSymbol, KernelSymbol};

use super::timebase;
use crate::kallsyms::{ModuleLines, SortedLines};
use crate::kernel::read_build_id;

/// The most bytes of kallsyms that are kept of modules that have been unloaded.
const MAX_UNLOADED: usize = 256 << 20;

/// A module, as `/proc/modules` lists it.
#[derive(Clone, PartialEq)]
pub struct Listed {
    name: String,
    address: String,
    /// That of its folder in sysfs, which is new each time that it is loaded.
    inode: Option<u64>,
    /// It still has the code that Linux frees after its init function.
    is_loading: bool,
}

struct Module {
    listed: Listed,
    build_id: Vec<u8>,
    lines: SortedLines,
    first_seen: u64,
}

pub struct Modules {
    /// While these read the same, nothing has changed.
    signs: Vec<File>,
    last_signs: String,
    last_poll: u64,
    loaded: Vec<Module>,
    /// Each with the time at which it was last seen.
    unloaded: Vec<(Module, u64)>,
    unloaded_size: usize,
    /// The lines of all that have been loaded from the start. One's symbols can end at another's.
    lasting_lines: SortedLines,
}

impl Modules {
    /// It knows none until [`Self::add_first`].
    pub fn new() -> Self {
        let signs = ["/sys/kernel/uevent_seqnum", "/proc/modules"].map(File::open);
        Self {
            signs: signs.into_iter().flatten().collect(),
            last_signs: String::new(),
            last_poll: timebase::now(),
            loaded: Vec::new(),
            unloaded: Vec::new(),
            unloaded_size: 0,
            lasting_lines: SortedLines::default(),
        }
    }

    /// Takes those that were there before the recording. They were `listed` before `lines` was read.
    pub fn add_first(&mut self, listed: Vec<Listed>, lines: &ModuleLines) {
        self.add(listed.into_iter().map(|one| (one, 0)).collect(), lines);
        self.sort_lasting();
    }

    fn sort_lasting(&mut self) {
        let lasting = self.loaded.iter().filter(|module| module.first_seen == 0);
        self.lasting_lines = SortedLines::sort(lasting.flat_map(|module| module.lines.lines()));
    }

    /// Says whether any has come or gone.
    pub fn poll(&mut self) -> bool {
        let last_poll = std::mem::replace(&mut self.last_poll, timebase::now());
        let mut signs = String::with_capacity(self.last_signs.len() + 64);
        for mut file in &self.signs {
            let _ = file.rewind().and_then(|()| file.read_to_string(&mut signs));
        }
        if signs == self.last_signs {
            return false;
        }
        self.last_signs = signs;

        let (mut new, mut initialised) = (list(), Vec::new());
        let count = self.loaded.len();
        for module in std::mem::take(&mut self.loaded) {
            if let Some(index) = new.iter().position(|listed| *listed == module.listed) {
                new.swap_remove(index);
                self.loaded.push(module);
                continue;
            }
            initialised.extend(module.listed.is_loading.then(|| Listed {
                is_loading: false,
                ..module.listed.clone()
            }));
            self.unloaded_size += module.lines.size();
            if self.unloaded_size <= MAX_UNLOADED {
                self.unloaded.push((module, last_poll));
            }
        }
        let now = timebase::now();
        let with_time = |listed| match initialised.contains(&listed) {
            true => (listed, last_poll),
            false => (listed, now),
        };
        let (has_lost, has_gained) = (self.loaded.len() < count, !new.is_empty());
        if has_lost {
            self.sort_lasting();
        }
        if has_gained {
            let new = new.into_iter().map(with_time).collect();
            self.add(new, &ModuleLines::read());
        }
        has_lost || has_gained
    }

    /// Takes the symbols of modules, each of which has been there since some time.
    fn add(&mut self, new: Vec<(Listed, u64)>, kallsyms: &ModuleLines) {
        // If a module has changed meanwhile, the lines may be those of another.
        let (still_there, mut lines) = (list(), kallsyms.by_module());
        for (listed, first_seen) in new.into_iter().filter(|new| still_there.contains(&new.0)) {
            let notes = format!("/sys/module/{}/notes/.note.gnu.build-id", listed.name);
            let lines = lines.remove(&*listed.name).unwrap_or_default();
            self.loaded.push(Module {
                lines: SortedLines::sort(lines.split_inclusive('\n')),
                build_id: read_build_id(&notes),
                listed,
                first_seen,
            });
        }
    }

    /// The `sampled` symbols of the modules that have been there all the time.
    pub fn lasting(&self, sampled: &BTreeSet<u64>) -> Vec<KernelSymbol> {
        let mut symbols = self.lasting_lines.at_any(sampled.iter().copied());
        for symbol in &mut symbols {
            let module = self.loaded.iter().find(|m| m.listed.name == symbol.module);
            symbol.build_id = module.map_or_else(Vec::new, |module| module.build_id.clone());
        }
        symbols
    }

    /// The `sampled` symbols of the other modules, and their removals.
    pub fn passing(&self, sampled: &BTreeSet<u64>) -> Vec<CodeSymbol> {
        let unloaded = (self.unloaded.iter()).map(|(module, last)| (module, Some(*last)));
        let loaded = self.loaded.iter().filter(|m| m.first_seen != 0);
        let mut symbols = Vec::new();
        for (module, last_seen) in unloaded.chain(loaded.map(|module| (module, None))) {
            for mut found in module.lines.at_any(sampled.iter().copied()) {
                found.build_id.clone_from(&module.build_id);
                let symbol = code_symbol(found, module.first_seen);
                let removal = last_seen.map(|time| symbol.removal(time.max(module.first_seen)));
                symbols.extend([symbol].into_iter().chain(removal));
            }
        }
        symbols
    }
}

/// A module's symbol that has been there `since` some time.
pub fn code_symbol(found: KernelSymbol, since: u64) -> CodeSymbol {
    let mut symbol = CodeSymbol::new(found.start, found.end - found.start, found.name, since);
    (symbol.module, symbol.build_id) = (found.module, found.build_id);
    symbol
}

pub fn list() -> Vec<Listed> {
    let parse = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        let [name, _size, _users, _used_by, state, address, ..] = words[..] else {
            return None;
        };
        let folder = fs::metadata(format!("/sys/module/{name}"));
        Some(Listed {
            name: name.into(),
            address: address.into(),
            inode: folder.ok().map(|folder| folder.ino()),
            is_loading: state == "Loading",
        })
    };
    let text = fs::read_to_string("/proc/modules").unwrap_or_default();
    text.lines().filter_map(parse).collect()
}
