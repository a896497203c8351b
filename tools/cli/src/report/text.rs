// SPDX-License-Identifier: MIT OR GPL-2.0

//! The report for a terminal.

use std::io::{self, Write};

use ibs_analysis::Report;

use super::summary::Summary;
use super::table::{Column, Table};
use super::tables;
use crate::terminal::safe;

/// The most characters of a name in a column that others follow, and anywhere else.
const INNER_WIDTH: usize = 32;
const LAST_WIDTH: usize = 100;

/// A longer chain of inlined functions loses its middle.
const LINES_BELOW: usize = 3;

pub struct Text<W> {
    pub out: W,
    /// Whether to use bold and faint type.
    pub styled: bool,
}

impl<W: Write> Text<W> {
    pub fn report(&mut self, report: &Report) -> io::Result<()> {
        self.summary(&Summary::new(report))?;
        for table in tables::all(report) {
            self.table(&table)?;
        }
        self.out.flush()
    }

    fn style(&self, code: u8, text: &str) -> String {
        match self.styled {
            true => format!("\x1b[{code}m{text}\x1b[0m"),
            false => text.into(),
        }
    }

    fn bold(&self, text: &str) -> String {
        self.style(1, text)
    }

    fn faint(&self, text: &str) -> String {
        self.style(2, text)
    }

    fn summary(&mut self, summary: &Summary) -> io::Result<()> {
        let notes = summary.notes.iter().map(|note| ("Note", note));
        for (label, text) in summary
            .facts
            .iter()
            .map(|(label, fact)| (*label, fact))
            .chain(notes)
        {
            writeln!(self.out, "{label:<10}{}", safe(text))?;
        }
        if !summary.findings.is_empty() {
            writeln!(self.out)?;
        }
        for finding in &summary.findings {
            let subject = self.bold(&clip(&finding.subject, LAST_WIDTH));
            writeln!(
                self.out,
                "{:<16}{subject}: {}",
                finding.label, finding.evidence
            )?;
        }
        Ok(())
    }

    fn table(&mut self, table: &Table) -> io::Result<()> {
        let (title, caption) = (self.bold(table.title), self.faint(&table.caption));
        writeln!(self.out, "\n{title}: {caption}")?;
        let last = table.columns.len() - 1;
        let limit = |index| {
            if index == last {
                LAST_WIDTH
            } else {
                INNER_WIDTH
            }
        };
        let columns = table.columns.iter().enumerate();
        let columns: Vec<_> = columns
            .map(|(index, column)| lay_out(column, limit(index)))
            .collect();
        let line = |row: usize, count: usize| {
            let cells: Vec<_> = columns[..count]
                .iter()
                .map(|column| &*column[row])
                .collect();
            format!("  {}", cells.join("  "))
        };

        let headings = self.faint(line(0, last + 1).trim_end());
        writeln!(self.out, "{headings}")?;
        let indent = line(0, last).chars().count() + 4;
        for (row, cells) in table.rows().enumerate() {
            writeln!(self.out, "{}", line(row + 1, last + 1).trim_end())?;
            for below in abridge(&cells[last].below) {
                let below = self.faint(&clip(&below, LAST_WIDTH));
                writeln!(self.out, "{:indent$}{below}", "")?;
            }
        }
        Ok(())
    }
}

/// A column's heading and cells, all of one width.
fn lay_out(column: &Column, limit: usize) -> Vec<String> {
    let cells = column.cells.iter().map(|cell| clip(cell.shown(), limit));
    let texts: Vec<_> = [column.heading.into()].into_iter().chain(cells).collect();
    let width = texts
        .iter()
        .map(|text| text.chars().count())
        .max()
        .unwrap_or(0);
    let is_numeric = column.is_numeric();
    let pad = |text| match is_numeric {
        true => format!("{text:>width$}"),
        false => format!("{text:<width$}"),
    };
    texts.iter().map(pad).collect()
}

/// Makes foreign text safe, and cuts its middle, as names tend to differ at both ends.
fn clip(text: &str, limit: usize) -> String {
    let characters: Vec<_> = safe(text).chars().collect();
    if characters.len() <= limit {
        return String::from_iter(characters);
    }
    let kept = (limit - 2) / 2;
    let (head, tail) = (&characters[..kept], &characters[characters.len() - kept..]);
    String::from_iter([head, &['.', '.'], tail].concat())
}

fn abridge(lines: &[String]) -> Vec<String> {
    match lines {
        [first, middle @ .., last] if lines.len() > LINES_BELOW => {
            vec![
                first.clone(),
                format!("({} more)", middle.len()),
                last.clone(),
            ]
        }
        _ => lines.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(clip("größe", 5), "größe");
        assert_eq!(clip("größenwahn.c:12", 10), "größ..c:12");
    }

    #[test]
    fn a_long_chain_keeps_both_ends() {
        let chain = ["a", "b", "c", "d"].map(String::from);
        assert_eq!(abridge(&chain[..3]), ["a", "b", "c"]);
        assert_eq!(abridge(&chain), ["a", "(2 more)", "d"]);
    }
}
