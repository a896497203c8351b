// SPDX-License-Identifier: MIT OR GPL-2.0

//! What DWARF does not say about the standard libraries of C++ and Rust.
//!
//! `names` are the parts of a struct's qualified name.

use super::shape::Elements;
use super::units::Die;

pub(super) fn is_library(names: &[String]) -> bool {
    match names {
        // Rust's tuples, slices and trait objects.
        [only] => only.starts_with(['(', '&', '*']) || only.starts_with("alloc::"),
        [scope, ..] => ["std", "__gnu_cxx", "core", "alloc", "hashbrown"].contains(&&**scope),
        [] => false,
    }
}

fn template(names: &[String]) -> Option<&str> {
    Some(
        names
            .last()
            .filter(|_| is_library(names))?
            .split_once('<')?
            .0,
    )
}

/// Whether it declares bytes, and keeps an object of its first template argument in them.
pub(super) fn is_storage(names: &[String]) -> bool {
    matches!(
        template(names),
        Some("__aligned_membuf" | "__aligned_buffer")
    )
}

/// Which of its template arguments is the type of its elements.
pub(super) fn element_argument(names: &[String]) -> usize {
    matches!(template(names), Some("_Rb_tree" | "_Hashtable")).into()
}

/// Where its pointers lead to objects of `element`.
pub(super) fn elements(names: &[String], element: Die) -> Option<Elements> {
    match template(names)? {
        "RawVec" => Some(Elements::At(element)),
        "RawTable" | "Bucket" => Some(Elements::Below(element)),
        "_List_base"
        | "_Fwd_list_base"
        | "_Rb_tree"
        | "_Hashtable"
        | "_List_iterator"
        | "_List_const_iterator"
        | "_Fwd_list_iterator"
        | "_Fwd_list_const_iterator"
        | "_Rb_tree_iterator"
        | "_Rb_tree_const_iterator" => Some(Elements::AfterNode(element)),
        _ => None,
    }
}

/// Whether it is one of Rust's SIMD vectors, which DWARF has as a struct.
pub(super) fn is_vector(names: &[String]) -> bool {
    names.len() > 2 && names[..2] == ["core", "core_arch"]
}

/// Whether the library's type of this whole name is the part of a node that links it to others.
pub(super) fn is_link(name: &str) -> bool {
    name.ends_with("_node_base")
}
