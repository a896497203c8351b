// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--format csv`: one row a sample, with an empty cell for what is not valid.

use std::io::Write;

use anyhow::Result;
use ibs_trace::{Batch, Header};

use super::columns::{Kind, Table};
use super::names::Names;
use super::{text, Output, Sink};
use crate::terminal;

pub struct Csv {
    out: Output,
    table: Table,
    line: Vec<u8>,
}

impl Csv {
    pub fn new(mut out: Output, header: &Header) -> Result<Self> {
        let table = Table::new(header);
        let titles: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        writeln!(out, "{}", titles.join(","))?;
        Ok(Self {
            out,
            table,
            line: Vec::new(),
        })
    }
}

impl Sink for Csv {
    fn write(&mut self, batch: &Batch, names: &Names) -> Result<()> {
        for row in self.table.rows(batch, names) {
            let line = &mut self.line;
            line.clear();
            for column in &self.table.columns {
                match (column.kind, (column.get)(&row)) {
                    (_, None) => {}
                    (Kind::Flag, Some(flag)) => line.push(b'0' + flag as u8),
                    (Kind::Small | Kind::Large, Some(number)) => text::decimal(line, number),
                    (Kind::Word, Some(word)) => text::hex(line, word),
                    (Kind::Duration | Kind::Time, Some(time)) => text::decimal(line, time as i64),
                    (Kind::Label(words), Some(index)) => {
                        line.extend(words[index as usize].as_bytes())
                    }
                    (Kind::Name, Some(index)) => foreign_text(line, names.text(index as usize)),
                }
                line.push(b',');
            }
            line.pop();
            line.push(b'\n');
            self.out.write_all(line)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &Names) -> Result<()> {
        Ok(self.out.flush()?)
    }
}

/// Appends a name so that it stays one cell of text, in a terminal and in a spreadsheet.
fn foreign_text(line: &mut Vec<u8>, name: &str) {
    let name = terminal::safe(name);
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    // Some spreadsheets split at a semicolon.
    if is_formula || name.contains([',', '"', ';']) {
        let guard = if is_formula { "'" } else { "" };
        line.extend(format!("\"{guard}{}\"", name.replace('"', "\"\"")).as_bytes());
    } else {
        line.extend(name.as_bytes());
    }
}
