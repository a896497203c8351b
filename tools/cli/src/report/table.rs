// SPDX-License-Identifier: MIT OR GPL-2.0

//! A table, before it is laid out for the terminal or for a web page.

use std::collections::HashMap;

use ibs_analysis::{short_name, Address, Function, Ratio};

use crate::number::grouped;
pub use crate::number::{duration, percent};

/// What stands for a figure that the hardware did not give.
const ABSENT: &str = "-";

/// A row with fewer samples than this may be there by chance.
pub const FEW_SAMPLES: u64 = 10;

/// The legend for such a row.
pub const WEAK: &str = "~ rests on fewer than 10 samples";

/// A function that was not inlined: its object, its first address or 0, and its label.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FunctionId(pub String, pub u64, pub String);

impl FunctionId {
    pub fn of(function: &Function) -> Self {
        let entry = function.address.map_or(0, |address| address.0);
        Self(function.object.clone(), entry, function.label.clone())
    }
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// What a column of figures is sorted by.
    pub value: Option<f64>,
    /// The part of the whole, from 0 to 1, for a bar.
    pub share: Option<f64>,
    /// The long form, such as a whole path.
    pub detail: Option<String>,
    /// Further lines.
    pub below: Vec<String>,
    /// The count that a share is made of.
    pub part: Option<u64>,
    /// The figure rests on fewer than [`FEW_SAMPLES`], and so does its row.
    pub is_weak: bool,
    /// `text` is the short form of the name in `detail`.
    pub is_shortened: bool,
    /// `text` is drawn with characters, and cutting it would spoil it.
    pub is_picture: bool,
    /// The function that a click on it opens in the web page.
    pub function: Option<FunctionId>,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn figure(text: String, value: f64) -> Self {
        Self {
            value: Some(value),
            ..Self::text(text)
        }
    }

    pub fn count(count: u64) -> Self {
        Self::figure(grouped(count), count as f64)
    }

    /// The count of samples that a row rests on.
    pub fn samples(count: u64) -> Self {
        Self {
            is_weak: count < FEW_SAMPLES,
            ..Self::count(count)
        }
    }

    /// A large figure that is known to three digits at best.
    pub fn total(value: f64) -> Self {
        Self::figure(total(value), value)
    }

    /// The name of a function or type in its short form, with the whole as its detail.
    pub fn name(whole: &str) -> Self {
        let short = short_name(whole);
        let is_shortened = short != whole;
        Self {
            detail: is_shortened.then(|| whole.into()),
            is_shortened,
            ..Self::text(short)
        }
    }

    /// A count in a column that is worth showing only if some row has one.
    pub fn nonzero(count: u64) -> Self {
        Self::maybe(Some(count).filter(|&count| count > 0))
    }

    pub fn maybe(count: Option<u64>) -> Self {
        count.map_or_else(Self::default, Self::count)
    }

    pub fn rate(part: u64, whole: u64) -> Self {
        if whole == 0 {
            return Self::default();
        }
        let detail = Some(format!("{} of {}", grouped(part), grouped(whole)));
        Self {
            detail,
            ..Self::figure(percent(part, whole), part as f64 / whole as f64)
        }
    }

    pub fn ratio(ratio: Ratio) -> Self {
        Self::rate(ratio.count, ratio.of)
    }

    pub fn share(part: u64, whole: u64) -> Self {
        let cell = Self::rate(part, whole);
        Self {
            share: cell.value,
            part: cell.value.map(|_| part),
            ..cell
        }
    }

    /// A share of the latency. One that matters is weak if few loads or fetches make it up, however
    /// many other samples the row has.
    pub fn latency(cycles: u64, timed: u64, all: u64) -> Self {
        Self {
            is_weak: cycles > all / 20 && timed < FEW_SAMPLES,
            ..Self::share(cycles, all)
        }
    }

    pub fn mean(sum: u64, count: u64) -> Self {
        Self::maybe((sum + count / 2).checked_div(count))
    }

    pub fn size(bytes: u64) -> Self {
        Self::figure(size(bytes), bytes as f64)
    }

    pub fn address(address: Address) -> Self {
        Self::figure(address.to_string(), address.0 as f64)
    }

    /// The last part of a path, with the whole as its detail.
    pub fn path(path: &str) -> Self {
        Self {
            detail: Some(path.into()),
            ..Self::text(file_name(path))
        }
    }

    pub fn shown(&self) -> &str {
        if self.text.is_empty() {
            ABSENT
        } else {
            &self.text
        }
    }
}

pub struct Column {
    pub heading: &'static str,
    pub cells: Vec<Cell>,
}

impl Column {
    pub fn is_numeric(&self) -> bool {
        self.cells.iter().any(|cell| cell.value.is_some())
    }

