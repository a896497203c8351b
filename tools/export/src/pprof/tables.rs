// SPDX-License-Identifier: MIT OR GPL-2.0

//! The texts, mappings, functions and locations that the samples of a profile refer to.

use foldhash::HashMap;
use ibs_analysis::Namer;
use ibs_symbols::FrameId;

use super::proto::{Function, Line, Location, Mapping, Profile};
use crate::stacks::Frame;

#[derive(Default)]
pub struct Tables {
    /// It has no samples.
    pub profile: Profile,
    texts: HashMap<String, i64>,
    mappings: HashMap<i64, u64>,
    functions: HashMap<(i64, i64), u64>,
    locations: HashMap<Option<FrameId>, u64>,
}

impl Tables {
    pub fn new() -> Self {
        let mut tables = Self::default();
        // The format keeps index 0 for this one.
        tables.text("");
        tables
    }

    pub fn text(&mut self, text: &str) -> i64 {
        let all = &mut self.profile.string_table;
        self.texts.get(text).copied().unwrap_or_else(|| {
            self.texts.insert(text.into(), all.len() as i64);
            all.push(text.into());
            all.len() as i64 - 1
        })
    }

    pub fn location(&mut self, frame: Option<FrameId>, namer: &Namer) -> u64 {
        if let Some(&id) = self.locations.get(&frame) {
            return id;
        }
        let Frame { object, lines, .. } = Frame::new(frame, namer);
        let location = Location {
            id: self.profile.location.len() as u64 + 1,
            mapping_id: self.mapping(&object),
            line: Vec::from_iter(lines.iter().map(|line| Line {
                function_id: self.function(&line.function, &line.file),
                line: line.line.into(),
            })),
        };
        self.locations.insert(frame, location.id);
        self.profile.location.push(location);
        self.profile.location.len() as u64
    }

    /// It says that it has all its names, so that pprof does not look for the binary.
    fn mapping(&mut self, object: &str) -> u64 {
        let filename = self.text(object);
        let all = &mut self.profile.mapping;
        *self.mappings.entry(filename).or_insert_with(|| {
            let id = all.len() as u64 + 1;
            all.push(Mapping {
                id,
                filename,
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            });
            id
        })
    }

    /// It has no `system_name`, so that pprof does not take `<T as Trait>` for a C++ template.
    fn function(&mut self, name: &str, file: &str) -> u64 {
        let (name, filename) = (self.text(name), self.text(file));
        let all = &mut self.profile.function;
        *self.functions.entry((name, filename)).or_insert_with(|| {
            let id = all.len() as u64 + 1;
            all.push(Function { id, name, filename });
            id
        })
    }
}
