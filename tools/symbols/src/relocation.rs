// SPDX-License-Identifier: MIT OR GPL-2.0

//! Links the DWARF of a relocatable file, such as a kernel module, in which no section has an address.

use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, Section,
    Symbol,
};

/// The address of `symbol`. In a relocatable file, each section of code is given 4 GiB of its own.
pub(crate) fn address(file: &object::File, symbol: &Symbol) -> u64 {
    let is_code = |index| (file.section_by_index(index)).is_ok_and(|s| is_code(&s));
    match symbol.section_index() {
        Some(index) if file.kind() == ObjectKind::Relocatable && is_code(index) => {
            ((index.0 as u64) << 32).wrapping_add(symbol.address())
        }
        _ => symbol.address(),
    }
}

/// In a debug file, such a section has no contents, and only its flags tell.
fn is_code(section: &Section) -> bool {
    use object::{elf::SHF_EXECINSTR, SectionFlags::Elf};
    matches!(section.flags(), Elf { sh_flags } if sh_flags & u64::from(SHF_EXECINSTR) != 0)
}

/// The `data` of `section` with its relocations applied, if it has any that are due.
pub(crate) fn apply(file: &object::File, section: &Section, data: &[u8]) -> Option<Vec<u8>> {
    (file.kind() == ObjectKind::Relocatable).then(|| section.relocations().next())??;
    let mut data = data.to_vec();
    for (offset, relocation) in section.relocations() {
        let (RelocationKind::Absolute, RelocationTarget::Symbol(index)) =
            (relocation.kind(), relocation.target())
        else {
            continue;
        };
        let symbol = file.symbol_by_index(index).ok()?;
        let value = address(file, &symbol).wrapping_add_signed(relocation.addend());
        let size = usize::from(relocation.size() / 8);
        let place = data.get_mut(offset as usize..)?.get_mut(..size)?;
        place.copy_from_slice(value.to_le_bytes().get(..size)?);
    }
    Some(data)
}
