// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which kernel ran, and the symbols of it that were sampled.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;

use foldhash::HashSet;
use ibs_trace::{parse_kallsyms, Event, Kernel, KernelSymbol, KernelSymbols};

use crate::kallsyms::{SortedLines, KALLSYMS};
use crate::procfs::read_value;

/// The kernel's image and its modules lie above this. Its heap, which has no symbols, lies below.
const IMAGE_START: u64 = 0xffff_ffff_8000_0000;

/// The sampled addresses that may have a kernel symbol.
#[derive(Default)]
pub struct KernelAddresses {
    seen: HashSet<u64>,
    /// Those that no batch in the trace has yet.
    pub new: Vec<u64>,
}

impl KernelAddresses {
    /// Notes the addresses of one sample. Most samples have none of the kernel's.
    #[inline]
    pub fn note<const COUNT: usize>(&mut self, addresses: [u64; COUNT]) {
        for address in addresses {
            if address >= IMAGE_START {
                self.insert(address);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn insert(&mut self, address: u64) {
        if self.seen.insert(address) {
            self.new.push(address);
        }
    }
}

/// Gives the symbols of the kernel proper as they are sampled, each once.
#[derive(Default)]
pub struct KernelNames {
    lines: SortedLines,
    /// The end of each symbol that has been given, by its start.
    given: BTreeMap<u64, u64>,
    /// The addresses that are not in the kernel proper, until they are taken.
    pub unnamed: Vec<u64>,
}

impl KernelNames {
    pub fn new(lines: SortedLines) -> Self {
        Self {
            lines,
            ..Self::default()
        }
    }

    /// The events that a trace needs for samples at `addresses`, beyond those of earlier calls.
    pub fn events(&mut self, addresses: impl IntoIterator<Item = u64>) -> Vec<Event> {
        let mut symbols = Vec::new();
        for address in addresses {
            let below = self.given.range(..=address).next_back();
            if below.is_some_and(|(_, &end)| address < end) {
                continue;
            }
            let found = self.lines.at(address);
            match found.first() {
                Some(symbol) => drop(self.given.insert(symbol.start, symbol.end)),
                None => self.unnamed.push(address),
            }
            symbols.extend(found);
        }
        symbol_events(&symbols)
    }
}

/// Events that have the `symbols`, and each fit in a chunk.
pub fn symbol_events(symbols: &[KernelSymbol]) -> Vec<Event> {
    let event = |part: &[KernelSymbol]| {
        let mut event = KernelSymbols::default();
        event.symbols = part.to_vec();
        event.into()
    };
    symbols.chunks(10_000).map(event).collect()
}

pub fn has_any(addresses: &BTreeSet<u64>, range: Range<u64>) -> bool {
    (addresses.range(range.start..).next()).is_some_and(|&first| first < range.end)
}

/// The running kernel's build id, boot id and load address.
pub fn identity() -> Kernel {
    let mut kernel = Kernel::default();
    kernel.boot_id = read_value("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    kernel.build_id = read_build_id("/sys/kernel/notes");
    let lines = File::open(KALLSYMS)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines());
    let line = lines
        .map_while(Result::ok)
        .find(|line| line.ends_with(" _stext"));
    let symbols = parse_kallsyms(&line.unwrap_or_default());
    kernel.text_start = symbols.first().map_or(0, |symbol| symbol.start);
    kernel
}

/// The build id in a file of ELF notes, or none.
pub fn read_build_id(path: &str) -> Vec<u8> {
    build_id(&fs::read(path).unwrap_or_default()).unwrap_or_default()
}

fn build_id(mut notes: &[u8]) -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let word = |index: usize| {
            Some(u32::from_ne_bytes(*notes.get(4 * index..)?.first_chunk()?) as usize)
        };
        let (name_size, size, kind) = (word(0)?, word(1)?, word(2)?);
        let (name, rest) = notes[12..].split_at_checked(name_size.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..size).map(Vec::from);
        }
        notes = rest.get(size.next_multiple_of(4)..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_given_once_and_other_addresses_are_passed_on() {
        let lines = ["ffffffff81000000 T first\n", "ffffffff81000100 t last\n"];
        let mut names = KernelNames::new(SortedLines::sort(lines.into_iter()));
        let mut given = |offsets: &[u64]| {
            let addresses = offsets.iter().map(|offset| 0xffff_ffff_8100_0000 + offset);
            let symbols = names.events(addresses).into_iter().flat_map(|e| match e {
                Event::KernelSymbols(event) => event.symbols,
                other => panic!("{other:?}"),
            });
            Vec::from_iter(symbols.map(|symbol| symbol.name))
        };
        assert_eq!(given(&[0x10, 0]), ["first"]);
        assert_eq!(given(&[0xff, 0x100, 0x1000]), ["last"]);
        assert_eq!(names.unnamed, [0xffff_ffff_8100_1000]);
    }

    #[test]
    fn the_build_id_is_found_behind_other_notes() {
        let notes = b"\x06\0\0\0\x01\0\0\0\x03\0\0\0Linux\0\0\0x\0\0\0\x04\0\0\0\x02\0\0\0\x03\0\0\0GNU\0\xab\xcd\0\0";
        assert_eq!(build_id(notes), Some(vec![0xab, 0xcd]));
        assert_eq!(build_id(&notes[..30]), None);
    }
}
