// SPDX-License-Identifier: MIT OR GPL-2.0

//! Access to the IBS registers.

use super::registers::Msr;

/// The IBS registers of the CPU that this code runs on.
pub trait Msrs: Copy {
    /// Reads one.
    fn read(self, msr: Msr) -> u64;

    /// Writes one.
    fn write(self, msr: Msr, value: u64);

    /// Reads one that `is_valid`, and else gives zero.
    #[inline]
    fn read_if(self, is_valid: bool, msr: Msr) -> u64 {
        if is_valid {
            self.read(msr)
        } else {
            0
        }
    }
}
