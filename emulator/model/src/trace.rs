// SPDX-License-Identifier: GPL-2.0

//! What QEMU reports of the guest's execution, laid out as in `model-abi.h`.

use bitfield_struct::bitfield;

use crate::memory::LINE_BYTES;

/// One guest instruction.
#[bitfield(u32)]
pub struct Insn {
    pub conditional: bool,
    pub direct: bool,
    pub indirect: bool,
    pub returns: bool,
    pub locked: bool,
    pub streaming: bool,
    pub microcode: bool,
    /// One round of a string instruction with a `rep` prefix.
    pub repeated: bool,
    pub length: u8,
    /// Bytes from the start of the block.
    pub offset: u16,
}

impl Insn {
    pub fn is_branch(self) -> bool {
        self.conditional() || self.direct() || self.indirect() || self.returns()
    }
}

#[bitfield(u8)]
#[derive(PartialEq)]
pub struct AccessKind {
    pub load: bool,
    pub store: bool,
    pub prefetch: bool,
    pub device: bool,
    #[bits(4)]
    __: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PageSize {
    Small,
    Large,
    Huge,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Address {
    pub linear: u64,
    pub physical: u64,
    /// Zero if there is no translation.
    pub page_shift: u8,
}

impl Address {
    pub fn is_translated(self) -> bool {
        self.page_shift != 0
    }

    pub fn page_size(self) -> PageSize {
        match self.page_shift {
            ..21 => PageSize::Small,
            21..30 => PageSize::Large,
            30.. => PageSize::Huge,
        }
    }

    /// The address `bytes` further on in the same page.
    pub fn plus(self, bytes: u16) -> Self {
        Self {
            linear: self.linear.wrapping_add(bytes.into()),
            physical: self.physical + u64::from(bytes),
            ..self
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Access {
    pub address: Address,
    /// The index in its block of the instruction that made it.
    pub insn: u16,
    pub size: u8,
    pub kind: AccessKind,
}

impl Access {
    pub fn crosses_line(self) -> bool {
        self.address.linear % LINE_BYTES + u64::from(self.size) > LINE_BYTES
    }
}

/// A straight run of instructions: only the last can be a branch.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub start: Address,
    /// Where execution went next.
    pub next_pc: u64,
    pub insns: &'a [Insn],
    pub accesses: &'a [Access],
    /// It ran in user mode.
    pub user: bool,
}

impl Block<'_> {
    pub fn pc(&self, insn: Insn) -> u64 {
        self.start.linear.wrapping_add(insn.offset().into())
    }

    pub fn pc_after(&self, insn: Insn) -> u64 {
        self.pc(insn).wrapping_add(insn.length().into())
    }

    /// Drops a last instruction that began but will run again: it faulted, or QEMU restarted it.
    pub fn completed(mut self, faulted: bool) -> Self {
        let Some((&last, earlier)) = self.insns.split_last() else {
            return self;
        };
        let may_loop = last.is_branch() || last.repeated();
        if self.next_pc == self.pc(last) && (faulted || !may_loop) {
            let kept = self
                .accesses
                .partition_point(|access| usize::from(access.insn) < earlier.len());
            self.accesses = &self.accesses[..kept];
            self.insns = earlier;
        }
        self
    }
}
