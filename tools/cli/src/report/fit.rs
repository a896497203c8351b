// SPDX-License-Identifier: MIT OR GPL-2.0

//! Fits tables, names and sentences to the width of a terminal.

use std::{env, io};

use ibs_analysis::{without_arguments, without_namespaces};
use ibs_trace::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::table::{Column, Table, WEAK};

/// A narrower terminal is treated as one of this width.
const NARROWEST: usize = 40;

/// The spaces before each column.
const GAP: usize = 2;

/// Widths for a column of names inside a table, and for one that ends it.
struct NameWidths {
    inner: usize,
    last: usize,
}

/// The most, where nothing else limits a line.
const UNFITTED: NameWidths = NameWidths {
    inner: 32,
    last: 100,
};
/// Any columns are left out before names are cut below this.
const LEAST: NameWidths = NameWidths {
    inner: 10,
    last: 14,
};

/// A longer chain of inlined functions loses its middle.
const LINES_BELOW: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Heading,
    Row,
    /// A further line of the last cell of a row.
    Below,
    /// What a mark means, or which columns are missing.
    Note,
}

pub struct Line {
    pub kind: Kind,
    /// It is printable.
    pub text: String,
}

/// `COLUMNS`, or the width of the terminal on standard output. A pipe or a file has none.
pub fn terminal_width() -> Option<usize> {
    let asked = env::var("COLUMNS").ok();
    let asked = asked.and_then(|text| text.trim().parse::<u16>().ok());
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok();
    let mut widths = asked.into_iter().chain(size.map(|size| size.ws_col));
    let width = widths.find(|&width| width > 0)?;
    Some(NARROWEST.max(width.into()))
}

/// A column, and the width that it has been given.
struct Fitted<'a> {
    /// Its place in the table.
    index: usize,
    column: &'a Column,
    is_numeric: bool,
    is_picture: bool,
    is_last: bool,
    width: usize,
}

impl Fitted<'_> {
    /// Its width under `limits`. Figures, pictures and headings are never cut.
    fn within(&self, limits: &NameWidths) -> usize {
        let limit = if self.is_last {
            limits.last
        } else {
            limits.inner
        };
        match self.is_numeric || self.is_picture {
            true => self.width,
            false => self.width.min(limit.max(self.column.heading.width())),
        }
    }

    fn pad(&self, text: &str) -> String {
        let text = clip(text, self.width);
        // `format!` would pad by characters, and some take two columns or none.
        let padding = " ".repeat(self.width.saturating_sub(text.width()));
        match self.is_numeric {
            true => padding + &text,
            false => text + &padding,
        }
    }
}

/// Chooses the columns and their widths. Also gives the headings of those that were left out.
fn fit<'a>(table: &'a Table, width: Option<usize>) -> (Vec<Fitted<'a>>, Vec<&'static str>) {
    let natural = |(index, column): (usize, &'a Column)| {
        let Column { heading, cells } = column;
        let widths = cells.iter().map(|cell| printable(cell.shown()).width());
        Fitted {
            index,
            column,
            is_numeric: column.is_numeric(),
            is_picture: cells.iter().any(|cell| cell.is_picture),
            is_last: index + 1 == table.columns.len(),
            width: widths.fold(heading.width(), usize::max),
        }
    };
    let mut columns: Vec<_> = table.columns.iter().enumerate().map(natural).collect();
    let mut missing = Vec::new();
    let Some(width) = width else {
        (columns.iter_mut()).for_each(|each| each.width = each.within(&UNFITTED));
        return (columns, missing);
    };

    // Optional columns are left out before names are cut below this.
    let readable = NameWidths {
        inner: 18,
        last: 30.max(width * 3 / 8),
    };
    let needed = |columns: &[Fitted], limits: &NameWidths| -> usize {
        columns.iter().map(|each| GAP + each.within(limits)).sum()
    };
    let (mut optional, mut dropped) = (table.optional.iter(), Vec::new());
    while needed(&columns, &readable) > width {
        let inner = &columns[..columns.len() - 1];
        let position = |heading| inner.iter().position(|c| c.column.heading == heading);
        let index = match optional.find_map(|&heading| position(heading)) {
            Some(index) => index,
            None if columns.len() > 2 && needed(&columns, &LEAST) > width => columns.len() - 2,
            None => break,
        };
        dropped.push(columns.remove(index));
    }
    // A wide column may have made room for narrow ones that went before it.
    for each in dropped.into_iter().rev() {
        match needed(&columns, &readable) + GAP + each.within(&readable) <= width {
            true => columns.insert(columns.partition_point(|c| c.index < each.index), each),
            false => missing.push(each.column.heading),
        }
    }

    // The widest names give way first. The last column says what the row is, and gets more.
    let limits = |last: usize| NameWidths {
        inner: LEAST.inner.max(last * 3 / 4),
        last,
    };
    let mut choices = (LEAST.last..=2 * width).rev().map(limits);
    let limits = choices.find(|limits| needed(&columns, limits) <= width);
    let limits = limits.unwrap_or(LEAST);
    let spare = width.saturating_sub(needed(&columns, &limits));
    for each in &mut columns {
        let given = each.within(&limits) + usize::from(each.is_last) * spare;
        each.width = each.width.min(given);
    }
    (columns, missing)
}

