// SPDX-License-Identifier: MIT OR GPL-2.0

//! The type and field that a sample accessed. `docs/fields.md` describes the method.

mod callers;
mod casts;
mod catalog;
mod code;
mod enclosures;
mod evidence;
mod flow;
mod hints;
mod index;
mod layout;
mod library;
mod links;
mod naming;
mod number;
mod program;
mod reconcile;
mod shape;
mod state;
mod statics;
mod step;
mod units;
mod value;
mod variables;

use self::evidence::{Alignment, Blocks};
use self::flow::Operand;
use self::links::LinkAccess;
use self::program::Program;
use self::shape::{Byte, Position, Type};
use crate::region::FileId;
use crate::spaces::{Place, SpaceId};
use crate::symbolizer::{Site, Symbolizer};
use foldhash::HashMap;
use ibs_trace::Sample;
use std::collections::hash_map::Entry;
use std::rc::Rc;

pub use self::layout::MemberInfo;
pub use self::naming::FieldInfo;

/// Identifies a byte of a type, with the same value for each element of an array in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldId(TypeId, u64);

/// Identifies a type, with the same value in every binary that defines it alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(u64);

/// An address within a block of the heap.
#[derive(Clone, Copy, Debug)]
pub struct InBlock {
    site: u64,
    offset: u64,
    size: u64,
}

impl InBlock {
    /// `site` is any number that stands for the code that allocated the block.
    pub fn new(site: u64, offset: u64, size: u64) -> Self {
        Self { site, offset, size }
    }
}

/// What [`Types`] needs of a sample, for a caller that has its site already.
#[derive(Clone, Copy, Debug)]
pub struct DataAccess<'a> {
    site: Option<Site>,
    is_store: bool,
    place: &'a Place,
    block: Option<InBlock>,
}

impl<'a> DataAccess<'a> {
    /// Give a `site` only if the sample's address is exact.
    #[inline]
    pub fn new(
        site: Option<Site>,
        is_store: bool,
        place: &'a Place,
        block: Option<InBlock>,
    ) -> Self {
        Self {
            site,
            is_store,
            place,
            block,
        }
    }

    fn of(symbols: &Symbolizer, sample: &Sample, place: &'a Place, block: Option<InBlock>) -> Self {
        let site = (sample.exact_ip == Some(true)).then(|| symbols.site(sample));
        Self::new(site, sample.store == Some(true), place, block)
    }
}

/// Finds the types and fields of data. It reads a binary's types when they are first needed.
///
/// Show it all samples through [`Self::learn`] before asking for a [`Self::field`], and always give
/// it the same symbolizer.
#[derive(Default)]
pub struct Types {
    programs: HashMap<FileId, Option<Program>>,
    /// Whether a binary without types has libstdc++'s functions for links.
    has_links: HashMap<FileId, bool>,
    operands: HashMap<Site, Option<Operand>>,
    /// The accesses to libstdc++'s links whose type no binary has had so far.
    unknown_links: Vec<Site>,
    alignments: HashMap<(SpaceId, TypeId), Alignment>,
    blocks: HashMap<u64, Blocks>,
    /// The structs that the name of a pool's blocks may mean.
    pools: HashMap<String, Vec<TypeId>>,
    /// Each type that has been given an id, and the binary that it was read from.
    types: HashMap<TypeId, (Rc<Type>, FileId)>,
}

impl Types {
    fn program(&mut self, symbols: &mut Symbolizer, file: FileId) -> Option<&mut Program> {
        let open = || {
            let program = Program::open(symbols.binary(file)?)?;
            for site in self.unknown_links.drain(..) {
                self.operands.remove(&site);
            }
            Some(program)
        };
        self.programs.entry(file).or_insert_with(open).as_mut()
    }

    fn can_have_fields(&mut self, symbols: &mut Symbolizer, file: FileId) -> bool {
        self.program(symbols, file).is_some()
            || *(self.has_links.entry(file))
                .or_insert_with(|| symbols.binary(file).is_some_and(LinkAccess::can_be_in))
    }

    /// Gives an id to `ty` and to each type within it.
    fn register(&mut self, ty: &Rc<Type>, file: FileId) -> TypeId {
        let id = TypeId(ty.identity);
        if let Entry::Vacant(entry) = self.types.entry(id) {
            entry.insert((ty.clone(), file));
            ty.parts().for_each(|part| _ = self.register(part, file));
        }
        id
    }

