// SPDX-License-Identifier: MIT OR GPL-2.0

//! The Intel CPUs whose raw PEBS records can be read.

/// A group of CPUs that encode the data source of a PEBS record in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PebsCpu {
    /// Nehalem and Westmere: format 1.
    Nehalem,
    /// Sandy Bridge and Ivy Bridge: format 1.
    SandyBridge,
    /// Haswell and Broadwell: format 2.
    Haswell,
    /// Skylake and its client successors, which can have an L4 cache: format 3.
    Skylake,
    /// Skylake-SP and Cascade Lake, which can have persistent memory: format 3.
    SkylakeServer,
}

impl PebsCpu {
    /// All of them.
    pub const ALL: &[Self] = &[
        Self::Nehalem,
        Self::SandyBridge,
        Self::Haswell,
        Self::Skylake,
        Self::SkylakeServer,
    ];

    /// Its name, in lower case with hyphens.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Nehalem => "nehalem",
            Self::SandyBridge => "sandy-bridge",
            Self::Haswell => "haswell",
            Self::Skylake => "skylake",
            Self::SkylakeServer => "skylake-server",
        }
    }

    /// The CPUs that write `format` with data sources. The first is the default.
    pub(crate) fn of_format(format: u8) -> &'static [Self] {
        match format {
            1 => &[Self::SandyBridge, Self::Nehalem],
            2 => &[Self::Haswell],
            3 => &[Self::Skylake, Self::SkylakeServer],
            _ => &[],
        }
    }
}
