// SPDX-License-Identifier: MIT OR GPL-2.0

//! An annotated function, before it is laid out for the terminal or for a web page.

mod args;
mod source;

use ibs_analysis::{
    short_name, without_arguments, Annotation, Counts, Instruction, Ratio, Report, Target,
};
use ibs_trace::Engine;

use super::table::{percent, Cell};
use super::{fields, names};
use crate::number::grouped;

pub use args::ListingArgs;
pub use source::SourceLine;

/// How many levels, fields or variables an instruction names.
const MOST_NAMED: usize = 3;

/// The headings of [`Code::figures`].
pub const FIGURES: [&str; 4] = ["Share", "Samples", "Latency", "Mean"];

pub struct Listing<'a> {
    pub function: &'a Annotation,
    /// Its part of the whole trace.
    pub weight: String,
    /// One line on how to read the figures.
    pub caption: &'static str,
    pub notes: Vec<String>,
    pub rows: Vec<Row<'a>>,
    /// The address of the instruction with the most latency or, without any, the most samples.
    pub hottest: Option<u64>,
}

pub enum Row<'a> {
    /// Code without samples is left out here.
    Gap,
    Source(SourceLine<'a>),
    Code(Box<Code<'a>>),
}

pub struct Code<'a> {
    pub instruction: &'a Instruction,
    pub figures: [Cell; FIGURES.len()],
    /// The greater of its shares of the function's samples and latency, from 0 to 1.
    pub heat: f64,
    pub text: &'a str,
    /// Such as `<main+0x20>`.
    pub target: String,
    /// The fields and variables that it accessed.
    pub data: String,
    /// Where its loads found them.
    pub levels: String,
    /// Its page walks and mispredictions.
    pub events: String,
}

impl<'a> Listing<'a> {
    pub fn new(function: &'a Annotation, report: &Report) -> Self {
        let (own, fetches) = (&function.function.counts, report.annotations.fetches);
        let mut source = source::Interleaver::new(function);
        let mut rows = Vec::new();
        for instruction in &function.instructions {
            if instruction.gap_before {
                rows.push(Row::Gap);
                source.forget();
            }
            rows.extend(source.before(instruction).into_iter().map(Row::Source));
            rows.push(Row::Code(Code::new(instruction, own).into()));
            rows.extend(instruction.gap_after.then_some(Row::Gap));
        }
        let instructions = function.instructions.iter().rev();
        let hottest = instructions.max_by_key(|each| (each.counts.cycles, each.counts.samples));
        Self {
            function,
            weight: match fetches {
                true => weight(own, &report.fetch_totals, "fetch samples", "fetch"),
                false => weight(own, &report.totals, "samples", "load"),
            },
            caption: match (own.timed, fetches) {
                (0, _) => "Share is of this function's samples",
                (_, true) => "Share and Latency are of this function; Mean is cycles per fetch",
                _ => "Share and Latency are of this function; Mean is cycles per load",
            },
            notes: [notes(function, report), source.notes()].concat(),
            rows,
            hottest: hottest.map(|instruction| instruction.address.0),
        }
    }

    pub fn code(&self) -> impl Iterator<Item = &Code<'a>> {
        self.rows.iter().filter_map(|row| match row {
            Row::Code(code) => Some(&**code),
            _ => None,
        })
    }

    /// The indices of those of [`FIGURES`] that some instruction has.
    pub fn figures(&self) -> Vec<usize> {
        let is_used = |&index: &usize| self.code().any(|code| !code.figures[index].text.is_empty());
        (0..FIGURES.len()).filter(is_used).collect()
    }
}

fn weight(own: &Counts, all: &Counts, samples: &str, waiter: &str) -> String {
    let (count, share) = (grouped(own.samples), percent(own.samples, all.samples));
    let text = format!("{count} of {} {samples} ({share})", grouped(all.samples));
    match all.cycles {
        0 => text,
        _ => format!(
            "{text}, {} of the {waiter} latency",
            percent(own.cycles, all.cycles)
        ),
    }
}

