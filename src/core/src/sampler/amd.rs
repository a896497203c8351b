// SPDX-License-Identifier: MIT OR GPL-2.0

//! Programs an IBS engine. PEBS has nothing like it, because perf programs that.

pub mod claim;
pub mod control;
pub(super) mod words;
