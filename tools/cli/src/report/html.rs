// SPDX-License-Identifier: MIT OR GPL-2.0

//! The report as one web page that needs no other file.
//!
//! maud escapes every value. Text from the traced program also goes through `printable`, since
//! a control character could still reorder a line.

mod charts;
mod flame;
mod listing;
mod timeline;

use ibs_analysis::Report;
use ibs_trace::printable;
use maud::{html, Markup, PreEscaped, DOCTYPE};

use self::listing::Links;
use super::advice::{self, Wording};
use super::layout;
use super::stacks::{self, View};
use super::summary::Summary;
use super::table::{Cell, Table, WEAK};
use super::tables;

const STYLE: &str = include_str!("html/page.css");
const SCRIPT: &str = concat!(
    include_str!("html/tables.js"),
    include_str!("html/listing.js"),
    include_str!("html/flame.js")
);

/// A browser takes seconds to lay out thousands of rows, so `tables.js` adds the rest on demand.
const FIRST_ROWS: usize = 100;

/// The page fetches nothing, whatever is in it.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// `title` is the name of the trace.
pub fn page(report: &Report, title: &str, view: &View) -> Markup {
    let mut tables = tables::all(report, view);
    tables.iter_mut().for_each(timeline::remove_bars);
    let links = Links::new(report);
    let flames = stacks::graphs(report).map(|graph| graph.flame);
    let anchors = flames.chain(tables.iter().map(|table| (table.id, table.title)));
    let anchors = anchors.chain(report.types.first().map(|_| ("types", "Structs")));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "ibs report: " (printable(title)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "ibs report " span { (printable(title)) } }
                    nav { @for (id, title) in anchors { a href={ "#" (id) } { (title) } } }
                }
                main {
                    p.controls.search {
                        input id="search" type="search" placeholder="Search the tables (/)" aria-label="Search the tables" autocomplete="off";
                        output id="found" {}
                    }
                    (summary(&Summary::new(report), &report.warnings))
                    (advice(&advice::all(report)))
                    @for each in stacks::graphs(report) { (flame::section(each.flame, &each.graph.tree)) }
                    @if let Some(timeline) = report.timeline.as_ref().filter(|all| all.slices.len() > 1) {
                        (timeline::section(timeline))
                    }
                    (charts::all(report))
                    @for each in &tables { (table(each, &links)) }
                    (layouts(report))
                }
                (listing::all(report))
                script { (PreEscaped(SCRIPT)) }
            }
        }
    }
}

fn summary(summary: &Summary, warnings: &[String]) -> Markup {
    html! {
        dl {
            @for (label, fact) in &summary.facts {
                div { dt { (label) } dd { (printable(fact)) } }
            }
        }
        @if !summary.legend.is_empty() {
            p.legend { @for line in summary.legend { span { (line) } } }
        }
        @for warning in warnings { p.note { "Warning: " (printable(warning)) "." } }
        @for note in &summary.notes { p.note { (printable(note)) } }
        div.findings {
            @for finding in &summary.findings {
                a href={ "#" (finding.table) } {
                    small { (finding.label) }
                    b { (printable(&finding.subject)) }
                    (printable(&finding.evidence))
                }
            }
        }
    }
}

fn advice(advice: &[Wording]) -> Markup {
    html! {
        @if !advice.is_empty() {
            section id="advice" {
                h2 { "Advice" }
                @for each in advice {
                    p {
                        b { (printable(&each.action)) }
                        @for evidence in &each.evidence { span { (printable(evidence)) } }
                        small { (each.remedy) }
                    }
                }
            }
        }
    }
}

fn table(table: &Table, links: &Links) -> Markup {
    let columns = table.columns.iter();
    let classes: Vec<_> = columns
        .map(|c| if c.is_numeric() { "figure" } else { "name" })
        .collect();
    let rows = || table.rows().zip(&table.weak);
    let row = |(row, &is_weak): (Vec<&Cell>, &bool)| {
        html! {
            tr.weak[is_weak] { @for (each, class) in row.iter().zip(&classes) { (cell(each, class, links)) } }
        }
    };
    html! {
        section.table id=(table.id) {
            h2 { (table.title) " " span { (printable(&table.caption)) } }
            div.scroll {
                table {
                    thead {
                        tr {
                            @for (column, class) in table.columns.iter().zip(&classes) {
                                th class=(class) { button { (column.heading) } }
                            }
                        }
                    }
                    tbody { @for each in rows().take(FIRST_ROWS) { (row(each)) } }
                }
                @if table.weak.len() > FIRST_ROWS {
                    noscript { table { @for each in rows().skip(FIRST_ROWS) { (row(each)) } } }
                }
            }
            @if table.weak.contains(&true) { p.legend { (WEAK) } }
        }
    }
}

fn layouts(report: &Report) -> Markup {
    html! {
        div id="types" {
            @for each in &report.types {
                section {
                    h2 { (printable(&each.type_name)) " " span { (layout::caption(each, report.traffic.cycles)) } }
                    pre.scroll {
                        @for line in layout::draw(each) {
                            @match line.heat {
                                Some(heat) => span style=(format!("--share:{:.1}%", heat * 100.0)) { (line.text) },
                                None => span.remark { (line.text) },
                            }
                            "\n"
                        }
                    }
                }
            }
        }
    }
}

fn cell(cell: &Cell, class: &str, links: &Links) -> Markup {
    let detail = cell.detail.as_deref().map(printable);
    html! {
        td class=(class) data-value=[cell.value] title=[detail] {
            @match links.of(cell) {
                Some(link) => a href=(link) { (printable(cell.shown())) },
                None => (printable(cell.shown())),
            }
            @if let Some(share) = cell.share {
                i style=(format!("--share:{:.1}%", share * 100.0)) {}
            }
            @for line in &cell.below { small { (printable(line)) } }
        }
    }
}
