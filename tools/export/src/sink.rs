// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the writer of each format provides.

use std::io::{self, BufWriter, Write};

use ibs_trace::Batch;

use crate::names::Names;

/// The caller's writer is behind a buffer, so its dynamic dispatch is paid once for many rows.
pub type Output<'a> = BufWriter<&'a mut (dyn Write + Send)>;

pub trait Sink {
    /// Appends a row for each sample.
    fn write(&mut self, batch: &Batch, names: &Names) -> io::Result<()>;

    /// Ends the file and flushes it.
    fn finish(self: Box<Self>, names: &Names) -> io::Result<()>;
}
