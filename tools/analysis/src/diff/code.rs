// SPDX-License-Identifier: MIT OR GPL-2.0

//! Matches the functions and source lines of two builds.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use ibs_symbols::{Frame, Location, Site, Symbolizer};
use serde::Serialize;

use super::align::align;
use super::profile::Profile;
use super::tally::Matched;
use crate::short_names::plain_name;

/// A function, with the copies and parts that a compiler made of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name. All of an object's code without a symbol is one function without a name.
    pub name: Option<String>,
    /// As in [`Location::object`].
    pub object: String,
}

/// The file name of the object, if both traces have that, and the function's name.
pub(super) type FunctionKey = (Option<String>, Option<String>);

/// The inlined function if there is one, the file's name and the line.
type Position = (Option<String>, String, u32);

/// A line by its position in the second build. The flag marks one that only the first build has.
pub(super) type LineKey = (FunctionKey, Position, bool);

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The line that an instruction counts toward.
fn own_frame(location: &Location) -> Option<(&Frame, Position)> {
    let frame = location.frames.first()?;
    let inlined = frame.function.clone().filter(|_| location.frames.len() > 1);
    let file = file_name(frame.file.as_ref()?).into();
    Some((frame, (inlined, file, frame.line?)))
}

pub(super) struct Code {
    pub functions: Matched<FunctionKey, Function>,
    pub lines: Matched<LineKey, Frame>,
}

impl Code {
    pub fn new(profiles: &[Profile; 2], symbols: &mut [Symbolizer; 2]) -> Self {
        let objects = profiles.each_ref().map(|profile| {
            BTreeSet::from_iter(profile.code.iter().map(|row| file_name(&row.1.object)))
        });
        // A program or a library can be renamed, so the objects of one trace alone count as one.
        let key = |location: &Location| -> FunctionKey {
            let object = file_name(&location.object);
            let keeps_name = object.starts_with('[') || objects.iter().all(|o| o.contains(object));
            let name = location.function().map(|name| plain_name(name).into());
            (keeps_name.then(|| object.into()), name)
        };

        let mut parts = BTreeMap::<FunctionKey, [BTreeMap<(&str, u64), Site>; 2]>::new();
        for (side, profile) in profiles.iter().enumerate() {
            for (site, location, _) in &profile.code {
                let parts = &mut parts.entry(key(location)).or_default()[side];
                parts.insert((&location.object, location.entry), *site);
            }
        }
        let mut moves = BTreeMap::new();
        for (function, parts) in parts {
            let builds = [0, 1].map(|side| {
                let ids = parts[side]
                    .keys()
                    .map(|part| profiles[side].build_id(part.0));
                ids.collect::<Option<BTreeSet<_>>>()
            });
            let is_same_build = builds[0].is_some() && builds[0] == builds[1];
            if !is_same_build && parts.iter().all(|parts| !parts.is_empty()) {
                let outlines = [0, 1].map(|side| outline(parts[side].values(), &mut symbols[side]));
                if outlines.iter().all(|outline| !outline.is_empty()) {
                    moves.insert(function, match_lines(outlines));
                }
            }
        }

        let (mut functions, mut lines) = (Matched::new(), Matched::new());
        for (side, profile) in profiles.iter().enumerate() {
            for (_, location, tally) in &profile.code {
                let key = key(location);
                if let Some((frame, position)) = own_frame(location) {
                    let moves = moves.get(&key).filter(|_| side == 0);
                    let moved = moves.and_then(|moves| moves.get(&position)).cloned();
                    let is_gone = moves.is_some() && moved.is_none();
                    let line = (key.clone(), moved.unwrap_or(position), is_gone);
                    lines.add(side, line, frame.clone(), *tally);
                }
                let function = Function {
                    name: key.1.clone(),
                    object: location.object.clone(),
                };
                functions.add(side, key, function, *tally);
            }
        }
        Self { functions, lines }
    }
}

/// Each line of a function, sampled or not, with the sorted mnemonics of its instructions.
type Outline = Vec<(Position, Vec<u32>)>;

fn outline<'a>(parts: impl Iterator<Item = &'a Site>, symbols: &mut Symbolizer) -> Outline {
    let mut lines = BTreeMap::<Position, Vec<u32>>::new();
    for (location, mnemonic) in parts.filter_map(|&site| symbols.mnemonics(site)).flatten() {
        if let Some((_, position)) = own_frame(&location) {
            lines.entry(position).or_default().push(mnemonic);
        }
    }
    lines.values_mut().for_each(|all| all.sort_unstable());
    lines.into_iter().collect()
}

/// Where each line of the first outline is in the second.
fn match_lines(outlines: [Outline; 2]) -> HashMap<Position, Position> {
    let [before, after] = outlines.each_ref().map(|outline| {
        let by_function = outline.chunk_by(|a, b| a.0 .0 == b.0 .0);
        BTreeMap::from_iter(by_function.map(|lines| (&lines[0].0 .0, lines)))
    });
    let mut moves = HashMap::default();
    for (function, before) in before {
        let after = after.get(function).copied().unwrap_or_default();
        // Like instructions count most, and then the distance from the function's first line. Any
        // pair counts a little, so that a rewritten line is compared with what it replaced.
        let score = |i: usize, j: usize| {
            let offset =
                |lines: &[(Position, _)], at: usize| lines[at].0 .2.wrapping_sub(lines[0].0 .2);
            let in_place = f32::from(offset(before, i) == offset(after, j));
            likeness(&before[i].1, &after[j].1).powi(2) + 0.1 * in_place + 0.05
        };
        let pairs = align([before.len(), after.len()], score).into_iter();
        moves.extend(pairs.map(|(i, j)| (before[i].0.clone(), after[j].0.clone())));
    }
    moves
}

/// The part of their items that two sorted lists have in common, from 0 to 1.
fn likeness(left: &[u32], right: &[u32]) -> f32 {
    let mut rest = right.iter().peekable();
    let common = left.iter().filter(|&item| {
        while rest.next_if(|&other| other < item).is_some() {}
        rest.next_if_eq(&item).is_some()
    });
    2.0 * common.count() as f32 / (left.len() + right.len()) as f32
}
