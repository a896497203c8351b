// SPDX-License-Identifier: MIT OR GPL-2.0

//! The framing of a trace, which writer and reader share.

use crate::Engine;

pub(crate) const MAGIC: [u8; 8] = *b"IBSTRACE";
/// Rises only if an older reader would misread the file. Additions do not need it.
pub(crate) const VERSION: u32 = 1;
/// A reader of version 1 would skip compressed chunks, and show the trace as empty.
pub(crate) const COMPRESSED_VERSION: u32 = 2;
/// Bounds what a reader allocates, whatever a file claims.
pub(crate) const MAX_PAYLOAD: usize = 16 << 20;
/// The most records in one chunk, and so the most that one damaged byte costs.
pub(crate) const BATCH_RECORDS: usize = 4096;

/// Chunk types. Those of events are beside [`crate::Event`].
pub(crate) const HEADER: u16 = 1;
const BATCHES: [(u16, Engine); 4] = [
    (2, Engine::Op),
    (3, Engine::Fetch),
    (4, Engine::Pebs),
    (5, Engine::Perf),
];
/// The checksum of the batch that follows, and then a stack for each of its records.
pub(crate) const STACKS: u16 = 8;
/// A batch with its stacks.
pub(crate) const COMPRESSED_BATCH: u16 = 56;
/// Several events.
pub(crate) const COMPRESSED_EVENTS: u16 = 57;

pub(crate) const fn batch_kind(engine: Engine) -> u16 {
    BATCHES[engine as usize].0
}

pub(crate) fn batch_engine(kind: u16) -> Option<Engine> {
    let (_, engine) = BATCHES.iter().find(|batch| batch.0 == kind)?;
    Some(*engine)
}

/// The records of the first release. Later ones can only be longer.
pub(crate) const fn least_record_size(engine: Engine) -> usize {
    match engine {
        Engine::Op => 120,
        Engine::Fetch => 64,
        Engine::Pebs => 208,
        Engine::Perf => 96,
    }
}

/// What precedes each payload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(crate) kind: u16,
    /// 0 unless the chunk is a batch.
    pub(crate) record_size: u16,
    pub(crate) length: u32,
    pub(crate) checksum: u32,
}

impl Frame {
    pub(crate) const SIZE: usize = 16;

    /// Frames a payload of at most [`MAX_PAYLOAD`] bytes.
    pub(crate) fn new(kind: u16, record_size: u16, payload: &[u8]) -> Self {
        Self {
            kind,
            record_size,
            length: payload.len() as u32,
            checksum: crc32fast::hash(payload),
        }
    }

    pub(crate) fn batch(engine: Engine, payload: &[u8]) -> Self {
        Self::new(batch_kind(engine), engine.record_size() as u16, payload)
    }

    /// Whose records the chunk holds, if it is a batch that is not compressed.
    pub(crate) fn engine(self) -> Option<Engine> {
        batch_engine(self.kind)
    }

    pub(crate) fn matches(self, payload: &[u8]) -> bool {
        crc32fast::hash(payload) == self.checksum
    }

    pub(crate) fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..2].copy_from_slice(&self.kind.to_le_bytes());
        bytes[2..4].copy_from_slice(&self.record_size.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.length.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.checksum.to_le_bytes());
        let own_checksum = crc32fast::hash(&bytes[..12]);
        bytes[12..].copy_from_slice(&own_checksum.to_le_bytes());
        bytes
    }

    /// `None` if the frame fails its own checksum.
    pub(crate) fn from_bytes(bytes: [u8; Self::SIZE]) -> Option<Self> {
        Some(Self::from_bytes_unchecked(bytes)).filter(|frame| frame.to_bytes() == bytes)
    }

    #[inline]
    pub(crate) fn from_bytes_unchecked(bytes: [u8; Self::SIZE]) -> Self {
        let word = u128::from_le_bytes(bytes);
        Self {
            kind: word as u16,
            record_size: (word >> 16) as u16,
            length: (word >> 32) as u32,
            checksum: (word >> 64) as u32,
        }
    }
}
