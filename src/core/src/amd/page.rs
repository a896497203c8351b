// SPDX-License-Identifier: MIT OR GPL-2.0

//! Page sizes and physical addresses, which op and fetch records both have.

pub(super) const PAGE_4K: u64 = 1 << 12;
pub(super) const PAGE_16K: u64 = 1 << 14;
pub(super) const PAGE_2M: u64 = 1 << 21;
pub(super) const PAGE_1G: u64 = 1 << 30;

/// No x86 CPU has more physical address bits.
const PHYSICAL_MASK: u64 = (1 << 52) - 1;

/// A physical address, unless the driver has withheld it.
pub(super) fn physical(raw: u64) -> Option<u64> {
    Some(raw & PHYSICAL_MASK).filter(|&address| address != 0)
}
