// SPDX-License-Identifier: MIT OR GPL-2.0

//! Narrows a trace down to some of its samples.

mod filters;
mod outcome;
mod seen;
mod selector;
mod verdict;

pub use filters::Selection;
pub use outcome::{Selected, SelectedSamples};
pub use selector::Selector;
pub(crate) use selector::{comm, thread};
