// SPDX-License-Identifier: MIT OR GPL-2.0

//! The head of a report: what was recorded, what to bear in mind, and the worst of each table.

use ibs_analysis::{Line, Report, Sampler, Status};

use super::names;
use super::table::{percent, size};
use crate::number::grouped;

/// More unusable binaries than this are only counted.
const NAMED_OBJECTS: usize = 5;

pub struct Summary {
    /// Labelled facts about the recording.
    pub facts: Vec<(&'static str, String)>,
    /// What limits the figures.
    pub notes: Vec<String>,
    pub findings: Vec<Finding>,
}

/// The worst row of a table.
pub struct Finding {
    /// The table's id.
    pub table: &'static str,
    pub label: &'static str,
    pub subject: String,
    pub evidence: String,
}

impl Summary {
    pub fn new(report: &Report) -> Self {
        let findings = [slowest_line, slowest_data, contention, misprediction, fetch];
        Self {
            facts: facts(report),
            notes: notes(report),
            findings: findings.iter().filter_map(|find| find(report)).collect(),
        }
    }
}

fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let recording = &report.recording;
    let mut facts = vec![
        ("Command", recording.command.join(" ")),
        ("CPU", recording.cpu.clone().unwrap_or_default()),
    ];
    facts.extend(
        recording
            .seconds
            .map(|seconds| ("Time", format!("{seconds:.3} s"))),
    );
    for sampler in &recording.samplers {
        facts.push(("Samples", samples(sampler)));
        facts.push(("Filters", sampler.filters.join(", ")));
        facts.extend(sampler.accounts.map(|accounts| {
            let counts = [
                (accounts.lost, "lost"),
                (accounts.filtered, "filtered"),
                (accounts.discarded, "discarded"),
                (accounts.throttles, "throttles"),
            ];
            (
                "Left out",
                counts
                    .map(|(n, what)| format!("{} {what}", grouped(n)))
                    .join(", "),
            )
        }));
    }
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
    facts.retain(|(_, fact)| !fact.is_empty());
    facts
}

fn samples(sampler: &Sampler) -> String {
    let mut text = format!("{} {}", grouped(sampler.samples), sampler.engine.name());
    if let Some((period, unit)) = sampler.period.zip(sampler.unit) {
        text += &format!(", one in {} {unit}", grouped(period));
        if let Some(total) = sampler.estimated_total.filter(|&total| total > 0) {
            text += &format!(", standing for about {} {unit}", grouped(total));
        }
    }
    text
}

fn notes(report: &Report) -> Vec<String> {
    let samplers = &report.recording.samplers;
    let mut notes: Vec<_> = samplers.iter().flat_map(sampler_notes).collect();
    if samplers.iter().all(|sampler| sampler.samples == 0) {
        notes.push(
            "There are no samples. Record for longer, or with a shorter period or fewer filters."
                .into(),
        );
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

fn sampler_notes(sampler: &Sampler) -> Vec<String> {
    let engine = sampler.engine.name();
    let accounts = sampler.accounts.unwrap_or_default();
    let mut notes = Vec::new();
    if sampler.hardware_filters {
        notes.push(format!(
            "A hardware filter dropped {engine} samples uncounted, so they give no totals."
        ));
    }
    if !sampler.filters.is_empty() {
        notes.push(format!(
            "Shares and rates are of the {engine} samples that passed the filters."
        ));
    }
    if accounts.lost > 0 {
        let share = percent(accounts.lost, accounts.lost.saturating_add(accounts.stored));
        notes.push(format!("{share} of the {engine} samples were lost to a full buffer, so bursts count for too little."));
    }
    if accounts.throttles > 0 {
        let seconds = accounts.throttled_ns as f64 / 1e9;
        notes.push(format!("The {engine} engine was throttled for {seconds:.3} s in all, so its samples give no totals."));
    }
    if sampler.inexact > 0 {
        let share = percent(sampler.inexact, sampler.samples);
        notes.push(format!(
            "{share} of the {engine} samples name the instruction after the one that was sampled."
        ));
    }
    notes
}

fn place(line: &Line) -> String {
    let position = names::line(&line.location).text;
    match line.location.function() {
        Some(function) => format!("{position} in {function}"),
        None => position,
    }
}

fn latency_share(cycles: u64, all: u64) -> String {
    format!("{} of load latency", percent(cycles, all))
}

fn slowest_line(report: &Report) -> Option<Finding> {
    let line = report.lines.first().filter(|line| line.counts.cycles > 0)?;
    let share = latency_share(line.counts.cycles, report.totals.cycles);
    let mean = line.counts.cycles as f64 / line.counts.timed as f64;
    Some(Finding {
        table: "lines",
        label: "Slowest line",
        subject: place(line),
        evidence: format!("{share}, {mean:.0} cycles on average"),
    })
}

fn slowest_data(report: &Report) -> Option<Finding> {
    let area = report
        .mappings
        .iter()
        .max_by_key(|area| area.traffic.cycles)?;
    let variable = report
        .variables
        .iter()
        .max_by_key(|variable| variable.traffic.cycles);
    // A variable is the better answer, unless most of the cost is elsewhere.
    let variable = variable.filter(|variable| variable.traffic.cycles > area.traffic.cycles / 2);
    let (table, name, bytes, traffic) = match variable {
        Some(variable) => (
            "variables",
            variable.name.clone(),
            variable.size,
            variable.traffic,
        ),
        None => {
            let name = format!("{} at {}", names::holder(None, &area.name).text, area.start);
            ("mappings", name, area.size, area.traffic)
        }
    };
    (traffic.cycles > 0).then(|| Finding {
        table,
        label: "Slowest data",
        subject: format!("{name} ({})", size(bytes)),
        evidence: latency_share(traffic.cycles, report.traffic.cycles),
    })
}

fn contention(report: &Report) -> Option<Finding> {
    let line = report.contended_lines.first()?;
    let (kind, transfers) = (names::sharing(line.sharing), grouped(line.transfers));
    Some(Finding {
        table: "contention",
        label: "Most contended",
        subject: format!("{} at {}", names::contents(line).text, line.address),
        evidence: format!(
            "{kind} by {} threads, {transfers} sampled transfers",
            line.threads
        ),
    })
}

fn misprediction(report: &Report) -> Option<Finding> {
    let line = report.branches.first()?;
    let own = line.counts.mispredicted;
    let share = percent(own.count, report.totals.mispredicted.count);
    Some(Finding {
        table: "branches",
        label: "Worst branch",
        subject: place(line),
        evidence: format!(
            "{share} of mispredictions, wrong {} of the time",
            percent(own.count, own.of)
        ),
    })
}

fn fetch(report: &Report) -> Option<Finding> {
    let function = report
        .fetch_functions
        .first()
        .filter(|f| f.counts.cycles > 0)?;
    let share = percent(function.counts.cycles, report.fetch_totals.cycles);
    Some(Finding {
        table: "fetches",
        label: "Slowest fetch",
        subject: names::holder(function.name.as_deref(), &function.object).text,
        evidence: format!("{share} of fetch latency"),
    })
}
