// SPDX-License-Identifier: MIT OR GPL-2.0

//! `perf.data`, which `ibs-trace` encodes.

use std::io::{self, Write};

use ibs_trace::{Batch, PerfWriter};

use crate::sink::{Context, Output, Sink};

pub struct Perf<'a> {
    pub writer: PerfWriter,
    pub out: Output<'a>,
}

impl Sink for Perf<'_> {
    fn write(&mut self, batch: &Batch, _: &mut Context) -> io::Result<()> {
        self.writer.write(batch, &mut self.out)
    }

    fn finish(mut self: Box<Self>, _: &mut Context) -> io::Result<()> {
        self.writer.finish(&mut self.out)?;
        self.out.flush()
    }
}
