// SPDX-License-Identifier: GPL-2.0

//! Two levels of TLB.

use super::sets::PrivateSets;
use crate::trace::Address;

/// Where a translation was found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Translation {
    L1,
    L2,
    PageTables,
}

impl Translation {
    pub fn refill_cycles(self) -> u16 {
        match self {
            Self::L1 => 0,
            Self::L2 => 8,
            Self::PageTables => 64,
        }
    }
}

pub struct Tlb {
    l1: PrivateSets<16>,
    l2: PrivateSets<256>,
}

impl Tlb {
    pub fn new() -> Self {
        Self {
            l1: PrivateSets::new(),
            l2: PrivateSets::new(),
        }
    }

    pub fn look_up(&mut self, address: Address) -> Translation {
        // With the frame in the tag, address spaces stay apart and nothing needs a flush.
        let frame = address.physical >> address.page_shift;
        let tag = (address.linear >> address.page_shift) ^ (frame << 32);
        if self.l1.touch(tag) {
            Translation::L1
        } else if self.l2.touch(tag) {
            Translation::L2
        } else {
            Translation::PageTables
        }
    }
}
