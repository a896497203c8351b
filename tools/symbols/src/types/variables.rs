// SPDX-License-Identifier: MIT OR GPL-2.0

//! Where DWARF says that a function keeps its variables.

use super::catalog::Catalog;
use super::shape::{Byte, Kind, Type};
use super::units::{Die, Entry};
use crate::dwarf::Reader;
use gimli::{constants as dw, AttributeValue, Expression, Operation, RawLocListEntry, Reader as _};
use std::ops::Range;
use std::rc::Rc;

/// How deep blocks and inlined functions may be nested.
const MAX_DEPTH: usize = 256;

/// How many variables, and how many places of them, are read for one function.
const MAX_PIECES: usize = 1 << 17;

/// The general registers in the order of their DWARF numbers, each by its number in an instruction.
const REGISTERS: [usize; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    Register(usize),
    /// The canonical frame address: the stack pointer before the call of this function.
    Cfa,
}

/// A variable, or a piece of one, during some of a function's code.
pub(super) struct Piece {
    /// An empty range is true of its start. GCC has these where a statement left no instruction.
    pub code: Range<u64>,
    pub base: Base,
    pub displacement: i64,
    /// Whether `base + displacement` is the piece's address, and not its value.
    pub in_memory: bool,
    /// `code` is from a location list, and not just the variable's scope. So it has its value there.
    pub is_listed: bool,
    pub ty: Rc<Type>,
    /// Which of the variable's bytes it has.
    pub bytes: Range<u64>,
}

impl Piece {
    pub fn start(&self) -> Byte<'_> {
        Byte::new(&self.ty, self.bytes.start)
    }
}

/// A variable of an inner block, such as the body of a loop, whether DWARF says where it is or not.
pub(super) struct Variable {
    pub ty: Die,
    scope: Rc<[Range<u64>]>,
    /// The code for which it has a [`Piece`].
    located: Vec<Range<u64>>,
}

impl Variable {
    /// Whether it is in scope at `ip`, and DWARF does not say where.
    pub fn is_lost_at(&self, ip: u64) -> bool {
        let has_it = |code: &Range<u64>| code.contains(&ip);
        self.scope.iter().any(has_it) && !self.located.iter().any(has_it)
    }
}

/// How far an expression has been understood.
#[derive(Clone, Copy)]
enum Term {
    Empty,
    Address(Base, i64),
    /// An address, and a constant that the next operation may add or subtract.
    Pending(Base, i64, i64),
    Value(Base, i64),
    /// The variable's address is stored at this one.
    Indirect(Base, i64),
    Unknown,
}

impl Term {
    fn then(self, operation: &Operation<Reader>, frame: Self) -> Option<Self> {
        let register = |r: gimli::Register| Some(Base::Register(*REGISTERS.get(usize::from(r.0))?));
        Some(match (self, operation) {
            (Self::Empty, &Operation::Register { register: r }) => Self::Value(register(r)?, 0),
            (
                Self::Empty,
                &Operation::RegisterOffset {
                    register: r,
                    offset,
                    ..
                },
            ) => Self::Address(register(r)?, offset),
            (Self::Empty, Operation::CallFrameCFA) => Self::Address(Base::Cfa, 0),
            (Self::Empty, &Operation::FrameOffset { offset }) => match frame {
                Self::Address(base, at) | Self::Value(base, at) => {
                    Self::Address(base, at.checked_add(offset)?)
                }
                _ => return None,
            },
            (Self::Address(base, at), operation) => match *operation {
                Operation::PlusConstant { value } => {
                    Self::Address(base, at.checked_add_unsigned(value)?)
                }
                Operation::UnsignedConstant { value } => Self::Pending(base, at, value as i64),
                Operation::SignedConstant { value } => Self::Pending(base, at, value),
                Operation::StackValue => Self::Value(base, at),
                Operation::Deref { size: 8, .. } => Self::Indirect(base, at),
                _ => return None,
            },
            (Self::Pending(base, at, by), Operation::Plus) => {
                Self::Address(base, at.checked_add(by)?)
            }
            (Self::Pending(base, at, by), Operation::Minus) => {
                Self::Address(base, at.checked_sub(by)?)
            }
            (Self::Indirect(base, at), Operation::StackValue) => Self::Address(base, at),
            _ => return None,
        })
    }
}

/// The pieces of an expression, each with its size unless it is the whole.
fn terms(entry: &Entry, expression: Expression<Reader>, frame: Term) -> Vec<(Term, Option<u64>)> {
    let (mut bytes, mut term, mut pieces) = (expression.0, Term::Empty, Vec::new());
    while !bytes.is_empty() {
        match Operation::parse(&mut bytes, entry.unit().encoding()) {
            Ok(Operation::Piece {
                size_in_bits,
                bit_offset: None,
            }) => {
                pieces.push((term, Some(size_in_bits / 8)));
                term = Term::Empty;
            }
            Ok(Operation::Piece { .. }) | Err(_) => return pieces,
            Ok(operation) => term = term.then(&operation, frame).unwrap_or(Term::Unknown),
        }
    }
    if pieces.is_empty() {
        pieces.push((term, None));
    }
    pieces
}

