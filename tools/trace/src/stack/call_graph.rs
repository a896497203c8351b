// SPDX-License-Identifier: MIT OR GPL-2.0

//! How a recording takes its stacks.

use serde::{Deserialize, Serialize};

/// How stacks are taken. Kernel frames always come from the kernel's unwinder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CallGraph {
    /// User frames are found by their frame pointers, and the only registers kept are SP and BP.
    /// Otherwise all registers are kept, and the reader unwinds the copy of the stack.
    pub frame_pointers: bool,
    /// The most kernel frames of one sample, and the most user frames.
    pub max_frames: u32,
    /// The most bytes that are copied from the top of the user stack.
    pub copy_size: u32,
}

impl CallGraph {
    /// The usual `max_frames`, which is also perf's.
    pub const DEFAULT_MAX_FRAMES: u32 = 127;
    /// The usual argument of [`Self::dwarf`], which is also perf's.
    pub const DEFAULT_COPY_SIZE: u32 = 8192;

    /// By frame pointers. Those skip the caller of a function that has no frame of its own, so
    /// enough of the stack is copied to find that caller.
    pub const fn frame_pointers() -> Self {
        Self {
            frame_pointers: true,
            ..Self::dwarf(64)
        }
    }

    /// By copying the registers, and `copy_size` bytes of the stack.
    pub const fn dwarf(copy_size: u32) -> Self {
        Self {
            frame_pointers: false,
            max_frames: Self::DEFAULT_MAX_FRAMES,
            copy_size,
        }
    }
}
