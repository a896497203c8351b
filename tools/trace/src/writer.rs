// SPDX-License-Identifier: MIT OR GPL-2.0

//! Appends to a trace.

use crate::chunk::{self, Frame, BATCH_RECORDS};
use crate::chunk_writer::ChunkWriter;
use crate::compression::{self, Compressor};
use crate::{BatchBuffer, Engine, Event, Header, RawRecord, SealedBatch, Stack, StackParts};
use std::io::{self, Write};

/// The most bytes of events that are compressed together, and so that one damaged byte costs.
const GROUP_BYTES: usize = 128 << 10;

/// Writes a trace. It never seeks, and writes each chunk at once. Only a
/// [compressed](Self::compressed) one holds anything back.
///
/// After a failed write it refuses further ones, so that the torn chunk stays the last.
pub struct Writer<W> {
    file: ChunkWriter<W>,
    chunk: Vec<u8>,
    compressor: Option<Compressor>,
    /// The events that wait to be compressed together.
    group: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Starts a trace.
    pub fn new(out: W, header: &Header) -> io::Result<Self> {
        Self::start(out, header, None)
    }

    /// Starts a trace whose chunks are compressed with zstd.
    ///
    /// Events are held back until the next batch, [`crate::End`] or [`Self::flush`], since one
    /// alone hardly compresses.
    pub fn compressed(out: W, header: &Header) -> io::Result<Self> {
        Self::start(out, header, Some(Compressor::new()?))
    }

    fn start(mut out: W, header: &Header, compressor: Option<Compressor>) -> io::Result<Self> {
        let version = match compressor {
            Some(_) => chunk::COMPRESSED_VERSION,
            None => chunk::VERSION,
        };
        out.write_all(&[&chunk::MAGIC[..], &version.to_le_bytes()].concat())?;
        let mut writer = Self {
            file: ChunkWriter::new(out),
            chunk: Vec::new(),
            compressor,
            group: Vec::new(),
        };
        serde_json::to_writer(writer.begin(), header)?;
        writer.end(|payload| Frame::new(chunk::HEADER, 0, payload))?;
        writer.file.write(&writer.chunk)?;
        Ok(writer)
    }

    /// Appends whole records of [`Engine::record_size`] bytes, as they lie in the driver's ring.
    pub fn write_batch(&mut self, engine: Engine, records: &[u8]) -> io::Result<()> {
        if records.len() % engine.record_size() != 0 {
            return Err(invalid_input("a batch must hold whole records"));
        }
        for batch in records.chunks(BATCH_RECORDS * engine.record_size()) {
            self.begin().extend_from_slice(batch);
            self.end_batch(engine)?;
        }
        Ok(())
    }

    /// Appends records.
    pub fn write_records<R: RawRecord>(&mut self, records: &[R]) -> io::Result<()> {
        for batch in records.chunks(BATCH_RECORDS) {
            let payload = self.begin();
            batch.iter().for_each(|record| record.put(payload));
            self.end_batch(R::ENGINE)?;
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
        self.write_group()?;
        let records = &batch.records[Frame::SIZE..];
        if let Some(compressor) = &mut self.compressor {
            let stacks = batch.stacks.map_or(&[][..], |chunk| &chunk[Frame::SIZE..]);
            if let Some(chunk) = compressor.batch(batch.engine, records, stacks)? {
                let count = records.len() / batch.engine.record_size();
                return self.file.write_compressed_batch(chunk, count);
            }
        }
        (batch.stacks.into_iter()).try_for_each(|chunk| self.file.write(chunk))?;
        self.file.write_batch(batch.records, batch.engine)
    }

    /// Appends an event. The last should be [`crate::End`].
    pub fn write_event(&mut self, event: impl Into<Event>) -> io::Result<()> {
        let event = event.into();
        let kind = event.encode(self.begin())?;
        self.end(|payload| Frame::new(kind, 0, payload))?;
        if self.compressor.is_none() {
            return self.file.write(&self.chunk);
        }
        self.file.check()?;
        if self.group.len() + self.chunk.len() > GROUP_BYTES {
            self.write_group()?;
        }
        compression::push_event(&mut self.group, kind, &self.chunk[Frame::SIZE..]);
        if self.group.len() >= GROUP_BYTES || matches!(event, Event::End(_)) {
            self.write_group()?;
        }
        Ok(())
    }

    /// Writes the events that are held back, and flushes what is written to.
    pub fn flush(&mut self) -> io::Result<()> {
        self.write_group()?;
        self.file.out.flush()
    }

    /// How many records a reader will find. After a failed write, that includes the whole ones of
    /// a torn batch, unless it was compressed.
    pub fn records_written(&self) -> u64 {
        self.file.records
    }

    /// Gives back what was written to, not flushed.
    pub fn into_inner(self) -> W {
        self.file.out
    }

    fn write_group(&mut self) -> io::Result<()> {
        let Some(compressor) = self.compressor.as_mut().filter(|_| !self.group.is_empty()) else {
            return Ok(());
        };
        // A group is too large only if it is a single event, which `write_event` has just framed.
        let chunk = compressor.events(&self.group)?.unwrap_or(&self.chunk);
        self.group.clear();
        self.file.write(chunk)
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
        Ok(())
    }

    fn end_batch(&mut self, engine: Engine) -> io::Result<()> {
        self.end(|payload| Frame::batch(engine, payload))?;
        let chunk = std::mem::take(&mut self.chunk);
        let outcome = self.write_sealed(SealedBatch {
            engine,
            stacks: None,
            records: &chunk,
        });
        self.chunk = chunk;
        outcome
    }
}

fn invalid_input(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}
