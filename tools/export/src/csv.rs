// SPDX-License-Identifier: MIT OR GPL-2.0

//! CSV: one row a sample, with an empty cell for what is not valid.

use std::io::{self, Write};

use foldhash::HashMap;
use ibs_trace::{printable, Batch, Header};

use crate::columns::{self, Kind, Table};
use crate::line::{Line, LINE_ROOM};
use crate::sink::{Context, Output, Sink};

pub struct Csv<'a> {
    out: Output<'a>,
    table: Table,
    /// Each name, as it is written.
    names: HashMap<u64, String>,
}

impl<'a> Csv<'a> {
    pub fn new(mut out: Output<'a>, header: &Header) -> io::Result<Self> {
        let table = Table::new(header);
        let titles: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        writeln!(out, "{}", titles.join(","))?;
        let names = HashMap::default();
        Ok(Self { out, table, names })
    }
}

impl Sink for Csv<'_> {
    fn write(&mut self, batch: &Batch, context: &mut Context) -> io::Result<()> {
        let mut room = [0; LINE_ROOM];
        for sample in batch.samples().zip(batch.records()) {
            let row = self.table.row(sample, context);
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
                        let new = || cell(columns::name(value, context));
                        let name = self.names.entry(value).or_insert_with(new);
                        self.out.write_all(name.as_bytes())?;
                        line = Line::new(&mut room);
                    }
                }
            }
            line.push(b"\n");
            self.out.write_all(line.written())?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &mut Context) -> io::Result<()> {
        self.out.flush()
    }
}

/// Spells a name so that it stays one cell of text, in a terminal and in a spreadsheet.
fn cell(name: &str) -> String {
    let name = printable(name);
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    // Some spreadsheets split at a semicolon.
    if is_formula || name.contains([',', '"', ';']) {
        let guard = if is_formula { "'" } else { "" };
        format!("\"{guard}{}\"", name.replace('"', "\"\""))
    } else {
        name.into()
    }
}
