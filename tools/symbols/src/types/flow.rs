// SPDX-License-Identifier: MIT OR GPL-2.0

//! Follows typed pointers through a function, to find the field that each instruction accesses.
//!
//! DWARF gives the types of the registers that hold variables. Optimised code keeps most pointers
//! in others: `p->next` on its way to `p->next->key`, or `&a[i].x` as a loop's own counter. So the
//! function is run on what is known of each register, until that is true for every path.

use super::catalog::Catalog;
use super::code::{writes, Code, ARGUMENTS, RAX};
use super::enclosures::Enclosures;
use super::hints::Hints;
use super::shape::{Byte, Position, Type};
use super::state::State;
use super::statics::Statics;
use super::step::Step;
use super::units::Die;
use super::value::{stored_at, Pointer, Target, Value};
use super::variables::{self, Base, Piece};
use crate::image::Image;
use foldhash::HashMap;
use iced_x86::{Mnemonic, OpAccess, OpKind};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// A function is given up if its blocks have to be run more often than this, on average.
const MAX_ROUNDS: usize = 64;

/// The operand in memory of one instruction.
#[derive(Clone)]
pub(super) struct Operand {
    pub position: Position,
    /// `push` and `call` also store, to the stack.
    pub is_written: bool,
}

/// What a function does with the result of one of its calls.
#[derive(Clone, Default)]
pub(super) struct Uses {
    /// It takes it for a pointer to each of these.
    pub types: Vec<Rc<Type>>,
    pub is_returned: bool,
}

/// Registers, and what they point to.
pub(super) type Arguments = Vec<(usize, Target)>;

#[derive(Default)]
pub(super) struct Flow {
    /// By the address of the instruction.
    pub operands: HashMap<u64, Operand>,
    /// By the address after the call.
    pub results: HashMap<u64, Uses>,
    /// What each direct call or jump passes on, by its address.
    pub calls: HashMap<u64, Arguments>,
    /// The registers for arguments that hold no variable when the function starts.
    pub unnamed: Vec<usize>,
}

struct Function<'a> {
    catalog: &'a Catalog,
    enclosures: &'a Enclosures,
    statics: &'a Statics,
    code: Code,
    hints: Hints,
}

impl Flow {
    /// `arguments` is what the callers of the function are known to pass.
    pub fn of(
        catalog: &Catalog,
        enclosures: &Enclosures,
        statics: &Statics,
        image: &Image,
        die: Die,
        arguments: &Arguments,
    ) -> Option<Self> {
        let entry = catalog.units.entry(die).filter(|_| image.bitness() == 64)?;
        let code = Code::decode(image, &entry.ranges())?;
        let (pieces, variables) = variables::read(catalog, &entry);
        let start = code.ops[code.blocks[code.entry].ops.start].instruction.ip();
        let is_unnamed = |&register: &usize| {
            let is_there =
                |p: &Piece| p.base == Base::Register(register) && p.code.contains(&start);
            !pieces.iter().any(is_there)
        };
        let mut flow = Self {
            unnamed: ARGUMENTS.into_iter().filter(is_unnamed).collect(),
            ..Self::default()
        };
        let mut first = State::at_entry();
        for (register, target) in arguments {
            first.registers[*register].add(Pointer::new(target.clone(), 0));
        }
        let mut function = Function {
            catalog,
            enclosures,
            statics,
            hints: Hints::new(catalog, &code, pieces, variables),
            code,
        };
        let returned = catalog.type_of(die).filter(|ty| ty.size == 8);
        let returned = returned.map_or(Vec::new(), |ty| stored_at(catalog, Byte::new(&ty, 0)));
        for (block, state) in function.solve_with_lists(first)?.into_iter().enumerate() {
            if let Some(state) = state {
                function.run(block, state, |step| flow.note(step, &returned));
            }
        }
        Some(flow)
    }

    fn note(&mut self, step: &Step, returned: &[Pointer]) {
        let instruction = &step.op.instruction;
        for value in &step.state.registers {
            self.note_use(value, &value.pointers);
        }
        if instruction.mnemonic() == Mnemonic::Ret {
            if let Some(uses) = self.note_use(&step.state.registers[RAX], returned) {
                uses.is_returned = true;
            }
        }
        if instruction.is_call_near() || instruction.is_jmp_near() {
            let passed =
                |register: usize| Some((register, pointee(&step.state.registers[register])?));
            (self.calls).insert(
                instruction.ip(),
                ARGUMENTS.into_iter().filter_map(passed).collect(),
            );
        }
        let Some(access) = step.op.memory else {
            return;
        };
        let Some(position) = step.position(&step.address()) else {
            return;
        };
        if access == OpAccess::Write && instruction.op1_kind() == OpKind::Register {
            self.note_use(&step.operand(1), &stored_at(step.catalog, position.byte()));
        }
        let is_written = writes(access);
        (self.operands).insert(
            instruction.ip(),
            Operand {
                position,
                is_written,
            },
        );
    }

