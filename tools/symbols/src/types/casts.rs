// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names an access through a cast: outside the struct that its pointer is declared to point to, or in
//! an array behind a `void *`.
//!
//! DWARF does not have casts. But of the structs that the pointer can have been cast to, often only one
//! has fields that suit this access and the others that go with it.

use super::catalog::Catalog;
use super::code::{Code, Op};
use super::enclosures::{Enclosure, Enclosures};
use super::number::Number;
use super::shape::{Kind, Member, Position, Type};
use super::value::{Pointer, Target, Value};
use super::variables::Variable;
use iced_x86::{MemorySize, Mnemonic};
use std::rc::Rc;

/// Whether a compiler would access the field at `position` with this instruction.
fn suits(position: &Position, op: &Op) -> bool {
    use Mnemonic::{And, Mov, Movd, Movq, Or, Push, Test};
    let (byte, width, mnemonic) = (position.byte(), op.width(), op.instruction.mnemonic());
    let leaf = byte.leaf();
    let is_bit_field = (byte.path().filter_map(|byte| byte.member())).any(|m| m.bits.is_some());
    if leaf.ty.is_struct() || is_bit_field || width == 1 && matches!(mnemonic, Test | And | Or) {
        return true;
    }
    let is_float = matches!(
        op.instruction.memory_size(),
        MemorySize::Float32 | MemorySize::Float64
    );
    let is_copy = matches!(mnemonic, Mov | Movd | Movq | Push);
    // Vectors and stores often cover several fields.
    let is_merged = width > leaf.ty.size && (width > 8 || op.is_written());
    let is_alike = width == leaf.ty.size && (is_copy || is_float == leaf.ty.is_float);
    leaf.offset == 0 && (is_merged || is_alike)
}

/// Where the operand of the instruction at `index` is, if `address` must have been cast.
pub(super) fn position(
    catalog: &Catalog,
    enclosures: &Enclosures,
    code: &Code,
    variables: &[Variable],
    index: usize,
    address: &Value,
) -> Option<Position> {
    if address.pointers.iter().all(|p| p.target.is_untyped()) {
        let pointer = address.pointers.iter().find(|p| p.at.stride() > 1)?;
        return element(catalog, variables, &accesses(code, index, pointer));
    }
    let op = &code.ops[index];
    let mut innermost: Option<&Pointer> = None;
    for pointer in &address.pointers {
        let ty = match &pointer.target {
            Target::Object(ty) if ty.is_struct() => ty,
            Target::Object(_) | Target::Returned(_) | Target::Untyped => continue,
            _ => return None,
        };
        // C++ may keep a derived class's members in the padding at the end of its base.
        let end = ty.members().iter().map(Member::end).max()?;
        let is_outside = pointer.at.offset as u64 >= end && !ty.is_unbounded();
        let is_element = pointer
            .position(op.width())
            .is_some_and(|at| suits(&at, op));
        (is_outside && !is_element).then_some(())?;
        if innermost.is_none_or(|other| other.target.ty().is_some_and(|other| other.size > ty.size))
        {
            innermost = Some(pointer);
        }
    }
    enclosed(catalog, enclosures, code, index, innermost?)
}

/// The access at `index` and then those that go with it, each with its distance from the target.
fn accesses<'a>(code: &'a Code, index: usize, pointer: &Pointer) -> Vec<(&'a Op, Number)> {
    let all = [(&code.ops[index], 0)]
        .into_iter()
        .chain(code.with_same_base(index));
    (all.map(|(op, distance)| (op, pointer.at.plus(Number::constant(distance))))).collect()
}

/// Where the first of the `accesses` is, if they all suit a `ty` that starts `before` their target.
fn explain(
    ty: &Rc<Type>,
    in_array: bool,
    before: Number,
    accesses: &[(&Op, Number)],
) -> Option<Position> {
    let mut positions = accesses.iter().map(|&(op, at)| {
        Position::of(ty, in_array, at.plus(before), op.width()).filter(|at| suits(at, op))
    });
    let own = positions.next()??;
    positions.all(|other| other.is_some()).then_some(own)
}

/// A compiler that steps through an array with a counter of its own drops the variable that points to
/// the element. That variable is still in scope, and its type has the size of the step.
fn element(
    catalog: &Catalog,
    variables: &[Variable],
    accesses: &[(&Op, Number)],
) -> Option<Position> {
    let &(op, at) = accesses.first()?;
    let lost = variables
        .iter()
        .filter(|v| v.is_lost_at(op.instruction.ip()));
    let pointees = lost.filter_map(|variable| match catalog.get(variable.ty)?.kind {
        Kind::Pointer(target) => catalog.get(target?),
        _ => None,
    });
    // A struct with a `void *` may be the array's owner, and not its element.
    let is_owner = |ty: &Type| {
        ty.parts()
            .any(|part| matches!(part.kind, Kind::Pointer(None)))
    };
    let is_step = |ty: &Rc<Type>| {
        ty.is_struct() && ty.size > op.width() && at.stride() % ty.size == 0 && !is_owner(ty)
    };
    let mut found = (pointees.filter(is_step))
        .filter_map(|ty| explain(&ty, true, Number::constant(0), accesses));
    let first = found.next()?;
    found
        .all(|other| other.byte().is(first.byte()))
        .then_some(first)
}

fn enclosed(
    catalog: &Catalog,
    enclosures: &Enclosures,
    code: &Code,
    index: usize,
    pointer: &Pointer,
) -> Option<Position> {
    let part = pointer.target.ty()?;
    let enclosures = enclosures.of(catalog, part);
    enclosures.first()?;
    let mut accesses = accesses(code, index, pointer);
    accesses.retain(|&(_, at)| at == pointer.at || !part.has(at.offset as u64));

    let explains =
        |e: &Enclosure| explain(&e.ty, false, Number::constant(e.offset as i64), &accesses);
    let may_be_array = explain(part, true, Number::multiple_of(part.size), &accesses).is_some();
    let candidates = enclosures.iter().filter(|e| e.is_usual || !may_be_array);
    let found = Vec::from_iter(candidates.filter_map(explains));
    // A class that is derived from the right one has the same field.
    let depth = |position: &&Position| position.byte().path().count();
    let least = found.iter().min_by_key(depth)?;
    (found.iter().all(|other| other.contains(least))).then(|| least.clone())
}
