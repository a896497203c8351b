// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads types from DWARF.

use super::index::{is_struct, Index};
use super::library;
use super::shape::{Kind, Member, Type};
use super::units::{Die, Entry, Units};
use crate::text::cut;
use foldhash::fast::FixedState;
use foldhash::HashMap;
use gimli::{constants as dw, AttributeValue::Encoding, DwTag};
use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

/// How deep structs, arrays and typedefs may be nested. What lies deeper has no fields.
const MAX_DEPTH: usize = 128;

/// A struct with more members has no fields.
const MAX_MEMBERS: usize = 1 << 16;

/// How many functions with the same code are compared.
const MAX_FOLDED: usize = 16;

/// The types of one binary, each read when it is first needed.
pub(super) struct Catalog {
    pub units: Units,
    pub index: Index,
    types: RefCell<HashMap<Die, Option<Rc<Type>>>>,
}

fn new_type(name: String, size: u64, kind: Kind, content: impl Hash) -> Type {
    let mut ty = Type {
        alignment: match &kind {
            Kind::Array(element) => element.alignment,
            Kind::Struct(members, _) => members.iter().map(|m| m.ty.alignment).max().unwrap_or(1),
            _ => size.max(1),
        },
        identity: FixedState::default().hash_one((&name, size, content)),
        name: cut(name),
        size,
        kind,
        depth: 0,
        is_library: false,
        is_float: false,
    };
    ty.depth = ty.parts().map(|part| part.depth + 1).max().unwrap_or(0);
    ty
}

fn is_pointer(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type
    )
}

fn is_qualifier(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_atomic_type
    )
}

/// The lengths of an array, the outermost first. One that is not constant is None.
fn lengths(array: &Entry) -> Vec<Option<u64>> {
    let length = |range: &Entry| {
        let last = || range.number(dw::DW_AT_upper_bound)?.checked_add(1);
        range.number(dw::DW_AT_count).or_else(last)
    };
    array.children().iter().map(length).collect()
}

impl Catalog {
    pub fn new(units: Units) -> Self {
        Self {
            index: Index::new(&units),
            units,
            types: RefCell::default(),
        }
    }

    /// None for a type without a known size, such as `void` or a struct that is only declared.
    pub fn get(&self, die: Die) -> Option<Rc<Type>> {
        self.nested(die, 0)
    }

    /// The type of a variable, or that which a function returns.
    pub fn type_of(&self, die: Die) -> Option<Rc<Type>> {
        self.get(self.units.entry(die)?.ty()?)
    }

    /// The different functions that have code at `address`; none if they are too many to compare.
    pub fn functions(&self, address: u64) -> Vec<Die> {
        let (mut functions, mut names) = (Vec::new(), Vec::new());
        for entry in self
            .index
            .functions(address)
            .filter_map(|die| self.units.entry(die))
        {
            let name = entry.text(dw::DW_AT_linkage_name).or_else(|| entry.name());
            if !names.contains(&name) {
                names.push(name);
                functions.push(entry.die);
            }
            if functions.len() > MAX_FOLDED {
                return Vec::new();
            }
        }
        functions
    }

    pub fn pointer_to(&self, target: Die) -> Rc<Type> {
        let name = format!("{} *", self.spelling(Some(target), false));
        new_type(name, 8, Kind::Pointer(Some(target)), ()).into()
    }

    fn nested(&self, die: Die, depth: usize) -> Option<Rc<Type>> {
        if let Some(known) = self.types.borrow().get(&die) {
            // Without this, types that are read from the inside out could nest without a limit.
            return known.clone().filter(|ty| depth + ty.depth <= MAX_DEPTH);
        }
        if depth >= MAX_DEPTH {
            return None;
        }
        // In damaged DWARF a struct can contain itself.
        self.types.borrow_mut().insert(die, None);
        let read = self.read(&self.units.entry(die)?, depth + 1);
        self.types.borrow_mut().insert(die, read.clone());
        read
    }

    fn read(&self, entry: &Entry, depth: usize) -> Option<Rc<Type>> {
        if let Some(definition) = entry.reference(dw::DW_AT_signature) {
            return self.nested(definition, depth);
        }
        let size = entry.number(dw::DW_AT_byte_size);
        let scalar = |size, kind| new_type(self.spelling(Some(entry.die), true), size, kind, ());
        Some(Rc::new(match entry.tag() {
            tag if is_qualifier(tag) => return self.nested(entry.ty()?, depth),
            dw::DW_TAG_typedef => {
                let target = self.units.entry(entry.ty()?)?;
                let target = match target.reference(dw::DW_AT_signature) {
                    Some(definition) => self.units.entry(definition)?,
                    None => target,
                };
                match is_struct(target.tag()) && target.name().is_none() {
                    true => self.read_struct(&target, entry, depth)?,
                    false => return self.nested(target.die, depth),
                }
            }
            tag if is_pointer(tag) => {
                let size = size.unwrap_or(entry.unit().encoding().address_size.into());
                scalar(size, Kind::Pointer(entry.ty()))
            }
            dw::DW_TAG_array_type => {
                let mut lengths = lengths(entry).into_iter().enumerate().rev();
                return lengths.try_fold(self.nested(entry.ty()?, depth)?, |element, length| {
                    (length.0 + depth < MAX_DEPTH).then_some(())?;
                    array(element, length.1)
                });
            }
            tag if is_struct(tag) && size.is_none() => {
                let names = self.index.names(&self.units, entry);
                return self.nested(self.index.definition(&names)?, depth);
            }
            tag if is_struct(tag) => self.read_struct(entry, entry, depth)?,
            _ => Type {
                is_float: entry.value(dw::DW_AT_encoding) == Some(Encoding(dw::DW_ATE_float)),
                ..scalar(size?, Kind::Scalar)
            },
        }))
    }

