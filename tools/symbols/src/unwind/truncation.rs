// SPDX-License-Identifier: MIT OR GPL-2.0

//! Why a stack is not whole.

use serde::Serialize;

/// Why a stack lacks its outermost frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Truncation {
    /// It has more frames than were recorded, or than are unwound.
    TooDeep,
    /// The next frame lies beyond the part of the stack that was copied.
    BeyondCopy,
    /// A function keeps no frame pointer.
    NoFramePointer,
    /// A function has no call frame information, or its binary cannot be used.
    NoUnwindTable,
    /// The stack could not be read, or holds something else where a return address should be.
    Broken,
    /// The sampled function had returned when the interrupt came, and its caller is not known.
    Skid,
    /// The sample has no stack.
    NotRecorded,
}
