// SPDX-License-Identifier: MIT OR GPL-2.0

//! Lays out a view as lines of text.

use std::cmp::Reverse;
use std::time::Duration;

use ibs_analysis::live::View;
use ibs_trace::Header;

use crate::number::grouped;
use crate::report::fit::{self, Kind};
use crate::report::table::{Cell, Table};
use crate::report::{fields, names};

const KEYS: &str = "q quit  a all  f functions  d data  c contended  s sort  z zero";

/// The lines of a table that are not rows: an empty one, its title and its headings.
const TABLE_FRAME: usize = 3;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Sort {
    /// The number of samples
    Samples,
    /// The sum of the loads' latencies
    Latency,
}

impl Sort {
    pub fn other(self) -> Self {
        match self {
            Self::Samples => Self::Latency,
            Self::Latency => Self::Samples,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    All,
    Functions,
    Data,
    Contention,
}

pub struct Screen {
    pub shown: Shown,
    pub sort: Sort,
    /// What is sampled, in words.
    subject: String,
    view: View,
    /// The time that the view covers.
    covered: Duration,
}

fn subject(header: &Header) -> String {
    let ids = |ids: &[i32]| Vec::from_iter(ids.iter().map(i32::to_string)).join(",");
    let tasks = &header.tasks;
    let scope = match &tasks.cgroup {
        Some(path) => format!("cgroup {path}"),
        None if !tasks.processes.is_empty() => format!("process {}", ids(&tasks.processes)),
        None if !tasks.threads.is_empty() => format!("thread {}", ids(&tasks.threads)),
        None if header.target.is_some() => header.command.join(" "),
        None => "all tasks".into(),
    };
    match header.confined {
        true => format!("{scope}, only your own user code"),
        false => scope,
    }
}

impl Screen {
    pub fn new(header: &Header, sort: Sort) -> Self {
        Self {
            shown: Shown::All,
            sort,
            subject: subject(header),
            view: View::default(),
            covered: Duration::ZERO,
        }
    }

    pub fn show(&mut self, view: View, covered: Duration) {
        (self.view, self.covered) = (view, covered);
    }

    fn head(&self) -> String {
        if self.covered.is_zero() {
            return format!(
                "ibs top: collecting samples and reading symbols; {}",
                self.subject
            );
        }
        let view = &self.view;
        let matching = view
            .matching
            .map(|share| format!(" ({:.1}% match)", 100.0 * share));
        format!(
            "ibs top: {} samples{} in {:.1} s, {} lost; {}",
            grouped(view.arrived),
            matching.unwrap_or_default(),
            self.covered.as_secs_f64(),
            grouped(view.lost),
            self.subject
        )
    }

    /// The plain lines of a view that has up to so many `rows` in each table.
    pub fn printed(&self, width: Option<usize>, rows: usize) -> Vec<String> {
        let mut lines = vec![fit::clip(&self.head(), width.unwrap_or(usize::MAX))];
        for part in [Shown::Functions, Shown::Data, Shown::Contention] {
            lines.extend(self.part(part, width, rows, false));
        }
        lines
    }

    /// One styled line for each row of a terminal.
    pub fn filling(&self, (width, height): (usize, usize)) -> Vec<String> {
        let body = height.saturating_sub(2);
        let mut parts = match self.shown {
            Shown::All => vec![Shown::Functions, Shown::Data, Shown::Contention],
            one => vec![one],
        };
        parts.truncate((body / (TABLE_FRAME + 1)).max(1));
        // The tables get rows in turn, until each has all of its own.
        let (mut rows, mut room) = (
            vec![0; parts.len()],
            body.saturating_sub(TABLE_FRAME * parts.len()),
        );
        for _ in 0..body {
            for (given, &part) in rows.iter_mut().zip(&parts) {
                if room > 0 && *given < self.rows(part) {
                    (*given, room) = (*given + 1, room - 1);
                }
            }
        }

        let mut lines = vec![styled(1, &fit::clip(&self.head(), width))];
        for (part, rows) in parts.into_iter().zip(rows) {
            lines.extend(self.part(part, Some(width), rows, true));
        }
        lines.resize(height.saturating_sub(1).max(1), String::new());
        lines.extend((height > 1).then(|| styled(7, &KEYS[..KEYS.len().min(width)])));
        lines
    }

    fn rows(&self, part: Shown) -> usize {
        match part {
            Shown::Data => self.view.data.len(),
            Shown::Contention => self.view.contended_lines.len(),
            _ => self.view.functions.len(),
        }
    }

    fn part(&self, part: Shown, width: Option<usize>, rows: usize, is_styled: bool) -> Vec<String> {
        let order = match self.sort {
            Sort::Samples => "samples",
            Sort::Latency => "load latency",
        };
        let (title, order, table) = match part {
            Shown::Data => ("Data", order, self.data(rows)),
            Shown::Contention => ("Contended cache lines", "transfers", self.contention(rows)),
            _ => ("Functions", order, self.functions(rows)),
        };
        let title = match table {
            Some(_) => format!("{title}, by {order}"),
            None => format!("{title}: none"),
        };
        let style = |code, text: String| if is_styled { styled(code, &text) } else { text };
        let title = style(1, fit::clip(&title, width.unwrap_or(usize::MAX)));
        let lines = table.iter().flat_map(|table| fit::lines(table, width));
        let lines = lines.filter_map(|line| match line.kind {
            Kind::Heading => Some(style(2, line.text)),
            Kind::Row => Some(line.text),
            _ => None,
        });
        [String::new(), title].into_iter().chain(lines).collect()
    }

    /// The top `rows` of `all`, whose samples and cycles `weights` gives.
    fn ranked<'a, T>(&self, all: &'a [T], rows: usize, weights: fn(&T) -> [u64; 2]) -> Vec<&'a T> {
        let mut ranked = Vec::from_iter(all);
        if self.sort == Sort::Latency {
            ranked.sort_by_key(|row| Reverse(weights(row)[1]));
        }
        ranked.truncate(rows);
        ranked
    }

