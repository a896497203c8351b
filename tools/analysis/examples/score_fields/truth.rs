// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a program printed of its own fields. See `tests/tools/fields/truth.h`.

use std::ops::Range;

/// The type of a container's own bytes. Any field of the standard library is right for those.
const LIBRARY: &str = "library";

/// A field, under each of the names that it and its type may have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    types: Vec<String>,
    names: Vec<String>,
    offset: u64,
    size: u64,
}

struct Objects {
    ty: String,
    addresses: Range<u64>,
    size: u64,
}

#[derive(Default)]
pub struct Truth {
    fields: Vec<Field>,
    objects: Vec<Objects>,
    pub times: Vec<u64>,
}

/// What is at some address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Content<'a> {
    /// One field, as part of each of the objects that have it.
    Field(Vec<&'a Field>),
    /// An element of this size, of an array of numbers or pointers.
    Scalar(u64),
    /// A part of an object that the program does not use.
    Unused,
    /// The program did not say, as of a return address.
    Untold,
}

/// Drops the keyword and the template arguments. Of a Rust tuple, only `(` is left.
fn bare(ty: &str) -> &str {
    let ty = ty
        .trim_start_matches("struct ")
        .trim_start_matches("class ");
    match ty.starts_with('(') {
        true => "(",
        false => ty.split('<').next().unwrap_or(ty),
    }
}

fn is_named(name: &str, own: &str) -> bool {
    (name.strip_suffix(own)).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

impl Field {
    pub fn label(&self) -> String {
        format!("{}.{}", self.types[0], self.names[0])
    }

    /// A name that ends in `*` stands for any of the private parts of a library's type.
    pub fn is_called(&self, ty: &str, field: &str) -> bool {
        if self.types[0] == LIBRARY {
            let scopes = ["std::", "core::", "alloc::", "hashbrown::"];
            return scopes.iter().any(|scope| ty.starts_with(scope));
        }
        let whole = format!("{}.{field}", bare(ty));
        let with_star = |(dot, _)| format!("{}.*", &whole[..dot]);
        let mut answers = Vec::from_iter(whole.match_indices('.').map(with_star));
        answers.push(whole);
        let mut own = (self.types.iter())
            .flat_map(|ty| self.names.iter().map(move |name| format!("{ty}.{name}")));
        own.any(|own| answers.iter().any(|answer| is_named(answer, &own)))
    }

    /// perf's names for nested fields differ, so its answers are judged by their offsets.
    pub fn is_at(&self, ty: &str, offset: u64) -> bool {
        let is_own = |own: &String| is_named(bare(ty), own.rsplit("::").next().unwrap_or(own));
        self.types.iter().any(is_own) && offset.wrapping_sub(self.offset) < self.size
    }
}

impl Truth {
    pub fn parse(text: &str) -> Self {
        let mut truth = Self::default();
        let number = |word: &str| word.parse::<u64>().expect("a number");
        let alternatives = |word: &str| word.split('|').map(String::from).collect();
        for line in text.lines() {
            match Vec::from_iter(line.split(' '))[..] {
                ["time", time] => truth.times.push(number(time)),
                ["field", types, names, offset, size] => truth.fields.push(Field {
                    types: alternatives(types),
                    names: alternatives(names),
                    offset: number(offset),
                    size: number(size),
                }),
                ["objects", ty, start, size, count] => {
                    let start = u64::from_str_radix(start, 16).expect("an address");
                    truth.objects.push(Objects {
                        ty: ty.into(),
                        addresses: start..start + number(size) * number(count),
                        size: number(size),
                    });
                }
                _ => panic!("cannot read '{line}'"),
            }
        }
        truth
    }

    pub fn at(&self, address: u64) -> Content<'_> {
        let (mut fields, mut other) = (Vec::new(), Content::Untold);
        for objects in self
            .objects
            .iter()
            .filter(|o| o.addresses.contains(&address))
        {
            let offset = (address - objects.addresses.start) % objects.size;
            let is_there = |f: &&Field| {
                offset.wrapping_sub(f.offset) < f.size && f.types.contains(&objects.ty)
            };
            fields.extend(self.fields.iter().filter(is_there));
            other = match &*objects.ty {
                "-" => Content::Scalar(objects.size),
                _ => Content::Unused,
            };
        }
        match fields.is_empty() {
            true => other,
            false => Content::Field(fields),
        }
    }
}
