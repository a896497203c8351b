// SPDX-License-Identifier: MIT OR GPL-2.0

//! Puts source lines between the instructions, and says why a file's text is not there.

use std::collections::{BTreeMap, BTreeSet};

use ibs_analysis::{
    short_name, without_arguments, Annotation, Frame, Instruction, Source, SourceStatus,
};

use crate::report::names;

/// A longer chain of inlined functions loses its middle.
const MOST_DEPTH: usize = 4;

/// How many files a note names. Missing ones come in crowds, and one path shows why.
const MOST_FILES: usize = 3;

pub struct SourceLine<'a> {
    /// How many of the lines above it it was inlined into.
    pub depth: usize,
    /// Such as `walk.c:12`, followed by the function's name if that was inlined.
    pub place: String,
    pub path: &'a str,
    pub text: String,
}

pub struct Interleaver<'a> {
    sources: &'a [Source],
    /// The lines of the last instruction, the outermost first.
    last: Vec<&'a Frame>,
    /// The paths of the files with problems that the reader should hear of, with repeats.
    troubled: Vec<&'a str>,
}

impl<'a> Interleaver<'a> {
    pub fn new(function: &'a Annotation) -> Self {
        Self {
            sources: &function.sources,
            last: Vec::new(),
            troubled: Vec::new(),
        }
    }

    /// Makes the next instruction show all of its lines.
    pub fn forget(&mut self) {
        self.last.clear();
    }

    fn source(&self, path: &str) -> Option<&'a Source> {
        let index = self
            .sources
            .binary_search_by(|source| (*source.path).cmp(path));
        Some(&self.sources[index.ok()?])
    }

    /// The lines of `instruction` that are not those of the instruction before it. Of inlined
    /// library code, only the innermost line is given.
    pub fn before(&mut self, instruction: &'a Instruction) -> Vec<SourceLine<'a>> {
        let (innermost, own) = (instruction.frames.first(), &instruction.own_frames);
        let mut chain = Vec::from_iter(own.iter().rev().take(MOST_DEPTH - 1));
        chain.extend(innermost.filter(|_| chain.last().copied() != innermost));
        if chain == self.last {
            return Vec::new();
        }
        let same = chain.iter().zip(&self.last).take_while(|(a, b)| a == b);
        // Where the code returns from an inlined function, the caller's line is repeated.
        let same = same.count().min(chain.len().saturating_sub(1));
        let follows_line = self.last.iter().any(|frame| frame.line.is_some());
        let mut lines = Vec::new();
        for (depth, frame) in chain.iter().enumerate().skip(same) {
            let path = frame.file.as_deref().unwrap_or_default();
            // Without a word here, the instruction would seem to belong to the line above.
            let place = names::position(frame).or(follows_line.then(|| "(no line)".into()));
            let Some(mut place) = place else { continue };
            if let Some(name) = frame.function.as_ref().filter(|_| depth > 0) {
                place = format!("{place} in {}", without_arguments(&short_name(name)));
            }
            let source = self.source(path);
            // Few machines have the sources of their libraries.
            let is_expected =
                |source: &Source| source.status == SourceStatus::Missing && !own.contains(frame);
            if source.is_some_and(|source| source.problem.is_some() && !is_expected(source)) {
                self.troubled.push(path);
            }
            let text = source
                .zip(frame.line)
                .and_then(|(file, line)| file.lines.get(&line));
            lines.push(SourceLine {
                depth,
                place,
                path,
                text: text.map_or("", |text| text.trim_start()).replace('\t', " "),
            });
        }
        self.last = chain;
        lines
    }

    /// One note for each kind of problem.
    pub fn notes(&self) -> Vec<String> {
        let mut problems = BTreeMap::<_, Vec<&Source>>::new();
        let mut seen = BTreeSet::new();
        let paths = self.troubled.iter().filter(|&path| seen.insert(path));
        for source in paths.filter_map(|path| self.source(path)) {
            problems
                .entry(source.status as u8)
                .or_default()
                .push(source);
        }
        problems.values().map(|sources| note(sources)).collect()
    }
}

fn note(sources: &[&Source]) -> String {
    let most = if sources[0].status == SourceStatus::Missing {
        1
    } else {
        MOST_FILES
    };
    let named = sources.iter().take(most).map(|source| {
        let problem = source.problem.as_deref().unwrap_or_default();
        format!("{}: {problem}", source.path)
    });
    let more = sources.len().saturating_sub(most);
    let more = (more > 0).then(|| format!("likewise for {more} more"));
    let list = Vec::from_iter(named.chain(more)).join("; ");
    match (sources[0].status, sources[0].lines.is_empty()) {
        (_, false) => format!("The source may not match the code in {list}."),
        (SourceStatus::Newer, _) => {
            format!("No source for {list}. --newer-source shows it anyway.")
        }
        (SourceStatus::Unreadable, _) => format!("No source for {list}."),
        _ => format!("No source for {list}. --prefix names a folder to look in."),
    }
}
