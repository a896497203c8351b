// SPDX-License-Identifier: MIT OR GPL-2.0

//! A type's bytes, and what lies at an offset in them.

use super::number::Number;
use super::units::Die;
use std::iter::successors;
use std::rc::Rc;

/// A type, without its typedefs and qualifiers.
#[derive(Debug)]
pub(super) struct Type {
    pub name: String,
    pub size: u64,
    /// Never 0. That of a packed struct is overestimated.
    pub alignment: u64,
    pub kind: Kind,
    /// The same for each copy of its definition, in any unit or binary.
    pub identity: u64,
    /// It belongs to the standard library of C++ or Rust.
    pub is_library: bool,
    pub is_float: bool,
    /// How deep structs and arrays are nested in it.
    pub depth: usize,
}

#[derive(Debug)]
pub(super) enum Kind {
    Scalar,
    /// With the type that it points to, which is read only when needed.
    Pointer(Option<Die>),
    /// It is unbounded if its size is 0.
    Array(Rc<Type>),
    /// A struct, class, union or Rust enum. The members of the last two overlap.
    Struct(Vec<Member>, Option<Elements>),
}

/// The type of a container's elements, where its own pointer to them does not tell.
#[derive(Clone, Copy, Debug)]
pub(super) enum Elements {
    /// They start at the pointer.
    At(Die),
    /// They end at the pointer.
    Below(Die),
    /// They follow the struct that it points to, in the nodes of a list or tree.
    AfterNode(Die),
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    /// None for a base class or an anonymous struct or union.
    pub name: Option<String>,
    pub ty: Rc<Type>,
    /// Its type as the source has it.
    pub declared: Die,
    pub offset: u64,
    /// The bytes that hold its data. Adjacent bit-fields all have the bytes of the whole run,
    /// since an access to one can start at another.
    pub size: u64,
    /// For a bit-field: its first bit in the struct, and its width.
    pub bits: Option<(u64, u64)>,
}

impl Member {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    pub fn covers(&self, offset: u64) -> bool {
        offset >= self.offset && (offset < self.end() || self.ty.is_unbounded())
    }
}

impl Type {
    pub fn members(&self) -> &[Member] {
        match &self.kind {
            Kind::Struct(members, _) => members,
            _ => &[],
        }
    }

    /// The types of its members or elements.
    pub fn parts(&self) -> impl Iterator<Item = &Rc<Type>> {
        let element = match &self.kind {
            Kind::Array(element) => Some(element),
            _ => None,
        };
        self.members()
            .iter()
            .map(|member| &member.ty)
            .chain(element)
    }

    pub fn is_struct(&self) -> bool {
        matches!(self.kind, Kind::Struct(..))
    }

    pub fn is_array(&self) -> bool {
        matches!(self.kind, Kind::Array(_))
    }

    /// Whether it ends in a flexible array member, or is one.
    pub fn is_unbounded(&self) -> bool {
        match &self.kind {
            Kind::Array(_) => self.size == 0,
            _ => (self.members().last()).is_some_and(|last| last.ty.is_unbounded()),
        }
    }

    pub fn has(&self, offset: u64) -> bool {
        offset < self.size || self.is_unbounded()
    }
}

/// A byte of a type.
#[derive(Clone, Copy)]
pub(super) struct Byte<'a> {
    pub ty: &'a Rc<Type>,
    pub offset: u64,
}

impl<'a> Byte<'a> {
    pub fn new(ty: &'a Rc<Type>, offset: u64) -> Self {
        Self { ty, offset }
    }

    pub fn is(self, other: Byte) -> bool {
        (self.ty.identity, self.offset) == (other.ty.identity, other.offset)
    }

    pub fn members(self) -> impl Iterator<Item = &'a Member> {
        (self.ty.members().iter()).filter(move |member| member.covers(self.offset))
    }

    /// The member that has it, if only one does.
    pub fn member(self) -> Option<&'a Member> {
        let mut members = self.members();
        members.next().filter(|_| members.next().is_none())
    }

    pub fn within(self, member: &'a Member) -> Self {
        Self::new(&member.ty, self.offset - member.offset)
    }

    /// The same byte as part of a member or an element.
    fn inner(self) -> Option<Self> {
        match &self.ty.kind {
            Kind::Array(element) => {
                Some(Self::new(element, self.offset.checked_rem(element.size)?))
            }
            _ => self.member().map(|member| self.within(member)),
        }
    }

    /// This byte in each type that has it, from the outermost in. It ends at a scalar, in a hole,
    /// or where members overlap.
    pub fn path(self) -> impl Iterator<Item = Self> {
        successors(Some(self), |byte| byte.inner())
    }

    pub fn leaf(self) -> Self {
        self.path().last().unwrap_or(self)
    }

    /// The same byte in the outermost type that is no array.
    pub fn without_arrays(self) -> Self {
        self.path().find(|byte| !byte.ty.is_array()).unwrap_or(self)
    }

    /// The same byte in the first element of each array.
    pub fn first(self) -> Self {
        let skipped = self.path().filter_map(|byte| match &byte.ty.kind {
            Kind::Array(element) => Some(byte.offset - byte.offset.checked_rem(element.size)?),
            _ => None,
        });
        Self::new(
            self.ty,
            self.offset - skipped.sum::<u64>() - self.leaf().far_in_union(),
        )
    }

    /// Arrays that overlap have no common first element. Past its first page, a union's bytes are
    /// told apart only where a member starts or ends. This is the distance from there.
    fn far_in_union(self) -> u64 {
        const PAGE: u64 = 4096;
        let bounds = self
            .ty
            .members()
            .iter()
            .flat_map(|m| [m.offset, m.end(), PAGE]);
        let last = bounds
            .filter(|bound| (PAGE..=self.offset).contains(bound))
            .max();
        last.map_or(0, |last| self.offset - last)
    }

    /// Whether the byte at any multiple of `stride` from here, if it is in the same array, is the
    /// same byte of another element.
    fn repeats_every(self, stride: u64) -> bool {
        // An array of arrays is one run of the innermost elements.
        let (mut next_member, mut run) = (None, None::<&Type>);
        for byte in self.path() {
            let Kind::Array(element) = &byte.ty.kind else {
                let end = byte.member().map(Member::end);
                next_member = byte.ty.members().iter().find(|m| Some(m.offset) == end);
                run = run.filter(|_| byte.member().is_some_and(|m| m.ty.size == byte.ty.size));
                continue;
            };
            // The start of `b[i - 1]` looks like the end of the array before `b`.
            let is_near_end = byte.offset >= byte.ty.size / 2 && byte.offset >= element.size;
            if is_near_end
                && byte.ty.size > 0
                && next_member.take().is_some_and(|m| m.ty.is_array())
            {
                return false;
            }
            let run = run.get_or_insert(byte.ty);
            if stride.checked_rem(element.size) == Some(0) && run.has(stride) {
                return true;
            }
        }
        false
    }
}

