// SPDX-License-Identifier: MIT OR GPL-2.0

//! What is known of the content of a register: as a number, and as a pointer.

use super::catalog::Catalog;
use super::library;
use super::number::{gcd, Number};
use super::shape::{Byte, Elements, Kind, Position, Type};
use std::rc::Rc;

/// The most targets that are kept for one pointer.
const MAX_POINTERS: usize = 12;

/// How deep in unions within unions a pointer is looked for.
const MAX_UNIONS: usize = 3;

/// Nothing is mapped below this. Rust gives an empty `Vec` its alignment as its address.
const FIRST_PAGE: i64 = 4096;

#[derive(Clone, Debug)]
pub(super) enum Target {
    /// An object of this type, which may be an element of an array.
    Object(Rc<Type>),
    /// The end of an array of this type.
    End(Rc<Type>),
    /// A global variable of this type.
    Variable(Rc<Type>),
    /// The canonical frame address, or with the address of an instruction, the stack pointer after
    /// that has realigned it.
    Frame(Option<u64>),
    /// The thread-local storage of this binary.
    ThreadLocal,
    /// What `%fs` points to.
    Thread,
    /// The entry of the global offset table at this address.
    Got(u64),
    /// What was returned by the call that ends at this address.
    Returned(u64),
    /// What a `void *` points to.
    Untyped,
}

impl Target {
    pub fn is_untyped(&self) -> bool {
        matches!(self, Self::Returned(_) | Self::Untyped)
    }

    pub fn ty(&self) -> Option<&Rc<Type>> {
        match self {
            Self::Object(ty) | Self::End(ty) | Self::Variable(ty) => Some(ty),
            _ => None,
        }
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        let key = |target: &Self| match target {
            Self::Frame(address) => *address,
            Self::Got(address) | Self::Returned(address) => Some(*address),
            _ => target.ty().map(|ty| ty.identity),
        };
        std::mem::discriminant(self) == std::mem::discriminant(other) && key(self) == key(other)
    }
}

/// An address, as a distance from a target.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pointer {
    pub target: Target,
    pub at: Number,
}

impl Pointer {
    pub fn new(target: Target, offset: i64) -> Self {
        let at = Number::constant(offset);
        Self { target, at }
    }

    pub fn plus(&self, distance: Number) -> Self {
        Self {
            target: self.target.clone(),
            at: self.at.plus(distance),
        }
    }

    /// Where an access through it goes, if its target has a type.
    pub fn position(&self, width: u64) -> Option<Position> {
        match &self.target {
            Target::Object(ty) => Position::of(ty, true, self.at, width),
            Target::Variable(ty) => Position::of(ty, false, self.at, width),
            Target::End(ty) if self.at.offset < 0 => {
                let any_element = self.at.plus(Number::multiple_of(ty.size));
                Position::of(ty, true, any_element, width).filter(|found| found.choice == 0)
            }
            _ => None,
        }
    }

    /// A pointer that can be either. A loop steps through an array, but two branches may as well
    /// point into two arrays of one struct.
    fn join(&self, other: &Self, in_loop: bool) -> Option<Self> {
        (self.target == other.target).then_some(())?;
        let at = self.at.join(other.at);
        let joined = |from: &Self| Self {
            target: from.target.clone(),
            at: from.at.join(at),
        };
        let is_step = |ty: &Rc<Type>| {
            let step = gcd(ty.size, gcd(self.at.stride(), other.at.stride()));
            let [a, b] = [self, other].map(|pointer| joined(pointer).position(1));
            match (a, b) {
                _ if self.at.offset.abs_diff(other.at.offset).checked_rem(step) == Some(0) => true,
                (Some(a), Some(b)) if a.choice == 0 && b.choice == 0 => a.contains(&b),
                (Some(a), Some(b)) => a.choice == b.choice && a.byte().leaf().is(b.byte().leaf()),
                // The displacement that leads to the fields is yet to be added.
                (a, b) => [a, b].iter().flatten().all(|found| found.choice != 0),
            }
        };
        (in_loop || self.target.ty().is_none_or(is_step)).then(|| joined(self))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Value {
    pub number: Number,
    /// All of these are true at once, as when a list's link is also the middle of its element.
    pub pointers: Vec<Pointer>,
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        let pointers = Vec::new();
        Self { number, pointers }
    }
}

impl FromIterator<Pointer> for Value {
    fn from_iter<T: IntoIterator<Item = Pointer>>(pointers: T) -> Self {
        let mut value = Self::UNKNOWN;
        pointers.into_iter().for_each(|pointer| value.add(pointer));
        value
    }
}

impl Value {
    pub const UNKNOWN: Self = Self {
        number: Number::UNKNOWN,
        pointers: Vec::new(),
    };

