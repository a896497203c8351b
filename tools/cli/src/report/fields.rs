// SPDX-License-Identifier: MIT OR GPL-2.0

//! The table of fields, and the words for one.

use anyhow::{bail, Result};
use ibs_analysis::{short_name, Access, Report};
use ibs_trace::printable;

use super::table::{percent, Cell, Table, FEW_SAMPLES};

/// How many types are offered in place of one that was not found.
const SUGGESTIONS: usize = 3;

/// `struct node.next`, or for a value without fields, its type.
pub fn label(type_name: &str, field: Option<&str>) -> String {
    let field = field.map(|field| format!(".{field}"));
    short_name(type_name) + &field.unwrap_or_default()
}

pub fn of_access(access: &Access) -> Option<String> {
    Some(label(
        access.type_name.as_ref()?,
        Some(access.field.as_ref()?),
    ))
}

pub fn table(report: &Report) -> Option<Table> {
    let (all, typed) = (&report.traffic, &report.typed_traffic);
    let known = match all.cycles {
        0 => format!("{} of the accesses", percent(typed.accesses, all.accesses)),
        _ => format!("{} of the latency", percent(typed.cycles, all.cycles)),
    };
    Table::new(
        ("fields", "Hot fields"),
        format!(
            "top by share of load latency, then top by accesses; the type is known for {known}"
        ),
        &report.fields,
        &[
            ("Latency", &|f| {
                Cell::share(f.usage.traffic.cycles, all.cycles)
            }),
            ("Share", &|f| Cell {
                is_weak: f.usage.traffic.accesses < FEW_SAMPLES,
                ..Cell::share(f.usage.traffic.accesses, all.accesses)
            }),
            ("Reads", &|f| Cell::nonzero(f.usage.loads)),
            ("Writes", &|f| Cell::nonzero(f.usage.traffic.stores)),
            ("Walks", &|f| Cell::nonzero(f.usage.traffic.tlb_walks)),
            ("Remote DRAM", &|f| {
                Cell::nonzero(f.usage.traffic.remote_dram)
            }),
            ("CXL", &|f| Cell::nonzero(f.usage.traffic.cxl)),
            ("Offset", &|f| Cell::count(f.info.offset)),
            ("Size", &|f| Cell::count(f.info.size)),
            ("Field", &|f| {
                let field = f.info.field.iter().map(|field| format!(".{field}"));
                Cell::name(&field.fold(f.info.type_name.clone(), |name, field| name + &field))
            }),
        ],
    )
}

/// Refuses a `--type` that names no struct.
pub fn check_found(report: &Report) -> Result<()> {
    let Some(name) = report.unknown_types.first() else {
        return Ok(());
    };
    let mut known = Vec::new();
    for field in report.fields.iter().filter(|row| row.info.field.is_some()) {
        let name = printable(&field.info.type_name);
        if !known.contains(&name) && known.len() < SUGGESTIONS {
            known.push(name);
        }
    }
    let help = match known.is_empty() {
        true => {
            "types need a trace with data addresses, and a program that was built with -g".into()
        }
        false => format!("the hottest are {}", known.join("; ")),
    };
    bail!(
        "no struct is called '{}' in the binaries whose data was sampled: {help}",
        printable(name)
    )
}
