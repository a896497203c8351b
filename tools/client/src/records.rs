// SPDX-License-Identifier: MIT OR GPL-2.0

//! Records that have left a device.

use crate::{Engine, Record};

/// Whole records of one engine, oldest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Records {
    engine: Engine,
    bytes: Vec<u8>,
}

impl Records {
    /// No records yet.
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            bytes: Vec::new(),
        }
    }

    /// The engine that they are from.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.engine.record_size()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Forgets them, and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// The records as the driver wrote them, which is how a trace stores them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Each record.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Record> + '_ {
        let records = self.bytes.chunks_exact(self.engine.record_size());
        records.map(|bytes| Record::from_bytes(self.engine, bytes))
    }

    /// Where a device of `engine` may append whole records.
    pub(crate) fn bytes_for(&mut self, engine: Engine) -> &mut Vec<u8> {
        assert_eq!(self.engine, engine, "the records are another engine's");
        &mut self.bytes
    }
}
