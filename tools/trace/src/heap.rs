// SPDX-License-Identifier: MIT OR GPL-2.0

//! The blocks of memory that samples touched, in a trace of `ibs record --heap`.

use serde::{Deserialize, Serialize};

/// How a block was allocated. A block can lie inside one of an earlier kind.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HeapKind {
    /// By `mmap` or `mremap`.
    Mmap,
    /// By `malloc`, one of its family, or `operator new`.
    #[default]
    Malloc,
    /// By the program's own pool or arena, which called `ibs_heap_alloc`.
    Pool,
}

/// A block, and a span of time throughout which it held its addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Members", into = "Members")]
#[non_exhaustive]
pub struct HeapBlock {
    /// The process that was sampled. It may have inherited the block.
    pub pid: i32,
    /// How it was allocated.
    pub kind: HeapKind,
    /// The id of its [`crate::HeapStack`].
    pub stack: u32,
    /// Its first address.
    pub start: u64,
    /// The bytes that were asked for.
    pub size: u64,
    /// When it was allocated.
    pub allocated: u64,
    /// The time of the span's first sample.
    pub first: u64,
    /// The time of the span's last sample.
    pub last: u64,
}

/// There can be a block for each sample, so it is stored as an array, without its members' names.
type Members = (i32, HeapKind, u32, u64, u64, u64, u64, u64);

impl From<Members> for HeapBlock {
    fn from((pid, kind, stack, start, size, allocated, first, last): Members) -> Self {
        Self {
            pid,
            kind,
            stack,
            start,
            size,
            allocated,
            first,
            last,
        }
    }
}

impl From<HeapBlock> for Members {
    fn from(block: HeapBlock) -> Self {
        (
            block.pid,
            block.kind,
            block.stack,
            block.start,
            block.size,
            block.allocated,
            block.first,
            block.last,
        )
    }
}
