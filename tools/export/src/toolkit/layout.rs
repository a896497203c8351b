// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which of the toolkit's columns a CPU has.

use ibs_core::cpu::Cpu;
use ibs_trace::Header;

/// What decides which columns there are, and how to read them.
pub(super) struct Layout {
    pub cpu: Cpu,
    pub op: OpColumns,
    /// The driver has withheld physical addresses.
    confined: bool,
}

impl Layout {
    pub fn new(header: &Header) -> Self {
        let cpu = header.processor.cpu();
        Self {
            cpu,
            op: OpColumns::new(&cpu),
            confined: header.confined,
        }
    }

    #[inline]
    pub fn physical_address(&self, valid: bool, register: u64) -> Option<u64> {
        (valid && !self.confined).then_some(register & ((1 << 52) - 1))
    }
}

/// The op columns and titles that depend on family and model.
pub(super) struct OpColumns {
    pub resync_and_return: bool,
    pub microcode: bool,
    pub load_conflict_and_cancel: bool,
    pub store_conflict: bool,
    pub forwarding: bool,
    pub mab_hit: bool,
    /// Source 1 is the local L3.
    pub has_l3: bool,
    /// Erratum 484: a write-combining load has no source.
    pub erratum_484: bool,
    pub zen_names: bool,
}

impl OpColumns {
    fn new(cpu: &Cpu) -> Self {
        let family = cpu.family;
        let early = family <= 0x12;
        let bulldozer = family == 0x15 && cpu.model < 0x10;
        Self {
            resync_and_return: early || family == 0x14 || bulldozer,
            microcode: family >= 0x17 || (family == 0x15 && cpu.model >= 0x60),
            load_conflict_and_cancel: early || bulldozer,
            store_conflict: early,
            forwarding: early || matches!(family, 0x14 | 0x16) || bulldozer,
            mab_hit: early || (family == 0x15 && cpu.model < 0x20),
            has_l3: family == 0x10 || bulldozer || cpu.capabilities.zen4(),
            erratum_484: family == 0x14,
            zen_names: family >= 0x17,
        }
    }
}
