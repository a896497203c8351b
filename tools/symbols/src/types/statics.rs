// SPDX-License-Identifier: MIT OR GPL-2.0

//! The variables that have their place from the linker: global and thread-local ones.

use super::catalog::Catalog;
use super::number::Number;
use super::shape::{Position, Type};
use super::units::Die;
use super::value::{Pointer, Target, Value};
use crate::elf::{has_flag, Elf};
use foldhash::HashMap;
use object::elf::{
    R_X86_64_DTPMOD64, R_X86_64_GLOB_DAT, R_X86_64_RELATIVE, R_X86_64_TLSDESC, R_X86_64_TPOFF64,
    SHF_TLS,
};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget,
};
use std::rc::Rc;

/// What the loader puts into an entry of the global offset table.
#[derive(Clone, Copy)]
pub(super) enum Got {
    Address(u64),
    /// The distance from the thread pointer to this offset in the binary's thread-local storage.
    ThreadOffset(i64),
    /// The argument of a call that finds this offset.
    ThreadIndex(i64),
}

#[derive(Default)]
pub(super) struct Statics {
    /// The binary is not position-independent, so a constant may be an address.
    pub is_fixed: bool,
    /// An executable's thread-local storage starts so far below the thread pointer.
    thread_size: i64,
    pub got: HashMap<u64, Got>,
}

/// The variable that has `address`, and the offset in it.
fn find(catalog: &Catalog, variables: &[(u64, Die)], address: u64) -> Option<(Rc<Type>, u64)> {
    let before = &variables[..variables.partition_point(|v| v.0 <= address)];
    let start = before.last()?.0;
    // Empty variables can share the address.
    let here = before.iter().rev().take_while(|v| v.0 == start).take(16);
    let mut types = here.filter_map(|v| catalog.type_of(v.1));
    Some((types.find(|ty| address - start < ty.size)?, address - start))
}

pub(super) fn global(catalog: &Catalog, address: u64) -> Option<(Rc<Type>, u64)> {
    find(catalog, &catalog.index.globals, address)
}

impl Statics {
    pub fn read(elf: &Elf) -> Option<Self> {
        let file = elf.parse()?;
        let sections = || file.sections().filter(|s| has_flag(s, SHF_TLS));
        let start = sections().map(|s| s.address()).min().unwrap_or(0);
        let end = sections()
            .map(|s| s.address().saturating_add(s.size()))
            .max();
        let align = sections().map(|s| s.align()).max().unwrap_or(1);
        Some(Self {
            is_fixed: file.kind() == ObjectKind::Executable,
            thread_size: (end.unwrap_or(0) - start).checked_next_multiple_of(align.max(1))? as i64,
            got: read_got(elf, &file).unwrap_or_default(),
        })
    }

    /// The value of a link-time address.
    pub fn address(&self, catalog: &Catalog, address: u64) -> Value {
        let variable = global(catalog, address);
        let variable = variable.map(|(ty, at)| Pointer::new(Target::Variable(ty), at as i64));
        let got = (self.got.get(&address)).map(|_| Pointer::new(Target::Got(address), 0));
        variable.into_iter().chain(got).collect()
    }

    /// Where an access through `pointer` goes, if that is to a thread-local variable.
    pub fn thread_local(
        &self,
        catalog: &Catalog,
        pointer: &Pointer,
        width: u64,
    ) -> Option<Position> {
        let at = match pointer.target {
            Target::ThreadLocal => pointer.at,
            Target::Thread if pointer.at.offset < 0 => {
                pointer.at.plus(Number::constant(self.thread_size))
            }
            _ => return None,
        };
        let (ty, offset) = find(
            catalog,
            &catalog.index.thread_locals,
            at.offset.try_into().ok()?,
        )?;
        let at = at.plus(Number::constant(offset as i64 - at.offset));
        Position::of(&ty, false, at, width)
    }
}

/// Leaves out the entries for symbols of other binaries.
fn read_got(elf: &Elf, file: &object::File) -> Option<HashMap<u64, Got>> {
    let sections = [".got", ".got.plt"].map(|name| file.section_by_name(name));
    let in_got =
        |at: u64| (sections.iter().flatten()).any(|s| at.wrapping_sub(s.address()) < s.size());
    let symbols = file.dynamic_symbol_table()?;
    let entry = |(at, relocation): (u64, object::Relocation)| {
        let symbol = match relocation.target() {
            RelocationTarget::Symbol(index) => Some(symbols.symbol_by_index(index).ok()?),
            _ => None,
        };
        if symbol.as_ref().is_some_and(|symbol| symbol.is_undefined()) {
            return None;
        }
        let address = symbol.as_ref().map_or(0, |symbol| symbol.address());
        let value = relocation.addend().wrapping_add_unsigned(address);
        let RelocationFlags::Elf { r_type } = relocation.flags() else {
            return None;
        };
        let entry = match r_type {
            R_X86_64_RELATIVE | R_X86_64_GLOB_DAT => Got::Address(value as u64),
            R_X86_64_TPOFF64 => Got::ThreadOffset(value),
            // Without a symbol, the linker has put the offset into the next entry.
            R_X86_64_DTPMOD64 if symbol.is_none() => {
                let next = elf.bytes_at(at.checked_add(8)?)?;
                Got::ThreadIndex(i64::from_le_bytes(*next.first_chunk()?))
            }
            R_X86_64_DTPMOD64 | R_X86_64_TLSDESC => Got::ThreadIndex(value),
            _ => return None,
        };
        Some((at, entry))
    };
    let relocations = file.dynamic_relocations()?.filter(|(at, _)| in_got(*at));
    Some(relocations.filter_map(entry).collect())
}
