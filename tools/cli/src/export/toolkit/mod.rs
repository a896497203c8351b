// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--format toolkit-csv`: the columns of the AMD IBS Toolkit's `ibs_decoder`.
//!
//! That program prints most fields whether they are valid or not, so this reads the registers
//! and not the decoded sample. `docs/export.md` lists where the values differ from its own.

mod fetch;
mod op;

use std::io::Write;

use anyhow::Result;
use ibs_core::cpu::Cpu;
use ibs_trace::{Batch, Engine, Header, Record};

use super::names::Names;
use super::text::{Line, LINE_ROOM};
use super::{Output, Sink};

pub struct ToolkitCsv {
    out: Output,
    layout: Layout,
}

/// What decides which columns there are, and how to read them.
struct Layout {
    cpu: Cpu,
    op: op::Columns,
    /// The driver has withheld physical addresses.
    confined: bool,
}

impl Layout {
    #[inline(always)]
    fn line(&self, record: &Record, cells: &mut impl Cells) {
        match record {
            Record::Op(record) => op::line(self, record, cells),
            Record::Fetch(record) => fetch::line(self, record, cells),
            // The caller passes on only the engine that the titles are for.
            _ => {}
        }
    }

    #[inline]
    fn physical_address(&self, valid: bool, register: u64) -> Option<u64> {
        (valid && !self.confined).then_some(register & ((1 << 52) - 1))
    }
}

/// Takes a line's cells. One function thus gives both titles and values, and they cannot part.
trait Cells {
    fn cell(&mut self, title: &str, value: impl Value);

    /// A column that only some CPUs have.
    #[inline(always)]
    fn cell_if(&mut self, exists: bool, title: &str, value: impl Value) {
        if exists {
            self.cell(title, value);
        }
    }

    #[inline(always)]
    fn origin(&mut self, tsc: u64, [cpu, tid, pid, kern_mode]: [i32; 4]) {
        self.cell("TSC", tsc);
        self.cell("CPU_Number", cpu);
        self.cell("TID", tid);
        self.cell("PID", pid);
        self.cell("Kern_mode", kern_mode);
    }
}

struct Titles(String);

impl Cells for Titles {
    fn cell(&mut self, title: &str, _: impl Value) {
        self.0.extend([title, ","]);
    }
}

impl Cells for Line<'_> {
    #[inline(always)]
    fn cell(&mut self, _: &str, value: impl Value) {
        value.put(self);
    }
}

trait Value {
    /// Appends the value and its comma.
    fn put(self, out: &mut Line);
}

impl Value for bool {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        out.push(&[b'0' + u8::from(self), b',']);
    }
}

macro_rules! decimal_values {
    ($($type:ty: $how:ident),*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn put(self, out: &mut Line) {
                out.$how(self.into());
                out.push(b",");
            }
        }
    )*};
}

decimal_values!(u8: decimal, u16: decimal, u32: decimal, u64: decimal, i32: signed);

impl Value for &str {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        out.push(self.as_bytes());
        out.push(b",");
    }
}

impl<T: Value> Value for Option<T> {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        match self {
            Some(value) => value.put(out),
            None => out.push(b"-,"),
        }
    }
}

struct Address(u64);

impl Value for Address {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        out.hex(self.0);
        out.push(b",");
    }
}

/// The meaning of a code, or the code itself if it has none.
enum Meaning {
    Known(&'static str),
    Reserved(u8),
}

impl Value for Meaning {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        match self {
            Self::Known(word) => word.put(out),
            Self::Reserved(code) => {
                out.push(b"Reserved-");
                code.put(out);
            }
        }
    }
}

impl ToolkitCsv {
    /// Writes the titles for `engine`, which is op or fetch.
    pub fn new(mut out: Output, header: &Header, engine: Engine) -> Result<Self> {
        let cpu = header.processor.cpu();
        let layout = Layout {
            cpu,
            op: op::Columns::new(&cpu),
            confined: header.confined,
        };
        let mut titles = Titles(String::new());
        layout.line(&Record::from_bytes(engine, &[]), &mut titles);
        writeln!(out, "{}", titles.0)?;
        Ok(Self { out, layout })
    }
}

impl Sink for ToolkitCsv {
    fn write(&mut self, batch: &Batch, _: &Names) -> Result<()> {
        let mut room = [0; LINE_ROOM];
        for record in batch.records() {
            let mut line = Line::new(&mut room);
            self.layout.line(&record, &mut line);
            line.push(b"\n");
            self.out.write_all(line.written())?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &Names) -> Result<()> {
        Ok(self.out.flush()?)
    }
}
