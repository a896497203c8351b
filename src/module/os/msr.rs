// SPDX-License-Identifier: GPL-2.0

//! This CPU's model-specific registers.
//!
//! Only registers that cannot affect memory safety can be named here.

use super::{c, context::OnCpu};
use core::arch::asm;
use ibs_core::amd::{msrs::Msrs, registers::Msr};
use kernel::{error::to_result, prelude::*};

impl Msrs for OnCpu<'_> {
    /// Reads an IBS register. If it is absent, the kernel warns once and the value is 0.
    #[inline]
    fn read(self, msr: Msr) -> u64 {
        let (low, high): (u64, u64);
        // SAFETY: Reading has no effects, and the table entry catches a fault, as `rdmsrq()` does.
        unsafe {
            asm!(
                "2: rdmsr",
                "3:",
                ".pushsection __ex_table, \"a\"",
                ".balign 4",
                ".long 2b - ., 3b - ., {fixup}",
                ".popsection",
                fixup = const c::IBS_EX_TYPE_RDMSR,
                in("ecx") msr as u32,
                out("rax") low,
                out("rdx") high,
                options(nomem, nostack, preserves_flags),
            );
        }
        high << 32 | low
    }

    /// Writes an IBS register. If that faults, the kernel warns once.
    #[inline]
    fn write(self, msr: Msr, value: u64) {
        // SAFETY: The most that an IBS register can do is raise an NMI, and the table entry catches a
        // fault, as `wrmsrq()` does.
        unsafe {
            asm!(
                "2: wrmsr",
                "3:",
                ".pushsection __ex_table, \"a\"",
                ".balign 4",
                ".long 2b - ., 3b - ., {fixup}",
                ".popsection",
                fixup = const c::IBS_EX_TYPE_WRMSR,
                in("ecx") msr as u32,
                in("rax") value,
                in("rdx") value >> 32,
                options(nostack, preserves_flags),
            );
        }
    }
}

fn try_read_raw(msr: u32) -> Result<u64> {
    let mut value = 0;
    // SAFETY: The helper catches a fault, and the pointer is valid for the write.
    to_result(unsafe { c::ibs_read_msr(msr, &mut value) })?;
    Ok(value)
}

/// Reads an IBS register that may be absent.
pub(crate) fn try_read(_: OnCpu<'_>, msr: Msr) -> Result<u64> {
    try_read_raw(msr as u32)
}

/// Some bits of a register that IBS depends on in Zen 1.
#[derive(Clone, Copy)]
pub(crate) struct Zen1Bits {
    msr: u32,
    mask: u64,
    /// The value that lets IBS work.
    pub(crate) wanted: u64,
}

impl Zen1Bits {
    /// Shows the IBS bit in CPUID. One for each thread.
    pub(crate) const SHOW_CPUID: Self = Self::set(0xc001_1005, 1 << 42);
    /// Undocumented, in DE_CFG. One for each core, which may hang if the sibling is running.
    pub(crate) const DECODER: Self = Self::set(0xc001_1029, 1 << 19);
    /// Turns off speculative lock mapping, in LS_CFG. One for each core.
    pub(crate) const NO_LOCK_MAP: Self = Self::set(0xc001_1020, 1 << 54);
    /// Turns off the CC6 sleep state. One for each core.
    pub(crate) const NO_CC6: Self = Self {
        wanted: 0,
        ..Self::set(0xc001_0296, 0x40_4040)
    };

    const fn set(msr: u32, mask: u64) -> Self {
        Self {
            msr,
            mask,
            wanted: mask,
        }
    }

    /// Their present value.
    pub(crate) fn get(self, _: OnCpu<'_>) -> Result<u64> {
        Ok(try_read_raw(self.msr)? & self.mask)
    }

    /// Gives them `value`, and returns what they were. The register's other bits stay.
    pub(crate) fn replace(self, _: OnCpu<'_>, value: u64) -> Result<u64> {
        let old = try_read_raw(self.msr)?;
        let new = old & !self.mask | value & self.mask;
        if new != old {
            // SAFETY: The helper catches a fault, and none of these bits bears on memory.
            to_result(unsafe { c::ibs_write_msr(self.msr, new) })?;
        }
        Ok(old & self.mask)
    }
}