fn notes(function: &Annotation, report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let object = &function.function.object;
    if let Some(selected) = &report.selection {
        notes.push(format!(
            "Only the {} samples that pass the filters count.",
            grouped(selected.samples())
        ));
    }
    match &function.problem {
        Some(why) => notes.push(format!("No code for {object}: {why}.")),
        None if object == "[kernel]" => notes.push(
            "This is the code in vmlinux. The running kernel has patched some instructions.".into(),
        ),
        None => {}
    }
    let mut frames = function.instructions.iter().flat_map(|each| &each.frames);
    if function.problem.is_none() && frames.all(|frame| frame.line.is_none()) {
        let mut objects = report.objects.iter().filter(|each| each.path == *object);
        let why = objects.find_map(|object| object.hint.as_deref());
        let why = why.unwrap_or("build it with -g, or install its debug file");
        notes.push(format!("No source lines for this function: {why}."));
    }
    let fetches = report.annotations.fetches;
    if fetches {
        notes.push("A fetch counts at the instruction that it starts in.".into());
    }
    for sampler in &report.recording.samplers {
        if sampler.inexact > 0 && !fetches && sampler.engine != Engine::Fetch {
            let share = percent(sampler.inexact, sampler.samples);
            notes.push(format!(
                "{share} of the trace's samples are not exact, and may belong to an earlier instruction."
            ));
        } else if let Some(event) = sampler
            .event
            .as_ref()
            .filter(|event| sampler.engine == Engine::Perf && has_skid(event))
        {
            notes.push(format!("{event} is not precise: its samples land on or after the instruction that follows the slow one."));
        }
    }
    notes
}

/// Whether an event of perf's is imprecise. The modifiers `p` and `P` do nothing for a timer.
fn has_skid(event: &str) -> bool {
    let modifiers = event.rsplit_once([':', '/']).map_or("", |parts| parts.1);
    !modifiers.contains(['p', 'P']) || event.contains("-clock")
}

impl<'a> Code<'a> {
    fn new(instruction: &'a Instruction, all: &Counts) -> Self {
        let counts = &instruction.counts;
        let share = |part, whole| match part {
            0 => Cell::default(),
            _ => Cell::share(part, whole),
        };
        let figures = [
            share(counts.samples, all.samples),
            Cell::nonzero(counts.samples),
            share(counts.cycles, all.cycles),
            Cell::mean(counts.cycles, counts.timed),
        ];
        let event = |name, Ratio { count, of, .. }| {
            (count > 0).then(|| format!("{name} {} of {}", percent(count, of), grouped(of)))
        };
        let events = [
            event("page walks", counts.tlb_walks),
            event("mispredicted", counts.mispredicted),
        ];
        Self {
            instruction,
            heat: (figures.iter().filter_map(|cell| cell.share)).fold(0.0, f64::max),
            figures,
            text: match (&instruction.text, instruction.branch_after) {
                (Some(text), _) => text,
                (None, true) => "(the branch after it)",
                (None, false) => "",
            },
            target: instruction.target.as_ref().map(target).unwrap_or_default(),
            data: data(instruction),
            levels: levels(instruction),
            events: Vec::from_iter(events.into_iter().flatten()).join("; "),
        }
    }
}

fn target(target: &Target) -> String {
    let name = without_arguments(&short_name(&target.name));
    match target.offset {
        0 => format!("<{name}>"),
        offset => format!("<{name}+{offset:#x}>"),
    }
}

/// Each name, with its share of `whole` unless it has all of that.
fn parts(parts: impl ExactSizeIterator<Item = (String, u64)>, whole: u64) -> String {
    let more = parts.len().saturating_sub(MOST_NAMED);
    let named = parts
        .take(MOST_NAMED)
        .map(|(name, count)| match count >= whole {
            true => name,
            false => format!("{name} {}", percent(count, whole)),
        });
    Vec::from_iter(named.chain((more > 0).then(|| format!("{more} more")))).join(", ")
}

/// Such as `struct node.next in nodes`. A value without fields is named by its variable, if any.
fn data(instruction: &Instruction) -> String {
    let (accesses, variables) = (instruction.accesses, instruction.variables.iter());
    let variables = parts(
        variables.map(|v| (short_name(&v.name), v.accesses)),
        accesses,
    );
    let fields = instruction.fields.iter().map(|field| {
        let type_name = short_name(&field.info.type_name);
        (
            fields::label(&type_name, field.info.field.as_deref()),
            field.accesses,
        )
    });
    let has_fields = instruction
        .fields
        .iter()
        .any(|each| each.info.field.is_some());
    match (variables.is_empty(), has_fields) {
        (true, _) => parts(fields, accesses),
        (false, true) => format!("{} in {variables}", parts(fields, accesses)),
        (false, false) => variables,
    }
}

fn levels(instruction: &Instruction) -> String {
    let levels = &instruction.levels;
    let named = levels.iter().map(|level| {
        let name = names::level_name(level.level, level.may_be_l3);
        (name.to_owned(), level.loads)
    });
    match levels.iter().all(|level| level.level == "unknown") {
        true => String::new(),
        false => parts(named, instruction.counts.loads),
    }
}

#[cfg(test)]
mod tests {
    use super::has_skid;

    #[test]
    fn only_a_hardware_event_with_a_modifier_is_precise() {
        assert!(
            ["cpu-clock", "cpu-clock:pppH", "cycles:u", "cpu/ref-cycles/"]
                .into_iter()
                .all(has_skid)
        );
        assert!(!["cycles:P", "cpu_core/cycles/upp"]
            .into_iter()
            .any(has_skid));
    }
}
