// SPDX-License-Identifier: MIT OR GPL-2.0

//! CSV: one row a sample, with an empty cell for what is not valid.

use std::io::{self, Write};

use ibs_trace::{printable, Batch, Header};

use crate::columns::{Kind, Table};
use crate::line::{Line, LINE_ROOM};
use crate::names::Names;
use crate::sink::{Output, Sink};

pub struct Csv<'a> {
    out: Output<'a>,
    table: Table,
}

impl<'a> Csv<'a> {
    pub fn new(mut out: Output<'a>, header: &Header) -> io::Result<Self> {
        let table = Table::new(header);
        let titles: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        writeln!(out, "{}", titles.join(","))?;
        Ok(Self { out, table })
    }
}

impl Sink for Csv<'_> {
    fn write(&mut self, batch: &Batch, names: &Names) -> io::Result<()> {
        let mut room = [0; LINE_ROOM];
        for row in self.table.rows(batch, names) {
            let mut line = Line::new(&mut room);
            for (index, column) in self.table.columns.iter().enumerate() {
                if index > 0 {
                    line.push(b",");
                }
                let Some(value) = (column.get)(&row) else {
                    continue;
                };
                match column.kind {
                    Kind::Flag => line.push(&[b'0' + value as u8]),
                    Kind::Small | Kind::Large => line.decimal(value),
                    Kind::Word => line.hex(value),
                    Kind::Duration | Kind::Time => line.signed(value as i64),
                    Kind::Label(words) => line.push(words[value as usize].as_bytes()),
                    // A name can have any length, so it bypasses the line's fixed buffer.
                    Kind::Name => {
                        self.out.write_all(line.written())?;
                        write_name(&mut self.out, names.text(value as usize))?;
                        line = Line::new(&mut room);
                    }
                }
            }
            line.push(b"\n");
            self.out.write_all(line.written())?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &Names) -> io::Result<()> {
        self.out.flush()
    }
}

/// Writes a name so that it stays one cell of text, in a terminal and in a spreadsheet.
fn write_name(out: &mut Output, name: &str) -> io::Result<()> {
    let name = printable(name);
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    // Some spreadsheets split at a semicolon.
    if is_formula || name.contains([',', '"', ';']) {
        let guard = if is_formula { "'" } else { "" };
        write!(out, "\"{guard}{}\"", name.replace('"', "\"\""))
    } else {
        out.write_all(name.as_bytes())
    }
}
