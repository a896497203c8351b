// SPDX-License-Identifier: MIT OR GPL-2.0

//! The report for a terminal.

use std::io::{self, Write};

use ibs_analysis::Report;
use ibs_trace::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::advice::{self, Wording};
use super::layout;
use super::stacks::View;
use super::summary::Summary;
use super::table::{Column, Table};
use super::tables;

/// The most terminal columns that a name may take inside a table, and in the table's last column.
const INNER_WIDTH: usize = 32;
const LAST_WIDTH: usize = 100;

/// A longer chain of inlined functions loses its middle.
const LINES_BELOW: usize = 3;

/// A member with this much of its struct's latency is in bold type.
const HOT_SHARE: f64 = 0.1;

pub struct Text<W> {
    pub out: W,
    /// Whether to use bold and faint type.
    pub styled: bool,
}

impl<W: Write> Text<W> {
    pub fn report(&mut self, report: &Report, view: &View) -> io::Result<()> {
        self.summary(&Summary::new(report))?;
        self.advice(&advice::all(report))?;
        for table in tables::all(report, view) {
            self.table(&table)?;
        }
        self.out.flush()
    }

    pub fn layouts(&mut self, report: &Report) -> io::Result<()> {
        for (index, each) in report.types.iter().enumerate() {
            let caption = layout::caption(each, report.traffic.cycles);
            let gap = if index == 0 { "" } else { "\n" };
            writeln!(self.out, "{gap}{}", self.faint(&format!("/* {caption} */")))?;
            for line in layout::draw(each) {
                let text = match line.heat {
                    None => self.faint(&line.text),
                    Some(heat) if heat >= HOT_SHARE => self.bold(&line.text),
                    Some(_) => line.text,
                };
                writeln!(self.out, "{text}")?;
            }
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
        for (label, fact) in &summary.facts {
            writeln!(self.out, "{label:<10}{}", printable(fact))?;
        }
        for line in summary.legend {
            writeln!(self.out, "{:10}{}", "", self.faint(line))?;
        }
        for note in &summary.notes {
            writeln!(self.out, "{:<10}{}", "Note", printable(note))?;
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

    fn advice(&mut self, advice: &[Wording]) -> io::Result<()> {
        if !advice.is_empty() {
            writeln!(self.out, "\n{}", self.bold("Advice"))?;
        }
        for each in advice {
            writeln!(
                self.out,
                "  {}",
                self.bold(&clip(&each.action, 2 * LAST_WIDTH))
            )?;
            for evidence in &each.evidence {
                writeln!(self.out, "    {}", clip(evidence, 2 * LAST_WIDTH))?;
            }
            writeln!(self.out, "    {}", self.faint(each.remedy))?;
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
        let indent = line(0, last).width() + 4;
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
    let width = texts.iter().map(|text| text.width()).max().unwrap_or(0);
    let is_numeric = column.is_numeric();
    // `format!` would pad by characters, and some take two columns or none.
    let pad = |text: &String| {
        let padding = " ".repeat(width - text.width());
        match is_numeric {
            true => padding + text,
            false => text.clone() + &padding,
        }
    };
    texts.iter().map(pad).collect()
}

/// Makes a name printable and at most `limit` columns wide. It cuts the middle, since names tend
/// to differ at both ends.
fn clip(text: &str, limit: usize) -> String {
    let text = printable(text);
    if text.width() <= limit {
        return text.into();
    }
    let kept = (limit - 2) / 2;
    let head = bytes_within(text.chars(), kept);
    let tail = bytes_within(text.chars().rev(), kept);
    // The two ends can meet if characters join into something wider than their sum.
    format!(
        "{}..{}",
        &text[..head],
        &text[head.max(text.len() - tail)..]
    )
}

/// The length in bytes of as many of `characters` as fit in so many terminal columns.
fn bytes_within(characters: impl Iterator<Item = char>, columns: usize) -> usize {
    let mut used = 0;
    let fitting = characters.take_while(|c| {
        used += c.width().unwrap_or(0);
        used <= columns
    });
    fitting.map(char::len_utf8).sum()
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
    use crate::report::table::Cell;

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(clip("größe", 5), "größe");
        assert_eq!(clip("größenwahn.c:12", 10), "größ..c:12");
    }

    #[test]
    fn wide_and_combining_characters_keep_a_column_aligned() {
        let column = Column {
            heading: "Name",
            cells: ["計算する", "e\u{301}", "abc"].map(Cell::text).into(),
        };
        let expected = ["Name    ", "計算する", "e\u{301}       ", "abc     "];
        assert_eq!(lay_out(&column, 32), expected);
        assert_eq!(clip("一二三四五六", 8), "一..六");
    }

    #[test]
    fn a_long_chain_keeps_both_ends() {
        let chain = ["a", "b", "c", "d"].map(String::from);
        assert_eq!(abridge(&chain[..3]), ["a", "b", "c"]);
        assert_eq!(abridge(&chain), ["a", "(2 more)", "d"]);
    }
}
