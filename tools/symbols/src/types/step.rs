// SPDX-License-Identifier: MIT OR GPL-2.0

//! What one instruction does to a [`State`].

use super::casts;
use super::catalog::Catalog;
use super::code::{number, Code, Op, RAX, RBP, RDI, RSP};
use super::enclosures::Enclosures;
use super::hints::Hints;
use super::number::Number;
use super::reconcile::{outermost, positions};
use super::shape::{Byte, Position};
use super::state::State;
use super::statics::{Got, Statics};
use super::value::{stored_at, Pointer, Target, Value};
use super::variables::Base;
use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register};

/// A function returns a larger value through memory.
const MAX_RETURNED: u64 = 16;

pub(super) struct Step<'a> {
    pub catalog: &'a Catalog,
    pub enclosures: &'a Enclosures,
    pub statics: &'a Statics,
    pub hints: &'a Hints,
    pub code: &'a Code,
    /// That of `op` in `code`.
    pub index: usize,
    pub op: &'a Op,
    pub state: &'a mut State,
}

fn constant(value: i64) -> Value {
    Number::constant(value).into()
}

impl Step<'_> {
    fn instruction(&self) -> &Instruction {
        &self.op.instruction
    }

    pub fn width(&self) -> u64 {
        self.op.width()
    }

    fn register(&self, register: Register) -> Value {
        match number(register).map(|index| &self.state.registers[index]) {
            Some(value) if register.is_gpr64() => value.clone(),
            // An index that a program computes in 32 bits does not overflow them.
            Some(value) if register.is_gpr32() => value.number.into(),
            _ => Value::UNKNOWN,
        }
    }

    fn immediate(&self, value: u64) -> Value {
        let address = (self.statics.is_fixed).then(|| self.statics.address(self.catalog, value));
        Value {
            number: Number::constant(value as i64),
            ..address.unwrap_or(Value::UNKNOWN)
        }
    }

    /// That of the operand in memory.
    pub fn address(&self) -> Value {
        let instruction = self.instruction();
        let displacement = instruction.memory_displacement64();
        if instruction.is_ip_rel_memory_operand() {
            return self.statics.address(self.catalog, displacement);
        }
        let mut address = self.immediate(displacement);
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let scale = instruction.memory_index_scale();
        for (register, scale) in [(base, 1), (index, scale)] {
            address = match (register, scale) {
                (Register::None, _) => continue,
                (_, 1) => address.plus(&self.register(register)),
                _ => address.plus(&self.register(register).number.times(scale.into()).into()),
            };
        }
        match instruction.segment_prefix() {
            Register::FS => address.plus(&Value::from_iter([Pointer::new(Target::Thread, 0)])),
            Register::GS => Value::UNKNOWN,
            _ => address,
        }
    }

    /// Where an access to `address` goes: in the outermost type, if all that is known agrees.
    pub fn position(&self, address: &Value) -> Option<Position> {
        outermost(&self.positions(address)).cloned()
    }

    fn positions(&self, address: &Value) -> Vec<Position> {
        let width = self.width();
        if let Some(position) = casts::position(
            self.catalog,
            self.enclosures,
            self.code,
            &self.hints.variables,
            self.index,
            address,
        ) {
            return vec![position];
        }
        let mut found = positions(address, width);
        if found.is_empty() {
            found = self.in_indexed_array(address);
        }
        let thread_local = |pointer| self.statics.thread_local(self.catalog, pointer, width);
        found.extend(address.pointers.iter().filter_map(thread_local));
        if let Some((frame, at)) = address.in_frame() {
            let base = move |base| match base {
                Base::Cfa => frame.is_none().then_some(0),
                Base::Register(register) => {
                    let (own, at) = self.state.registers[register].in_frame()?;
                    at.as_constant().filter(|_| own == frame)
                }
            };
            found.extend(
                self.hints
                    .in_frame(self.instruction().ip(), (at, width), base),
            );
        }
        found
    }

    /// A displacement that leads to the first element of an array names that array, even if the index
    /// is some `i - 1`, which seems to start before it.
    fn in_indexed_array(&self, address: &Value) -> Vec<Position> {
        let instruction = self.instruction();
        let index = self.register(instruction.memory_index());
        if index.number.offset >= 0 || index.number.stride() == 0 || !index.pointers.is_empty() {
            return Vec::new();
        }
        let back = index
            .number
            .offset
            .wrapping_mul(instruction.memory_index_scale().into());
        let mut found = positions(&address.plus(&constant(back.wrapping_neg())), self.width());
        found.retain(|position| {
            let byte = position.byte();
            byte.path().any(|byte| byte.ty.is_array()) && byte.first().is(byte)
        });
        found
    }

    fn got(&self, address: &Value) -> Option<Got> {
        address
            .pointers
            .iter()
            .find_map(|pointer| match pointer.target {
                Target::Got(at) if pointer.at.as_constant() == Some(0) => {
                    self.statics.got.get(&at).copied()
                }
                _ => None,
            })
    }

    fn load(&self) -> Value {
        let (address, width) = (self.address(), self.width());
        match self.got(&address) {
            Some(Got::Address(address)) => return self.statics.address(self.catalog, address),
            Some(Got::ThreadOffset(at)) => {
                return Value::from_iter([Pointer::new(Target::ThreadLocal, at)])
            }
            _ => {}
        }
        // The first word that `%fs` points to is that pointer itself.
        if address.pointers == [Pointer::new(Target::Thread, 0)] {
            return Value::from_iter(address.pointers);
        }
        let mut value = self
            .state
            .load(&address, width)
            .cloned()
            .unwrap_or(Value::UNKNOWN);
        let positions = (width == 8).then(|| self.positions(&address));
        if let Some(positions) = positions.filter(|all| outermost(all).is_some()) {
            for position in positions {
                let pointers = stored_at(self.catalog, position.byte());
                pointers.into_iter().for_each(|pointer| value.add(pointer));
            }
            value.follow_link(&address);
        }
        value
    }

    pub fn operand(&self, index: u32) -> Value {
        let instruction = self.instruction();
        match instruction.op_kind(index) {
            OpKind::Register => self.register(instruction.op_register(index)),
            OpKind::Memory => self.load(),
            OpKind::Immediate32 => self.immediate(instruction.immediate32() as i32 as u64),
            _ => (instruction.try_immediate(index))
                .map_or(Value::UNKNOWN, |value| self.immediate(value)),
        }
    }

    /// The new value of the first operand.
    fn result(&self) -> Option<Value> {
        use Mnemonic::*;
        let instruction = self.instruction();
        let (first, second) = (|| self.operand(0), || self.operand(1));
        let is_twice = instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        Some(match instruction.mnemonic() {
            Mov | Movsxd => second(),
            Movzx if instruction.op1_register().is_gpr8() => {
                let whole = self.state.registers[number(instruction.op1_register())?].number;
                Some(whole)
                    .filter(|whole| whole.unnamed() == Number::FLAG)?
                    .into()
            }
            Lea => self.address(),
            Xor | Sub if is_twice => constant(0),
            Add => first().plus(&second()),
            Sub => first().minus(&second()),
            Inc => first().plus(&constant(1)),
            Dec => first().plus(&constant(-1)),
            Neg => first().number.times(-1).into(),
            Not => Number::constant(-1).minus(first().number).into(),
            Shl => first()
                .number
                .times(1 << (second().number.as_constant()? & 63))
                .into(),
            And if instruction.op0_register() == Register::RSP => {
                Value::from_iter([Pointer::new(Target::Frame(Some(instruction.ip())), 0)])
            }
            And => first().number.and(second().number).into(),
            // A compiler adds by `or` where it knows that the low bits are 0.
            Or => {
                let (first, bits) = (first(), second().number.as_constant()?);
                let zeros = first.number.divisor().trailing_zeros().min(32);
                (0..1 << zeros)
                    .contains(&bits)
                    .then(|| first.plus(&constant(bits)))?
            }
            Imul if instruction.op_count() > 1 => {
                let last = instruction.op_count() - 1;
                let (a, b) = (self.operand(last - 1).number, self.operand(last).number);
                match (a.as_constant(), b.as_constant()) {
                    (_, Some(by)) => a.times(by),
                    (Some(by), _) => b.times(by),
                    _ => Number::multiple_of(a.divisor().checked_mul(b.divisor())?),
                }
                .into()
            }
            // A conditional move.
            _ if instruction.condition_code() != ConditionCode::None
                && instruction.op_count() == 2
                && instruction.op0_kind() == OpKind::Register =>
            {
                first().join(&second(), false)
            }
            _ => return Option::None,
        })
    }

    /// What a call leaves in `%rax`.
    fn returned(&self) -> Value {
        let instruction = self.instruction();
        for register in [RDI, RAX] {
            if let Some(Got::ThreadIndex(at)) = self.got(&self.state.registers[register]) {
                return Value::from_iter([Pointer::new(Target::ThreadLocal, at)]);
            }
        }
        let callee = match self.op.memory.and_then(|_| self.got(&self.address())) {
            Some(Got::Address(address)) => address,
            _ => instruction.near_branch_target(),
        };
        let ty = match self.catalog.functions(callee)[..] {
            [only] => self.catalog.type_of(only),
            _ => None,
        };
        let ty = ty.filter(|ty| ty.size <= MAX_RETURNED);
        let typed = ty
            .iter()
            .flat_map(|ty| stored_at(self.catalog, Byte::new(ty, 0)));
        typed
            .chain([Pointer::new(Target::Returned(instruction.next_ip()), 0)])
            .collect()
    }

    /// `symbol` is for the unknown that the instruction may make.
    pub fn run(self, symbol: u32) {
        let instruction = *self.instruction();
        let first = instruction.op0_register();
        let stack =
            |step: &Self, register: usize, by| step.state.registers[register].plus(&constant(by));
        let mut results = Vec::new();
        match instruction.mnemonic() {
            Mnemonic::Call => {
                results.push((RAX, self.returned()));
                self.state.forget_constants();
                (self.state.registers[RDI].pointers)
                    .retain(|p| !matches!(p.target, Target::Got(_)));
            }
            Mnemonic::Push => {
                let (top, value) = (stack(&self, RSP, -8), self.operand(0));
                self.state.store(&top, 8, value);
                results.push((RSP, top));
            }
            Mnemonic::Pop => {
                let value = self.state.load(&self.state.registers[RSP], 8).cloned();
                results.push((RSP, stack(&self, RSP, 8)));
                results.extend(number(first).zip(value));
            }
            Mnemonic::Leave => results.push((RSP, stack(&self, RBP, 8))),
            Mnemonic::Cdqe => results.push((RAX, self.register(Register::EAX))),
            Mnemonic::Xchg => {
                results.extend(number(first).map(|to| (to, self.operand(1))));
                results.extend(number(instruction.op1_register()).map(|to| (to, self.operand(0))));
            }
            // A `set` instruction. The rest of its register is 0, or is cleared before it is used.
            _ if first.is_gpr8() && instruction.condition_code() != ConditionCode::None => {
                results.extend(number(first).map(|to| (to, Number::FLAG.into())));
            }
            _ if first.is_gpr64() || first.is_gpr32() => {
                let register = number(first).filter(|&register| self.op.changes(register));
                results.extend(register.and_then(|register| Some((register, self.result()?))));
            }
            _ => {}
        }
        if self.op.is_written() {
            let address = self.address();
            if address.in_frame().is_some() {
                let value = self.result().unwrap_or(Value::UNKNOWN);
                self.state.store(&address, self.width(), value);
            }
        }
        for register in (0..16).filter(|&register| self.op.changes(register)) {
            let known = results.iter().position(|result| result.0 == register);
            let mut value = known.map_or(Value::UNKNOWN, |at| results.swap_remove(at).1);
            value.number = value.number.named(symbol << 4 | register as u32);
            self.state.registers[register] = value;
        }
    }
}
