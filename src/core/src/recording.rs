// SPDX-License-Identifier: MIT OR GPL-2.0

//! What recordings need that does not depend on the kernel.

pub mod build_id;
pub mod callers;
pub mod plan;
pub mod records;
pub mod reported;
pub mod ring;
pub mod stacks;
