// SPDX-License-Identifier: MIT OR GPL-2.0

//! Totals beside shares. A share or a mean can rise when a fix removes the cheap part of the work,
//! and only a total shows that the work has shrunk.

use ibs_analysis::{Counts, Report};

use super::table::{total, Table};
use crate::number::grouped;

/// Adds the columns of totals to one of a report's tables.
pub fn add(table: &mut Table, report: &Report) {
    let follows_fetches = ["threads", "cpus", "nodes", "timeline"].contains(&table.id);
    let weight = match table.id.starts_with("fetch") || follows_fetches && has_only_fetches(report)
    {
        true => report.fetch_sample_weight,
        false => report.sample_weight,
    };
    let latency = match table.id {
        // Their shares are of one caller, and they have no room to spare.
        "calls" | "fetch-calls" | "tree" | "fetch-tree" => return,
        "inclusive" | "fetch-inclusive" => "Incl. latency",
        _ => "Latency",
    };
    let Some(weight) = weight else {
        return table.add_totals(latency, "Cycles", 1.0);
    };
    table.add_totals(latency, "Est. cycles", weight);
    let counts_ops = (report.recording.samplers.iter()).any(|sampler| sampler.unit == Some("ops"));
    match table.id {
        "functions" if counts_ops => table.add_totals("Share", "Est. ops", weight),
        "functions" => table.add_totals("Share", "Est. events", weight),
        "tlb" => table.add_totals("Share", "Est. walks", weight),
        "branches" => table.add_totals("Share", "Est. total", weight),
        _ => {}
    }
}

pub fn has_only_fetches(report: &Report) -> bool {
    report.totals.samples == 0
}

/// The total of a latency that was sampled as `cycles`.
pub fn in_all(cycles: u64, weight: Option<f64>) -> String {
    match weight {
        Some(weight) => format!("about {} cycles in all", total(cycles as f64 * weight)),
        None => format!("{} cycles in the samples", total(cycles as f64)),
    }
}

/// The lines in the head that say what the shares of latency are shares of.
pub fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let fact = |counts: &Counts, weight, what| {
        let (total, timed) = (in_all(counts.cycles, weight), grouped(counts.timed));
        (counts.cycles > 0).then(|| ("Latency", format!("{total}, from {timed} timed {what}")))
    };
    let loads = fact(&report.totals, report.sample_weight, "loads");
    let fetches = fact(&report.fetch_totals, report.fetch_sample_weight, "fetches");
    loads.into_iter().chain(fetches).collect()
}
