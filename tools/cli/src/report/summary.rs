// SPDX-License-Identifier: MIT OR GPL-2.0

//! The head of a report: what was recorded, what to bear in mind, and the worst of each table.

use ibs_analysis::{Object, Process, Recording, Report, Sampler, Status, Unnamed};

use super::findings::{self, Finding};
use super::table::{duration, percent};
use super::{stacks, totals};
use crate::gaps;
use crate::number::grouped;

/// More unusable binaries than this are only counted.
const NAMED_OBJECTS: usize = 5;
/// Likewise for the processes or threads that were followed.
const NAMED_TASKS: usize = 8;

/// Counting resumes in the interrupt handler, whose last ops are over 1% of a shorter period.
const SHORT_PERIOD: u64 = 65_536;

/// The meaning of each word in the "Left out" line.
const LEGEND: &[&str] = &[
    "lost: the ring buffer was full",
    "filtered: failed a filter, or was another task's or not this user's to see",
    "discarded: taken while sampling was being started or stopped, or spoiled by a CPU erratum",
    "throttles: times that sampling was slowed, because it was too fast or took too long",
];

pub struct Summary {
    /// Labelled facts about the recording.
    pub facts: Vec<(&'static str, String)>,
    /// Definitions of the words in the facts.
    pub legend: &'static [&'static str],
    /// What limits the figures.
    pub notes: Vec<String>,
    pub findings: Vec<Finding>,
}

impl Summary {
    pub fn new(report: &Report) -> Self {
        let samplers = &report.recording.samplers;
        let has_stats = samplers.iter().any(|sampler| sampler.accounts.is_some());
        Self {
            facts: facts(report),
            legend: if has_stats { LEGEND } else { &[] },
            notes: notes(report),
            findings: findings::all(report),
        }
    }
}

fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let recording = &report.recording;
    let mut facts = subjects(recording);
    facts.push(("CPU", recording.cpu.clone().unwrap_or_default()));
    facts.extend(recording.seconds.map(|seconds| ("Time", duration(seconds))));
    let paused = recording.paused_seconds.filter(|&seconds| seconds > 0.0);
    facts.extend(paused.map(|seconds| ("Paused", duration(seconds))));
    let total = |name| {
        recording
            .counters
            .iter()
            .find(|counter| counter.name == name)?
            .scaled
    };
    if let (Some(instructions), Some(cycles @ 1..)) = (total("instructions"), total("cycles")) {
        let rate = instructions as f64 / cycles as f64;
        facts.push(("IPC", format!("{rate:.2} instructions a cycle")));
    }
    facts.extend(stacks::graphs(report).map(|graph| ("Stacks", graph.fact())));
    for sampler in &recording.samplers {
        facts.push(("Samples", samples(sampler)));
        facts.push(("Filters", sampler.filters.join(", ")));
        facts.extend(sampler.accounts.map(|stats| {
            let counts = [
                (stats.lost, "lost"),
                (stats.filtered, "filtered"),
                (stats.discarded, "discarded"),
                (stats.throttles, "throttles"),
            ];
            (
                "Left out",
                counts
                    .map(|(n, what)| format!("{} {what}", grouped(n)))
                    .join(", "),
            )
        }));
    }
    facts.extend(recording.gaps.iter().map(|gap| {
        let has_estimate = (recording.samplers.iter()).any(|s| s.estimated_total.is_some());
        let effect = gaps::effect(gap, has_estimate).map(|effect| format!("; {effect}"));
        ("Gap", gaps::describe(gap) + &effect.unwrap_or_default())
    }));
    facts.extend(selected(report));
    facts.extend(totals::facts(report));
    facts.push(("Unnamed", unnamed(&report.unnamed)));
    facts.retain(|(_, fact)| !fact.is_empty());
    facts
}

