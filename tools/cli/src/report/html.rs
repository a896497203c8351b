// SPDX-License-Identifier: MIT OR GPL-2.0

//! The report as one web page that needs no other file.

mod charts;

use std::fmt::{self, Display, Formatter, Write};

use ibs_analysis::Report;

use super::summary::Summary;
use super::table::{Cell, Table};
use super::tables;
use crate::terminal::safe;

const STYLE: &str = include_str!("html/page.css");
const SCRIPT: &str = include_str!("html/sort.js");

/// The page fetches nothing, whatever is in it.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Foreign text, for an element or a quoted attribute.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        safe(self.0).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(c)),
            _ => out.write_char(c),
        })
    }
}

pub struct Page<'a> {
    pub report: &'a Report,
    /// The name of the trace.
    pub title: &'a str,
}

impl Display for Page<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let title = Escaped(self.title);
        let tables = tables::all(self.report);
        writeln!(
            out,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <title>ibs report: {title}</title>\n<style>\n{STYLE}</style></head><body>\n\
             <header><h1>ibs report <span>{title}</span></h1><nav>"
        )?;
        for table in &tables {
            writeln!(out, "<a href=\"#{}\">{}</a>", table.id, table.title)?;
        }
        writeln!(out, "</nav></header><main>")?;
        summary(out, &Summary::new(self.report), &self.report.warnings)?;
        charts::write(out, self.report)?;
        tables.iter().try_for_each(|each| table(out, each))?;
        writeln!(out, "</main><script>\n{SCRIPT}</script></body></html>")
    }
}

fn summary(out: &mut Formatter, summary: &Summary, warnings: &[String]) -> fmt::Result {
    writeln!(out, "<dl>")?;
    for (label, fact) in &summary.facts {
        writeln!(out, "<div><dt>{label}</dt><dd>{}</dd></div>", Escaped(fact))?;
    }
    writeln!(out, "</dl>")?;
    for warning in warnings {
        writeln!(out, "<p class=\"note\">Warning: {}.</p>", Escaped(warning))?;
    }
    for note in &summary.notes {
        writeln!(out, "<p class=\"note\">{}</p>", Escaped(note))?;
    }
    writeln!(out, "<div class=\"findings\">")?;
    for finding in &summary.findings {
        writeln!(
            out,
            "<a href=\"#{}\"><small>{}</small><b>{}</b>{}</a>",
            finding.table,
            finding.label,
            Escaped(&finding.subject),
            Escaped(&finding.evidence)
        )?;
    }
    writeln!(out, "</div>")
}

fn table(out: &mut Formatter, table: &Table) -> fmt::Result {
    writeln!(
        out,
        "<section id=\"{}\"><h2>{} <span>{}</span></h2><div class=\"scroll\"><table><thead><tr>",
        table.id,
        table.title,
        Escaped(&table.caption)
    )?;
    let columns = table.columns.iter();
    let classes: Vec<_> = columns
        .map(|c| if c.is_numeric() { "figure" } else { "name" })
        .collect();
    for (column, class) in table.columns.iter().zip(&classes) {
        write!(
            out,
            "<th class=\"{class}\"><button>{}</button></th>",
            column.heading
        )?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    for row in table.rows() {
        write!(out, "<tr>")?;
        row.iter()
            .zip(&classes)
            .try_for_each(|(each, class)| cell(out, each, class))?;
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</tbody></table></div></section>")
}

fn cell(out: &mut Formatter, cell: &Cell, class: &str) -> fmt::Result {
    write!(out, "<td class=\"{class}\"")?;
    if let Some(value) = cell.value {
        write!(out, " data-value=\"{value}\"")?;
    }
    if let Some(detail) = &cell.detail {
        write!(out, " title=\"{}\"", Escaped(detail))?;
    }
    write!(out, ">{}", Escaped(cell.shown()))?;
    if let Some(share) = cell.share {
        write!(out, "<i style=\"--share:{:.1}%\"></i>", share * 100.0)?;
    }
    for line in &cell.below {
        write!(out, "<small>{}</small>", Escaped(line))?;
    }
    write!(out, "</td>")
}
