// SPDX-License-Identifier: MIT OR GPL-2.0

//! How far apart the data of two nearby instructions lie.

use crate::symbolizer::{Site, Symbolizer};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

/// Instructions that are further apart are not compared.
const MAX_CODE_BYTES: u64 = 1024;

impl Symbolizer<'_> {
    /// The address that `to` accesses, less the one that `from` does. It is known only if one runs
    /// on into the other, without a jump back or a call, and both use the same pointer.
    pub fn operand_distance(&mut self, from: Site, to: Site) -> Option<i64> {
        let ((file, from), (other_file, to)) = (self.code_address(from)?, self.code_address(to)?);
        let (image, length) = (&self.binary(file)?.image, from.abs_diff(to));
        if file != other_file || length > MAX_CODE_BYTES || image.bitness() != 64 {
            return None;
        }
        let distance = distance(&image.code(from.min(to))?, length)?;
        Some(match from < to {
            true => distance,
            false => distance.wrapping_neg(),
        })
    }
}

/// From the operand of the first instruction in `code` to that of the one at the offset `end`.
fn distance(code: &[u8], end: u64) -> Option<i64> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let first = decoder.decode();
    let pointer = |at: &Instruction| {
        let has_operand = at.op_kinds().any(|kind| kind == OpKind::Memory);
        let index = (at.memory_index(), at.memory_index_scale());
        has_operand.then(|| (at.memory_base(), index, at.memory_segment()))
    };
    let (base, (index, scale), _) = pointer(&first)?;
    let mut factory = InstructionInfoFactory::new();
    let mut changes = |at: &Instruction, register: Register| {
        let mut used = factory.info(at).used_registers().iter();
        used.any(|used| {
            let is_read = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
            !is_read && used.register().full_register() == register.full_register()
        })
    };
    // In `p = p->next; use(p->key)` the next round of the loop reads that object's `next`.
    let follows_link = first.mnemonic() == Mnemonic::Mov && first.op0_register() == base;
    if base == Register::RIP || changes(&first, index) || changes(&first, base) && !follows_link {
        return None;
    }

    let mut moved = 0u64;
    loop {
        let next = decoder.decode();
        if next.ip() >= end {
            let is_same = next.ip() == end && pointer(&next) == pointer(&first);
            let at = next.memory_displacement64().wrapping_add(moved);
            return is_same.then_some(at.wrapping_sub(first.memory_displacement64()) as i64);
        }
        let target = next.near_branch_target() as i64;
        match next.flow_control() {
            FlowControl::Next => {}
            FlowControl::ConditionalBranch if target > next.ip() as i64 => {}
            _ => return None,
        }
        for (register, factor) in [(base, 1), (index, scale.into())] {
            if changes(&next, register) {
                moved = moved.wrapping_add(step(&next, register)?.wrapping_mul(factor));
            }
        }
    }
}

/// The constant that an instruction adds to `register`, if that is all that it does to it.
fn step(at: &Instruction, register: Register) -> Option<u64> {
    (at.op0_register() == register).then_some(())?;
    match at.mnemonic() {
        Mnemonic::Add => at.try_immediate(1).ok(),
        Mnemonic::Sub => at.try_immediate(1).ok().map(u64::wrapping_neg),
        Mnemonic::Inc => Some(1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    /// `mov (%rax),%rdx`, and `add 0x48(%rax),%rdx`.
    const FIRST: &[u8] = &[0x48, 0x8b, 0x10];
    const LAST: &[u8] = &[0x48, 0x03, 0x50, 0x48];

    fn distance(first: &[u8], between: &[u8], last: &[u8]) -> Option<i64> {
        let end = (first.len() + between.len()) as u64;
        super::distance(&[first, between, last].concat(), end)
    }

    #[test]
    fn a_pointer_is_followed_through_constant_steps() {
        assert_eq!(distance(FIRST, &[], LAST), Some(0x48));
        // `add $16,%rax`, `sub $-128,%rax`, and `je` forwards.
        assert_eq!(distance(FIRST, &[0x48, 0x83, 0xc0, 16], LAST), Some(0x58));
        assert_eq!(distance(FIRST, &[0x48, 0x83, 0xe8, 0x80], LAST), Some(0xc8));
        assert_eq!(distance(FIRST, &[0x74, 0x20], LAST), Some(0x48));
        // `mov 8(%rax),%rax`.
        assert_eq!(distance(&[0x48, 0x8b, 0x40, 8], &[], LAST), Some(0x40));
    }

    #[test]
    fn another_pointer_or_another_loop_has_no_distance() {
        // `mov %rsi,%rax`, `mov $1,%al`, `jne` back, `jmp`, `call`, `ret` and an invalid byte.
        let between: [&[u8]; 7] = [
            &[0x48, 0x89, 0xf0],
            &[0xb0, 1],
            &[0x75, 0xf0],
            &[0xeb, 0x20],
            &[0xe8, 0, 1, 0, 0],
            &[0xc3],
            &[0x06],
        ];
        for between in between {
            assert_eq!(distance(FIRST, between, LAST), None, "{between:x?}");
        }
        // `add 0x48(%rcx),%rdx`, and no instruction at all.
        assert_eq!(distance(FIRST, &[], &[0x48, 0x03, 0x51, 0x48]), None);
        assert_eq!(super::distance(FIRST, 100), None);
    }
}
