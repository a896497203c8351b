// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds when each kernel module was loaded, by polling. Linux has no record for that.
//!
//! A module has names only from the first poll that saw it to the last. Before and after, another
//! one may have been at its address.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;

use ibs_trace::CodeSymbol;

use super::timebase;
use crate::kernel::{read_build_id, Kallsyms, SortedAddresses};

/// The most bytes of kallsyms that are kept of modules that have been unloaded.
const MAX_UNLOADED: usize = 256 << 20;

/// A module, as `/proc/modules` lists it.
#[derive(Clone, PartialEq)]
struct Listed {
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
    lines: String,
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
}

impl Modules {
    /// Also gives the symbols that it has had to read.
    pub fn new() -> (Self, Kallsyms) {
        let signs = ["/sys/kernel/uevent_seqnum", "/proc/modules"].map(File::open);
        let mut modules = Self {
            signs: signs.into_iter().flatten().collect(),
            last_signs: String::new(),
            last_poll: timebase::now(),
            loaded: Vec::new(),
            unloaded: Vec::new(),
            unloaded_size: 0,
        };
        let kallsyms = modules.add(list().into_iter().map(|listed| (listed, 0)).collect());
        (modules, kallsyms)
    }

    pub fn poll(&mut self) {
        let last_poll = std::mem::replace(&mut self.last_poll, timebase::now());
        let mut signs = String::with_capacity(self.last_signs.len() + 64);
        for mut file in &self.signs {
            let _ = file.rewind().and_then(|()| file.read_to_string(&mut signs));
        }
        if signs == self.last_signs {
            return;
        }
        self.last_signs = signs;

        let (mut new, mut initialised) = (list(), Vec::new());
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
            self.unloaded_size += module.lines.len();
            if self.unloaded_size <= MAX_UNLOADED {
                self.unloaded.push((module, last_poll));
            }
        }
        let now = timebase::now();
        let with_time = |listed| match initialised.contains(&listed) {
            true => (listed, last_poll),
            false => (listed, now),
        };
        if !new.is_empty() {
            self.add(new.into_iter().map(with_time).collect());
        }
    }

    /// Reads the symbols of modules, each of which has been there since some time.
    fn add(&mut self, new: Vec<(Listed, u64)>) -> Kallsyms {
        let kallsyms = Kallsyms::read();
        // If a module has changed meanwhile, the lines may be those of another.
        let (still_there, mut lines) = (list(), kallsyms.by_module());
        for (listed, first_seen) in new.into_iter().filter(|new| still_there.contains(&new.0)) {
            let notes = format!("/sys/module/{}/notes/.note.gnu.build-id", listed.name);
            self.loaded.push(Module {
                lines: lines.remove(&*listed.name).unwrap_or_default(),
                build_id: read_build_id(&notes),
                listed,
                first_seen,
            });
        }
        drop(lines);
        kallsyms
    }

    /// The lines of kallsyms for the modules that were there all the time.
    pub fn lasting_lines(&self) -> String {
        let lasting = self.loaded.iter().filter(|module| module.first_seen == 0);
        lasting.map(|module| &*module.lines).collect()
    }

    /// That of the loaded module `name`, or none.
    pub fn build_id(&self, name: &str) -> Vec<u8> {
        let module = self.loaded.iter().find(|module| module.listed.name == name);
        module.map_or_else(Vec::new, |module| module.build_id.clone())
    }

    /// The `sampled` symbols of the other modules, and their removals.
    pub fn into_passing(self, sampled: &SortedAddresses) -> Vec<CodeSymbol> {
        let unloaded = (self.unloaded.into_iter()).map(|(module, last)| (module, Some(last)));
        let loaded = self.loaded.into_iter().filter(|m| m.first_seen != 0);
        let mut symbols = Vec::new();
        for (module, last_seen) in unloaded.chain(loaded.map(|module| (module, None))) {
            let all = ibs_trace::parse_kallsyms(&module.lines).into_iter();
            for found in all.filter(|symbol| sampled.has_any(symbol.start..symbol.end)) {
                let (size, since) = (found.end - found.start, module.first_seen);
                let mut symbol = CodeSymbol::new(found.start, size, found.name, since);
                (symbol.module, symbol.build_id) = (found.module, module.build_id.clone());
                let removal = last_seen.map(|time| symbol.removal(time.max(since)));
                symbols.extend([symbol].into_iter().chain(removal));
            }
        }
        symbols
    }
}

fn list() -> Vec<Listed> {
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
