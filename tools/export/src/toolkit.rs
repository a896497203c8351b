// SPDX-License-Identifier: MIT OR GPL-2.0

//! CSV with the columns of the AMD IBS Toolkit's `ibs_decoder`.
//!
//! That program prints most fields whether they are valid or not, so this reads the registers
//! and not the decoded sample. `docs/export.md` lists where the values differ from its own.

mod cells;
mod fetch;
mod layout;
mod op;

use std::io::{self, Write};

use ibs_trace::{Batch, Engine, Header, Record};

use crate::line::{Line, LINE_ROOM};
use crate::sink::{Context, Output, Sink};
use cells::{Cells, Titles};
use layout::Layout;

pub struct ToolkitCsv<'a> {
    out: Output<'a>,
    layout: Layout,
}

#[inline(always)]
fn write_line(layout: &Layout, record: &Record, cells: &mut impl Cells) {
    match record {
        Record::Op(record) => op::line(layout, record, cells),
        Record::Fetch(record) => fetch::line(layout, record, cells),
        // The caller passes on only the engine that the titles are for.
        _ => {}
    }
}

impl<'a> ToolkitCsv<'a> {
    /// Writes the titles for `engine`, which is op or fetch.
    pub fn new(mut out: Output<'a>, header: &Header, engine: Engine) -> io::Result<Self> {
        let layout = Layout::new(header);
        let mut titles = Titles(String::new());
        write_line(&layout, &Record::from_bytes(engine, &[]), &mut titles);
        writeln!(out, "{}", titles.0)?;
        Ok(Self { out, layout })
    }
}

impl Sink for ToolkitCsv<'_> {
    fn write(&mut self, batch: &Batch, _: &mut Context) -> io::Result<()> {
        let mut room = [0; LINE_ROOM];
        for record in batch.records() {
            let mut line = Line::new(&mut room);
            write_line(&self.layout, &record, &mut line);
            line.push(b"\n");
            self.out.write_all(line.written())?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &mut Context) -> io::Result<()> {
        self.out.flush()
    }
}
