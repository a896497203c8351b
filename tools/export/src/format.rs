// SPDX-License-Identifier: MIT OR GPL-2.0

//! What can be written.

/// A format of table or of profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Decoded columns, the same for every CPU.
    Csv,
    /// The same columns, typed and compressed.
    Parquet,
    /// The columns of the AMD IBS Toolkit's `ibs_decoder`. A file holds one IBS engine's samples.
    ToolkitCsv,
    /// A `perf.data`, for perf and the tools that read its files. It needs [`crate::Export::read_names`].
    Perf,
    /// pprof's profile, with samples, latency and misses for each stack.
    Pprof,
    /// The Firefox Profiler's processed profile, with each sample's time and stack.
    Firefox,
}

impl Format {
    /// Whether it has a column for the thread's name.
    pub fn has_thread_names(self) -> bool {
        self != Self::ToolkitCsv
    }

    /// Whether it has stacks of named functions, and so needs [`crate::Export::write_named`].
    pub fn is_profile(self) -> bool {
        matches!(self, Self::Pprof | Self::Firefox)
    }

    /// Whether it has a place for the names of code and data.
    pub fn has_symbols(self) -> bool {
        !matches!(self, Self::ToolkitCsv | Self::Perf)
    }
}
