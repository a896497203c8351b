// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a report says of `ibs record --heap`.

use ibs_analysis::{short_name, Allocation, AllocationSite, Frame, Report};

use super::names;
use super::table::{Cell, Table};
use crate::number::grouped;

pub fn table(report: &Report) -> Option<Table> {
    let all = &report.traffic;
    let loads_from = |row: &Allocation, levels: &[&str]| {
        let chosen = row.levels.iter().filter(|l| levels.contains(&l.level));
        Cell::nonzero(chosen.map(|level| level.loads).sum())
    };
    let other_caches = ["peer_cache", "remote_cache"];
    Table::new(
        ("allocations", "Allocations"),
        "top by share of load latency, then top by accesses; Blocks and Bytes are all that the site allocated",
        &report.allocations,
        &[
            ("Latency", &|a| Cell::share(a.traffic.cycles, all.cycles)),
            ("Accesses", &|a| Cell::samples(a.traffic.accesses)),
            ("L1", &|a| loads_from(a, &["l1"])),
            ("L2", &|a| loads_from(a, &["l2"])),
            ("L3", &|a| loads_from(a, &["l3"])),
            ("Other cache", &|a| loads_from(a, &other_caches)),
            ("Local DRAM", &|a| Cell::nonzero(a.traffic.local_dram)),
            ("Remote DRAM", &|a| Cell::nonzero(a.traffic.remote_dram)),
            ("CXL", &|a| Cell::nonzero(a.traffic.cxl)),
            ("TLB misses", &|a| Cell::nonzero(a.tlb_misses)),
            ("Walks", &|a| Cell::nonzero(a.traffic.tlb_walks)),
            ("Blocks", &|a| Cell::count(a.blocks)),
            ("Bytes", &|a| Cell::size(a.bytes)),
            ("Type", &|a| {
                a.type_name.as_deref().map(Cell::name).unwrap_or_default()
            }),
            ("Site", &|a| site(&a.site)),
        ],
    )
}

/// `list.c:12 in push`, after the name that a pool gave its blocks.
pub fn site_label(site: &AllocationSite) -> String {
    let mut label = names::line(&site.location).text;
    if let Some(function) = (site.location.frames.first()).and_then(|f| f.function.as_ref()) {
        label += &format!(" in {}", short_name(function));
    }
    match &site.name {
        Some(name) => format!("{name}, at {label}"),
        None => label,
    }
}

/// The site's line, and below it the callers.
fn site(site: &AllocationSite) -> Cell {
    let caller = |frame: &Frame| {
        let function = short_name(frame.function.as_deref().unwrap_or(names::NO_SYMBOL));
        match names::position(frame) {
            Some(position) => format!("called at {position} in {function}"),
            None => format!("called in {function}"),
        }
    };
    Cell {
        text: site_label(site),
        below: site.location.frames.iter().skip(1).map(caller).collect(),
        ..names::line(&site.location)
    }
}

pub fn notes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let Some(heap) = &report.heap else {
        return notes;
    };
    if heap.dropped > 0 {
        notes.push(format!(
            "{} allocations and frees were dropped, so some samples have no allocation site.",
            grouped(heap.dropped)
        ));
    }
    if heap.untracked_programs > 0 {
        notes.push(format!(
            "Programs that ran without the heap tracker, as a static one does, have no allocation sites: {}.",
            grouped(heap.untracked_programs)
        ));
    }
    notes
}
