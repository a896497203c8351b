// SPDX-License-Identifier: MIT OR GPL-2.0

//! The contents of a file, shared between its readers.

#![expect(unsafe_code, reason = "mmap, and a marker trait that gimli needs")]

use memmap2::{Mmap, UncheckedAdvice};
use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

/// A file that is mapped into memory, a buffer, or a part of either. A clone shares the memory.
// This is a single pointer, because gimli keeps a clone in each name that it has parsed.
#[derive(Clone)]
pub struct Bytes(Arc<Memory>);

enum Memory {
    Mapped(Mmap),
    Buffer(Vec<u8>),
    Part(Bytes, Range<usize>),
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
        Ok(Self(Arc::new(Memory::Mapped(map))))
    }

    /// The part at `range`, unless that reaches past the end.
    pub fn slice(&self, range: Range<u64>) -> Option<Self> {
        let range = usize::try_from(range.start).ok()?..range.end.try_into().ok()?;
        self.get(range.clone())?;
        Some(Self(Arc::new(Memory::Part(self.clone(), range))))
    }

    /// Lets go of the pages that have been read of a mapped file. They are read again if needed.
    pub(crate) fn release_pages(&self) {
        if let Memory::Mapped(map) = &*self.0 {
            // SAFETY: The mapping is shared and read-only, so its pages come back with the same bytes.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(buffer: Vec<u8>) -> Self {
        Self(Arc::new(Memory::Buffer(buffer)))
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
        match &*self.0 {
            Memory::Mapped(map) => map,
            Memory::Buffer(buffer) => buffer,
            Memory::Part(whole, range) => &whole[range.clone()],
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

// SAFETY: The memory is behind an `Arc` and never changes, so a move keeps its address.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: A clone has the same `Arc`.
unsafe impl gimli::CloneStableDeref for Bytes {}
