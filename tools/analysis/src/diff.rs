// SPDX-License-Identifier: MIT OR GPL-2.0

//! Compares two traces, which may be of different builds. `docs/diff.md` describes the method.

mod align;
mod code;
mod data;
mod noise;
mod profile;
mod scale;
mod tally;

use ibs_symbols::{FieldInfo, Frame, SearchPaths, Symbolizer};
use ibs_trace::{Error, Reader};
use serde::Serialize;

use self::code::Code;
use self::noise::Threshold;
use self::profile::Profile;
use self::scale::SIDES;
use self::tally::{Judge, Matched};
use crate::context::read_events;
use crate::heap::{AllocationSite, Heap};
use crate::recording::{Recording, RecordingBuilder};
use crate::selection::{Selected, Selection};

pub use self::code::Function;
pub use self::noise::{Delta, Verdict};
pub use self::scale::Incomparable;
pub use self::tally::{Figures, Row};

/// How often two runs that did the same may show a change in their totals, and in any of their
/// rows. Together that is once in 20 comparisons.
const FALSE_ALARMS_OF_TOTALS: f64 = 0.02;
const FALSE_ALARMS_OF_ROWS: f64 = 0.03;

/// A row is tested for its events and for its latency.
const TESTS_PER_ROW: usize = 2;

/// What to compare, and where to look for symbols.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The rows of each table. It changes no verdict.
    pub top: usize,
    /// Where the binaries and their debug files are.
    pub search: SearchPaths,
    /// The samples of each trace that are compared.
    pub selections: [Selection; 2],
    /// Whether to divide each trace's totals by its length.
    pub per_second: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            top: 100,
            search: SearchPaths::default(),
            selections: Default::default(),
            per_second: false,
        }
    }
}

/// What changed. Its serialised form is the output of `ibs diff --json`.
///
/// Each list has the rows that changed first.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The version of the JSON format: 1. New members do not change it.
    pub version: u32,
    /// The first recording.
    pub before: Recording,
    /// The second.
    pub after: Recording,
    /// What the filters kept of each trace, if there are any.
    pub selections: [Option<Selected>; 2],
    /// What the events are, as in [`crate::Sampler::unit`].
    pub unit: &'static str,
    /// As in [`Options::per_second`].
    pub per_second: bool,
    /// What may have spoiled the comparison, in words.
    pub warnings: Vec<String>,
    /// Whether the totals or any row moved by more than sampling noise.
    pub changed: bool,
    /// All samples.
    pub totals: Figures,
    /// Functions.
    pub functions: Vec<Row<Function>>,
    /// Source lines.
    pub lines: Vec<Row<Frame>>,
    /// Allocation sites, if both traces have them.
    pub allocations: Vec<Row<AllocationSite>>,
    /// Fields.
    pub fields: Vec<Row<FieldInfo>>,
}

/// Compares two traces. Each call of `open` must give a new reader: of the first trace for 0, and of
/// the second for 1.
pub fn compare<E: From<Error> + From<Incomparable>>(
    mut open: impl FnMut(usize) -> Result<Reader, E>,
    options: &Options,
) -> Result<Diff, E> {
    let mut readers = [open(0)?, open(1)?];
    let (engine, unit) = scale::common_engine(readers.each_ref().map(Reader::header))?;
    let mut recordings = readers
        .each_ref()
        .map(|r| RecordingBuilder::new(r.header()));
    let mut events = [
        read_events(&mut readers[0], &mut recordings[0])?,
        read_events(&mut readers[1], &mut recordings[1])?,
    ];
    let mut warnings = Vec::new();
    // Blocks give accesses their types too, so those of one trace alone would show as a change.
    let tracked = events.each_ref().map(|(_, heap)| heap.stats.is_some());
    if tracked[0] != tracked[1] {
        let side = usize::from(tracked[1]);
        events[side].1 = Heap::default();
        warnings.push(format!(
            "allocations are not compared: only {} was recorded with --heap",
            SIDES[side]
        ));
    }

    let mut symbols = [0, 1].map(|side| Symbolizer::new(&events[side].0, &options.search));
    let mut read = |side: usize, recording| {
        let (heap, symbols) = (&events[side].1, &mut symbols[side]);
        let wanted = (engine, &options.selections[side]);
        let profile = Profile::read(|| open(side), wanted, recording, heap, symbols)?;
        let empty = || Incomparable(format!("{} has no samples", SIDES[side]));
        profile.ok_or_else(|| E::from(empty()))
    };
    let [before, after] = recordings;
    let profiles = [read(0, before)?, read(1, after)?];
    warnings.extend(scale::warnings(&profiles, options.per_second));

    let Code { functions, lines } = Code::new(&profiles, &mut symbols);
    let lines = if_both_have(lines, "source lines", &mut warnings);
    let fields = if_both_have(data::fields(&profiles), "fields", &mut warnings);
    let allocations = data::allocations(&profiles);
    let rows = functions.testable_rows()
        + lines.testable_rows()
        + allocations.testable_rows()
        + fields.testable_rows();

    let scale = |side| scale::scale(&profiles[side], side, options.per_second);
    let mut judge = Judge {
        scales: [scale(0)?, scale(1)?],
        totals: profiles.each_ref().map(|profile| profile.totals),
        threshold: Threshold::new(TESTS_PER_ROW, FALSE_ALARMS_OF_TOTALS),
    };
    let totals = judge.figures(judge.totals);
    judge.threshold = Threshold::new(TESTS_PER_ROW * rows, FALSE_ALARMS_OF_ROWS);
    let (top, [before, after]) = (options.top.max(1), profiles);
    let mut diff = Diff {
        version: 1,
        before: before.recording,
        after: after.recording,
        selections: [before.selected, after.selected],
        unit,
        per_second: options.per_second,
        warnings,
        changed: false,
        totals,
        functions: functions.finish(&judge, top),
        lines: lines.finish(&judge, top),
        allocations: allocations.finish(&judge, top),
        fields: fields.finish(&judge, top),
    };
    diff.changed = totals.changed()
        || has_change(&diff.functions)
        || has_change(&diff.lines)
        || has_change(&diff.allocations)
        || has_change(&diff.fields);
    Ok(diff)
}

fn has_change<T>(rows: &[Row<T>]) -> bool {
    rows.iter().any(|row| row.figures.changed())
}

/// Drops a table that would only show that one build has no debug information.
fn if_both_have<K: Ord, T: Ord>(
    rows: Matched<K, T>,
    what: &str,
    warnings: &mut Vec<String>,
) -> Matched<K, T> {
    let Some(side) = rows.empty_side() else {
        return rows;
    };
    warnings.push(format!(
        "{what} are not compared: {} has none; was its program built with -g?",
        SIDES[side]
    ));
    Matched::new()
}
