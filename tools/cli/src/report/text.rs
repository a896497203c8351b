// SPDX-License-Identifier: MIT OR GPL-2.0

//! The report for a terminal.

use std::env;
use std::io::{self, IsTerminal, Write};

use ibs_analysis::Report;

use super::advice::{self, Wording};
use super::fit::{self, clip, Kind};
use super::layout;
use super::summary::Summary;
use super::table::{Table, WEAK};

/// The most terminal columns that a name may take in a sentence.
const NAME_WIDTH: usize = 100;

/// A member with this much of its struct's latency is in bold type.
const HOT_SHARE: f64 = 0.1;

pub struct Text<W> {
    pub out: W,
    /// The most columns that a line may take. Without a limit no line is broken.
    pub width: Option<usize>,
    /// Whether to use bold and faint type.
    styled: bool,
    has_written: bool,
    has_explained_mark: bool,
}

impl<W: Write> Text<W> {
    /// Takes its width and style from standard output.
    pub fn new(out: W) -> Self {
        Self {
            out,
            width: fit::terminal_width(),
            styled: io::stdout().is_terminal()
                && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && env::var_os("TERM").is_some_and(|name| name != "dumb"),
            has_written: false,
            has_explained_mark: false,
        }
    }

    /// What was recorded, the worst of each table, and the advice.
    pub fn head(&mut self, report: &Report) -> io::Result<()> {
        self.summary(&Summary::new(report))?;
        self.advice(&advice::all(report))
    }

    pub fn layouts(&mut self, report: &Report) -> io::Result<()> {
        for each in &report.types {
            let caption = layout::caption(each, report.traffic.cycles);
            self.gap()?;
            self.paragraph("/* ", &format!("{caption} */"), Self::faint)?;
            for line in layout::draw_within(each, self.width.unwrap_or(usize::MAX)) {
                let text = match line.heat {
                    None => self.faint(&line.text),
                    Some(heat) if heat >= HOT_SHARE => self.bold(&line.text),
                    Some(_) => line.text,
                };
                writeln!(self.out, "{text}")?;
            }
        }
        Ok(())
    }

    fn style(&self, code: u8, text: &str) -> String {
        match self.styled {
            true => format!("\x1b[{code}m{text}\x1b[0m"),
            false => text.into(),
        }
    }

    pub fn bold(&self, text: &str) -> String {
        self.style(1, text)
    }

    pub fn faint(&self, text: &str) -> String {
        self.style(2, text)
    }

    pub fn plain(&self, text: &str) -> String {
        text.into()
    }

    /// Writes `label` and then `text`, whose further lines are indented as far.
    pub fn paragraph(
        &mut self,
        label: &str,
        text: &str,
        style: impl Fn(&Self, &str) -> String,
    ) -> io::Result<()> {
        let indent = label.len();
        let room = self
            .width
            .map_or(usize::MAX, |width| width.saturating_sub(indent));
        for (index, line) in fit::wrap(text, room).iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            writeln!(self.out, "{label:indent$}{}", style(self, line))?;
        }
        self.has_written = true;
        Ok(())
    }

    /// A paragraph whose `lead` is in bold type, and whose `rest` follows a colon.
    fn with_lead(
        &mut self,
        label: &str,
        (lead, rest): (&str, &str),
        style: fn(&Self, &str) -> String,
    ) -> io::Result<()> {
        self.paragraph(label, &format!("{lead}: {rest}"), |text, line| {
            match line.strip_prefix(lead) {
                Some(rest) => text.bold(lead) + &style(text, rest),
                None => style(text, line),
            }
        })
    }

    /// An empty line, unless at the very start.
    fn gap(&mut self) -> io::Result<()> {
        match self.has_written {
            true => writeln!(self.out),
            false => Ok(()),
        }
    }

    fn summary(&mut self, summary: &Summary) -> io::Result<()> {
        let facts = &summary.facts;
        let last_left_out = facts.iter().rposition(|(label, _)| *label == "Left out");
        for (index, (label, fact)) in facts.iter().enumerate() {
            self.paragraph(&format!("{label:<10}"), fact, Self::plain)?;
            for line in summary
                .legend
                .iter()
                .filter(|_| Some(index) == last_left_out)
            {
                self.paragraph(&" ".repeat(10), line, Self::faint)?;
            }
        }
        for note in &summary.notes {
            self.paragraph(&format!("{:<10}", "Note"), note, Self::plain)?;
        }
        if !summary.findings.is_empty() {
            self.gap()?;
        }
        for finding in &summary.findings {
            let label = format!("{:<16}", finding.label);
            let room = self
                .width
                .map_or(NAME_WIDTH, |width| width - label.len() - 1);
            let subject = clip(&finding.subject, room);
            self.with_lead(&label, (&subject, &finding.evidence), Self::plain)?;
        }
        Ok(())
    }

    fn advice(&mut self, advice: &[Wording]) -> io::Result<()> {
        if !advice.is_empty() {
            writeln!(self.out, "\n{}", self.bold("Advice"))?;
        }
        for each in advice {
            self.paragraph("  ", &clip(&each.action, 2 * NAME_WIDTH), Self::bold)?;
            for evidence in &each.evidence {
                self.paragraph("    ", &clip(evidence, 2 * NAME_WIDTH), Self::plain)?;
            }
            self.paragraph("    ", each.remedy, Self::faint)?;
        }
        Ok(())
    }

    /// Writes a table with its title, after an empty line if this has written anything before.
    pub fn table(&mut self, table: &Table) -> io::Result<()> {
        self.gap()?;
        self.with_lead("", (table.title, &table.caption), Self::faint)?;
        for line in fit::lines(table, self.width) {
            if line.text == WEAK && std::mem::replace(&mut self.has_explained_mark, true) {
                continue;
            }
            match line.kind {
                Kind::Row => writeln!(self.out, "{}", line.text)?,
                _ => writeln!(self.out, "{}", self.faint(&line.text))?,
            }
        }
        Ok(())
    }
}
