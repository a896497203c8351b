// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes a trace again, batch for batch as the recorder did, for the benchmark of compression.
//!
//! Usage: `rewrite plain|compressed TRACE`. The trace goes to standard output, and the number of its
//! samples to standard error.

use ibs_trace::{BatchBuffer, Item, Reader, Writer};
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, form, path] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: rewrite plain|compressed TRACE".into());
    };
    let mut reader = Reader::open(path, &Default::default())?;
    let mut writer = match &**form {
        "plain" => Writer::new(Vec::new(), reader.header())?,
        _ => Writer::compressed(Vec::new(), reader.header())?,
    };
    let mut bytes = Vec::new();
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Batch(batch) => {
                let form = batch.records().next().map(|record| record.engine());
                let mut buffer = BatchBuffer::new(form.unwrap_or_default());
                for (record, stack) in batch.records().zip(batch.stacks()) {
                    if buffer.is_full() {
                        writer.write_sealed(buffer.seal())?;
                        buffer.clear();
                    }
                    bytes.clear();
                    record.append_to(&mut bytes);
                    match stack {
                        Some(stack) => buffer.push_with_stack(&bytes, stack),
                        None => buffer.push(&bytes),
                    }
                }
                writer.write_sealed(buffer.seal())?;
            }
            Item::Event(event) => writer.write_event(event)?,
            _ => {}
        }
    }
    writer.flush()?;
    eprintln!("{}", writer.records_written());
    Ok(std::io::Write::write_all(
        &mut std::io::stdout(),
        &writer.into_inner(),
    )?)
}
