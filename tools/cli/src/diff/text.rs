// SPDX-License-Identifier: MIT OR GPL-2.0

//! A comparison for the terminal.

use std::io::{self, Write};
use std::path::Path;

use ibs_analysis::diff::{Delta, Diff, Figures, Row, Verdict};
use ibs_analysis::{AllocationSite, Frame};

use crate::number::grouped;
use crate::report::table::{file_name, Cell, Field, Table};
use crate::report::text::Text;
use crate::report::{fields, names};

pub fn print(out: impl Write, diff: &Diff, files: [&Path; 2], rows: usize) -> io::Result<()> {
    let mut text = Text::new(out);
    for (side, label) in ["Before", "After"].into_iter().enumerate() {
        let samples = grouped(diff.totals.samples[side]);
        let command = [&diff.before, &diff.after][side].command.join(" ");
        let of = if command.is_empty() { "" } else { " of " };
        let file = files[side].display();
        fact(
            &mut text,
            label,
            &format!("{file}: {samples} samples{of}{command}"),
        )?;
    }
    let tables = Tables { diff, rows };
    if tables.has_latency() {
        fact(
            &mut text,
            "Latency",
            &tables.sentence(diff.totals.latency, "cycles"),
        )?;
    }
    fact(
        &mut text,
        tables.events(),
        &tables.sentence(diff.totals.events, diff.unit),
    )?;
    if !diff.changed {
        fact(
            &mut text,
            "Result",
            "no change: every difference is within sampling noise",
        )?;
    }
    for table in tables.all().iter().flatten() {
        text.table(table)?;
    }
    text.out.flush()
}

fn fact(text: &mut Text<impl Write>, label: &str, fact: &str) -> io::Result<()> {
    text.paragraph(&format!("{label:<10}"), fact, Text::plain)
}

fn change(delta: Delta) -> Cell {
    let text = match (delta.verdict, delta.percent) {
        _ if delta.before + delta.after == 0.0 => return Cell::default(),
        (Verdict::Noise, _) => "noise".into(),
        (_, None) => "new".into(),
        _ if delta.after == 0.0 => "gone".into(),
        (_, Some(percent)) => format!("{percent:+.1}%"),
    };
    Cell::figure(text, delta.after - delta.before)
}

/// `file.c:14`, or `file.c:14 (was 12)` if the line has moved.
fn moved<T>(row: &Row<T>, position: fn(&T) -> String) -> Cell {
    let now = position(row.latest());
    let Some(before) = row.before.as_ref().map(position).filter(|old| *old != now) else {
        return Cell::text(now);
    };
    let file = now.split_inclusive(':').next().unwrap_or_default();
    Cell::text(format!(
        "{now} (was {})",
        before.strip_prefix(file).unwrap_or(&before)
    ))
}

fn function(frame: Option<&Frame>) -> Cell {
    let name = frame.and_then(|frame| frame.function.as_deref());
    name.map(Cell::name).unwrap_or_default()
}

struct Tables<'a> {
    diff: &'a Diff,
    rows: usize,
}

impl Tables<'_> {
    fn has_latency(&self) -> bool {
        let latency = self.diff.totals.latency;
        latency.before + latency.after > 0.0
    }

    /// The heading for what the period counts.
    fn events(&self) -> &'static str {
        match self.diff.unit {
            "ops" => "Ops",
            "cycles" => "Cycles",
            "fetches" => "Fetches",
            "loads" | "stores" => "Accesses",
            "ns" => "Time",
            _ => "Events",
        }
    }

    fn rate(&self) -> &'static str {
        match self.diff.per_second {
            true => " a second",
            false => "",
        }
    }

    fn sentence(&self, delta: Delta, unit: &str) -> String {
        let [before, after] = [delta.before, delta.after].map(|total| Cell::total(total).text);
        let totals = format!("{before} to {after} {unit}{}", self.rate());
        let Some(percent) = delta.percent else {
            return format!("{totals}: {}", change(delta).text);
        };
        let margin = 100.0 * delta.margin / delta.before;
        match delta.verdict {
            Verdict::Rose => {
                format!("{totals}: rose by {percent:.1}% (noise is up to {margin:.1}%)")
            }
            Verdict::Fell => format!(
                "{totals}: fell by {:.1}% (noise is up to {margin:.1}%)",
                -percent
            ),
            _ => format!("{totals}: {percent:+.1}% is within noise (up to {margin:.1}%)"),
        }
    }

    fn all(&self) -> [Option<Table>; 4] {
        let diff = self.diff;
        let site = |site: &AllocationSite| names::line(&site.location).text;
        [
            self.table(
                ("functions", "Functions"),
                &diff.functions,
                &[
                    ("Object", &|row| Cell::text(file_name(&row.latest().object))),
                    ("Function", &|row| {
                        Cell::name(row.latest().name.as_deref().unwrap_or(names::NO_SYMBOL))
                    }),
                ],
            ),
            self.table(
                ("lines", "Source lines"),
                &diff.lines,
                &[
                    ("Line", &|row| {
                        moved(row, |frame| names::position(frame).unwrap_or_default())
                    }),
                    ("Function", &|row| function(Some(row.latest()))),
                ],
            ),
            self.table(
                ("allocations", "Allocations"),
                &diff.allocations,
                &[
                    ("Allocated at", &|row| moved(row, site)),
                    ("Pool", &|row| {
                        Cell::text(row.latest().name.clone().unwrap_or_default())
                    }),
                    ("Function", &|row| {
                        function(row.latest().location.frames.first())
                    }),
                ],
            ),
            self.table(
                ("fields", "Fields"),
                &diff.fields,
                &[
                    ("Offset", &|row| {
                        moved(row, |field| field.offset.to_string())
                    }),
                    ("Field", &|row| {
                        let info = row.latest();
                        Cell::name(&fields::label(&info.type_name, info.field.as_deref()))
                    }),
                ],
            ),
        ]
    }

    fn table<T>(
        &self,
        name: (&'static str, &'static str),
        rows: &[Row<T>],
        what: &[Field<Row<T>>],
    ) -> Option<Table> {
        let (shown, hidden) = rows.split_at(self.rows.min(rows.len()));
        let main = |row: &Row<T>| match (self.has_latency(), row.figures) {
            (true, Figures { latency, .. }) => latency,
            (false, Figures { events, .. }) => events,
        };
        let mut caption = match self.has_latency() {
            true => format!("cycles of latency{}", self.rate()),
            false => format!("{}{}", self.diff.unit, self.rate()),
        };
        match hidden.iter().filter(|row| row.figures.changed()).count() {
            0 => {}
            more => caption += &format!("; {more} more changed (see --top)"),
        }
        let figures: [Field<Row<T>>; 4] = [
            ("Before", &|row| Cell::total(main(row).before)),
            ("After", &|row| Cell::total(main(row).after)),
            ("Change", &|row| change(main(row))),
            (self.events(), &|row| match self.has_latency() {
                true => change(row.figures.events),
                false => Cell::default(),
            }),
        ];
        let mut table = Table::new(name, caption, shown, &[&figures, what].concat())?;
        table.optional = &["Object"];
        Some(table)
    }
}
