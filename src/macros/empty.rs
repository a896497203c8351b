// SPDX-License-Identifier: MIT OR GPL-2.0

//! Cargo builds a dependency only for a crate that has a source file.
