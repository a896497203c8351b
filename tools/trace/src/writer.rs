// SPDX-License-Identifier: MIT OR GPL-2.0

//! Appends to a trace.

use crate::chunk::{self, Frame, BATCH_RECORDS};
use crate::{BatchBuffer, Engine, Event, Header, RawRecord, SealedBatch, Stack, StackParts};
use std::io::{self, Write};

/// Writes a trace. It never seeks and holds nothing back: each chunk is one `write_all`.
///
/// After a failed write it refuses further ones, so that the torn chunk stays the last.
pub struct Writer<W> {
    out: W,
    chunk: Vec<u8>,
    torn: bool,
}

impl<W: Write> Writer<W> {
    /// Starts a trace.
    pub fn new(mut out: W, header: &Header) -> io::Result<Self> {
        out.write_all(&[&chunk::MAGIC[..], &chunk::VERSION.to_le_bytes()].concat())?;
        let mut writer = Self {
            out,
            chunk: Vec::new(),
            torn: false,
        };
        serde_json::to_writer(writer.begin(), header)?;
        writer.end(|payload| Frame::new(chunk::HEADER, 0, payload))?;
        Ok(writer)
    }

    /// Appends whole records of [`Engine::record_size`] bytes, as they lie in the driver's ring.
    pub fn write_batch(&mut self, engine: Engine, records: &[u8]) -> io::Result<()> {
        if records.len() % engine.record_size() != 0 {
            return Err(invalid_input("a batch must hold whole records"));
        }
        for batch in records.chunks(BATCH_RECORDS * engine.record_size()) {
            self.begin().extend_from_slice(batch);
            self.end(|payload| Frame::batch(engine, payload))?;
        }
        Ok(())
    }

    /// Appends records.
    pub fn write_records<R: RawRecord>(&mut self, records: &[R]) -> io::Result<()> {
        for batch in records.chunks(BATCH_RECORDS) {
            let payload = self.begin();
            batch.iter().for_each(|record| record.put(payload));
            self.end(|payload| Frame::batch(R::ENGINE, payload))?;
        }
        Ok(())
    }

    /// Appends records, each with its stack.
    pub fn write_with_stacks<R: RawRecord>(
        &mut self,
        samples: &[(R, StackParts<'_>)],
    ) -> io::Result<()> {
        let (mut batch, mut bytes) = (BatchBuffer::new(R::ENGINE), Vec::new());
        for (index, (record, parts)) in samples.iter().enumerate() {
            bytes.clear();
            record.put(&mut bytes);
            parts.encode(&mut bytes);
            let (record, stack) = bytes.split_at(R::ENGINE.record_size());
            batch.push_with_stack(
                record,
                Stack::from_bytes(stack).expect("it was just encoded"),
            );
            if batch.is_full() || index + 1 == samples.len() {
                self.write_sealed(batch.seal())?;
                batch.clear();
            }
        }
        Ok(())
    }

    /// Appends the records and stacks of a [`BatchBuffer`], without copying them.
    pub fn write_sealed(&mut self, batch: SealedBatch<'_>) -> io::Result<()> {
        let mut chunks = batch.stacks.into_iter().chain([batch.records]);
        chunks.try_for_each(|chunk| write_chunk(&mut self.out, &mut self.torn, chunk))
    }

    /// Appends an event. The last should be [`crate::End`].
    pub fn write_event(&mut self, event: impl Into<Event>) -> io::Result<()> {
        let kind = event.into().encode(self.begin())?;
        self.end(|payload| Frame::new(kind, 0, payload))
    }

    /// Flushes what is written to, which matters only if that has a buffer of its own.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Gives back what was written to, not flushed.
    pub fn into_inner(self) -> W {
        self.out
    }

    /// Starts a chunk, and gives the buffer to append its payload to.
    fn begin(&mut self) -> &mut Vec<u8> {
        self.chunk.clear();
        self.chunk.resize(Frame::SIZE, 0);
        &mut self.chunk
    }

    fn end(&mut self, frame: impl FnOnce(&[u8]) -> Frame) -> io::Result<()> {
        let (head, payload) = self.chunk.split_at_mut(Frame::SIZE);
        if payload.len() > chunk::MAX_PAYLOAD {
            return Err(invalid_input("a header or event must fit in 16 MiB"));
        }
        head.copy_from_slice(&frame(payload).to_bytes());
        write_chunk(&mut self.out, &mut self.torn, &self.chunk)
    }
}

fn write_chunk(out: &mut impl Write, torn: &mut bool, chunk: &[u8]) -> io::Result<()> {
    if *torn {
        return Err(io::Error::other("an earlier write to the trace failed"));
    }
    out.write_all(chunk).inspect_err(|_| *torn = true)
}

fn invalid_input(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}
