// SPDX-License-Identifier: MIT OR GPL-2.0

//! The state of the parser, and the smallest parts of the grammar.
//!
//! Each rule is a method that returns `None` if the name does not follow it.

use super::tree::{Id, Kind, Tree, MAX_DEPTH};
use std::borrow::Cow;

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub tree: Tree<'a>,
    /// What `S_`, `S0_` and so on stand for.
    pub substitutions: Vec<Id>,
    /// The latest identifier, which a constructor takes as its name.
    pub class_name: Option<Id>,
    /// The type of a conversion operator is being read, so template arguments are the operator's.
    pub in_conversion: bool,
    /// `sr` is followed by a type and a name, as g++ had it before release 11.
    pub has_old_scopes: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(rest: &'a str, has_old_scopes: bool) -> Self {
        Self {
            rest,
            tree: Tree::new(),
            substitutions: Vec::new(),
            class_name: None,
            in_conversion: false,
            has_old_scopes,
            depth: 0,
        }
    }

    /// The byte that is `ahead` of the next, or 0 past the end.
    pub fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> Option<&'a str> {
        self.take(self.rest.bytes().take_while(is_wanted).count())
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    /// The entry of `table` whose code comes next.
    pub fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        Some(table.iter().find(|(code, _)| self.eat(code))?.1)
    }

    /// Applies a `rule` that may lead back to its caller.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// A list of what `rule` reads, up to and including `end`.
    pub fn list(&mut self, end: &str, rule: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(self.nested(rule)?);
        }
        Some(self.tree.add(Kind::List, items))
    }

    pub fn number(&mut self) -> Option<usize> {
        let number: u32 = self.take_while(u8::is_ascii_digit)?.parse().ok()?;
        Some(number as usize)
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|&digit| char::from(digit).is_digit(radix))?;
        self.expect("_")?;
        match digits {
            "" => Some(0),
            _ => Some(u32::from_str_radix(digits, radix).ok()? as usize + 1),
        }
    }

    /// An index, printed as counting from 1.
    pub fn ordinal(&mut self) -> Option<Id> {
        let number = self.index(10)? + 1;
        Some(self.text(number.to_string()))
    }

    pub fn identifier(&mut self) -> Option<Id> {
        let length = self.number().filter(|&length| length > 0)?;
        let name = match self.take(length)? {
            name if name.starts_with("_GLOBAL__N") => "(anonymous namespace)",
            name => name,
        };
        self.class_name = Some(self.text(name));
        self.class_name
    }

    pub fn text(&mut self, text: impl Into<Cow<'a, str>>) -> Id {
        self.tree.add(Kind::Name(text.into()), [])
    }

    pub fn word(&mut self, word: &'static str) -> Id {
        self.tree.add(Kind::Word(word), [])
    }

    pub fn add(&mut self, kind: Kind<'a>, children: impl Into<Vec<Id>>) -> Option<Id> {
        Some(self.tree.add(kind, children))
    }

    /// Makes `form` from what each of `rules` reads in turn.
    pub fn form(&mut self, form: &'static str, rules: &[Rule<'a>]) -> Option<Id> {
        let children: Option<Vec<_>> = rules.iter().map(|rule| self.nested(rule)).collect();
        self.add(Kind::Form(form), children?)
    }

    /// Lets later parts of the name refer to `id`.
    pub fn remember(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }
}

pub(super) type Rule<'a> = fn(&mut Parser<'a>) -> Option<Id>;
