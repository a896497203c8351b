// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a function's variables say about its registers and its stack frame.

use super::catalog::Catalog;
use super::code::{number, Code, Op, RBP, RSP};
use super::number::Number;
use super::shape::Position;
use super::value::{stored_at, Pointer, Target};
use super::variables::{Base, Piece, Variable};
use foldhash::HashMap;
use iced_x86::{Mnemonic, OpKind, Register};

/// How many instructions back a register's value is followed.
const MAX_HOIST: usize = 256;

pub(super) struct Hints {
    /// For each instruction: registers, and what they point to just before it.
    pub registers: Vec<Vec<(usize, Pointer)>>,
    /// By instruction: slots of the stack frame, and what they point to just before it. GCC often
    /// shows a spilled pointer only for a moment, as the parameter of an inlined constructor.
    pub slots: HashMap<usize, Vec<(Base, i64, Pointer)>>,
    /// The variables that are, or may be, in the stack frame.
    pub frame: Vec<Piece>,
    pub variables: Vec<Variable>,
}

impl Hints {
    pub fn new(
        catalog: &Catalog,
        code: &Code,
        pieces: Vec<Piece>,
        variables: Vec<Variable>,
    ) -> Self {
        let mut hints = Self {
            registers: vec![Vec::new(); code.ops.len()],
            slots: HashMap::default(),
            frame: Vec::new(),
            variables,
        };
        for piece in pieces {
            let pointers = match piece.in_memory {
                true if piece.bytes != (0..piece.ty.size) => Vec::new(),
                true => vec![Pointer::new(Target::Variable(piece.ty.clone()), 0)],
                false if piece.bytes.end - piece.bytes.start != 8 => continue,
                false => stored_at(catalog, piece.start()),
            };
            if let Base::Register(register) = piece.base {
                // Many variables are at a distance from the frame's base, each for a short time.
                let may_be_frame = register == RSP || register == RBP && piece.in_memory;
                for pointer in pointers.iter().filter(|_| !may_be_frame) {
                    let pointer = pointer.plus(Number::constant(piece.displacement.wrapping_neg()));
                    hints.spread(code, &piece, register, &pointer);
                }
            }
            if !matches!(piece.base, Base::Cfa | Base::Register(RSP | RBP)) {
                continue;
            }
            let is_word =
                piece.in_memory && piece.is_listed && piece.bytes.end - piece.bytes.start == 8;
            if let Some(index) = code.op_at(piece.code.start).filter(|_| is_word) {
                let stored = stored_at(catalog, piece.start()).into_iter();
                let slots = hints.slots.entry(index).or_default();
                slots.extend(stored.map(|pointer| (piece.base, piece.displacement, pointer)));
            }
            // A pointer into the frame may be all that is known of a temporary.
            match (piece.in_memory, &pointers[..]) {
                (true, _) => hints.frame.push(piece),
                (
                    false,
                    [Pointer {
                        target: Target::Object(ty),
                        ..
                    }],
                ) => hints.frame.push(Piece {
                    ty: ty.clone(),
                    bytes: 0..ty.size,
                    ..piece
                }),
                _ => {}
            }
        }
        hints
    }

    /// Notes a hint wherever in the piece's code the register may have got a new value.
    fn spread(&mut self, code: &Code, piece: &Piece, register: usize, pointer: &Pointer) {
        let Some(first) = code.op_at(piece.code.start) else {
            return;
        };
        let mut block = code.block_of(first);
        for index in first..code.op_from(piece.code.end).max(first + 1) {
            let starts_block = index == code.blocks[block].ops.end;
            block += usize::from(starts_block);
            if index == first || starts_block || code.ops[index - 1].changes(register) {
                let start = code.blocks[block]
                    .ops
                    .start
                    .max(index.saturating_sub(MAX_HOIST));
                self.hoist(&code.ops[start..index], index, register, pointer.clone());
            }
        }
    }

    /// Moves a hint up to where its value was made, since a compiler often schedules an access before
    /// the variable's range. It stays in its block: another branch may cast the value to another type.
    fn hoist(
        &mut self,
        before: &[Op],
        mut index: usize,
        mut register: usize,
        mut pointer: Pointer,
    ) {
        for op in before.iter().rev() {
            if op.changes(register) {
                let Some((source, added)) = copied(op).filter(|copy| copy.0 != RSP) else {
                    break;
                };
                (register, pointer) =
                    (source, pointer.plus(Number::constant(added.wrapping_neg())));
            }
            index -= 1;
        }
        let hint = (register, pointer);
        if !self.registers[index].contains(&hint) {
            self.registers[index].push(hint);
        }
    }

    /// The variables at the distance `at` from the frame's base, at the instruction at `ip`. `base`
    /// gives the same distance for a register.
    pub fn in_frame<'a>(
        &'a self,
        ip: u64,
        (at, width): (Number, u64),
        base: impl Fn(Base) -> Option<i64> + 'a,
    ) -> impl Iterator<Item = Position> + 'a {
        let live = self
            .frame
            .iter()
            .filter(move |piece| piece.code.contains(&ip));
        live.filter_map(move |piece| {
            let start = base(piece.base)?.wrapping_add(piece.displacement);
            let within = u64::try_from(at.offset.checked_sub(start)?).ok()?;
            (within < piece.bytes.end - piece.bytes.start).then_some(())?;
            let shift = Number::constant((piece.bytes.start as i64).wrapping_sub(start));
            Position::of(&piece.ty, false, at.plus(shift), width)
        })
    }
}

/// If `op` sets a register to another plus a constant: those two.
fn copied(op: &Op) -> Option<(usize, i64)> {
    let instruction = &op.instruction;
    let own =
        number(instruction.op0_register()).filter(|_| instruction.op0_register().is_gpr64())?;
    let immediate = || Some(instruction.try_immediate(1).ok()? as i64);
    match instruction.mnemonic() {
        Mnemonic::Mov if instruction.op1_kind() == OpKind::Register => {
            Some((number(instruction.op1_register())?, 0))
        }
        Mnemonic::Add => Some((own, immediate()?)),
        Mnemonic::Sub => Some((own, immediate()?.wrapping_neg())),
        Mnemonic::Lea if instruction.memory_index() == Register::None => Some((
            number(instruction.memory_base())?,
            instruction.memory_displacement64() as i64,
        )),
        _ => None,
    }
}
