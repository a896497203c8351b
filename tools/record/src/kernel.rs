// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which kernel ran, and the symbols of it that were sampled.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use ibs_trace::{parse_kallsyms, Kernel, KernelSymbol, KernelSymbols};

use crate::addresses::Addresses;
use crate::output::Output;
use crate::procfs::read_value;

/// The kernel's image and its modules lie above this. Its heap, which has no symbols, lies below.
const IMAGE_START: u64 = 0xffff_ffff_8000_0000;
const KALLSYMS: &str = "/proc/kallsyms";

/// The sampled addresses that may have a kernel symbol.
#[derive(Default)]
pub struct KernelAddresses(BTreeSet<u64>);

impl KernelAddresses {
    #[inline]
    pub fn note(&mut self, sample: &Addresses) {
        for address in [sample.ip, sample.data, sample.branch_target] {
            if let Some(address @ IMAGE_START..) = address {
                self.0.insert(address);
            }
        }
    }

    /// Writes the symbols that have been sampled, so that a report can be made after a reboot.
    pub fn write_symbols(&self, output: &mut Output) {
        if self.0.is_empty() {
            return;
        }
        let table = fs::read(KALLSYMS).unwrap_or_default();
        for part in self
            .symbols(&String::from_utf8_lossy(&table))
            .chunks(10_000)
        {
            let mut event = KernelSymbols::default();
            event.symbols = part.to_vec();
            output.event(event);
        }
    }

    fn symbols(&self, kallsyms: &str) -> Vec<KernelSymbol> {
        let mut symbols = parse_kallsyms(kallsyms);
        symbols.retain(|symbol| self.0.range(symbol.start..symbol.end).next().is_some());
        symbols
    }
}

/// The running kernel's build id, boot id and load address.
pub fn identity() -> Kernel {
    let mut kernel = Kernel::default();
    kernel.boot_id = read_value("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    kernel.build_id = fs::read("/sys/kernel/notes")
        .ok()
        .and_then(|notes| build_id(&notes))
        .unwrap_or_default();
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
        let sampled = KernelAddresses(
            [
                0xffff_ffff_8100_0100,
                0xffff_ffff_8100_01ff,
                0xffff_ffff_c000_0020,
            ]
            .into(),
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
    fn the_build_id_is_found_behind_other_notes() {
        let notes = b"\x06\0\0\0\x01\0\0\0\x03\0\0\0Linux\0\0\0x\0\0\0\x04\0\0\0\x02\0\0\0\x03\0\0\0GNU\0\xab\xcd\0\0";
        assert_eq!(build_id(notes), Some(vec![0xab, 0xcd]));
        assert_eq!(build_id(&notes[..30]), None);
    }
}