    fn functions(&self, rows: usize) -> Option<Table> {
        let (view, all) = (&self.view, &self.view.totals);
        let mut table = Table::new(
            ("functions", "Functions"),
            "",
            &self.ranked(&view.functions, rows, |f| {
                [f.counts.samples, f.counts.cycles]
            }),
            &[
                ("Share", &|f| Cell::share(f.counts.samples, all.samples)),
                ("Latency", &|f| Cell::share(f.counts.cycles, all.cycles)),
                ("L1 miss", &|f| Cell::ratio(f.counts.cache_misses)),
                ("TLB miss", &|f| Cell::ratio(f.counts.tlb_misses)),
                ("Mispredict", &|f| Cell::ratio(f.counts.mispredicted)),
                ("Object", &|f| Cell::path(&f.object)),
                ("Function", &|f| Cell::name(&f.label)),
            ],
        )?;
        table.optional = &["Mispredict", "TLB miss", "L1 miss"];
        Some(table)
    }

    fn data(&self, rows: usize) -> Option<Table> {
        let (view, all) = (&self.view, &self.view.traffic);
        let mut table = Table::new(
            ("data", "Data"),
            "",
            &self.ranked(&view.data, rows, |d| [d.traffic.accesses, d.traffic.cycles]),
            &[
                ("Share", &|d| Cell::share(d.traffic.accesses, all.accesses)),
                ("Latency", &|d| Cell::share(d.traffic.cycles, all.cycles)),
                ("Stores", &|d| {
                    Cell::rate(d.traffic.stores, d.traffic.accesses)
                }),
                ("Walks", &|d| {
                    Cell::rate(d.traffic.tlb_walks, d.traffic.accesses)
                }),
                ("Process", &|d| {
                    d.process.as_ref().map(names::process).unwrap_or_default()
                }),
                ("In", &|d| match d.process {
                    Some(_) => Cell::path(&d.name),
                    None => Cell::name(&d.name),
                }),
                ("Field", &|d| {
                    let label = |f: &ibs_analysis::FieldInfo| {
                        fields::label(&f.type_name, f.field.as_deref())
                    };
                    Cell::name(&d.field.as_ref().map(label).unwrap_or_default())
                }),
            ],
        )?;
        table.optional = &["Walks", "Stores"];
        Some(table)
    }

    fn contention(&self, rows: usize) -> Option<Table> {
        let (lines, all) = (&self.view.contended_lines, &self.view.traffic);
        let mut table = Table::new(
            ("contention", "Contended cache lines"),
            "",
            &lines[..rows.min(lines.len())],
            &[
                ("Transfers", &|l| Cell::count(l.transfers)),
                ("Latency", &|l| Cell::share(l.cycles, all.cycles)),
                ("Threads", &|l| Cell::count(l.threads)),
                ("Cache line", &|l| Cell::address(l.address)),
                ("Process", &|l| names::process(&l.process)),
                ("Kind", &|l| Cell::text(names::sharing(l.sharing))),
                ("In", &names::contents),
            ],
        )?;
        table.optional = &["Cache line", "Process", "Threads"];
        Some(table)
    }
}

/// 1 is bold, 2 faint and 7 reversed.
fn styled(code: u8, text: &str) -> String {
    format!("\x1b[{code}m{text}\x1b[0m")
}