    /// `namesake` is the struct itself, or the typedef that gives it its only name.
    fn read_struct(&self, entry: &Entry, namesake: &Entry, depth: usize) -> Option<Type> {
        let size = entry.number(dw::DW_AT_byte_size)?;
        let (children, mut members) = (entry.children(), Vec::new());
        for child in &children {
            if members.len() > MAX_MEMBERS {
                break;
            }
            match child.tag() {
                dw::DW_TAG_variant_part => members.extend(self.variants(child, depth)),
                _ => members.extend(self.member(child, depth)),
            }
        }
        if members.len() > MAX_MEMBERS {
            members.clear();
        }
        let names = self.index.names(&self.units, namesake);
        if library::is_vector(&names) {
            return Some(new_type(names.join("::"), size, Kind::Scalar, ()));
        }
        let parameter = self.argument(&children, library::element_argument(&names));
        if let Some(content) = parameter.filter(|_| library::is_storage(&names)) {
            members = Vec::from_iter(self.nested(content, depth).map(|ty| whole(ty, content, 0)));
        }
        members.retain(|member| member.offset <= size);
        members.sort_by_key(|member| (member.offset, member.ty.is_unbounded()));
        merge_bit_fields(&mut members);
        // An array of length 0 is flexible only at the end. Elsewhere it marks a place.
        let last = members.pop();
        members.retain(|member| !(member.ty.is_array() && member.ty.size == 0));
        members.extend(last);

        let mut name = self.spelling(Some(namesake.die), false);
        if namesake.name().is_none() {
            let first = members.iter().find_map(|member| member.name.as_deref());
            name = name.replace("{...}", &format!("{{{}, ...}}", first.unwrap_or_default()));
        }
        let content = members.iter().map(|m| (&m.name, m.offset, m.ty.identity));
        let content = FixedState::default().hash_one(Vec::from_iter(content));
        let elements = parameter.and_then(|element| library::elements(&names, element));
        let ty = new_type(name, size, Kind::Struct(members, elements), content);
        Some(Type {
            is_library: library::is_library(&names),
            alignment: (ty.alignment).max(entry.number(dw::DW_AT_alignment).unwrap_or(1)),
            ..ty
        })
    }

    /// An argument of a template. GCC leaves out those of some iterators, whose `reference`
    /// then tells it.
    fn argument(&self, children: &[Entry], index: usize) -> Option<Die> {
        let with_tag = |tag| children.iter().filter(move |child| child.tag() == tag);
        let parameter = with_tag(dw::DW_TAG_template_type_parameter).nth(index);
        parameter.and_then(Entry::ty).or_else(|| {
            let is_reference = |typedef: &&Entry| typedef.name().as_deref() == Some("reference");
            let reference = with_tag(dw::DW_TAG_typedef).find(is_reference)?;
            self.units.entry(reference.ty()?)?.ty()
        })
    }

    fn member(&self, entry: &Entry, depth: usize) -> Option<Member> {
        let is_member = matches!(entry.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance);
        // A static member is a declaration.
        if !is_member || entry.flag(dw::DW_AT_declaration) {
            return None;
        }
        // A virtual base has an expression here, since only the object knows where that is.
        let offset = match entry.value(dw::DW_AT_data_member_location) {
            Some(value) => value.udata_value()?,
            None => 0,
        };
        let declared = entry.ty()?;
        let mut member = whole(self.nested(declared, depth)?, declared, offset);
        // Rust calls the fields of a tuple __0, __1 and so on.
        member.name = entry.name().map(|name| match name.strip_prefix("__") {
            Some(number) if number.parse::<u32>().is_ok() => number.into(),
            _ => name,
        });
        if let Some(width) = entry.number(dw::DW_AT_bit_size) {
            let first = entry.number(dw::DW_AT_data_bit_offset).or_else(|| {
                // Before DWARF 4, bits were counted from the top of a word at the member's offset.
                let word = entry.number(dw::DW_AT_byte_size).unwrap_or(member.ty.size);
                let top = offset.checked_add(word)?.checked_mul(8)?;
                let from_top = entry.value(dw::DW_AT_bit_offset)?.sdata_value()?;
                top.checked_add_signed(from_top.checked_neg()?)?
                    .checked_sub(width)
            })?;
            member.offset = first / 8;
            member.size = first.checked_add(width)?.div_ceil(8) - member.offset;
            member.bits = Some((first, width));
        }
        let is_rust = entry.language() == Some(dw::DW_LANG_Rust);
        (member.size > 0 || member.ty.is_unbounded() && !is_rust).then_some(member)
    }

