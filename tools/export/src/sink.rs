// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the writer of each format provides, and what it is given.

use std::io::{self, BufWriter, Write};

use ibs_analysis::{Namer, TextId};
use ibs_trace::Batch;

use crate::names::Names;

/// The caller's writer is behind a buffer, so its dynamic dispatch is paid once for many rows.
pub type Output<'a> = BufWriter<&'a mut (dyn Write + Send)>;

pub trait Sink {
    /// Takes in each sample.
    fn write(&mut self, batch: &Batch, context: &mut Context) -> io::Result<()>;

    /// Ends the file and flushes it.
    fn finish(self: Box<Self>, context: &mut Context) -> io::Result<()>;
}

/// Where the names of samples come from.
pub struct Context<'a, 'b> {
    pub threads: &'a Names,
    /// `None` if code and data are not to be named.
    pub namer: Option<&'a mut Namer<'b>>,
}

impl<'b> Context<'_, 'b> {
    /// For the formats that cannot be written without one.
    pub fn namer(&mut self) -> &mut Namer<'b> {
        self.namer.as_mut().expect("the export has checked for it")
    }

    pub fn text(&self, id: TextId) -> &str {
        self.namer.as_ref().expect("it made the id").text(id)
    }
}
