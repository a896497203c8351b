// SPDX-License-Identifier: MIT OR GPL-2.0

//! The contents of a file, shared between its readers.

#![expect(unsafe_code, reason = "mmap, and a marker trait that gimli needs")]

use memmap2::Mmap;
use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

/// A file that is mapped into memory, a buffer, or a part of either. A clone shares the memory.
#[derive(Clone)]
pub struct Bytes {
    whole: Arc<Memory>,
    range: Range<usize>,
}

enum Memory {
    Mapped(Mmap),
    Buffer(Vec<u8>),
}

impl Bytes {
    /// Maps a regular file. As with any use of `mmap`, truncating it meanwhile raises `SIGBUS`.
    pub fn map(path: &Path) -> io::Result<Self> {
        // The path can come from a trace, and opening a pipe or a device can block.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = File::open(path)?;
        // SAFETY: The file must not change while it is mapped. Linkers and package managers put a
        // new file in the place of a binary, because running programs have it mapped too.
        let map = unsafe { Mmap::map(&file) }?;
        Ok(Self {
            range: 0..map.len(),
            whole: Arc::new(Memory::Mapped(map)),
        })
    }

    /// The part at `range`, unless that reaches past the end.
    pub fn slice(&self, range: Range<u64>) -> Option<Self> {
        let start = usize::try_from(range.start).ok()?;
        let length = self.get(start..range.end.try_into().ok()?)?.len();
        let start = self.range.start + start;
        Some(Self {
            whole: self.whole.clone(),
            range: start..start + length,
        })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(buffer: Vec<u8>) -> Self {
        Self {
            range: 0..buffer.len(),
            whole: Arc::new(Memory::Buffer(buffer)),
        }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &*self.whole {
            Memory::Mapped(map) => &map[self.range.clone()],
            Memory::Buffer(buffer) => &buffer[self.range.clone()],
        }
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "[{} bytes]", self.len())
    }
}

// SAFETY: The memory is behind an `Arc` and the range never changes, so a move keeps its address.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: A clone has the same `Arc` and the same range.
unsafe impl gimli::CloneStableDeref for Bytes {}