    /// The fields of all variants of a Rust enum, and its tag unless that is kept in one of them.
    fn variants(&self, part: &Entry, depth: usize) -> Vec<Member> {
        let (children, mut members) = (part.children(), Vec::new());
        for variant in children.iter().flat_map(Entry::children) {
            let Some(variant) = self.member(&variant, depth) else {
                continue;
            };
            members.extend(variant.ty.members().iter().map(|field| {
                Member {
                    name: (variant.name.as_ref().zip(field.name.as_ref()))
                        .map(|(variant, field)| format!("{variant}.{field}")),
                    offset: variant.offset.saturating_add(field.offset),
                    ..field.clone()
                }
            }));
            if members.len() > MAX_MEMBERS {
                return members;
            }
        }
        let tag = children.iter().find_map(|child| self.member(child, depth));
        let tag = tag.filter(|tag| !members.iter().any(|member| member.covers(tag.offset)));
        let name = Some("<tag>".into());
        members.extend(tag.map(|tag| Member { name, ..tag }));
        members
    }

    /// A type's name as the source would have it. `plain` leaves out `const` and the like.
    pub fn spelling(&self, mut die: Option<Die>, plain: bool) -> String {
        let (mut prefix, mut suffix) = (String::new(), String::new());
        for _ in 0..MAX_DEPTH {
            let Some(entry) = die.and_then(|die| self.units.entry(die)) else {
                break;
            };
            die = entry.ty();
            match entry.tag() {
                _ if entry.value(dw::DW_AT_signature).is_some() => {
                    die = entry.reference(dw::DW_AT_signature);
                }
                _ if entry.name().is_some() => return prefix + &self.own_name(&entry) + &suffix,
                dw::DW_TAG_const_type if !plain && suffix.is_empty() => prefix += "const ",
                tag if is_qualifier(tag) => {}
                tag if is_pointer(tag) => {
                    let sign = if tag == dw::DW_TAG_pointer_type {
                        " *"
                    } else {
                        " &"
                    };
                    suffix = sign.to_owned() + suffix.trim_start();
                }
                dw::DW_TAG_array_type => {
                    for length in lengths(&entry).into_iter().take(MAX_DEPTH) {
                        suffix += &brackets(length);
                    }
                }
                dw::DW_TAG_subroutine_type => return prefix + "function" + &suffix,
                _ => return prefix + &self.own_name(&entry) + &suffix,
            }
        }
        prefix + "void" + &suffix
    }

    fn own_name(&self, entry: &Entry) -> String {
        let mut names = self.index.names(&self.units, entry);
        let own = names.pop().filter(|name| !name.is_empty());
        names.retain(|scope| !scope.is_empty());
        let keyword = match entry.tag() {
            _ if own.is_some() && !is_c(entry) => "",
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type => "struct ",
            dw::DW_TAG_union_type => "union ",
            dw::DW_TAG_enumeration_type => "enum ",
            _ => "",
        };
        match own {
            Some(own) => names.push(own),
            None => names = vec!["{...}".into()],
        }
        cut(keyword.to_owned() + &names.join("::"))
    }
}

fn is_c(entry: &Entry) -> bool {
    use dw::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99};
    matches!(
        entry.language(),
        Some(DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17)
    )
}

fn brackets(length: Option<u64>) -> String {
    length.map_or("[]".into(), |length| format!("[{length}]"))
}

fn array(element: Rc<Type>, length: Option<u64>) -> Option<Rc<Type>> {
    let size = element.size.checked_mul(length.unwrap_or(0))?;
    let (name, content) = (element.name.clone() + &brackets(length), element.identity);
    Some(new_type(name, size, Kind::Array(element), content).into())
}

/// A member without a name. C++ may put another in its trailing padding, or on top of it if it is
/// empty, so it ends with its data.
fn whole(ty: Rc<Type>, declared: Die, offset: u64) -> Member {
    let size = match &ty.kind {
        Kind::Struct(members, _) => members.iter().map(Member::end).max().unwrap_or(0),
        _ => ty.size,
    };
    Member {
        name: None,
        ty,
        declared,
        offset,
        size,
        bits: None,
    }
}

fn merge_bit_fields(members: &mut [Member]) {
    let adjoin = |a: &Member, b: &Member| a.bits.and(b.bits).is_some() && b.offset <= a.end();
    for run in members.chunk_by_mut(adjoin) {
        let start = run[0].offset;
        let end = run.iter().map(Member::end).max().unwrap_or(start);
        for member in run {
            (member.offset, member.size) = (start, end - start);
        }
    }
}
