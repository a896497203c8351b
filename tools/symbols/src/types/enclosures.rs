// SPDX-License-Identifier: MIT OR GPL-2.0

//! The structs that a pointer to a part can be cast to: by `static_cast` from a base class, in C from
//! a first member, and by `container_of` from a link of a list or tree.

use super::catalog::Catalog;
use super::index::is_struct;
use super::shape::{Byte, Kind, Member, Type};
use super::units::{Die, Entry};
use foldhash::HashMap;
use gimli::constants as dw;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// A type that is a part of more structs than this is taken to be in none.
const MAX_ENCLOSURES: usize = 4096;

/// How many typedefs and qualifiers of a member's type are looked through.
const MAX_ALIASES: usize = 16;

/// A struct that has some type as a part.
pub(super) struct Enclosure {
    pub ty: Rc<Type>,
    /// Where the part is.
    pub offset: u64,
    /// The part is a base class or a link, and so is hardly ever an element of an array.
    pub is_usual: bool,
}

/// It reads the members of all structs in a binary, but only once a cast is met.
#[derive(Default)]
pub(super) struct Enclosures {
    /// Structs, by the name of each struct that they have as a member.
    by_member: OnceCell<HashMap<String, Vec<Die>>>,
    found: RefCell<HashMap<u64, Rc<[Enclosure]>>>,
}

/// The struct that `die` stands for, and the entry that gives it its name.
fn resolve(catalog: &Catalog, die: Die) -> Option<(Entry<'_>, Die)> {
    let (mut entry, mut typedef) = (catalog.units.entry(die)?, None);
    for _ in 0..MAX_ALIASES {
        let next = match entry.tag() {
            _ if entry.value(dw::DW_AT_signature).is_some() => entry.reference(dw::DW_AT_signature),
            tag if is_struct(tag) => {
                let namesake = entry.name().map(|_| entry.die).or(typedef)?;
                return Some((entry, namesake));
            }
            dw::DW_TAG_typedef => {
                typedef = Some(entry.die);
                entry.ty()
            }
            dw::DW_TAG_const_type | dw::DW_TAG_volatile_type => entry.ty(),
            _ => None,
        };
        entry = catalog.units.entry(next?)?;
    }
    None
}

fn index_members(catalog: &Catalog) -> HashMap<String, Vec<Die>> {
    let mut by_die = HashMap::<Die, Vec<Die>>::default();
    for outer in catalog.index.definitions() {
        // Rust has no such casts, and a typedef of a struct with a name would only repeat that.
        let Some((entry, _)) = resolve(catalog, outer).filter(|(entry, namesake)| {
            *namesake == outer && entry.language() != Some(dw::DW_LANG_Rust)
        }) else {
            continue;
        };
        for child in entry.children() {
            if matches!(child.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance) {
                if let Some((_, part)) = child.ty().and_then(|ty| resolve(catalog, ty)) {
                    by_die.entry(part).or_default().push(outer);
                }
            }
        }
    }
    let mut by_name = HashMap::<_, Vec<_>>::default();
    for (part, outers) in by_die {
        let name = catalog.spelling(Some(part), false);
        by_name.entry(name).or_default().extend(outers);
    }
    for outers in by_name.values_mut() {
        outers.sort_unstable();
        outers.dedup();
    }
    by_name
}

/// Whether it points to its own kind, as `list_head` and `rb_node` do.
fn is_link(catalog: &Catalog, ty: &Type) -> bool {
    ty.members().iter().any(|member| match member.ty.kind {
        Kind::Pointer(Some(target)) => {
            (catalog.get(target)).is_some_and(|to| to.identity == ty.identity)
        }
        _ => false,
    })
}

impl Enclosures {
    pub fn of(&self, catalog: &Catalog, part: &Rc<Type>) -> Rc<[Enclosure]> {
        let search = || self.search(catalog, part).unwrap_or_default().into();
        let mut found = self.found.borrow_mut();
        found.entry(part.identity).or_insert_with(search).clone()
    }

    /// Goes outwards, since a derived class can be the base of another.
    fn search(&self, catalog: &Catalog, part: &Rc<Type>) -> Option<Vec<Enclosure>> {
        let by_member = self.by_member.get_or_init(|| index_members(catalog));
        let (mut all, mut pending) = (Vec::new(), vec![(part.clone(), 0u64, None)]);
        while let Some((inner, within, was_usual)) = pending.pop() {
            let outers = by_member.get(&inner.name).map_or(&[][..], Vec::as_slice);
            let is_link = is_link(catalog, &inner);
            for ty in outers.iter().filter_map(|&die| catalog.get(die)) {
                let can_be_cast = |member: &&Member| {
                    let is_in_union = Byte::new(&ty, member.offset).member().is_none();
                    member.ty.identity == inner.identity
                        && !is_in_union
                        && (member.name.is_none()
                            || !ty.is_library && (is_link || member.offset == 0))
                };
                for member in ty.members().iter().filter(can_be_cast) {
                    let offset = member.offset.checked_add(within)?;
                    let is_usual = was_usual.unwrap_or(is_link || member.name.is_none());
                    let ty = ty.clone();
                    pending.push((ty.clone(), offset, Some(is_usual)));
                    all.push(Enclosure {
                        ty,
                        offset,
                        is_usual,
                    });
                }
                (all.len() <= MAX_ENCLOSURES).then_some(())?;
            }
        }
        Some(all)
    }
}
