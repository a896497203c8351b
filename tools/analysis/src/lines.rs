// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples by source line and function.
//!
//! A path or a name is kept once, however many instructions have it. Only the rows that are shown
//! get text of their own.

use foldhash::HashMap;
use ibs_symbols::{Address, Frame, Location, Object, Symbolizer, Unnamed};

use crate::code::{Function, Line, Sites};
use crate::counts::Counts;
use crate::own_code::fold_library_frames;
use crate::rank;

/// Numbers strings from 1. The number 0 stands for none.
#[derive(Default)]
struct Interner(HashMap<String, u32>);

impl Interner {
    fn number(&mut self, name: Option<String>) -> u32 {
        let next = self.0.len() as u32 + 1;
        name.map_or(0, |name| *self.0.entry(name).or_insert(next))
    }

    /// The strings in order, and each number's place among them.
    fn into_sorted(self) -> (Vec<Option<String>>, Vec<u32>) {
        let names = self.0.into_iter().map(|(name, id)| (Some(name), id));
        let mut names = Vec::from_iter(names.chain([(None, 0)]));
        names.sort_unstable();
        let mut places = vec![0; names.len()];
        for (place, &(_, id)) in (0..).zip(&names) {
            places[id as usize] = place;
        }
        (names.into_iter().map(|(name, _)| name).collect(), places)
    }
}

/// A [`Location`] with numbers for its strings. Both sort alike.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    object: u32,
    /// The function, file and line of each.
    frames: Box<[(u32, u32, Option<u32>)]>,
    address: Option<Address>,
    branch_after: bool,
    entry: u64,
}

impl Key {
    fn new(location: Location, names: &mut Interner) -> Self {
        let object = names.number(Some(location.object));
        let mut frames = Vec::with_capacity(location.frames.len());
        for frame in location.frames {
            let function = names.number(frame.function);
            frames.push((function, names.number(frame.file), frame.line));
        }
        Self {
            object,
            frames: frames.into(),
            address: location.address,
            branch_after: location.branch_after,
            entry: location.entry,
        }
    }

    fn renumber(&mut self, places: &[u32]) {
        self.object = places[self.object as usize];
        for (function, file, _) in &mut self.frames {
            (*function, *file) = (places[*function as usize], places[*file as usize]);
        }
    }

    /// The object, name and entry of the function that was not inlined.
    fn function(&self) -> (u32, u32, u64) {
        let name = self.frames.last().map_or(0, |frame| frame.0);
        (self.object, name, self.entry)
    }
}

type Instruction<'a> = (Key, &'a Counts);

/// Samples by line.
pub(crate) struct Lines<'a> {
    names: Vec<Option<String>>,
    /// In order, so that those of one line are neighbours.
    instructions: Vec<Instruction<'a>>,
}

impl<'a> Lines<'a> {
    /// `library_lines` is as in [`crate::Options`].
    pub fn new(sites: &'a Sites, library_lines: bool, symbols: &mut Symbolizer) -> Self {
        let mut names = Interner::default();
        // In order of address, lookups stay in one part of the DWARF for long.
        let mut sites = Vec::from_iter(sites.iter());
        sites.sort_unstable_by_key(|&(site, _)| site);
        let locate = |(site, counts)| {
            let mut location = symbols.locate(site);
            if !library_lines {
                fold_library_frames(&mut location);
            }
            (Key::new(location, &mut names), counts)
        };
        let mut instructions = Vec::from_iter(sites.into_iter().map(locate));

        let (names, places) = names.into_sorted();
        (instructions.iter_mut()).for_each(|(key, _)| key.renumber(&places));
        instructions.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Self {
            names,
            instructions,
        }
    }

    fn location(&self, key: &Key) -> Location {
        let name = |number: u32| self.names[number as usize].clone();
        let mut location = Location::default();
        location.object = name(key.object).unwrap_or_default();
        for &(function, file, line) in &key.frames {
            let mut frame = Frame::default();
            (frame.function, frame.file, frame.line) = (name(function), name(file), line);
            location.frames.push(frame);
        }
        (location.address, location.branch_after) = (key.address, key.branch_after);
        location.entry = key.entry;
        location
    }

    /// `weights` gives the two rankings of the table, as for [`rank::top`].
    pub fn top(&self, limit: usize, weights: impl Fn(&Counts) -> (u64, u64)) -> Vec<Line> {
        let sum = |line: &[Instruction]| Counts::sum(line.iter().map(|each| each.1));
        let lines = self.instructions.chunk_by(|a, b| a.0 == b.0);
        let rows = top_groups(lines, limit, |line| weights(&sum(line)));
        rows.map(|line| Line {
            location: self.location(&line[0].0),
            counts: sum(line),
        })
        .collect()
    }

    pub fn top_functions(
        &self,
        limit: usize,
        weights: impl Fn(&Counts) -> (u64, u64),
    ) -> Vec<Function> {
        let sum = |function: &[&Instruction]| Counts::sum(function.iter().map(|each| each.1));
        let mut instructions = Vec::from_iter(&self.instructions);
        instructions.sort_unstable_by_key(|(key, _)| key.function());
        let functions = instructions.chunk_by(|a, b| a.0.function() == b.0.function());
        let rows = top_groups(functions, limit, |function| weights(&sum(function)));
        rows.map(|function| {
            let location = self.location(&function[0].0);
            Function {
                address: (location.entry != 0).then_some(Address(location.entry)),
                label: location.label(),
                name: location.function().map(String::from),
                object: location.object,
                counts: sum(function),
            }
        })
        .collect()
    }
}

/// As [`rank::top`], with the order of the `groups` to break ties.
fn top_groups<'a, T>(
    groups: impl Iterator<Item = &'a [T]>,
    limit: usize,
    weights: impl Fn(&[T]) -> (u64, u64),
) -> impl Iterator<Item = &'a [T]>
where
    T: 'a,
{
    let rows = (0u32..).zip(groups);
    let rows = rows.map(|(index, group)| (index, (group, weights(group))));
    let top = rank::top_owned(rows, limit, |row| row.1);
    top.into_iter().map(|(_, (group, _))| group)
}

/// The samples without a symbol, in `all` together.
pub(crate) fn unnamed(all: [&Lines; 2], objects: &[Object]) -> Unnamed {
    let mut locations = Vec::new();
    for lines in all {
        // One location can stand for all of an object's that are alike in what they lack.
        let mut kinds = HashMap::default();
        for (key, counts) in &lines.instructions {
            let is_valid = key.address.is_some() || !key.frames.is_empty();
            let kind = (key.object, key.function().1 == 0, is_valid);
            kinds.entry(kind).or_insert((key, 0)).1 += counts.samples;
        }
        locations
            .extend((kinds.into_values()).map(|(key, samples)| (lines.location(key), samples)));
    }
    let locations = locations.iter().map(|(at, samples)| (at, *samples));
    Unnamed::new(locations, objects)
}