    /// What the sample's instruction says that it accesses.
    fn by_instruction(
        &mut self,
        symbols: &mut Symbolizer,
        access: &DataAccess,
    ) -> Option<Position> {
        let site = access.site?;
        // Nothing is kept for the instructions of a binary in which no field can be found.
        if !self.can_have_fields(symbols, site.file()?) {
            return None;
        }
        let answer = |operand: Option<&Operand>| {
            let operand = operand.filter(|operand| operand.is_written || !access.is_store)?;
            Some(operand.position.clone())
        };
        if let Some(known) = self.operands.get(&site) {
            return answer(known.as_ref());
        }
        let address = symbols.code_address(site);
        let found = address.and_then(|(file, address)| {
            let operand = self.program(symbols, file)?.operand(address)?;
            self.register(&operand.position.ty, file);
            Some(operand)
        });
        let link = |(file, address)| LinkAccess::at(symbols.binary(file)?, address);
        let found = found.or_else(|| self.link_operand(site, &address.and_then(link)?));
        answer(self.operands.entry(site).or_insert(found).as_ref())
    }

    fn link_operand(&mut self, site: Site, link: &LinkAccess) -> Option<Operand> {
        let found = (self.programs.iter())
            .find_map(|(&file, program)| Some((file, link.operand(&program.as_ref()?.catalog)?)));
        self.unknown_links.extend(found.is_none().then_some(site));
        let (file, operand) = found?;
        self.register(&operand.position.ty, file);
        Some(operand)
    }

    /// What the variable or the block at the sample's address has there.
    fn by_address(
        &mut self,
        symbols: &mut Symbolizer,
        place: &Place,
        block: Option<InBlock>,
    ) -> Option<Position> {
        let in_block = |block: InBlock| {
            self.blocks
                .get(&block.site)?
                .position(block.offset, block.size)
        };
        block.and_then(in_block).or_else(|| {
            let (file, address) = symbols.link_address(place)?;
            let position = self.program(symbols, file)?.global(address)?;
            self.register(&position.ty, file);
            Some(position)
        })
    }

    /// Notes where the sample shows an object to be. That gives allocation sites their types.
    pub fn learn(
        &mut self,
        symbols: &mut Symbolizer,
        sample: &Sample,
        place: &Place,
        block: Option<InBlock>,
    ) {
        self.learn_from(symbols, DataAccess::of(symbols, sample, place, block));
    }

    /// As [`Self::learn`].
    pub fn learn_from(&mut self, symbols: &mut Symbolizer, access: DataAccess) {
        let DataAccess { place, block, .. } = access;
        let Some(position) = self
            .by_instruction(symbols, &access)
            .filter(|p| p.choice == 0)
        else {
            return;
        };
        if let Some(InBlock { site, offset, size }) = block {
            self.blocks
                .entry(site)
                .or_default()
                .add(&position, offset, size);
        }
        if position.ty.is_struct() && !position.byte().path().any(|byte| byte.ty.is_array()) {
            let key = (place.space, TypeId(position.ty.identity));
            let start = place.address.wrapping_sub(position.offset);
            self.alignments.entry(key).or_default().add(start);
        }
    }

    /// Notes the type that the code gives the blocks of `site`. `callers` are the last bytes of the
    /// calls that led to the allocation, the innermost first. A pool may give its blocks a `name`.
    pub fn learn_site(
        &mut self,
        symbols: &mut Symbolizer,
        site: u64,
        callers: &[Site],
        name: Option<&str>,
    ) {
        let declared = match name {
            Some(name) => Vec::from_iter(self.pool_type(symbols, callers, name)),
            None => self.result_types(symbols, callers),
        };
        self.blocks.entry(site).or_default().declared = declared;
    }

    fn pool_type(
        &mut self,
        symbols: &mut Symbolizer,
        callers: &[Site],
        name: &str,
    ) -> Option<Rc<Type>> {
        if !self.pools.contains_key(name) {
            if let Some((file, _)) = callers.first().and_then(|&call| symbols.code_address(call)) {
                self.program(symbols, file);
            }
            let found = self.find(name);
            self.pools.insert(name.into(), found);
        }
        match self.pools[name][..] {
            [only] => Some(self.types[&only].0.clone()),
            _ => None,
        }
    }

