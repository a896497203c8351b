// SPDX-License-Identifier: MIT OR GPL-2.0

//! What `ibs record --heap` found: which block a sample touched, and who allocated that.

mod blocks;
mod site;
mod stacks;

pub(crate) use blocks::{Block, StackId};
pub(crate) use site::is_standard;
pub use site::AllocationSite;
pub(crate) use stacks::{Heap, HeapBuilder};
