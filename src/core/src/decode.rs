// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a record means on the CPU that took it.
//!
//! An accessor gives `None` for a field that is absent, not valid, or spoiled by an erratum.

pub use crate::amd::fetch::Fetch;
pub use crate::amd::op::{Branch, Op};
pub use crate::intel::pebs::Pebs;
pub use crate::memory::{is_kernel_address, Source, Tlb};
