// SPDX-License-Identifier: MIT OR GPL-2.0

//! The verdict on one property of the samples.

/// The verdict on one property of the samples.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// The property, as in the table in `docs/recording.md`.
    pub name: &'static str,
    /// Whether it holds.
    pub passed: bool,
    /// What was measured, in words.
    pub detail: String,
}

impl Check {
    pub(crate) fn new(name: &'static str, passed: bool, detail: String) -> Self {
        Self {
            name,
            passed,
            detail,
        }
    }
}
