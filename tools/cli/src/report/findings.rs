// SPDX-License-Identifier: MIT OR GPL-2.0

//! The worst row of each table, in a sentence.

use ibs_analysis::{short_name, Counts, Line, Report};

use super::table::{percent, size, FEW_SAMPLES};
use super::totals::in_all;
use super::{fields, names};
use crate::number::grouped;

/// A branch that is mispredicted less than once in so many times is not singled out.
const WELL_PREDICTED: u64 = 50;

pub struct Finding {
    /// The table's id.
    pub table: &'static str,
    pub label: &'static str,
    pub subject: String,
    pub evidence: String,
}

pub fn all(report: &Report) -> Vec<Finding> {
    let findings = [
        slowest_line,
        slowest_data,
        slowest_site,
        slowest_field,
        contention,
        misprediction,
        fetch,
    ];
    findings.iter().filter_map(|find| find(report)).collect()
}

/// Names a line. Gives `None` for the row that collects the samples without a valid address.
fn place(line: &Line) -> Option<String> {
    let position = names::line(&line.location).text;
    match line.location.function() {
        Some(function) => Some(format!("{position} in {}", short_name(function))),
        None if line.location.frames.is_empty() => line.location.address.map(|_| position),
        None => Some(position),
    }
}

fn has_enough_samples(counts: &Counts) -> bool {
    counts.cycles > 0 && counts.timed >= FEW_SAMPLES
}

fn latency_share(cycles: u64, report: &Report) -> String {
    let (share, total) = (
        percent(cycles, report.traffic.cycles),
        in_all(cycles, report.sample_weight),
    );
    format!("{share} of load latency, {total}")
}

fn slowest_line(report: &Report) -> Option<Finding> {
    let line = report
        .lines
        .first()
        .filter(|line| has_enough_samples(&line.counts))?;
    let share = percent(line.counts.cycles, report.totals.cycles);
    let total = in_all(line.counts.cycles, report.sample_weight);
    let mean = line.counts.cycles as f64 / line.counts.timed as f64;
    Some(Finding {
        table: "lines",
        label: "Slowest line",
        subject: place(line)?,
        evidence: format!("{share} of load latency, {mean:.0} cycles on average, {total}"),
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
    // Name the slowest variable, unless the slowest mapping may have more latency outside any
    // variable, as a heap does.
    let named: u64 = report.variables.iter().map(|v| v.traffic.cycles).sum();
    let nameless = area.traffic.cycles.min(report.traffic.cycles - named);
    let variable = variable.filter(|variable| variable.traffic.cycles >= nameless);
    let (table, name, bytes, traffic) = match variable {
        Some(variable) => (
            "variables",
            short_name(&variable.name),
            variable.size,
            variable.traffic,
        ),
        None => {
            let name = format!("{} at {}", names::holder(None, &area.name).text, area.start);
            ("mappings", name, area.size, area.traffic)
        }
    };
    let is_significant = has_enough_samples(&report.totals) && traffic.accesses >= FEW_SAMPLES;
    (traffic.cycles > 0 && is_significant).then(|| Finding {
        table,
        label: "Slowest data",
        subject: format!("{name} ({})", size(bytes)),
        evidence: latency_share(traffic.cycles, report),
    })
}

fn slowest_site(report: &Report) -> Option<Finding> {
    let row = report.allocations.first()?;
    let is_significant = has_enough_samples(&report.totals) && row.traffic.accesses >= FEW_SAMPLES;
    (row.traffic.cycles > 0 && is_significant).then(|| Finding {
        table: "allocations",
        label: "Slowest blocks",
        subject: super::allocations::site_label(&row.site),
        evidence: latency_share(row.traffic.cycles, report),
    })
}

fn slowest_field(report: &Report) -> Option<Finding> {
    let row = report.fields.first()?;
    let traffic = &row.usage.traffic;
    let is_significant = has_enough_samples(&report.totals) && traffic.accesses >= FEW_SAMPLES;
    (traffic.cycles > 0 && is_significant).then_some(())?;
    Some(Finding {
        table: "fields",
        label: "Slowest field",
        subject: fields::label(&row.info.type_name, Some(row.info.field.as_ref()?)),
        evidence: latency_share(traffic.cycles, report),
    })
}

fn contention(report: &Report) -> Option<Finding> {
    let line = report
        .contended_lines
        .first()
        .filter(|line| line.transfers >= FEW_SAMPLES)?;
    let (kind, transfers) = (names::sharing(line.sharing), grouped(line.transfers));
    let threads = match line.threads {
        1 => "with a writer that was not sampled".into(),
        threads => format!("by {threads} threads"),
    };
    Some(Finding {
        table: "contention",
        label: "Most contended",
        subject: format!("{} at {}", names::contents(line).text, line.address),
        evidence: format!("{kind} {threads}, {transfers} sampled transfers"),
    })
}

fn misprediction(report: &Report) -> Option<Finding> {
    let line = report.branches.first()?;
    let own = line.counts.mispredicted;
    if own.count < FEW_SAMPLES.max(own.of / WELL_PREDICTED) {
        return None;
    }
    let share = percent(own.count, report.totals.mispredicted.count);
    Some(Finding {
        table: "branches",
        label: "Worst branch",
        subject: place(line)?,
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
        .filter(|f| has_enough_samples(&f.counts))?;
    let share = percent(function.counts.cycles, report.fetch_totals.cycles);
    Some(Finding {
        table: "fetches",
        label: "Slowest fetch",
        subject: names::holder(function.name.as_deref(), &function.object).text,
        evidence: format!(
            "{share} of fetch latency, {}",
            in_all(function.counts.cycles, report.fetch_sample_weight)
        ),
    })
}
