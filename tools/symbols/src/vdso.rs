// SPDX-License-Identifier: MIT OR GPL-2.0

//! The vDSO, whose image the recorder puts in the trace.

use crate::binary::Binary;
use crate::location::Location;
use crate::region::VDSO;

/// The code at `offset` in the image.
///
/// The vDSO has only its exported symbols, and some of those are just a jump to the function that
/// does the work. If one alone jumps there, that function gets its name.
pub(crate) fn locate(binary: &Binary, offset: u64) -> Location {
    let location = binary.locate(VDSO, offset);
    let Some(code) = (binary.image.code(0)).filter(|_| location.function().is_none()) else {
        return location;
    };
    let jump_target = |address: u64| {
        let bytes = code.get(address as usize..)?;
        let skipped = if bytes.starts_with(b"\xf3\x0f\x1e") {
            4
        } else {
            0
        }; // endbr
        let (length, distance) = match *bytes.get(skipped..)? {
            [0xe9, a, b, c, d, ..] => (5, i32::from_le_bytes([a, b, c, d])),
            [0xeb, distance, ..] => (2, (distance as i8).into()),
            _ => return None,
        };
        (address + skipped as u64 + length).checked_add_signed(distance.into())
    };
    let jumps = (0..code.len() as u64).filter(|&at| jump_target(at) == Some(location.entry));
    let exported = |at| binary.symbols.find(at).filter(|symbol| symbol.start == at);
    match Vec::from_iter(jumps.filter_map(exported))[..] {
        [only] if location.entry != 0 => location.named(Some(only), Vec::new()),
        _ => location,
    }
}