/// Reads a location list. gimli's own iterator would drop the empty ranges.
fn list(
    entry: &Entry,
    value: AttributeValue<Reader>,
) -> Option<Vec<(Range<u64>, Expression<Reader>)>> {
    let unit = entry.unit();
    let offset = unit.attr_locations_offset(value).ok()??;
    let (mut entries, mut base) = (unit.raw_locations(offset).ok()?, unit.low_pc);
    let (address, mut list) = (|index| unit.address(index).ok(), Vec::new());
    while let Some(raw) = entries.next().ok()? {
        use RawLocListEntry::*;
        match raw {
            BaseAddress { addr } => base = addr,
            BaseAddressx { addr } => base = address(addr)?,
            AddressOrOffsetPair { begin, end, data } | OffsetPair { begin, end, data } => {
                list.push((base.wrapping_add(begin)..base.wrapping_add(end), data));
            }
            StartEnd { begin, end, data } => list.push((begin..end, data)),
            StartxEndx { begin, end, data } => list.push((address(begin)?..address(end)?, data)),
            StartLength {
                begin,
                length,
                data,
            } => list.push((begin..begin.wrapping_add(length), data)),
            StartxLength {
                begin,
                length,
                data,
            } => {
                let begin = address(begin)?;
                list.push((begin..begin.wrapping_add(length), data));
            }
            DefaultLocation { .. } => {}
        }
    }
    Some(list)
}

/// The pieces of all variables in `function` and in what is inlined into it, as far as they are at a
/// constant distance from a register. The variables of its inner blocks come with them.
pub(super) fn read(catalog: &Catalog, function: &Entry) -> (Vec<Piece>, Vec<Variable>) {
    let frame = function.value(dw::DW_AT_frame_base);
    let frame =
        frame.and_then(|value| terms(function, value.exprloc_value()?, Term::Unknown).pop());
    let mut search = Search {
        catalog,
        frame: frame.map_or(Term::Unknown, |(term, _)| term),
        found: Vec::new(),
        variables: Vec::new(),
    };
    search.scope(function, 0);
    (search.found, search.variables)
}

/// Whether DWARF does not say where one of the function's parameters is when it starts, and that
/// parameter may lead to a pointer.
pub(super) fn has_lost_parameter(catalog: &Catalog, function: &Entry) -> bool {
    let start = function.ranges().first().map_or(0, |range| range.start);
    let is_lost = |parameter: &Entry| {
        let ty = catalog.type_of(parameter.die);
        let is_located = |location: AttributeValue<Reader>| match location.exprloc_value() {
            Some(only) => is_understood(parameter, only),
            None => list(parameter, location)
                .into_iter()
                .flatten()
                .any(|(code, at)| code.contains(&start) && is_understood(parameter, at)),
        };
        ty.is_some_and(|ty| !matches!(ty.kind, Kind::Scalar))
            && !parameter.value(dw::DW_AT_location).is_some_and(is_located)
    };
    let mut children = function.children().into_iter();
    children.any(|child| child.tag() == dw::DW_TAG_formal_parameter && is_lost(&child))
}

fn is_understood(entry: &Entry, expression: Expression<Reader>) -> bool {
    let mut terms = terms(entry, expression, Term::Address(Base::Cfa, 0)).into_iter();
    terms.all(|(term, _)| !matches!(term, Term::Empty | Term::Unknown))
}

struct Search<'a> {
    catalog: &'a Catalog,
    frame: Term,
    found: Vec<Piece>,
    variables: Vec<Variable>,
}

impl Search<'_> {
    fn scope(&mut self, scope: &Entry, depth: usize) {
        let code = Rc::<[_]>::from(scope.ranges());
        for child in scope.children() {
            match child.tag() {
                dw::DW_TAG_variable | dw::DW_TAG_formal_parameter
                    if self.found.len().max(self.variables.len()) < MAX_PIECES =>
                {
                    let first = self.found.len();
                    self.variable(&child, &code);
                    if depth == 0 || child.tag() != dw::DW_TAG_variable {
                        continue;
                    }
                    self.variables.extend(child.ty().map(|ty| Variable {
                        ty,
                        scope: code.clone(),
                        located:
                            (self.found[first..].iter().map(|piece| piece.code.clone())).collect(),
                    }));
                }
                dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine if depth < MAX_DEPTH => {
                    self.scope(&child, depth + 1);
                }
                _ => {}
            }
        }
    }

    fn variable(&mut self, entry: &Entry, scope: &[Range<u64>]) -> Option<()> {
        let (location, declared) = (entry.value(dw::DW_AT_location)?, entry.ty()?);
        let ty = self.catalog.get(declared)?;
        let is_listed = location.exprloc_value().is_none();
        let list = match location.exprloc_value() {
            Some(only) => scope
                .iter()
                .map(|code| (code.clone(), only.clone()))
                .collect(),
            None => list(entry, location)?,
        };
        for (code, expression) in list {
            let mut start = 0u64;
            for (term, size) in terms(entry, expression, self.frame) {
                let mut bytes = start..start.saturating_add(size.unwrap_or(ty.size));
                start = bytes.end;
                let (base, displacement, in_memory, ty) = match term {
                    Term::Address(base, at) => (base, at, true, ty.clone()),
                    Term::Value(base, at) => (base, at, false, ty.clone()),
                    Term::Indirect(base, at) if size.is_none() => {
                        bytes = 0..8;
                        (base, at, true, self.catalog.pointer_to(declared))
                    }
                    _ => continue,
                };
                self.found.push(Piece {
                    code: code.clone(),
                    base,
                    displacement,
                    in_memory,
                    is_listed,
                    ty,
                    bytes,
                });
            }
        }
        Some(())
    }
}
