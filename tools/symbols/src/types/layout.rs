// SPDX-License-Identifier: MIT OR GPL-2.0

//! A struct's members and holes, as `pahole` lists them.

use super::catalog::Catalog;
use super::shape::{Member, Type};
use super::units::Die;
use serde::Serialize;
use std::rc::Rc;

/// Nested structs are no longer expanded once a layout has so many rows, or lies so deep.
const MAX_ROWS: usize = 4096;
const MAX_DEPTH: u32 = 8;

/// One member in the layout of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemberInfo {
    /// Its name; none for a base class or an anonymous struct or union.
    pub name: Option<String>,
    /// Its type, as it was declared.
    #[serde(rename = "type")]
    pub type_name: String,
    /// 0 for a member of the struct itself. The members of a nested struct follow it, one deeper.
    pub depth: u32,
    /// From the start of the outermost struct. Adjacent bit-fields share their offset and size.
    pub offset: u64,
    /// In bytes; 0 for a flexible array member.
    pub size: u64,
    /// The width of a bit-field.
    pub bits: Option<u64>,
    /// The unused bytes that follow it in its struct.
    pub hole: u64,
}

pub(super) fn members(catalog: &Catalog, ty: &Type) -> Vec<MemberInfo> {
    let mut rows = Vec::new();
    expand(catalog, ty, (0, ty.size), 0, &mut rows);
    rows
}

fn expand(
    catalog: &Catalog,
    ty: &Type,
    (start, size): (u64, u64),
    depth: u32,
    rows: &mut Vec<MemberInfo>,
) {
    let mut used = 0;
    for (index, member) in ty.members().iter().enumerate() {
        let next = ty.members().get(index + 1).map_or(size, |next| next.offset);
        let size = full_size(member, next);
        used = member.offset.saturating_add(size).max(used);
        let offset = start.saturating_add(member.offset);
        rows.push(MemberInfo {
            name: member.name.clone(),
            type_name: catalog.spelling(Some(member.declared), false),
            depth,
            offset,
            size,
            bits: member.bits.map(|(_, width)| width),
            hole: next.saturating_sub(used),
        });
        let is_open = !member.ty.is_library || ty.is_library && member.name.is_none();
        if is_open && depth + 1 < MAX_DEPTH && rows.len() < MAX_ROWS {
            expand(catalog, &member.ty, (offset, size), depth + 1, rows);
        }
    }
}

/// A member's size with its own padding, unless the member at `next` is kept in that.
fn full_size(member: &Member, next: u64) -> u64 {
    match next
        .checked_sub(member.offset)
        .filter(|&room| room >= member.size)
    {
        _ if member.bits.is_some() => member.size,
        Some(room) => member.ty.size.min(room),
        None => member.ty.size,
    }
}

/// Drops what people write or leave out as they please: the keyword, and spaces.
fn plain(name: &str) -> String {
    let mut words = name.split_whitespace().peekable();
    words.next_if(|word| ["struct", "class", "union", "enum"].contains(word));
    words.collect::<String>().trim_start_matches("::").into()
}

/// How well `wanted` names a type: 0 if it is its whole name, 1 if it leaves out scopes or template
/// arguments.
fn distance(wanted: &str, name: &str) -> Option<u32> {
    let name = plain(name);
    let bare = name.split('<').next().unwrap_or_default();
    let ends = |name: &str| {
        name.strip_suffix(wanted)
            .is_some_and(|s| s.is_empty() || s.ends_with("::"))
    };
    match name == wanted {
        true => Some(0),
        false => (ends(&name) || ends(bare)).then_some(1),
    }
}

/// The structs that `wanted` may mean, each with its distance from that name.
pub(super) fn find(catalog: &Catalog, wanted: &str) -> Vec<(u32, Rc<Type>)> {
    let wanted = plain(wanted);
    let matching = |die: Die| {
        // Most fail this test, which is cheaper than finding their scopes.
        let own = plain(&catalog.units.entry(die)?.name()?);
        (wanted.contains(own.split('<').next()?) || own.contains("::")).then_some(())?;
        let distance = distance(&wanted, &catalog.spelling(Some(die), true))?;
        Some((distance, catalog.get(die).filter(|ty| ty.is_struct())?))
    };
    catalog.index.definitions().filter_map(matching).collect()
}

#[cfg(test)]
mod tests {
    use super::{distance, plain};

    #[test]
    fn a_name_may_leave_out_its_keyword_scopes_and_arguments() {
        let of = |wanted| distance(&plain(wanted), "geo::Grid<int, geo::Cell>");
        assert_eq!(of(" class  ::geo::Grid<int,geo::Cell >"), Some(0));
        assert_eq!(
            ["Grid", "geo::Grid", "Grid<int, geo::Cell>"].map(of),
            [Some(1); 3]
        );
        assert_eq!(
            ["rid", "Cell", "Cell>x", "geo", "Grid<long>"].map(of),
            [None; 5]
        );
    }
}
