// SPDX-License-Identifier: MIT OR GPL-2.0

//! Whether each binary could be used, and why not.

use serde::Serialize;

use crate::bytes::Bytes;

/// A binary that the trace refers to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Object {
    /// Its path in the trace, or `[kernel]`.
    pub path: String,
    /// Its build id in the trace, in hexadecimal.
    pub build_id: Option<String>,
    /// The samples of all engines in its code.
    pub samples: u64,
    /// Which names it provides.
    pub status: Status,
    /// Why it was not used, if it was not.
    pub problem: Option<String>,
    /// What kept it from giving more names or lines, if the user could mend that.
    pub hint: Option<String>,
    /// The files that its names came from, with the keys under which a [`crate::Store`] has them.
    #[serde(skip)]
    pub files: Vec<(String, Bytes)>,
}

/// Which names a binary provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Names and source lines.
    Lines,
    /// Only names.
    Symbols,
    /// Only the names that it exports.
    Stripped,
    /// Nothing: it is not there.
    Missing,
    /// Nothing: it is no longer the file that ran.
    Rebuilt,
    /// Nothing: the trace does not identify the file that ran.
    Unverified,
    /// Nothing: it cannot be read.
    Unreadable,
}
