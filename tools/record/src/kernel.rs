// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which kernel ran, and the symbols of it that were sampled.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use ibs_trace::{parse_kallsyms, Kernel, KernelSymbol};

use crate::procfs::read_value;

/// The kernel's image and its modules lie above this. Its heap, which has no symbols, lies below.
const IMAGE_START: u64 = 0xffff_ffff_8000_0000;
const KALLSYMS: &str = "/proc/kallsyms";

/// The sampled addresses that may have a kernel symbol.
#[derive(Default)]
pub struct KernelAddresses(HashSet<u64>);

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
        self.0.insert(address);
    }

    pub fn sorted(&self) -> SortedAddresses {
        SortedAddresses(self.0.iter().copied().collect())
    }
}

/// The same, in order.
pub struct SortedAddresses(BTreeSet<u64>);

impl SortedAddresses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_any(&self, range: Range<u64>) -> bool {
        (self.0.range(range.start..).next()).is_some_and(|&first| first < range.end)
    }

    /// The symbols in `kallsyms` that have been sampled.
    pub fn symbols(&self, kallsyms: &str) -> Vec<KernelSymbol> {
        let mut symbols = parse_kallsyms(&lines_around(&self.0, kallsyms));
        symbols.retain(|symbol| self.has_any(symbol.start..symbol.end));
        symbols
    }
}

/// The text of `/proc/kallsyms`. It has the kernel proper first, and then each module.
pub struct Kallsyms {
    text: String,
    first_module_line: usize,
}

impl Kallsyms {
    pub fn read() -> Self {
        let text = fs::read(KALLSYMS).unwrap_or_default();
        let text = String::from_utf8(text)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        // Only the line of a module has a tab.
        let line_start = |tab| text[..tab].rfind('\n').map_or(0, |newline| newline + 1);
        Self {
            first_module_line: text.find('\t').map_or(text.len(), line_start),
            text,
        }
    }

    pub fn into_kernel_lines(mut self) -> String {
        self.text.truncate(self.first_module_line);
        self.text
    }

    /// The lines of each module. BPF programs and the like count as modules here.
    pub fn by_module(&self) -> HashMap<&str, String> {
        let mut modules = HashMap::<_, String>::default();
        for line in self.text[self.first_module_line..].split_inclusive('\n') {
            let module = line.rsplit_once('[').unwrap_or_default().1;
            let module = module.trim_end_matches([']', '\n']);
            modules.entry(module).or_default().push_str(line);
        }
        modules
    }
}

impl FromIterator<Self> for KernelAddresses {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }
}

/// The lines of `kallsyms` that start and end the symbols at `addresses`. Parsing the other hundred
/// thousand would cost more than all the rest of a short recording.
fn lines_around(addresses: &BTreeSet<u64>, kallsyms: &str) -> String {
    // Every address has 16 digits, so the text is in the order of the numbers.
    let digits = |line: &str| {
        line.as_bytes()
            .first_chunk()
            .map(|&text| u128::from_be_bytes(text))
    };
    let mut lines: Vec<_> = kallsyms.split_inclusive('\n').collect();
    lines.sort_by_key(|line| digits(line));

    // The end of the code tells functions from the marks of sections that are named like them.
    let mut wanted = BTreeSet::from_iter(lines.iter().position(|line| line.ends_with(" _etext\n")));
    for address in addresses {
        let address = digits(&format!("{address:016x}"));
        let next = lines.partition_point(|line| digits(line) <= address);
        let start = lines[..next].last().and_then(|line| digits(line));
        let first_alias = lines.partition_point(|line| digits(line) < start);
        wanted.extend(first_alias..lines.len().min(next + 1));
    }
    wanted.into_iter().map(|index| lines[index]).collect()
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
    fn only_sampled_symbols_are_kept_with_their_ends() {
        let kallsyms = "ffffffffc0000010 t nmi\t[ibs]\nffffffff81000000 T first\n\
                        ffffffff81000100 t second\nffffffff81000200 T last\n";
        let sampled = SortedAddresses(
            [
                0xffff_ffff_8100_0100,
                0xffff_ffff_8100_01ff,
                0xffff_ffff_c000_0020,
            ]
            .into_iter()
            .collect(),
        );
        let found: Vec<_> = sampled
            .symbols(kallsyms)
            .iter()
            .map(|s| format!("{:x} {} {}", s.end, s.name, s.module))
            .collect();
        assert_eq!(
            found,
            ["ffffffff81000200 second ", "ffffffffc0001000 nmi ibs"]
        );
        assert_eq!(sampled.symbols("0000000000000000 T first\n"), []);
    }

    #[test]
    fn leaving_lines_out_changes_no_symbol() {
        let kallsyms = "ffffffff81000000 T _text\nffffffff81000000 T first\nffffffff81000010 t a\n\
                        ffffffff81000020 t b\nffffffff81000030 T _etext\nffffffff81000040 d c\n";
        let all = parse_kallsyms(kallsyms);
        for first in (0xffff_ffff_80ff_fff8..0xffff_ffff_8100_0050).step_by(8) {
            let sampled = [first, first + 0x28];
            let mut expected = all.clone();
            expected.retain(|s| sampled.iter().any(|at| (s.start..s.end).contains(at)));
            let found = SortedAddresses(sampled.into()).symbols(kallsyms);
            assert_eq!(found, expected, "{first:x}");
        }
    }

    #[test]
    fn the_build_id_is_found_behind_other_notes() {
        let notes = b"\x06\0\0\0\x01\0\0\0\x03\0\0\0Linux\0\0\0x\0\0\0\x04\0\0\0\x02\0\0\0\x03\0\0\0GNU\0\xab\xcd\0\0";
        assert_eq!(build_id(notes), Some(vec![0xab, 0xcd]));
        assert_eq!(build_id(&notes[..30]), None);
    }
}