/// Lays out `table`, without its title. Without a `width` it keeps every column.
pub fn lines(table: &Table, width: Option<usize>) -> Vec<Line> {
    let (columns, missing) = fit(table, width);
    let mut lines = Vec::new();
    let mut push = |kind, text: &str| {
        let text = clip(text.trim_end(), width.unwrap_or(usize::MAX));
        lines.push(Line { kind, text });
    };
    let row = |mark: char, text: &dyn Fn(&Column) -> &str| {
        let cells = columns.iter().map(|each| each.pad(text(each.column)));
        format!("{mark} {}", Vec::from_iter(cells).join(&" ".repeat(GAP)))
    };

    push(Kind::Heading, &row(' ', &|column| column.heading));
    let Some((last, inner)) = columns.split_last() else {
        return lines;
    };
    let indent = inner.iter().map(|each| GAP + each.width).sum::<usize>() + 2 * GAP;
    for (index, &is_weak) in table.weak.iter().enumerate() {
        let mark = if is_weak { '~' } else { ' ' };
        push(Kind::Row, &row(mark, &|column| column.cells[index].shown()));
        let room = width.map_or(UNFITTED.last, |width| width.saturating_sub(2 * GAP));
        let below = abridge(&last.column.cells[index].below);
        let below = Vec::from_iter(below.iter().map(|line| clip(line, room)));
        // These lines have nothing to their left, so they move there rather than be cut.
        let widest = below.iter().map(|line| line.width()).max().unwrap_or(0);
        let indent = width.map_or(indent, |width| indent.min(width.saturating_sub(widest)));
        for line in below {
            push(Kind::Below, &format!("{:indent$}{line}", ""));
        }
    }

    let weak = table.weak.contains(&true).then(|| WEAK.to_owned());
    let missing = (!missing.is_empty()).then(|| format!("  No room for: {}", missing.join(", ")));
    for note in weak.into_iter().chain(missing) {
        for line in hanging(&note, "    ", width.unwrap_or(usize::MAX)) {
            push(Kind::Note, &line);
        }
    }
    lines
}

/// Makes a sentence printable, and breaks it at spaces into lines of at most `width` columns.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    hanging(text, "", width)
}

fn hanging(text: &str, indent: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .subsequent_indent(indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = printable(text);
    let lines = textwrap::wrap(&text, options).into_iter();
    lines.map(String::from).collect()
}

/// Makes a name printable and at most `limit` columns wide. It drops arguments, then namespaces,
/// and then the middle, since names tend to differ at both ends, and most at the last.
pub fn clip(text: &str, limit: usize) -> String {
    let mut text = printable(text).into_owned();
    for shorten in [without_arguments, without_namespaces] {
        if text.width() > limit {
            text = shorten(&text);
        }
    }
    if text.width() <= limit {
        return text;
    }
    let kept = limit.saturating_sub(2);
    let head = bytes_within(text.chars(), kept * 2 / 5);
    let tail = bytes_within(text.chars().rev(), kept - kept * 2 / 5);
    // The two ends can meet if characters join into something wider than their sum.
    let tail = &text[head.max(text.len() - tail)..];
    format!("{}{}{tail}", &text[..head], &".."[..limit - kept])
}

/// The length in bytes of as many of `characters` as fit in so many terminal columns.
pub fn bytes_within(characters: impl Iterator<Item = char>, columns: usize) -> usize {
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
            let more = format!("({} more)", middle.len());
            vec![first.clone(), more, last.clone()]
        }
        _ => lines.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::table::Cell;

    fn laid_out(names: &[&str], width: Option<usize>) -> Vec<String> {
        let table = Table::new(
            ("", ""),
            "",
            names,
            &[
                ("Samples", &|name| Cell::samples(name.len() as u64)),
                ("Object", &|name| Cell::text(*name)),
                ("Mispredict", &|_| Cell::count(1)),
                ("Function", &|name| Cell {
                    below: vec![format!("in {name}")],
                    ..Cell::text(*name)
                }),
            ],
        );
        let mut table = table.unwrap();
        table.optional = &["Absent", "Mispredict"];
        let lines = lines(&table, width).into_iter();
        lines.map(|line| line.text).collect()
    }

    #[test]
    fn a_long_name_loses_its_arguments_and_then_its_middle() {
        assert_eq!(clip("größe", 5), "größe");
        assert_eq!(clip("größenwahn.c:12", 10), "grö...c:12");
        assert_eq!(clip("map<int, long>::at(int)", 16), "map<..>::at(..)");
        assert_eq!(clip("一二三四五六", 8), "一..五六");
        assert_eq!([0, 1].map(|limit| clip("abc", limit)), ["", "."]);
    }

    #[test]
    fn wide_and_combining_characters_keep_a_column_aligned() {
        let lines = laid_out(&["計算する", "e\u{301}"], None);
        assert_eq!(lines[1], "       12  計算する           1  計算する");
        assert_eq!(lines[3], "~       3  e\u{301}                  1  e\u{301}");
        assert_eq!(lines[5], WEAK);
    }

    #[test]
    fn no_line_is_wider_than_the_terminal() {
        let names = ["計".repeat(70), "a\x1b".repeat(90)];
        for width in 0..250 {
            for line in laid_out(&[&names[0], &names[1], "f"], Some(width)) {
                assert!(line.width() <= width, "{width}: {line}");
            }
        }
    }

    #[test]
    fn an_optional_column_makes_room_for_names_and_is_named() {
        let name = "n".repeat(30);
        let [wide, narrow] = [85, 72].map(|width| laid_out(&[&name], Some(width)));
        assert!(wide[0].contains("Mispredict") && wide[1].matches(&name).count() == 2);
        assert!(!narrow[0].contains("Mispredict") && narrow[1].ends_with(&name));
        assert_eq!(narrow[3], "  No room for: Mispredict");
    }

    #[test]
    fn a_long_chain_keeps_both_ends() {
        let chain = ["a", "b", "c", "d"].map(String::from);
        assert_eq!(abridge(&chain[..3]), ["a", "b", "c"]);
        assert_eq!(abridge(&chain), ["a", "(2 more)", "d"]);
    }
}