/// What an access goes to, in some type.
#[derive(Clone, Debug)]
pub(super) struct Position {
    pub ty: Rc<Type>,
    pub offset: u64,
    /// If not 0, the code chooses at run time between fields of one type, such as a tree's `left`
    /// and `right`. They are a multiple of this apart, and `offset` is one of them.
    pub choice: u64,
    /// The choice is only between `offset` and the next.
    is_pair: bool,
}

impl Position {
    pub fn exact(byte: Byte) -> Self {
        Self {
            ty: byte.ty.clone(),
            offset: byte.offset,
            choice: 0,
            is_pair: false,
        }
    }

    /// An access of `width` bytes `at` some distance from an object of type `ty`, which may be an
    /// element of an array.
    pub fn of(ty: &Rc<Type>, in_array: bool, at: Number, width: u64) -> Option<Self> {
        let is_step = |&stride: &u64| {
            in_array && !ty.is_unbounded() && stride.checked_rem(ty.size) == Some(0)
        };
        // Without a stride, an access outside the object is more likely `container_of` than `p[1]`.
        let offset = match at.strides().any(|stride| is_step(&stride)) {
            true => at.offset.checked_rem_euclid(ty.size.try_into().ok()?)?,
            false => at.offset,
        };
        let mut strides = at.strides().filter(|stride| !is_step(stride));
        let offset = u64::try_from(offset).ok().filter(|&at| ty.has(at))?;
        let mut byte = Byte::new(ty, offset);
        // The start of `b[i - 1]` is in the field before `b`.
        let step = strides
            .clone()
            .next()
            .filter(|&s| s >= width && !at.is_flag);
        if let Some(step) = step.filter(|_| !byte.path().any(|b| b.ty.is_array())) {
            let next = Byte::new(ty, offset.saturating_add(step));
            if ty.has(next.offset) && next.repeats_every(step) {
                byte = next;
            }
        }
        let leaf = byte.leaf();
        let is_hole = leaf.ty.is_struct() && leaf.members().next().is_none();
        let straddles = leaf.offset != 0 && leaf.offset.saturating_add(width) > leaf.ty.size;
        if is_hole || straddles && !leaf.ty.is_struct() {
            return None;
        }
        let mut position = Self::exact(byte);
        if let Some(stride) = strides.find(|&s| s < width || !byte.repeats_every(s)) {
            (stride >= width && strides.next().is_none()).then_some(())?;
            (position.choice, position.is_pair) = (stride, at.is_flag);
            let is_whole = !byte.path().any(|b| b.ty.is_array()) && leaf.ty.size <= stride;
            position.choices().nth(1).filter(|_| is_whole)?;
        }
        Some(position)
    }

    pub fn byte(&self) -> Byte<'_> {
        Byte::new(&self.ty, self.offset)
    }

    /// The offsets between which the code may choose.
    pub fn choices(&self) -> impl Iterator<Item = u64> + '_ {
        /// Fields that are chosen between are seldom far apart.
        const REACH: u64 = 32;
        let (leaf, stride) = (self.byte().leaf(), self.choice.max(1));
        let (before, after) = match self.is_pair {
            true => (0, 1),
            false => ((self.offset / stride).min(REACH), REACH),
        };
        let first = self.offset - before * stride;
        let offsets =
            (0..=before + after).map_while(move |i| first.checked_add(i.checked_mul(stride)?));
        offsets.filter(move |&at| at < self.ty.size && Byte::new(&self.ty, at).leaf().is(leaf))
    }

    /// Whether `other` is this same byte, in this type or in a part of it.
    pub fn contains(&self, other: &Self) -> bool {
        let other = other.byte().without_arrays().first();
        (self.byte().path()).any(|b| b.ty.identity == other.ty.identity && b.first().is(other))
    }
}
