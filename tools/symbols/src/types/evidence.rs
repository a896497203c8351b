// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the samples whose field is known say about the others.

use super::number::gcd;
use super::shape::{Byte, Position, Type};
use foldhash::HashMap;
use std::cell::OnceCell;
use std::rc::Rc;

/// So many different objects must have been seen before their alignment is relied on.
const LEAST_OBJECTS: usize = 16;

/// How many fields and block sizes are kept for an allocation site, and how many offsets for a field.
const MAX_KINDS: usize = 1024;
const EXAMPLES: usize = 16;

/// Where the objects of one type start, in one process.
#[derive(Default)]
pub(super) struct Alignment {
    first: Vec<u64>,
    /// All were seen at a multiple of this from each other.
    spacing: u64,
}

impl Alignment {
    pub fn add(&mut self, start: u64) {
        if self.first.len() < LEAST_OBJECTS && !self.first.contains(&start) {
            self.first.push(start);
        }
        self.spacing = gcd(start.abs_diff(self.first[0]), self.spacing);
    }

    /// The one of the position's choices that `address` can be.
    pub fn choose(&self, position: &Position, address: u64) -> Option<Position> {
        let known = *self.first.get(LEAST_OBJECTS - 1)?;
        let fits = |&offset: &u64| address.wrapping_sub(offset).abs_diff(known) % self.spacing == 0;
        let mut fitting = position.choices().filter(fits);
        let offset = fitting.next().filter(|_| fitting.next().is_none())?;
        Some(Position::exact(Byte::new(&position.ty, offset)))
    }
}

/// The byte at `offset` in a block that holds one or more of `ty`.
fn in_block(ty: &Rc<Type>, offset: u64) -> Option<Position> {
    let offset = match ty.is_unbounded() {
        true => offset,
        false => offset.checked_rem(ty.size)?,
    };
    Some(Position::exact(Byte::new(ty, offset)))
}

/// The accesses to the blocks of one allocation site.
#[derive(Default)]
pub(super) struct Blocks {
    /// The types that the allocating code gives them.
    pub declared: Vec<Rc<Type>>,
    /// Fields, by their type and offset, with some of the offsets in a block that they were seen at.
    seen: HashMap<(u64, u64), (Position, Vec<u64>)>,
    /// For each size of block: the greatest offset at which a field was seen, by its type.
    reach: HashMap<(u64, u64), u64>,
    is_too_varied: bool,
    verdict: OnceCell<Option<Rc<Type>>>,
}

impl Blocks {
    pub fn add(&mut self, position: &Position, offset: u64, size: u64) {
        let byte = position.byte().without_arrays().first();
        if self.reach.len() < MAX_KINDS || self.reach.contains_key(&(size, byte.ty.identity)) {
            let reach = self.reach.entry((size, byte.ty.identity)).or_default();
            *reach = offset.max(*reach);
        }
        if self.seen.len() >= MAX_KINDS {
            self.is_too_varied = true;
            return;
        }
        let new = || (Position::exact(byte), Vec::new());
        let (_, offsets) = (self.seen.entry((byte.ty.identity, byte.offset))).or_insert_with(new);
        // One object out of step with the others is enough to show that the block is no array.
        let is_in_step = in_block(byte.ty, offset).is_some_and(|own| own.contains(position));
        let room = if is_in_step { EXAMPLES } else { 2 * EXAMPLES };
        if offsets.len() < room && !offsets.contains(&offset) {
            offsets.push(offset);
        }
    }

    /// The type that explains every field that was seen. A site in a wrapper of `malloc`, which
    /// allocates many types, has none.
    pub fn ty(&self) -> Option<&Rc<Type>> {
        let judge = || self.judge().filter(|_| !self.is_too_varied);
        self.verdict.get_or_init(judge).as_ref()
    }

    fn judge(&self) -> Option<Rc<Type>> {
        let seen = self.seen.values().map(|(position, _)| &position.ty);
        let mut candidates = Vec::from_iter(seen.chain(&self.declared));
        candidates.sort_by_key(|ty| {
            let depth = Byte::new(ty, 0).path().count();
            std::cmp::Reverse((ty.is_struct(), ty.size, depth, &ty.name, ty.identity))
        });
        // Any object can be read as bytes or as vectors.
        let is_telling =
            |Position { ty, .. }: &Position| ty.size > 1 && (ty.is_struct() || ty.size <= 8);
        let best = *candidates.first()?;
        let explains = |(position, offsets): &(Position, Vec<u64>)| {
            let is_there = |&at: &u64| in_block(best, at).is_some_and(|own| own.contains(position));
            !is_telling(position) || offsets.iter().all(is_there)
        };
        let has_at_start = |ty: &Rc<Type>| {
            let start = Position::exact(Byte::new(ty, 0));
            !ty.is_struct() || Position::exact(Byte::new(best, 0)).contains(&start)
        };
        let fits = self.seen.values().all(explains) && self.declared.iter().all(has_at_start);
        fits.then(|| best.clone())
    }

    /// What is at `offset` in a block of `size` bytes. Other data may follow the objects in a block,
    /// so this goes only as far as they were seen.
    pub fn position(&self, offset: u64, size: u64) -> Option<Position> {
        let ty = self.ty()?;
        let is_declared = self
            .declared
            .iter()
            .any(|known| known.identity == ty.identity);
        let reach = self.reach.get(&(size, ty.identity)).copied();
        let reach = reach.or((is_declared && size >= ty.size).then_some(0))?;
        let is_reached = ty.is_unbounded() || offset / ty.size.max(1) <= reach / ty.size.max(1);
        in_block(ty, offset).filter(|_| is_reached)
    }
}