    pub fn add(&mut self, mut new: Pointer) {
        // A variable that points to an element says nothing new about a pointer into the array.
        let size = new.target.ty().map_or(0, |ty| ty.size);
        let same = self.pointers.iter().position(|old| {
            let distance = old.at.join(new.at).stride();
            old.target == new.target && distance.checked_rem(size).unwrap_or(distance) == 0
        });
        if let Some(index) = same {
            new.at = new.at.join(self.pointers[index].at);
            self.pointers[index] = new;
        } else if self.pointers.len() < MAX_POINTERS {
            self.pointers.push(new);
        }
    }

    /// This was loaded from `address`. If both are in the links of a library's list or tree, its node
    /// has the same type of element.
    pub fn follow_link(&mut self, address: &Self) {
        let mut types = self.pointers.iter().filter_map(|p| p.target.ty());
        let Some(link) = types.find(|ty| ty.is_library && library::is_link(&ty.name)) else {
            return;
        };
        let start = (link.size as i64).wrapping_neg();
        for pointer in &address.pointers {
            if matches!(pointer.target, Target::Variable(_))
                && (start..0).contains(&pointer.at.offset)
            {
                self.add(Pointer::new(pointer.target.clone(), start));
            }
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let moved =
            |a: &Self, b: &Self| Vec::from_iter(a.pointers.iter().map(|p| p.plus(b.number)));
        let has = |value: &Self, target| value.pointers.iter().any(|p| p.target == target);
        // The loader has stored the distance from the thread pointer to a library's variable.
        for (a, b) in [(self, other), (other, self)] {
            if has(a, Target::Thread) && has(b, Target::ThreadLocal) {
                return b.clone();
            }
        }
        Self {
            number: self.number.plus(other.number),
            pointers: [moved(self, other), moved(other, self)].concat(),
        }
    }

    pub fn minus(&self, other: &Self) -> Self {
        let distance = self.pointers.iter().find_map(|a| {
            let b = other.pointers.iter().find(|b| a.target == b.target)?;
            let size = a.target.ty().filter(|ty| ty.size > 1)?.size;
            Some(a.at.minus(b.at).plus(Number::multiple_of(size)))
        });
        distance.map_or_else(|| self.plus(&other.number.times(-1).into()), Self::from)
    }

    pub fn unnamed(&mut self) {
        self.number = self.number.unnamed();
        (self.pointers.iter_mut()).for_each(|pointer| pointer.at = pointer.at.unnamed());
    }

    fn is_null(&self) -> bool {
        (self.number.as_constant()).is_some_and(|address| (0..FIRST_PAGE).contains(&address))
    }

    /// What is true of both. Nothing is accessed through a null pointer, so that agrees with any.
    pub fn join(&self, other: &Self, in_loop: bool) -> Self {
        let common = |a: &Pointer| other.pointers.iter().find_map(|b| a.join(b, in_loop));
        Self {
            number: self.number.join(other.number),
            pointers: match (self.is_null(), other.is_null()) {
                (true, false) => other.pointers.clone(),
                (false, true) => self.pointers.clone(),
                _ => (self.pointers.iter().filter_map(common))
                    .chain(self.nodes_if_end(other))
                    .chain(other.nodes_if_end(self))
                    .collect(),
            },
        }
    }

    /// The elements of the library's nodes that this points to, if `other` is a container's `end()`.
    /// That is a link within the container itself, and no element is accessed through it.
    fn nodes_if_end<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Pointer> + 'a {
        let is_node = |p: &&Pointer| matches!(p.target, Target::Variable(_)) && p.at.offset < 0;
        let is_end = |position: Position| {
            let is_other = |byte: &Byte| {
                !matches!(byte.ty.kind, Kind::Struct(_, Some(Elements::AfterNode(_))))
            };
            let mut within = position.byte().path().skip_while(is_other);
            within.any(|byte| byte.offset == 0 && library::is_link(&byte.ty.name))
        };
        let has_end = move || {
            let mut positions = other.pointers.iter().filter_map(|p| p.position(1));
            !other.pointers.iter().any(|p| is_node(&p)) && positions.any(is_end)
        };
        (self.pointers.iter().filter(is_node))
            .filter(move |_| has_end())
            .cloned()
    }

