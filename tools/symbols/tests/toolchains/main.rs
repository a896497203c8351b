// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names from files that real compilers, linkers and tools have made. The right answers come from
//! binutils, and from marks in the sources.
//!
//! A plain `cargo test` leaves this out, as it needs the packages that `tests/run` installs.

mod code;
mod debug_files;
mod demangling;
mod fields;
mod lab;
mod variables;
