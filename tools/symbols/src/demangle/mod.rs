// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the linker's names for C++ and Rust into the programmer's.
//!
//! C++ names come out as GNU `c++filt` prints them, so that they can be searched for in the output
//! of gdb, perf and objdump. No crate does that: `cpp_demangle` spells one name in ten differently.
//! GNU's own code is C, and has no limit on the time that a name from a stranger's binary can take.
//!
//! The grammar is in chapter 5.1 of the Itanium C++ ABI.

mod expressions;
mod names;
mod output;
mod parser;
mod print;
mod tree;
mod types;

use crate::text::cut;
use output::Output;
use parser::Parser;
use std::fmt::Write;

/// A name that is not mangled, or that cannot be understood, comes back as it is, up to the limit.
pub(crate) fn demangle(name: &str) -> String {
    let demangled = rust(name).or_else(|| cpp(name));
    demangled.unwrap_or_else(|| cut(name))
}

fn rust(name: &str) -> Option<String> {
    // Rust's older names are valid C++, with a hash as their last part.
    let has_hash = |(at, _)| name.as_bytes().get(at + "17h".len() + 16) == Some(&b'E');
    if !(name.starts_with("_R")
        || name.starts_with("_ZN") && name.match_indices("17h").any(has_hash))
    {
        return None;
    }
    let mut out = Output::default();
    let result = write!(out, "{:#}", rustc_demangle::try_demangle(name).ok()?);
    out.finish(result.is_ok())
}

fn cpp(name: &str) -> Option<String> {
    let encoding = name.strip_prefix("_Z")?;
    // A qualified name in an expression has two encodings, which look alike until much later.
    let parse = |has_old_scopes| Parser::new(encoding, has_old_scopes).symbol();
    let (tree, root) = parse(false).or_else(|| parse(true))?;
    print::print(&tree, root)
}
