// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps binaries open while the address spaces of a live recording change.

use std::cell::OnceCell;
use std::mem::take;

use foldhash::HashMap;
use ibs_trace::Event;

use crate::binary::Binary;
use crate::kernel::Kernel;
use crate::kernel_lines::KernelLines;
use crate::region::{FileId, Regions};
use crate::search::{SearchPaths, Unusable};
use crate::spaces::AddressSpaces;
use crate::symbolizer::Symbolizer;

/// What the symbolizers of one recording have read so far.
#[derive(Default)]
pub struct Loaded {
    /// Only its files, so that each keeps its id.
    regions: Regions,
    binaries: HashMap<FileId, Result<Binary, Unusable>>,
    kernel: OnceCell<Result<Kernel, String>>,
    kernel_lines: KernelLines,
}

impl Loaded {
    /// Calls `visit` with a symbolizer for `events`, which reads no binary a second time. The calls
    /// on one value may share a [`crate::Types`]. Symbols of the kernel last until `events` has others.
    pub fn symbolize<T>(
        &mut self,
        events: Vec<Event>,
        paths: &SearchPaths,
        visit: impl FnOnce(&mut Symbolizer) -> T,
    ) -> T {
        let spaces = AddressSpaces::with_regions(events, take(&mut self.regions));
        let mut symbols = Symbolizer::new(&spaces, paths);
        symbols.binaries = take(&mut self.binaries);
        symbols.kernel_lines = take(&mut self.kernel_lines);
        if spaces.kernel_symbols.is_empty() {
            symbols.kernel = take(&mut self.kernel);
        }
        let result = visit(&mut symbols);
        (self.binaries, self.kernel) = (symbols.binaries, symbols.kernel);
        self.kernel_lines = symbols.kernel_lines;
        self.regions = spaces.regions.into_files();
        result
    }

    /// How many files the events have named, whether they were read or not.
    pub fn files(&self) -> usize {
        self.regions.file_count()
    }
}
