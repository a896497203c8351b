// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a caller can ask of an analysis.

use ibs_symbols::SearchPaths;

use crate::annotate::AnnotateOptions;
use crate::selection::Selection;

/// How much to report, and where to look for symbols.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Rows by each ranking. A table with two rankings can have twice as many.
    pub top: usize,
    /// Where the binaries and their debug files are.
    pub search: SearchPaths,
    /// Whether to unwind and sum the stacks, if the trace has any. The default is true.
    pub stacks: bool,
    /// Whether an inlined function has a frame of its own in a stack. The default is true.
    pub inline: bool,
    /// Whether a call graph ranks functions by inclusive samples too. The default is true.
    pub children: bool,
    /// If not empty, a call graph has a row for just the functions with these names.
    pub symbols: Vec<String>,
    /// If not empty, the report lays out the structs with these names, and no others.
    pub types: Vec<String>,
    /// Whether the lines of inlined library code have rows of their own. The default is false: see
    /// [`crate::fold_library_frames`].
    pub library_lines: bool,
    /// Which samples count. The default is all.
    pub selection: Selection,
    /// Which functions to list instruction by instruction. The default is none.
    pub annotate: Option<AnnotateOptions>,
    /// How many threads decode samples. The default, 0, is one for each CPU that the process may
    /// use, or fewer for a short file. The result is the same with any number.
    pub threads: usize,
    /// Is called on the caller's thread with the percentage of the work that is done, when that rises.
    pub progress: Option<fn(u32)>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            top: 100,
            search: SearchPaths::default(),
            stacks: true,
            inline: true,
            children: true,
            symbols: Vec::new(),
            types: Vec::new(),
            library_lines: false,
            selection: Selection::default(),
            annotate: None,
            threads: 0,
            progress: None,
        }
    }
}