fn unnamed(unnamed: &Unnamed) -> String {
    let share = |samples| percent(samples, unnamed.of);
    match &unnamed.largest {
        None if unnamed.of == 0 => String::new(),
        None => "every sample has a symbol".into(),
        Some(part) => format!(
            "{} of the samples have no symbol. {} are in {}: {}",
            share(unnamed.samples),
            share(part.samples),
            part.object,
            part.remedy
        ),
    }
}

/// What was sampled.
fn subjects(recording: &Recording) -> Vec<(&'static str, String)> {
    let list = |tasks: &[Process]| {
        let named = tasks.iter().take(NAMED_TASKS).map(|task| {
            let name = task.command.as_deref().unwrap_or("?");
            format!("{name} ({})", task.pid.unwrap_or(0))
        });
        let more = tasks.len().saturating_sub(NAMED_TASKS);
        let rest = (more > 0).then(|| format!("{more} more"));
        named.chain(rest).collect::<Vec<_>>().join(", ")
    };
    let mut facts = vec![
        ("Process", list(&recording.processes)),
        ("Thread", list(&recording.threads)),
        ("Cgroup", recording.cgroup.clone().unwrap_or_default()),
    ];
    let command_was_sampled = facts.iter().all(|(_, fact)| fact.is_empty());
    let label = if command_was_sampled {
        "Command"
    } else {
        "During"
    };
    facts.push((label, recording.command.join(" ")));
    facts
}

fn samples(sampler: &Sampler) -> String {
    let mut text = format!("{} {}", grouped(sampler.samples), sampler.engine.name());
    if let Some(event) = &sampler.event {
        text += &format!(" ({event})");
    }
    if let Some((period, unit)) = sampler.period.zip(sampler.unit) {
        let tagged = if sampler.tagged_loads { "tagged " } else { "" };
        text += &format!(", one in {} {tagged}{unit}", grouped(period));
        if let Some(period) = sampler.store_period {
            text += &format!(" and one in {} stores", grouped(period));
        }
        text += &standing_for(sampler.estimated_total, unit);
    }
    text
}

fn standing_for(total: Option<u64>, unit: &str) -> String {
    let Some(total @ 1..) = total else {
        return String::new();
    };
    let last_digit = 10u64.pow(total.ilog10().saturating_sub(2));
    let total = total.saturating_add(last_digit / 2) / last_digit * last_digit;
    // IBS gives no sample of an op that does not retire, and that period's cycles are lost.
    let about = if unit == "cycles" {
        "at least"
    } else {
        "about"
    };
    let retired = if unit == "ops" { "retired " } else { "" };
    format!(", standing for {about} {} {retired}{unit}", grouped(total))
}

/// What the filters of the report are, and what they kept of each engine's samples.
fn selected(report: &Report) -> Vec<(&'static str, String)> {
    let Some(selected) = &report.selection else {
        return Vec::new();
    };
    let mut facts = vec![("Only", selected.filters.join("; "))];
    for kept in &selected.samplers {
        let sampler = report
            .recording
            .samplers
            .iter()
            .find(|s| s.engine == kept.engine);
        let unit = sampler.and_then(|sampler| sampler.unit).unwrap_or_default();
        let (share, total) = (
            percent(kept.samples, kept.of),
            standing_for(kept.estimated_total, unit),
        );
        let (samples, engine) = (grouped(kept.samples), kept.engine.name());
        facts.push((
            "Selected",
            format!("{samples} {engine} samples ({share}){total}"),
        ));
    }
    facts
}

