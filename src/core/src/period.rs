// SPDX-License-Identifier: MIT OR GPL-2.0

//! Randomised periods, as perfmon2 made them.

/// The modulus of the Park-Miller generator. Seeds lie strictly between 0 and this.
pub const MODULUS: u32 = 0x7fff_ffff;
const MULTIPLIER: u64 = 16807;

/// A source of amounts to add to a period.
#[derive(Clone, Copy, Debug)]
pub struct Randomiser {
    seed: u32,
    mask: u32,
}

impl Randomiser {
    /// Starts at `seed`. A `mask` of 0 leaves every period alone.
    pub fn new(seed: u32, mask: u32) -> Self {
        Self { seed, mask }
    }

    /// Whether it changes periods at all.
    pub fn is_active(self) -> bool {
        self.mask != 0
    }

    /// Lengthens `period` by the seed's masked bits, and then advances the seed.
    #[inline]
    pub fn lengthen(&mut self, period: u32) -> u32 {
        let extra = self.seed & self.mask;
        // CAST: The remainder is below `MODULUS`.
        self.seed = (u64::from(self.seed).wrapping_mul(MULTIPLIER) % u64::from(MODULUS)) as u32;
        period.wrapping_add(extra)
    }
}
