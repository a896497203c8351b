// SPDX-License-Identifier: MIT OR GPL-2.0

//! The annotated functions, which `listing.js` shows one at a time.

use std::collections::HashMap;

use ibs_analysis::{short_name, Report};
use ibs_trace::printable;
use maud::{html, Markup};

use crate::report::listing::{Code, Listing, Row, FIGURES};
use crate::report::table::{Cell, FunctionId};

/// The columns after the instruction.
type Remark = (&'static str, for<'a> fn(&'a Code) -> &'a str);
const REMARKS: [Remark; 3] = [
    ("Field", |code| &code.data),
    ("Levels", |code| &code.levels),
    ("Walks and mispredictions", |code| &code.events),
];

/// The address of each annotated function's view.
pub struct Links(HashMap<FunctionId, usize>);

impl Links {
    pub fn new(report: &Report) -> Self {
        // Of two builds that a row cannot tell apart, the one with more samples comes last here.
        let functions = report.annotations.functions.iter().enumerate().rev();
        let links = functions.map(|(index, each)| (FunctionId::of(&each.function), index));
        Self(links.collect())
    }

    pub fn of(&self, cell: &Cell) -> Option<String> {
        Some(format!(
            "#function-{}",
            self.0.get(cell.function.as_ref()?)?
        ))
    }
}

/// A browser that runs scripts keeps the inside of `noscript` as text, which costs it almost nothing.
pub fn all(report: &Report) -> Markup {
    html! {
        dialog aria-label="Source and disassembly" {
            p.controls { button { "Close" } }
            div {}
        }
        @for (index, function) in report.annotations.functions.iter().enumerate() {
            @let id = format!("function-{index}");
            noscript data-id=(id) {
                section.listing id=(id) { (listing(&Listing::new(function, report))) }
            }
        }
    }
}

fn listing(listing: &Listing) -> Markup {
    let (function, figures) = (&listing.function.function, listing.figures());
    let is_used = |(_, text): &Remark| listing.code().any(|code| !text(code).is_empty());
    let remarks = Vec::from_iter(REMARKS.into_iter().filter(is_used));
    let rest = remarks.len() + 2;
    html! {
        h2 title=(printable(&function.label)) {
            (printable(&short_name(&function.label))) " " span { (printable(&function.object)) }
        }
        p { (listing.weight) ". " (listing.caption) "." }
        @for note in &listing.notes { p.note { (printable(note)) } }
        div.scroll tabindex="0" autofocus {
            table {
                thead {
                    tr {
                        @for &index in &figures { th.figure { (FIGURES[index]) } }
                        th.figure { "Address" }
                        th { "Instruction" }
                        @for (heading, _) in &remarks { th { (heading) } }
                    }
                }
                tbody {
                    @for row in &listing.rows {
                        @match row {
                            Row::Gap => tr.gap { td colspan=(figures.len()) {} td colspan=(rest) { "..." } },
                            Row::Source(line) => tr.source {
                                td colspan=(figures.len()) {}
                                td colspan=(rest) style=[(line.depth > 0).then(|| format!("--depth:{}", line.depth))] {
                                    span title=(printable(line.path)) { (printable(&line.place)) }
                                    " " (printable(&line.text))
                                }
                            },
                            Row::Code(code) => (instruction(code, listing, &figures, &remarks)),
                        }
                    }
                }
            }
        }
    }
}

fn instruction(code: &Code, listing: &Listing, figures: &[usize], remarks: &[Remark]) -> Markup {
    let address = code.instruction.address.0;
    let class = (listing.hottest == Some(address)).then_some("hottest");
    let heat = (code.heat > 0.0).then(|| format!("--heat:{:.0}%", 100.0 * code.heat.sqrt()));
    let target = code.instruction.target.as_ref();
    let listed = &listing.function.instructions;
    let jump = target.filter(|to| {
        listed
            .binary_search_by_key(&to.address, |at| at.address)
            .is_ok()
    });
    let jump = jump.map(|target| format!("{:x}", target.address.0));
    html! {
        tr class=[class] style=[heat] data-address=(format!("{address:x}")) {
            @for &index in figures { td.figure { (code.figures[index].text) } }
            td.figure { (format!("{address:x}")) }
            td.code {
                (code.text)
                @if let Some(target) = target {
                    " " span data-jump=[jump] title=(printable(&target.name)) { (printable(&code.target)) }
                }
            }
            @for (_, text) in remarks { td.remark { (printable(text(code))) } }
        }
    }
}
