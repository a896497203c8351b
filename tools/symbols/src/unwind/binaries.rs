// SPDX-License-Identifier: MIT OR GPL-2.0

//! What unwinding needs of a binary: its tables, and which of its functions call which.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::calls::{ends_with_call, Calls, Target};
use super::cfi::{Row, Table};
use crate::Image;

/// A longer function is not decoded, and counts as code that cannot be read.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

/// The length of the longest call, without its prefixes.
const CALL_BYTES: u64 = 7;

/// How many tail calls in a row are followed.
const MAX_TAIL_CALLS: u32 = 2;

/// How a call can lead to a function, from the least sure to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    /// It goes through a pointer or the PLT, and so can lead anywhere.
    Indirect,
    /// It calls another function, which calls this one.
    Nested,
    /// It calls this function, or one that jumps to it.
    Direct,
}

pub(super) struct Code {
    image: Image,
    tables: Vec<Table>,
    /// By the function's first address.
    decoded: RefCell<HashMap<u64, Option<Rc<Calls>>>>,
}

impl Code {
    pub fn new(image: Image) -> Self {
        Self {
            tables: Table::all(&image),
            image,
            decoded: RefCell::default(),
        }
    }

    pub fn row(&self, address: u64) -> Option<Row> {
        self.tables.iter().find_map(|table| table.row(address))
    }

    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        self.tables.iter().find_map(|table| table.function(address))
    }

    /// Those of the function at `address`.
    pub fn calls(&self, address: u64) -> Option<Rc<Calls>> {
        let Range { start, end } = self.function(address)?;
        let decode = || {
            let length = end.checked_sub(start).filter(|&n| n <= MAX_FUNCTION_BYTES);
            let code = self.image.code(start)?.slice(0..length?)?;
            let mut calls = Calls::new(&code, start, self.image.bitness());
            // A function and its cold part can have hundreds of jumps to each other.
            let to_start = |&exit| match exit {
                Target::Direct(to) => Target::Direct(self.function(to).map_or(to, |f| f.start)),
                Target::Indirect => exit,
            };
            calls.exits = calls.exits.iter().map(to_start).collect();
            Some(Rc::new(calls))
        };
        let mut decoded = self.decoded.borrow_mut();
        decoded.entry(start).or_insert_with(decode).clone()
    }

    /// Whether the byte at `address` can be the last of a call. It can if the code is unreadable.
    pub fn may_end_call(&self, address: u64) -> bool {
        let end = address.wrapping_add(1);
        if let Some(calls) = self.calls(address) {
            return calls.returning_to(end).is_some();
        }
        let code = self.image.code(end.wrapping_sub(CALL_BYTES));
        let code = code.and_then(|code| code.slice(0..CALL_BYTES));
        code.is_none_or(|code| ends_with_call(&code, self.image.bitness()))
    }

    /// How a call of `target` can lead to `callee`, which is empty if it is not in this binary.
    pub fn link(&self, target: Target, callee: &Range<u64>) -> Option<Link> {
        self.follow(target, callee, MAX_TAIL_CALLS)
    }

    fn follow(&self, target: Target, callee: &Range<u64>, tail_calls: u32) -> Option<Link> {
        let calls = match target {
            Target::Direct(address) if callee.contains(&address) => return Some(Link::Direct),
            Target::Direct(address) => self.calls(address),
            Target::Indirect => None,
        };
        let Some(calls) = calls else {
            return Some(Link::Indirect);
        };
        let nested = calls.has_call_of(callee).then_some(Link::Nested);
        let exits = calls.exits.iter();
        let jumped =
            exits.filter_map(|&exit| self.follow(exit, callee, tail_calls.checked_sub(1)?));
        jumped.max().max(nested)
    }
}
