// SPDX-License-Identifier: MIT OR GPL-2.0

//! The payloads of compressed chunks. Each is a zstd frame of its own, so that damage costs one
//! chunk, and several threads can read.

use crate::chunk::{self, Frame, BATCH_RECORDS, MAX_PAYLOAD};
use crate::record::Bytes;
use crate::Engine;
use std::{fmt, io};

/// zstd's own default. Level 1 gives files that are up to 8% larger.
const LEVEL: i32 = 3;
const WORD: usize = size_of::<u64>();
/// What precedes an event in a group: its chunk type and its length.
const EVENT_HEAD: usize = 2 * size_of::<u32>();

/// Which word of a record is its `tsc`.
const fn time_column(engine: Engine) -> usize {
    match engine {
        Engine::Op => 9,
        Engine::Fetch => 4,
        Engine::Pebs => 23,
        Engine::Perf => 8,
    }
}

fn word(bytes: &[u8]) -> u64 {
    bytes
        .first_chunk()
        .map_or(0, |&word| u64::from_le_bytes(word))
}

/// Makes compressed chunks.
pub(crate) struct Compressor {
    zstd: zstd::bulk::Compressor<'static>,
    columns: Vec<u8>,
    compressed: Vec<u8>,
    chunk: Vec<u8>,
}

impl Compressor {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            zstd: zstd::bulk::Compressor::new(LEVEL)?,
            columns: Vec::new(),
            compressed: Vec::new(),
            chunk: Vec::new(),
        })
    }

    /// The chunk for the payloads of a batch and of its stacks, if those are not too large for one.
    ///
    /// The records go column by column, with each time as a difference, which saves about a sixth.
    pub(crate) fn batch(
        &mut self,
        engine: Engine,
        records: &[u8],
        stacks: &[u8],
    ) -> io::Result<Option<&[u8]>> {
        let size = engine.record_size();
        let count = records.len() / size;
        let mut columns = std::mem::take(&mut self.columns);
        columns.resize(records.len(), 0);
        for (index, column) in columns.chunks_exact_mut(WORD * count.max(1)).enumerate() {
            let (is_time, mut base) = (index == time_column(engine), 0);
            for (cell, record) in (column.chunks_exact_mut(WORD)).zip(records.chunks_exact(size)) {
                let value = word(&record[WORD * index..]);
                cell.copy_from_slice(&value.wrapping_sub(base).to_le_bytes());
                base = if is_time { value } else { 0 };
            }
        }
        columns.extend_from_slice(stacks);
        let head = [chunk::batch_kind(engine).into(), count, stacks.len()];
        let fits = self.frame(chunk::COMPRESSED_BATCH, size, &head, &columns);
        self.columns = columns;
        Ok(fits?.then_some(&self.chunk))
    }

    /// The chunk for a `group` that [`push_event`] has made, if that is not too large for one.
    pub(crate) fn events(&mut self, group: &[u8]) -> io::Result<Option<&[u8]>> {
        let fits = self.frame(chunk::COMPRESSED_EVENTS, 0, &[group.len()], group)?;
        Ok(fits.then_some(&self.chunk))
    }

    fn frame(&mut self, kind: u16, size: usize, head: &[usize], data: &[u8]) -> io::Result<bool> {
        if data.len() > MAX_PAYLOAD {
            return Ok(false);
        }
        self.compressed.clear();
        (self.compressed).reserve(zstd::zstd_safe::compress_bound(data.len()));
        self.zstd.compress_to_buffer(data, &mut self.compressed)?;

        self.chunk.clear();
        self.chunk.resize(Frame::SIZE, 0);
        (head.iter()).for_each(|&number| (number as u32).put(&mut self.chunk));
        self.chunk.extend_from_slice(&self.compressed);
        let (frame, payload) = self.chunk.split_at_mut(Frame::SIZE);
        frame.copy_from_slice(&Frame::new(kind, size as u16, payload).to_bytes());
        Ok(payload.len() <= MAX_PAYLOAD)
    }
}

/// Appends an event to a group. It has no frame, since checksums do not compress.
pub(crate) fn push_event(group: &mut Vec<u8>, kind: u16, payload: &[u8]) {
    u32::from(kind).put(group);
    (payload.len() as u32).put(group);
    group.extend_from_slice(payload);
}

/// Takes the chunk type and the payload of an event from the front of `group`.
pub(crate) fn take_event<'a>(group: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let (mut head, rest) = group.split_at_checked(EVENT_HEAD)?;
    let (kind, length) = (u32::take(&mut head), u32::take(&mut head));
    let payload;
    (payload, *group) = rest.split_at_checked(length as usize)?;
    Some((kind.try_into().ok()?, payload))
}

/// Reads compressed chunks. Its methods give `None` for a payload that makes no sense.
#[derive(Default)]
pub(crate) struct Decompressor {
    /// Made when it is first needed.
    zstd: Option<zstd::bulk::Decompressor<'static>>,
    data: Vec<u8>,
}

impl Decompressor {
    /// Replaces the `payload` of a compressed batch with its records, and gives their engine and the
    /// payload of their stacks.
    pub(crate) fn batch(&mut self, size: usize, payload: &mut Vec<u8>) -> Option<(Engine, &[u8])> {
        let (mut head, compressed) = payload.split_at_checked(3 * size_of::<u32>())?;
        let engine = chunk::batch_engine(u32::take(&mut head).try_into().ok()?)?;
        let [count, stacks] = [(); 2].map(|()| u32::take(&mut head) as usize);
        if count > BATCH_RECORDS || size < chunk::least_record_size(engine) || size % WORD != 0 {
            return None;
        }
        self.decompress(compressed, count * size + stacks)?;

        let (columns, stacks) = self.data.split_at(count * size);
        payload.resize(columns.len(), 0);
        for (index, column) in columns.chunks_exact(WORD * count.max(1)).enumerate() {
            let (is_time, mut base) = (index == time_column(engine), 0);
            for (cell, record) in (column.chunks_exact(WORD)).zip(payload.chunks_exact_mut(size)) {
                let value = word(cell).wrapping_add(base);
                record[WORD * index..][..WORD].copy_from_slice(&value.to_le_bytes());
                base = if is_time { value } else { 0 };
            }
        }
        Some((engine, stacks))
    }

    /// The group of events in `payload`, for [`take_event`].
    pub(crate) fn events(&mut self, payload: &[u8]) -> Option<Vec<u8>> {
        let (length, compressed) = payload.split_first_chunk()?;
        self.decompress(compressed, u32::from_le_bytes(*length) as usize)?;
        Some(std::mem::take(&mut self.data))
    }

    /// zstd writes straight into `data`, so it allocates no window, whatever its frame asks for.
    fn decompress(&mut self, compressed: &[u8], length: usize) -> Option<()> {
        if length > MAX_PAYLOAD {
            return None;
        }
        self.data.resize(length, 0);
        let zstd = self.zstd.get_or_insert_with(Default::default);
        let written = zstd.decompress_to_buffer(compressed, &mut self.data[..]);
        (written.ok()? == length).then_some(())
    }
}

impl fmt::Debug for Decompressor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Decompressor").finish_non_exhaustive()
    }
}
