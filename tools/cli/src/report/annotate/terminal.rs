// SPDX-License-Identifier: MIT OR GPL-2.0

//! An annotated function for a terminal.

use std::io::{self, Write};

use ibs_analysis::short_name;
use ibs_trace::printable;
use unicode_width::UnicodeWidthStr;

use crate::report::fit::{bytes_within, clip, wrap};
use crate::report::listing::{Code, Listing, Row, SourceLine, FIGURES};
use crate::report::text::Text;

/// An instruction with this much of its function's samples or latency is in bold type.
const HOT_SHARE: f64 = 0.05;

/// The columns of Share and Mean give way, to leave an instruction so many terminal columns.
const LEAST_CODE_WIDTH: usize = 36;
const OPTIONAL: [usize; 2] = [0, 3];

/// Remarks start no further to the right of an instruction's start, unless it is longer.
const MOST_CODE_WIDTH: usize = 40;

/// Source starts in the column of the addresses if that leaves it this much, and else at the left.
const LEAST_SOURCE_WIDTH: usize = 70;

/// Where things go on a line.
struct Columns {
    /// The index and width of each figure.
    figures: Vec<(usize, usize)>,
    address: usize,
    code: usize,
    whole: usize,
}

impl Columns {
    fn new(listing: &Listing, whole: usize) -> Self {
        let widest = |width: &dyn Fn(&Code) -> usize| listing.code().map(width).max().unwrap_or(0);
        let figures = listing.figures().into_iter().map(|index| {
            let width = widest(&|code| code.figures[index].text.len());
            (index, width.max(FIGURES[index].len()))
        });
        let mut columns = Self {
            figures: figures.collect(),
            address: widest(&|code| format!("{:x}", code.instruction.address.0).len()),
            code: widest(&|code| match remark(code).is_empty() {
                true => 0,
                false => with_target(code).width().min(MOST_CODE_WIDTH),
            }),
            whole,
        };
        for index in OPTIONAL {
            if columns.code_at() + LEAST_CODE_WIDTH > whole {
                columns.figures.retain(|figure| figure.0 != index);
            }
        }
        columns
    }

    fn figures<'a>(&self, text: impl Fn(usize) -> &'a str) -> String {
        let cell = |&(index, width)| format!("{:>width$}  ", text(index));
        self.figures.iter().map(cell).collect()
    }

    fn address_at(&self) -> usize {
        self.figures(|_| "").len()
    }

    fn code_at(&self) -> usize {
        self.address_at() + self.address + ":  ".len()
    }

    /// The line of an instruction, and those of what does not fit beside it.
    fn code(&self, code: &Code) -> Vec<String> {
        let figures = self.figures(|index| &code.figures[index].text);
        let (address, width) = (code.instruction.address.0, self.address);
        let start = format!("{figures}{address:width$x}:  ");
        let (text, remark) = (with_target(code), remark(code));
        let room = self.whole.saturating_sub(start.len());
        for column in [self.code, 0].map(|column| column.max(text.width())) {
            if remark.is_empty() && text.width() <= room {
                return vec![start + &text];
            } else if !remark.is_empty() && column + remark.width() + "  # ".len() <= room {
                let padding = " ".repeat(column - text.width());
                return vec![format!("{start}{text}{padding}  # {remark}")];
            }
        }
        let indent = " ".repeat(start.len() + 2);
        let mut lines = match text.width() <= room {
            true => vec![text],
            false => {
                let target =
                    (!code.target.is_empty()).then(|| clip(&code.target, room.saturating_sub(2)));
                wrap(code.text, room.saturating_sub(2))
                    .into_iter()
                    .chain(target)
                    .collect()
            }
        };
        let remarks = [&code.data, &code.levels, &code.events]
            .into_iter()
            .filter(|text| !text.is_empty());
        let room = room.saturating_sub("  # ".len());
        let remarks = match remark.width() <= room {
            true => Vec::from_iter(Some(remark).filter(|text| !text.is_empty())),
            false => remarks.flat_map(|text| wrap_list(text, room)).collect(),
        };
        lines.extend(remarks.iter().map(|line| format!("# {line}")));
        let starts = [&start].into_iter().chain(std::iter::repeat(&indent));
        starts
            .zip(lines)
            .map(|(start, line)| format!("{start}{line}"))
            .collect()
    }

    fn source(&self, line: &SourceLine) -> String {
        let has_room = self.address_at() + LEAST_SOURCE_WIDTH <= self.whole;
        let indent = 2 * line.depth + if has_room { self.address_at() } else { 0 };
        let room = self.whole.saturating_sub(indent);
        let place = clip(
            &line.place,
            if line.text.is_empty() { room } else { room / 2 },
        );
        let text = cut(&line.text, room.saturating_sub(place.width() + 2));
        format!("{:indent$}{place}  {text}", "")
    }
}

/// As much of the start of `text` as fits. `clip` is for names, and would drop the inside of brackets.
fn cut(text: &str, width: usize) -> String {
    let text = printable(text);
    match text.width() <= width {
        true => text.into(),
        false => format!(
            "{}..",
            &text[..bytes_within(text.chars(), width.saturating_sub(2))]
        ),
    }
}

/// Breaks a list at its commas, if it does not fit on one line.
fn wrap_list(text: &str, width: usize) -> Vec<String> {
    match wrap(text, width) {
        lines if lines.len() == 1 => lines,
        _ => text
            .split_inclusive(", ")
            .flat_map(|item| wrap(item, width))
            .collect(),
    }
}

fn with_target(code: &Code) -> String {
    printable(format!("{} {}", code.text, code.target).trim_end()).into()
}

fn remark(code: &Code) -> String {
    let parts = [&*code.data, &code.levels, &code.events].into_iter();
    printable(&Vec::from_iter(parts.filter(|part| !part.is_empty())).join("; ")).into()
}

pub fn print(text: &mut Text<impl Write>, listing: &Listing) -> io::Result<()> {
    let (function, width) = (&listing.function.function, text.width.unwrap_or(usize::MAX));
    let mut lines = Vec::new();
    lines.extend(
        wrap(&short_name(&function.label), width)
            .iter()
            .map(|line| text.bold(line)),
    );
    lines.push(clip(&format!("in {}", function.object), width));
    lines.extend(wrap(&listing.weight, width));
    if let Some(address) = listing.hottest {
        let most = if function.counts.cycles > 0 {
            "latency"
        } else {
            "samples"
        };
        lines.extend(wrap(
            &format!("The instruction with the most {most} is at {address:x}"),
            width,
        ));
    }
    for note in &listing.notes {
        lines.extend(wrap(&format!("Note: {note}"), width));
    }
    lines.extend(
        wrap(listing.caption, width)
            .iter()
            .map(|line| text.faint(line)),
    );
    let columns = Columns::new(listing, width);
    lines.push(String::new());
    lines.push(text.faint(columns.figures(|index| FIGURES[index]).trim_end()));
    for line in lines {
        writeln!(text.out, "{line}")?;
    }

    for row in &listing.rows {
        let (lines, style): (_, fn(&_, &str) -> String) = match row {
            Row::Gap => (
                vec![format!("{:1$}...", "", columns.address_at())],
                Text::faint,
            ),
            Row::Source(line) => (vec![columns.source(line)], Text::faint),
            Row::Code(code) if code.heat >= HOT_SHARE => (columns.code(code), Text::bold),
            Row::Code(code) => (columns.code(code), Text::plain),
        };
        for line in lines {
            let line = style(text, line.trim_end());
            writeln!(text.out, "{line}")?;
        }
    }
    text.out.flush()
}