    /// Follows an allocator's result outwards, for as long as the callers return it.
    fn result_types(&mut self, symbols: &mut Symbolizer, callers: &[Site]) -> Vec<Rc<Type>> {
        let mut types = Vec::new();
        for &caller in callers {
            let Some((file, address)) = symbols.code_address(caller) else {
                break;
            };
            let Some(uses) = self
                .program(symbols, file)
                .and_then(|p| p.result(address + 1))
            else {
                break;
            };
            for ty in uses.types.into_iter().filter(|ty| ty.size > 1) {
                self.register(&ty, file);
                types.push(ty);
            }
            if !uses.is_returned {
                break;
            }
        }
        types
    }

    /// The name of the type that the blocks of `site` hold one or more of.
    pub fn site_type(&self, site: u64) -> Option<String> {
        Some(self.blocks.get(&site)?.ty()?.name.clone())
    }

    /// The field that `sample` accessed at `place`, if that is certain.
    pub fn field(
        &mut self,
        symbols: &mut Symbolizer,
        sample: &Sample,
        place: &Place,
        block: Option<InBlock>,
    ) -> Option<FieldId> {
        self.field_of(symbols, DataAccess::of(symbols, sample, place, block))
    }

    /// As [`Self::field`].
    pub fn field_of(&mut self, symbols: &mut Symbolizer, access: DataAccess) -> Option<FieldId> {
        let DataAccess { place, block, .. } = access;
        let by_code = self.by_instruction(symbols, &access).and_then(|position| {
            if position.choice == 0 {
                return Some(position);
            }
            let key = (place.space, TypeId(position.ty.identity));
            self.alignments.get(&key)?.choose(&position, place.address)
        });
        let found = match (self.by_address(symbols, place, block), by_code) {
            // A pool is declared as bytes or words, or as a union, and the code knows what it holds.
            // A block's type is only inferred.
            (Some(known), Some(code))
                if (block.is_some() || is_untyped(&known))
                    && code.ty.is_struct()
                    && !known.contains(&code) =>
            {
                code
            }
            (known, code) => known.or(code)?,
        };
        let byte = found.byte().without_arrays().first();
        let leaf = byte.leaf();
        let is_hole = leaf.ty.is_struct() && leaf.members().next().is_none();
        (!is_hole).then_some(FieldId(TypeId(byte.ty.identity), byte.offset))
    }

    fn byte(&self, FieldId(ty, offset): FieldId) -> Byte<'_> {
        Byte::new(&self.types[&ty].0, offset)
    }

    /// The names of a field. This and the functions below panic if an id is from another `Types`.
    pub fn describe(&self, field: FieldId) -> FieldInfo {
        naming::describe(self.byte(field))
    }

    /// The struct that [`Self::describe`] names.
    pub fn owner(&self, field: FieldId) -> Option<TypeId> {
        let owner = naming::owner(self.byte(field)).ty;
        owner.is_struct().then_some(TypeId(owner.identity))
    }

    /// Each struct that has the field, from the outermost in, and the offset in it.
    pub fn enclosing(&self, field: FieldId) -> impl Iterator<Item = (TypeId, u64)> + '_ {
        let structs = self.byte(field).path().filter(|byte| byte.ty.is_struct());
        structs.map(|byte| (TypeId(byte.ty.identity), byte.offset))
    }

    /// The structs that `name` may mean, in the binaries that samples have led to. It may leave out
    /// the keyword, scopes and template arguments, and may be a typedef.
    pub fn find(&mut self, name: &str) -> Vec<TypeId> {
        let mut found = Vec::new();
        for (&file, program) in &self.programs {
            let structs = program.iter().flat_map(|p| layout::find(&p.catalog, name));
            found.extend(structs.map(|(distance, ty)| (distance, ty, file)));
        }
        let best = found.iter().map(|found| found.0).min();
        found.retain(|found| Some(found.0) == best);
        let mut ids = Vec::from_iter(found.iter().map(|(_, ty, file)| self.register(ty, *file)));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The name and size of a struct, and its members in order of their offsets.
    pub fn layout(&self, id: TypeId) -> (String, u64, Vec<MemberInfo>) {
        let (ty, file) = &self.types[&id];
        let programs = self.programs[file].iter();
        let members = programs.flat_map(|program| layout::members(&program.catalog, ty));
        (ty.name.clone(), ty.size, members.collect())
    }
}

/// Whether it is in a union, or in an array of scalars.
fn is_untyped(position: &Position) -> bool {
    let path = Vec::from_iter(position.byte().path());
    match path[..] {
        [.., last] if last.ty.is_struct() => true,
        [.., outer, _] => outer.ty.is_array(),
        _ => true,
    }
}
