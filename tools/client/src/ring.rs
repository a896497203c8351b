// SPDX-License-Identifier: MIT OR GPL-2.0

//! The mapped ring. `struct ibs_ring` in `include/ibs.h` has the protocol.

use std::io;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rustix::mm::{self, MapFlags, ProtFlags};

use crate::abi::ibs_ring;
use crate::{Engine, Records};

const WORD: usize = size_of::<u64>();

/// A device's ring, from which records are taken without a system call.
///
/// It keeps the device open until it is dropped.
//
// Invariants: `base` is a shared, writable mapping of `length` bytes, which starts with an
// `ibs_ring`. `slots` records of `engine` lie within it from `data_offset`, which is aligned for words.
#[derive(Debug)]
pub struct Ring {
    base: NonNull<u8>,
    length: usize,
    engine: Engine,
    slots: usize,
    data_offset: usize,
}

// SAFETY: The mapping belongs to the process, not to a thread.
unsafe impl Send for Ring {}

impl Ring {
    pub(crate) fn map(device: BorrowedFd<'_>, engine: Engine, length: usize) -> io::Result<Self> {
        let unexpected =
            || io::Error::new(io::ErrorKind::InvalidData, "the ring has another layout");
        if length < size_of::<ibs_ring>() {
            return Err(unexpected());
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel chooses a place that is not in use.
        let base =
            unsafe { mm::mmap(ptr::null_mut(), length, access, MapFlags::SHARED, device, 0) }?;
        let base = NonNull::new(base.cast()).ok_or_else(unexpected)?;
        let mut ring = Self {
            base,
            length,
            engine,
            slots: 0,
            data_offset: 0,
        };

        let field = |offset| ring.word(offset).load(Ordering::Relaxed) as usize;
        let record_size = field(offset_of!(ibs_ring, record_size));
        let slots = field(offset_of!(ibs_ring, slots));
        let data_offset = field(offset_of!(ibs_ring, data_offset));
        let room = length.saturating_sub(data_offset) / engine.record_size();
        let is_aligned = data_offset % WORD == 0;
        if record_size != engine.record_size() || !(1..=room).contains(&slots) || !is_aligned {
            return Err(unexpected());
        }
        (ring.slots, ring.data_offset) = (slots, data_offset);
        Ok(ring)
    }

    /// How many records it holds when full.
    pub fn capacity(&self) -> usize {
        self.slots - 1
    }

    /// Moves every queued record to the end of `records`, and says how many there were.
    ///
    /// # Panics
    ///
    /// If `records` is for another engine.
    pub fn drain(&mut self, records: &mut Records) -> usize {
        let out = records.bytes_for(self.engine);
        let in_range = |index: u32| {
            Some(index as usize)
                .filter(|&i| i < self.slots)
                .unwrap_or(0)
        };
        let shared_tail = self.word(offset_of!(ibs_ring, tail));
        // Pairs with the driver's release of `head`: the records before it are whole.
        let head = in_range(
            self.word(offset_of!(ibs_ring, head))
                .load(Ordering::Acquire),
        );
        let tail = in_range(shared_tail.load(Ordering::Relaxed));
        if head == tail {
            return 0;
        }
        let spans = if tail < head {
            [tail..head, 0..0]
        } else {
            [tail..self.slots, 0..head]
        };
        let size = self.engine.record_size();
        for span in &spans {
            // SAFETY: `span` is within `slots`, and `map` checked that all slots are in the mapping.
            let start = unsafe { self.base.add(self.data_offset + span.start * size) };
            // SAFETY: The whole span is in the mapping too, and `map` checked its alignment. The
            // words are atomics because the driver may overwrite them if another reader moves the
            // tail.
            let words: &[AtomicU64] = unsafe {
                std::slice::from_raw_parts(start.as_ptr().cast(), span.len() * size / WORD)
            };
            out.extend(
                words
                    .iter()
                    .flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes()),
            );
        }
        // Pairs with the driver's acquire of `tail`: the slots have been read.
        shared_tail.store(head as u32, Ordering::Release);
        spans.iter().map(|span| span.len()).sum()
    }

    /// The member of `ibs_ring` at `offset`.
    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: The mapping starts with an `ibs_ring`, all of whose members are aligned `u32`s.
        unsafe { self.base.add(offset).cast().as_ref() }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: This is the mapping that `map` made, and nothing borrows from it any more.
        let _ = unsafe { mm::munmap(self.base.as_ptr().cast(), self.length) };
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsFd;
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::Record;

    const PAGE: usize = 4096;

    /// A file laid out as a ring of fetch records, each of which has its slot number as its address.
    fn ring_file(record_size: u32, slots: u32) -> File {
        let file =
            File::from(rustix::fs::memfd_create("ring", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
        file.set_len(2 * PAGE as u64).unwrap();
        set(&file, offset_of!(ibs_ring, record_size), record_size);
        set(&file, offset_of!(ibs_ring, slots), slots);
        set(&file, offset_of!(ibs_ring, data_offset), PAGE as u32);
        for slot in 0..64 {
            set(&file, PAGE + slot * 64 + 16, slot as u32);
        }
        file
    }

    fn set(file: &File, offset: usize, value: u32) {
        file.write_all_at(&value.to_le_bytes(), offset as u64)
            .unwrap();
    }

    #[test]
    fn records_come_once_and_in_order_across_the_wrap() {
        let file = ring_file(64, 5);
        let mut ring = Ring::map(file.as_fd(), Engine::Fetch, 2 * PAGE).unwrap();
        let mut records = Records::new(Engine::Fetch);
        for (head, count) in [(0, 0), (3, 3), (3, 0), (2, 4), (0, 3)] {
            set(&file, offset_of!(ibs_ring, head), head);
            assert_eq!(ring.drain(&mut records), count);
        }
        let slot = |record| match record {
            Record::Fetch(fetch) => fetch.fetch_lin_ad,
            other => panic!("{other:?}"),
        };
        assert_eq!(
            records.iter().map(slot).collect::<Vec<_>>(),
            [0, 1, 2, 3, 4, 0, 1, 2, 3, 4]
        );
        assert_eq!(ring.capacity(), 4);
    }

    #[test]
    fn a_ring_that_would_not_fit_its_mapping_is_refused() {
        for (record_size, slots) in [(64, 65), (64, 0), (120, 5)] {
            let file = ring_file(record_size, slots);
            let error = Ring::map(file.as_fd(), Engine::Fetch, 2 * PAGE).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        }
    }
}
