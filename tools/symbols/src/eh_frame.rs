// SPDX-License-Identifier: MIT OR GPL-2.0

//! The bounds of functions, from the unwind tables that even a stripped binary has.

use crate::elf::Elf;
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use std::ops::Range;

/// The code that each frame description entry (FDE) covers, in order of address.
#[derive(Default)]
pub(crate) struct Fdes(Vec<Range<u64>>);

impl Fdes {
    pub fn read(elf: &Elf) -> Self {
        let Some(section) = elf.section(".eh_frame") else {
            return Self::default();
        };
        let mut eh_frame = EhFrame::new(&section.data, LittleEndian);
        eh_frame.set_address_size((elf.bitness / 8) as u8);
        let bases = BaseAddresses::default().set_eh_frame(section.address);
        let mut entries = eh_frame.entries(&bases);
        let mut ranges = Vec::new();
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(fde) = entry {
                let fde = fde.parse(EhFrame::cie_from_offset);
                ranges.extend(fde.map(|fde| fde.initial_address()..fde.end_address()));
            }
        }
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        Self(ranges)
    }

    fn split_after(&self, address: u64) -> (&[Range<u64>], &[Range<u64>]) {
        (self.0).split_at(self.0.partition_point(|range| range.start <= address))
    }

    /// The function that has `address`.
    pub fn find(&self, address: u64) -> Option<&Range<u64>> {
        let (before, _) = self.split_after(address);
        before.last().filter(|range| address < range.end)
    }

    /// The start of the first function above `address`.
    pub fn next_start(&self, address: u64) -> Option<u64> {
        let (_, after) = self.split_after(address);
        Some(after.first()?.start)
    }
}
