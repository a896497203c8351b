// SPDX-License-Identifier: MIT OR GPL-2.0

//! A table, before it is laid out for the terminal or for a web page.

use ibs_analysis::{Address, Ratio};

use crate::number::grouped;

/// What stands for a figure that the hardware did not give.
const ABSENT: &str = "-";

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
            ..cell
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
}

pub struct Table {
    /// Its anchor in the page.
    pub id: &'static str,
    pub title: &'static str,
    /// One line on how to read it.
    pub caption: String,
    pub columns: Vec<Column>,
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
        let columns: Vec<_> = columns.filter(is_used).collect();
        (!columns.is_empty()).then(|| Self {
            id,
            title,
            caption: caption.into(),
            columns,
        })
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<&Cell>> {
        let row = |index| self.columns.iter().map(|c| &c.cells[index]).collect();
        (0..self.columns[0].cells.len()).map(row)
    }
}

/// A percentage that is `0.0%` only for none, and `100.0%` only for all.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        percent if part > 0 && percent < 0.05 => "<0.1%".into(),
        percent if part < whole && percent >= 99.95 => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    let amount = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {unit}", amount.trim_end_matches(".0"))
}

pub fn duration(seconds: f64) -> String {
    match seconds < 1.0 {
        true => format!("{:.2} ms", seconds * 1e3),
        false => format!("{seconds:.2} s"),
    }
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
    fn sizes_have_binary_units() {
        let sizes = [0, 100, 1536, 16 << 20, u64::MAX].map(size);
        assert_eq!(sizes, ["0 B", "100 B", "1.5 KiB", "16 MiB", "16 EiB"]);
    }
}