    /// If `value` is the result of a call, notes that it is also each of `pointers`.
    fn note_use(&mut self, value: &Value, pointers: &[Pointer]) -> Option<&mut Uses> {
        let call = value
            .pointers
            .iter()
            .find_map(|pointer| match pointer.target {
                Target::Returned(call) if pointer.at.as_constant() == Some(0) => Some(call),
                _ => None,
            })?;
        let uses = self.results.entry(call).or_default();
        for pointer in pointers.iter().filter(|pointer| pointer.at.offset == 0) {
            if let Target::Object(ty) = &pointer.target {
                if uses.types.iter().all(|known| known.identity != ty.identity) {
                    uses.types.push(ty.clone());
                }
            }
        }
        Some(uses)
    }
}

/// The innermost struct that `value` points to the start of. Another caller may have that struct
/// inside a different one.
fn pointee(value: &Value) -> Option<Target> {
    let starts = value
        .pointers
        .iter()
        .filter(|pointer| pointer.at.as_constant() == Some(0));
    let structs = starts.filter_map(|pointer| match &pointer.target {
        Target::Object(ty) | Target::End(ty) if ty.is_struct() => Some((ty.size, &pointer.target)),
        _ => None,
    });
    Some(structs.min_by_key(|(size, _)| *size)?.1.clone())
}

impl Function<'_> {
    /// Like [`Self::solve`], but a register that each round of a loop leaves at a node of a list or
    /// tree is taken to start at one too. Rust often has no variable for the first node.
    fn solve_with_lists(&mut self, first: State) -> Option<Vec<Option<State>>> {
        let states = self.solve(first.clone())?;
        let cursors = self.cursors(&states);
        for (block, hint) in &cursors {
            self.hints.registers[self.code.blocks[*block].ops.start].push(hint.clone());
        }
        if cursors.is_empty() {
            Some(states)
        } else {
            self.solve(first)
        }
    }

    /// The heads of loops, each with a register that has no type there, and the node that it points
    /// to on every way back.
    fn cursors(&self, states: &[Option<State>]) -> Vec<(usize, (usize, Pointer))> {
        let (mut heads, mut is_past) = (BTreeMap::<usize, State>::new(), vec![false; states.len()]);
        for block in self.code.order() {
            is_past[block] = true;
            for &head in self.code.blocks[block]
                .successors
                .iter()
                .filter(|&&head| is_past[head])
            {
                let Some(before) = states[block].clone() else {
                    continue;
                };
                let back = self.run(block, before, |_| {});
                heads
                    .entry(head)
                    .and_modify(|all| *all = all.join(&back, true))
                    .or_insert(back);
            }
        }
        let mut cursors = Vec::new();
        for (head, back) in heads
            .into_iter()
            .filter(|(head, _)| !self.code.blocks[*head].ops.is_empty())
        {
            let known = states[head].iter().flat_map(|state| &state.registers);
            for (register, known) in known.enumerate() {
                let is_untyped = known.pointers.iter().all(|p| p.target.is_untyped());
                let node = back.registers[register]
                    .pointers
                    .iter()
                    .find(|p| is_untyped && self.is_node(p));
                cursors.extend(node.map(|node| (head, (register, node.clone()))));
            }
        }
        cursors
    }

    /// Whether it points to a struct that links to its own kind. A link at the very start does not
    /// count, since a pointer to that can as well be one to the head of the list.
    fn is_node(&self, pointer: &Pointer) -> bool {
        let Target::Object(ty) = &pointer.target else {
            return false;
        };
        let is_link = |offset| stored_at(self.catalog, Byte::new(ty, offset)).contains(pointer);
        !is_link(0) && ty.members().iter().any(|member| is_link(member.offset))
    }

    /// The state at the start of each block that can run.
    fn solve(&self, first: State) -> Option<Vec<Option<State>>> {
        let (order, blocks) = (self.code.order(), &self.code.blocks);
        let mut rank = vec![0; blocks.len()];
        (order.iter().enumerate()).for_each(|(at, &block)| rank[block] = at);
        let mut states = vec![None; blocks.len()];
        states[self.code.entry] = Some(first);
        let mut pending = BTreeSet::from([0]);
        for _ in 0..MAX_ROUNDS * blocks.len() {
            let Some(next) = pending.pop_first() else {
                return Some(states);
            };
            let block = order[next];
            let after = self.run(block, states[block].clone()?, |_| {});
            for &successor in &blocks[block].successors {
                let joined = match &states[successor] {
                    Some(before) => before.join(&after, rank[successor] <= next),
                    None => after.clone(),
                };
                if states[successor].as_ref() != Some(&joined) {
                    states[successor] = Some(joined);
                    pending.insert(rank[successor]);
                }
            }
        }
        None
    }

    /// Runs a block, and shows each instruction to `visit` first.
    fn run(&self, block: usize, mut state: State, mut visit: impl FnMut(&Step)) -> State {
        state.name_unknowns();
        for index in self.code.blocks[block].ops.clone() {
            for (register, pointer) in &self.hints.registers[index] {
                state.registers[*register].add(pointer.clone());
            }
            for (base, distance, pointer) in self.hints.slots.get(&index).into_iter().flatten() {
                state.add_to_slot(*base, *distance, pointer);
            }
            let step = Step {
                catalog: self.catalog,
                enclosures: self.enclosures,
                statics: self.statics,
                hints: &self.hints,
                code: &self.code,
                index,
                op: &self.code.ops[index],
                state: &mut state,
            };
            visit(&step);
            step.run(index as u32 + 2);
        }
        state.forget_symbols();
        state
    }
}
