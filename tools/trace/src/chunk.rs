// SPDX-License-Identifier: MIT OR GPL-2.0

//! The framing of a trace, which writer and reader share.

use crate::Engine;

pub(crate) const MAGIC: [u8; 8] = *b"IBSTRACE";
/// Rises only if an older reader would misread the file. Additions do not need it.
pub(crate) const VERSION: u32 = 1;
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

/// What precedes each payload.
#[derive(Clone, Copy)]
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
        let (kind, _) = BATCHES[engine as usize];
        Self::new(kind, engine.record_size() as u16, payload)
    }

    /// Whose records the chunk holds, if it is a batch.
    pub(crate) fn engine(self) -> Option<Engine> {
        let (_, engine) = BATCHES.iter().find(|(kind, _)| *kind == self.kind)?;
        Some(*engine)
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
        let word = u128::from_le_bytes(bytes);
        let frame = Self {
            kind: word as u16,
            record_size: (word >> 16) as u16,
            length: (word >> 32) as u32,
            checksum: (word >> 64) as u32,
        };
        (frame.to_bytes() == bytes).then_some(frame)
    }
}