    /// If it points into the stack frame: from which base, and how far.
    pub fn in_frame(&self) -> Option<(Option<u64>, Number)> {
        self.pointers
            .iter()
            .find_map(|pointer| match pointer.target {
                Target::Frame(base) => Some((base, pointer.at)),
                _ => None,
            })
    }
}

/// What the pointer that is stored at `byte` points to.
pub(super) fn stored_at(catalog: &Catalog, byte: Byte) -> Vec<Pointer> {
    stored_in_unions(catalog, byte, MAX_UNIONS)
}

fn stored_in_unions(catalog: &Catalog, byte: Byte, unions: usize) -> Vec<Pointer> {
    let leaf = byte.leaf();
    let pointee = match leaf.ty.kind {
        Kind::Pointer(target) if leaf.offset == 0 => target.and_then(|target| catalog.get(target)),
        // A program that follows this pointer meant a member that is one.
        Kind::Struct(..) if unions > 0 => {
            let is_pointer = |byte: &Byte| !matches!(byte.leaf().ty.kind, Kind::Scalar);
            let members = leaf.members().map(|m| leaf.within(m)).filter(is_pointer);
            let each = members.map(|member| stored_in_unions(catalog, member, unions - 1));
            let common = each.reduce(|a, b| a.into_iter().filter(|p| b.contains(p)).collect());
            return common.unwrap_or_default();
        }
        _ => return Vec::new(),
    };
    let Some(pointee) = pointee else {
        return vec![Pointer::new(Target::Untyped, 0)];
    };
    let elements = byte.path().find_map(|byte| match byte.ty.kind {
        Kind::Struct(_, elements) => elements,
        _ => None,
    });
    let object = |ty| Pointer::new(Target::Object(ty), 0);
    let element = match elements {
        // The container may have an allocator with pointers too.
        Some(Elements::At(die)) if pointee.size == 1 => {
            return Vec::from_iter(catalog.get(die).map(object))
        }
        Some(Elements::Below(die)) => (catalog.get(die))
            .filter(|ty| pointee.size == 1 || pointee.identity == ty.identity)
            .map(|ty| Pointer::new(Target::End(ty), 0)),
        Some(Elements::AfterNode(die)) => catalog.get(die).and_then(|ty| {
            // An element with a greater alignment would leave a gap after the node.
            let fits = library::is_link(&pointee.name) && pointee.size % ty.alignment == 0;
            let offset = -i64::try_from(pointee.size).ok().filter(|_| fits)?;
            Some(Pointer::new(Target::Variable(ty), offset))
        }),
        _ => None,
    };
    element.into_iter().chain([object(pointee)]).collect()
}
