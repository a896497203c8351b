// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes JSON that is safe to show in a terminal.

use std::io::{self, Write};

use ibs_trace::PrintableJson;
use serde::Serialize;

/// Writes `value` over many lines, and flushes `out`.
pub fn pretty(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut out = PrintableJson(out);
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Writes `value` as one line.
pub fn line(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut out = PrintableJson(out);
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)
}
