// SPDX-License-Identifier: MIT OR GPL-2.0

//! The name of the field at some byte of a type.

use super::library;
use super::shape::{Byte, Member};
use crate::text::cut;
use serde::Serialize;

/// How many of the members that overlap at a byte are named, and how deep within each other.
const ALTERNATIVES: usize = 4;

/// A field of a type, or a whole value that has no fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct FieldInfo {
    /// Such as `struct node`, `geo::Point` or `long int`.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Such as `next`, `box.corners[].x`, or for members that overlap, `{real|whole}`.
    pub field: Option<String>,
    /// Its offset in the type, by way of the first element of any array.
    pub offset: u64,
    /// Its size in bytes; 0 for a flexible array member.
    pub size: u64,
}

/// The type that a byte is named as a part of.
///
/// The standard library's types are left out where they only hold the program's own, so that the
/// `key` of an `Item` in a `std::list` is not `_M_storage.key` of a `_List_node`.
pub(super) fn owner(byte: Byte) -> Byte {
    let is_own = |byte: &Byte| byte.ty.is_struct() && !byte.ty.is_library;
    byte.path().find(is_own).unwrap_or(byte.without_arrays())
}

/// `byte` must be in the first element of each array.
pub(super) fn describe(byte: Byte) -> FieldInfo {
    let root = owner(byte);
    let (field, offset, size) = match name(root, root.ty.is_library, ALTERNATIVES) {
        Some(Name { text, within, size }) => (Some(cut(text)), root.offset - within, size),
        None => (None, 0, root.ty.size),
    };
    FieldInfo {
        type_name: root.ty.name.clone(),
        field,
        offset,
        size,
    }
}

struct Name {
    text: String,
    /// The offset of the byte in the field.
    within: u64,
    size: u64,
}

fn name(root: Byte, with_library: bool, depth: usize) -> Option<Name> {
    let leaf_size = root.leaf().ty.size;
    let is_wrapper = root.ty.size == leaf_size && !library::is_link(&root.ty.name);
    let (mut text, mut found) = (String::new(), None);
    for byte in root.path() {
        if byte.ty.is_array() {
            text += "[]";
        }
        // A library type that is no larger than its content, like `std::atomic`, only wraps it.
        let wraps = byte.ty.size == leaf_size && byte.member().is_some();
        if byte.ty.is_library && (!with_library || wraps && (is_wrapper || found.is_some())) {
            continue;
        }
        let members: Vec<_> = byte.members().collect();
        let part = match members[..] {
            [] => continue,
            [Member { name: None, ty, .. }] if !ty.is_library || with_library => continue,
            [only] => only.name.as_ref().unwrap_or(&only.ty.name).clone(),
            _ => alternatives(byte, &members, depth),
        };
        if !text.is_empty() {
            text.push('.');
        }
        text += &part;
        let start = members.iter().map(|member| member.offset).min()?;
        let end = |member: &&Member| match member.bits {
            Some(_) => member.end(),
            None => member.offset.saturating_add(member.ty.size),
        };
        let size = members.iter().map(end).max()? - start;
        found = Some((text.len(), byte.offset - start, size));
    }
    let (length, within, size) = found?;
    text.truncate(length);
    Some(Name { text, within, size })
}

/// Nothing in a sample says which member of a union was meant.
fn alternatives(byte: Byte, members: &[&Member], depth: usize) -> String {
    let one = |member: &&Member| {
        let inner = || Some(name(byte.within(member), false, depth.checked_sub(1)?)?.text);
        (member.name.clone().or_else(inner)).unwrap_or_else(|| member.ty.name.clone())
    };
    let mut names: Vec<_> = members.iter().take(ALTERNATIVES).map(one).collect();
    names.extend((members.len() > ALTERNATIVES).then(|| "...".into()));
    format!("{{{}}}", names.join("|"))
}
