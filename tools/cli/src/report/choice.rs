// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--table`: the names of the tables, and which of them a report shows.

use anyhow::{bail, Result};
use ibs_analysis::Report;
use serde_json::Value;

use super::table::Table;

/// A table's id, and the member of the JSON that has its rows.
pub type Name = (&'static str, &'static str);

const NAMES: &[Name] = &[
    ("functions", "functions"),
    ("inclusive", "call_graph"),
    ("calls", "call_graph"),
    ("tree", "call_graph"),
    ("lines", "lines"),
    ("levels", "levels"),
    ("tlb", "tlb_lines"),
    ("fields", "fields"),
    ("variables", "variables"),
    ("allocations", "allocations"),
    ("mappings", "mappings"),
    ("pages", "pages"),
    ("contention", "contended_lines"),
    ("contenders", "contended_lines"),
    ("branches", "branches"),
    ("fetches", "fetch_functions"),
    ("fetch-inclusive", "fetch_call_graph"),
    ("fetch-calls", "fetch_call_graph"),
    ("fetch-tree", "fetch_call_graph"),
    ("threads", "threads"),
    ("cpus", "cpus"),
    ("nodes", "nodes"),
    ("timeline", "timeline"),
    ("counters", "recording"),
];

/// The members that a reader of any table needs, to make shares and estimates.
const CONTEXT: [&str; 9] = [
    "version",
    "recording",
    "selection",
    "warnings",
    "totals",
    "traffic",
    "fetch_totals",
    "sample_weight",
    "fetch_sample_weight",
];

pub fn names() -> String {
    Vec::from_iter(NAMES.iter().map(|name| name.0)).join(", ")
}

/// Takes an id, its singular or the member of the JSON, in either case.
pub fn parse(text: &str) -> Result<Name, String> {
    let typed = text.trim().to_lowercase();
    let spellings = ["", "s", "es"].map(|plural| typed.replace('_', "-") + plural);
    let is_meant = |(id, member): &&Name| *member == typed || spellings.iter().any(|s| s == id);
    let name = NAMES.iter().find(is_meant).copied();
    name.ok_or_else(|| format!("choose from {}", names()))
}

/// The `chosen` ones of `tables`, in that order. It fails if one has no rows.
pub fn pick<'a>(tables: &'a [Table], chosen: &[Name]) -> Result<Vec<&'a Table>> {
    let find = |&(id, _): &Name| match tables.iter().find(|table| table.id == id) {
        Some(table) => Ok(table),
        None if tables.is_empty() => bail!("the table '{id}' has no rows, nor has any other"),
        None => {
            let others = Vec::from_iter(tables.iter().map(|table| table.id));
            let (why, others) = (needs(id), others.join(", "));
            bail!("the table '{id}' has no rows{why}; these have some: {others}")
        }
    };
    chosen.iter().map(find).collect()
}

fn needs(id: &str) -> &'static str {
    match id {
        "inclusive" | "calls" | "tree" => ": it needs a recording with -g",
        "allocations" => ": it needs a recording with --heap",
        "counters" => ": it needs a recording with --count",
        "fetches" => ": it needs a recording with -e fetch",
        "nodes" => ": the file does not say which node each CPU is in",
        "timeline" => ": the file has no times",
        _ => "",
    }
}

/// Whether a report that was not asked for `table` leaves it out, since it would say nothing.
pub fn is_trivial(table: &Table, report: &Report) -> bool {
    let all = match report.totals.samples {
        0 => report.fetch_totals.samples,
        samples => samples,
    };
    match table.id {
        "threads" => report.threads[0].activity.samples == all,
        "cpus" => report.cpus[0].activity.samples == all,
        "nodes" => report.nodes.len() == 1,
        "timeline" => report.timeline.iter().all(|t| t.slices.len() == 1),
        _ => false,
    }
}

/// The JSON of `report`, without the tables that were not `chosen`.
pub fn json(report: &Report, chosen: &[Name]) -> Result<Value> {
    let mut json = serde_json::to_value(report)?;
    if let Some(members) = json.as_object_mut() {
        members.retain(|key, _| CONTEXT.contains(&&**key) || chosen.iter().any(|n| n.1 == key));
    }
    Ok(json)
}