fn notes(report: &Report) -> Vec<String> {
    let samplers = &report.recording.samplers;
    let mut notes: Vec<_> = samplers.iter().flat_map(sampler_notes).collect();
    notes.extend(task_notes(&report.recording));
    notes.extend(stacks::graphs(report).flat_map(|graph| graph.notes()));
    notes.extend(super::allocations::notes(report));
    if samplers.iter().all(|sampler| sampler.samples == 0) {
        notes.push(
            "There are no samples. Record for longer, or with a shorter period or fewer filters."
                .into(),
        );
    }
    if report.selection.is_some() || samplers.iter().any(|sampler| !sampler.filters.is_empty()) {
        notes.push("Shares and rates are of the samples that passed the filters.".into());
    }
    if let Some(selected) = &report.selection {
        if selected.hides_accesses && report.traffic.accesses > 0 {
            notes.push("The filters can hide other users of the same data, so there is no advice, and sharing is judged by the selected samples alone.".into());
        }
        if !report.recording.counters.is_empty() {
            notes.push("The counters are of the whole recording.".into());
        }
    }
    if report.recording.confined {
        notes.push(
            "Recorded without CAP_PERFMON, so only the user's own user-mode code is seen.".into(),
        );
    }
    let samples = report.totals.samples + report.fetch_totals.samples;
    let busy = report
        .objects
        .iter()
        .filter(|object| object.samples > samples / 10);
    notes.extend(busy.filter_map(|object| match object.status {
        Status::Stripped => Some(format!(
            "{} is stripped: install its debug file for names and lines.",
            object.path
        )),
        Status::Symbols if object.path.starts_with('/') => Some(format!(
            "{} has no source lines: build it with -g.",
            object.path
        )),
        _ => None,
    }));
    let hint = |object: &Object| Some(format!("{}: {}.", object.path, object.hint.as_ref()?));
    notes.extend(report.objects.iter().filter_map(hint).take(NAMED_OBJECTS));
    let objects = report.objects.iter();
    let mut unused = objects.filter_map(|object| Some((object, object.problem.as_ref()?)));
    for (object, problem) in unused.by_ref().take(NAMED_OBJECTS) {
        notes.push(format!("No symbols for {}: {problem}.", object.path));
    }
    if let more @ 1.. = unused.count() {
        notes.push(format!(
            "No symbols for {more} more binaries: --json lists them."
        ));
    }
    notes
}

fn task_notes(recording: &Recording) -> Vec<String> {
    let mut notes = Vec::new();
    if recording.waited_ns > 0 {
        notes.push(format!(
            "Threads waited {} in all for the recorder, so that no sample was lost.",
            duration(recording.waited_ns as f64 / 1e9)
        ));
    }
    notes
}

fn sampler_notes(sampler: &Sampler) -> Vec<String> {
    let engine = sampler.engine.name();
    let mut notes = Vec::new();
    if !sampler.unmeasured.is_empty() {
        let figures = sampler.unmeasured.join("; ");
        notes.push(format!("These {engine} samples do not measure: {figures}."));
    }
    let is_short = sampler.period.is_some_and(|period| period < SHORT_PERIOD);
    if sampler.unit == Some("ops") && sampler.estimated_total.is_some() && is_short {
        notes.push(
            "The estimated total includes some hundreds of the interrupt handler's ops a sample."
                .into(),
        );
    }
    if sampler.tagged_loads {
        notes.push("The CPU tags only some loads, at random, so no total is estimated.".into());
    }
    if sampler.store_period.is_some() {
        notes.push(
            "Loads and stores have different periods, so their counts do not compare.".into(),
        );
    }
    if sampler.hardware_filters {
        notes.push(format!(
            "A hardware filter dropped {engine} samples without counting them, so no total is estimated."
        ));
    }
    if sampler.period_changed {
        notes.push(format!(
            "The {engine} period was changed to steer the rate of samples, and its mean is shown. \
             Each sample counts as one, whatever its period."
        ));
    }
    if sampler.guest > 0 {
        let share = percent(sampler.guest, sampler.samples);
        notes.push(format!(
            "{share} of the {engine} samples are of KVM guests. Their code has no names, \
             and their data is in no variable, mapping, page or cache line."
        ));
    }
    if sampler.inexact > 0 {
        let share = percent(sampler.inexact, sampler.samples);
        notes.push(format!(
            "{share} of the {engine} samples name the instruction after the one that was sampled."
        ));
    }
    notes
}
