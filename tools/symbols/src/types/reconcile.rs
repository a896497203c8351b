// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes one answer of all that is known of an address.

use super::number::Number;
use super::shape::{Byte, Kind, Position};
use super::value::{Pointer, Target, Value};
use std::cmp::Reverse;

/// Where an access of `width` bytes goes, by each of the address's targets that has a type.
pub(super) fn positions(address: &Value, width: u64) -> Vec<Position> {
    let identity = |pointer: &Pointer| pointer.target.ty().map(|ty| ty.identity);
    let all = address.pointers.iter();
    // A hash table's one pointer leads to its elements below, and to its control bytes above.
    let end = all.clone().find(|p| matches!(p.target, Target::End(_)));
    if let Some(end) = end.filter(|end| end.at.offset < 0) {
        return Vec::from_iter(end.position(width));
    }
    let element = end.and_then(identity);
    all.filter(|pointer| identity(pointer) != element && !has_left_member(pointer, address))
        .filter_map(|pointer| pointer.position(width))
        .collect()
}

/// Whether `pointer` was to a member of another of the address's targets, and has moved out of that
/// member. It is then not stepping through an array of the member's type.
fn has_left_member(pointer: &Pointer, address: &Value) -> bool {
    let Some(ty) = (pointer.target.ty()).filter(|ty| !ty.has(pointer.at.offset as u64)) else {
        return false;
    };
    let start = Position::exact(Byte::new(ty, 0));
    let back = Number::constant(pointer.at.offset.wrapping_neg());
    let mut outers = (address.pointers.iter()).filter_map(|other| other.plus(back).position(1));
    outers.any(|outer| outer.ty.size > ty.size && outer.contains(&start))
}

/// Whether it is in no struct, or only in a library's wrappers of a number. Rust moves any value as
/// pieces such as `MaybeUninit<[u8; 8]>`.
fn is_plain_data(position: &Position) -> bool {
    let is_number = matches!(position.byte().leaf().ty.kind, Kind::Scalar);
    let mut structs = position.byte().path().filter(|byte| byte.ty.is_struct());
    structs.all(|byte| is_number && byte.ty.is_library && byte.ty.members().len() == 1)
}

/// The position in the outermost type, unless another contradicts it.
pub(super) fn outermost(found: &[Position]) -> Option<&Position> {
    let best = found.iter().min_by_key(|position| {
        let (outer, is_exact) = (position.byte().without_arrays(), position.choice == 0);
        Reverse((
            !is_plain_data(position),
            outer.ty.is_struct(),
            is_exact,
            outer.path().count(),
            outer.ty.size,
        ))
    })?;
    let agrees = |other: &Position| {
        let says_little = is_plain_data(other) || other.choice != 0;
        // Overlapping members end a path, so the type of one of them is not found in it.
        let in_union = best.byte().leaf().ty.is_struct() && other.ty.size <= best.ty.size;
        says_little || in_union || best.contains(other) || wrap_the_same(best, other)
    };
    found.iter().all(agrees).then_some(best)
}

/// Whether they are one field of a struct that a library wraps in two ways, as in `MaybeUninit<T>`
/// and `Option<T>`.
fn wrap_the_same(a: &Position, b: &Position) -> bool {
    let innermost = |position: &Position| {
        let last = position
            .byte()
            .path()
            .filter(|byte| byte.ty.is_struct())
            .last();
        last.map(|byte| (byte.ty.identity, byte.first().offset))
    };
    (a.ty.is_library || b.ty.is_library) && innermost(a) == innermost(b)
}
