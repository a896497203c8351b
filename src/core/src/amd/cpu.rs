// SPDX-License-Identifier: MIT OR GPL-2.0

//! What differs between CPUs: features by capability bit, and errata by family and model.

use super::registers::Capabilities;

pub use super::errata::Quirks;

/// A kind of AMD CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// The family, with its extension added.
    pub family: u32,
    /// The model, with its extension.
    pub model: u32,
    /// Its IBS features.
    pub capabilities: Capabilities,
    /// Its errata and other oddities.
    pub quirks: Quirks,
}

impl Cpu {
    /// Describes a CPU. `capabilities` is EAX of CPUID leaf 0x8000001B, or 0 if that is absent.
    pub fn new(family: u32, model: u32, capabilities: u32) -> Self {
        let mut capabilities = Capabilities::from_bits(capabilities);
        if !capabilities.valid() {
            // The first parts had both engines and no way to say so. Linux assumes the same.
            capabilities = Capabilities::new()
                .with_valid(true)
                .with_fetch(true)
                .with_op(true);
        }
        Self {
            family,
            model,
            capabilities,
            quirks: Quirks::of(family, model),
        }
    }

    /// Whether one data source code stands for the L3 and for every other cache in the node, as
    /// on Zen 1 to 3. See `g_data_src` in Linux's `arch/x86/events/amd/ibs.c`.
    #[inline]
    pub fn hides_l3_hits(&self) -> bool {
        self.family >= 0x17 && !self.capabilities.zen4()
    }

    /// Whether the table of errata has taken this model into account. The Zens are those that
    /// Linux's `bsp_init_amd()` knows.
    pub fn is_listed(&self) -> bool {
        matches!(
            (self.family, self.model),
            (..=0x18, _) | (0x19, ..=0xaf) | (0x1a, ..=0x2f | 0x40..=0xaf | 0xc0..=0xef)
        )
    }
}
