// SPDX-License-Identifier: MIT OR GPL-2.0

//! What is known of a function's registers and stack slots at one instruction.

use super::code::RSP;
use super::number::Number;
use super::value::{Pointer, Target, Value};
use super::variables::Base;
use std::collections::BTreeMap;

/// The most stack slots that are followed.
const MAX_SLOTS: usize = 128;

#[derive(Clone, PartialEq)]
pub(super) struct State {
    pub registers: [Value; 16],
    /// What was stored in the frame, and how many bytes, by the frame's base and the offset from it.
    slots: BTreeMap<(Option<u64>, i64), (u64, Value)>,
}

fn slot(address: &Value) -> Option<(Option<u64>, i64)> {
    let (base, at) = address.in_frame()?;
    Some((base, at.as_constant()?))
}

impl State {
    pub fn at_entry() -> Self {
        let mut registers = [Value::UNKNOWN; 16];
        registers[RSP].add(Pointer::new(Target::Frame(None), -8));
        let slots = BTreeMap::new();
        Self { registers, slots }
    }

    pub fn load(&self, address: &Value, width: u64) -> Option<&Value> {
        let (stored, value) = self.slots.get(&slot(address)?)?;
        (*stored == width).then_some(value)
    }

    pub fn store(&mut self, address: &Value, width: u64, value: Value) {
        let Some((base, at)) = slot(address) else {
            return;
        };
        self.slots.retain(|&(other, start), (size, _)| {
            other != base
                || start.wrapping_sub(at) as u64 >= width && at.wrapping_sub(start) as u64 >= *size
        });
        let is_known = !value.pointers.is_empty() || value.number.stride() != 1;
        if is_known && self.slots.len() < MAX_SLOTS {
            self.slots.insert((base, at), (width, value));
        }
    }

    /// Notes what the word at some distance from `base` points to.
    pub fn add_to_slot(&mut self, base: Base, distance: i64, pointer: &Pointer) {
        let base = match base {
            Base::Cfa => Value::from_iter([Pointer::new(Target::Frame(None), 0)]),
            Base::Register(register) => self.registers[register].clone(),
        };
        let address = base.plus(&Number::constant(distance).into());
        let mut value = self.load(&address, 8).cloned().unwrap_or(Value::UNKNOWN);
        value.add(pointer.clone());
        self.store(&address, 8, value);
    }

    /// A function that is called may store to a variable whose address it gets. That changes a
    /// constant, but not what type a pointer has.
    pub fn forget_constants(&mut self) {
        (self.slots).retain(|_, (_, value)| value.number.as_constant().is_none());
    }

    /// Symbols hold within a block, since in a loop an instruction makes a new unknown each time.
    pub fn forget_symbols(&mut self) {
        let slots = self.slots.values_mut().map(|slot| &mut slot.1);
        self.registers
            .iter_mut()
            .chain(slots)
            .for_each(Value::unnamed);
    }

    pub fn name_unknowns(&mut self) {
        for (value, symbol) in self.registers.iter_mut().zip(1..) {
            value.number = Number::named(value.number, symbol);
        }
    }

    pub fn join(&self, other: &Self, in_loop: bool) -> Self {
        let slots = self.slots.iter().filter_map(|(&key, (width, value))| {
            let (_, other) = other.slots.get(&key).filter(|slot| slot.0 == *width)?;
            Some((key, (*width, value.join(other, in_loop))))
        });
        Self {
            registers: std::array::from_fn(|i| {
                self.registers[i].join(&other.registers[i], in_loop)
            }),
            slots: slots.collect(),
        }
    }
}