    /// Gives their whole names back to the cells that shortening has made look alike.
    fn tell_names_apart(&mut self) {
        let mut wholes = HashMap::new();
        for cell in self.cells.iter().filter(|cell| cell.is_shortened) {
            let (first, differ) = wholes
                .entry(cell.text.clone())
                .or_insert((cell.detail.clone(), false));
            *differ |= *first != cell.detail;
        }
        for cell in self.cells.iter_mut().filter(|cell| cell.is_shortened) {
            if wholes[&cell.text].1 {
                cell.text = cell.detail.clone().unwrap_or_default();
            }
        }
    }
}

pub struct Table {
    /// Its anchor in the page.
    pub id: &'static str,
    pub title: &'static str,
    /// One line on how to read it.
    pub caption: String,
    pub columns: Vec<Column>,
    /// Whether each row rests on fewer than [`FEW_SAMPLES`].
    pub weak: Vec<bool>,
    /// The headings of the columns that a narrow terminal does without, in that order.
    pub optional: &'static [&'static str],
}

/// A column's heading, and its cell for a row.
pub type Field<'a, T> = (&'static str, &'a dyn Fn(&T) -> Cell);

impl Table {
    /// Leaves out the columns that are empty, and gives no table without rows.
    pub fn new<T>(
        (id, title): (&'static str, &'static str),
        caption: impl Into<String>,
        rows: &[T],
        fields: &[Field<T>],
    ) -> Option<Self> {
        let columns = fields.iter().map(|&(heading, cell)| Column {
            heading,
            cells: rows.iter().map(cell).collect(),
        });
        let is_used = |column: &Column| column.cells.iter().any(|cell| !cell.text.is_empty());
        let mut columns: Vec<_> = columns.filter(is_used).collect();
        columns.iter_mut().for_each(Column::tell_names_apart);
        let is_weak = |row: usize| columns.iter().any(|column| column.cells[row].is_weak);
        let weak = (0..rows.len()).map(is_weak).collect();
        (!columns.is_empty()).then(|| Self {
            id,
            title,
            caption: caption.into(),
            columns,
            weak,
            optional: &[],
        })
    }

    /// Follows the column of shares `after`, if there is one, with their counts times `weight`.
    pub fn add_totals(&mut self, after: &str, heading: &'static str, weight: f64) {
        if let Some(index) = self.columns.iter().position(|c| c.heading == after) {
            let total = |cell: &Cell| Some(Cell::total(cell.part? as f64 * weight));
            let cells = self.columns[index].cells.iter();
            let cells = cells.map(|cell| total(cell).unwrap_or_default()).collect();
            self.columns.insert(index + 1, Column { heading, cells });
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<&Cell>> {
        let row = |index| self.columns.iter().map(|c| &c.cells[index]).collect();
        (0..self.columns[0].cells.len()).map(row)
    }
}

/// Three digits and a decimal prefix, as in `987`, `12.3k` or `1.23G`.
pub fn total(mut value: f64) -> String {
    for prefix in ["", "k", "M", "G", "T", "P", "E"] {
        match value.abs() {
            999.5.. => value /= 1000.0,
            size if size >= 99.95 || prefix.is_empty() => return format!("{value:.0}{prefix}"),
            9.995.. => return format!("{value:.1}{prefix}"),
            _ => return format!("{value:.2}{prefix}"),
        }
    }
    format!("{value:.0}Z")
}

pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    let amount = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {unit}", amount.trim_end_matches(".0"))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_turns_some_into_none_or_all() {
        let percents = [0, 1, 5000, 9999, 10000].map(|part| percent(part, 10000));
        assert_eq!(percents, ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]);
    }

    #[test]
    fn a_total_has_three_digits() {
        let totals = [0.0, 7.4, 999.5, 9_996.0, 123_456.0, -1.234e9].map(total);
        assert_eq!(totals, ["0", "7", "1.00k", "10.0k", "123k", "-1.23G"]);
    }

    #[test]
    fn names_that_differ_do_not_look_alike() {
        let name = |function, ty| format!("{function}<some::rather::long::path::{ty}>");
        let names = [
            name("f", "A"),
            name("f", "B"),
            name("g", "A"),
            name("g", "A"),
        ];
        let table = Table::new(("", ""), "", &names, &[("", &|name| Cell::name(name))]);
        let cells = &table.as_ref().unwrap().columns[0].cells;
        let shown = Vec::from_iter(cells.iter().map(Cell::shown));
        assert_eq!(shown, [&names[0], &names[1], "g<..>", "g<..>"]);
    }

    #[test]
    fn sizes_have_binary_units() {
        let sizes = [0, 100, 1536, 16 << 20, u64::MAX].map(size);
        assert_eq!(sizes, ["0 B", "100 B", "1.5 KiB", "16 MiB", "16 EiB"]);
    }
}
