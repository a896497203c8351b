// SPDX-License-Identifier: MIT OR GPL-2.0

//! The memory that every tracked process can write to. `tracker/protocol.h` describes it.
//!
//! Nothing in it is trusted. Its layout is kept here, and it is read only as atomic words.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rustix::fs::{fcntl_add_seals, ftruncate, memfd_create, MemfdFlags, SealFlags};
use rustix::mm::{mmap, munmap, MapFlags, ProtFlags};

const MAGIC: u64 = u64::from_le_bytes(*b"ibsheap1");

// The words of `struct header`.
const IS_CLOSED: usize = 5;
const DOORBELL: usize = 16;
const PASSES: usize = 17;
const IS_STALLED: usize = 18;
const DROPPED: usize = 19;
const FIRST_DROP: usize = 20;
const HEADER_WORDS: usize = 32;

// The words of `struct ring`.
const HOLDER: usize = 0;
const HEAD: usize = 1;
const TAIL: usize = 16;
const CONTROL_WORDS: usize = 32;

/// There are two rings for each CPU, since a thread can be preempted while it has one locked.
const RINGS: (usize, usize) = (16, 1024);
const RING_BYTES: usize = 1 << 20;
const ALL_RINGS_BYTES: usize = 64 << 20;

pub struct Shared {
    file: OwnedFd,
    start: NonNull<AtomicU64>,
    words: usize,
    rings: usize,
    ring_words: usize,
}

// SAFETY: `start` stands for a slice of atomics that this value owns.
unsafe impl Send for Shared {}
// SAFETY: That slice is used only through shared references to its atomics.
unsafe impl Sync for Shared {}

/// One ring. The length of `data` is a power of two.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub holder: &'a AtomicU64,
    pub head: &'a AtomicU64,
    pub tail: &'a AtomicU64,
    pub data: &'a [AtomicU64],
}

impl Shared {
    /// `clock` is the word that tells a tracker which clock to read.
    pub fn new(cpus: usize, clock: u64) -> io::Result<Self> {
        let rings = (2 * cpus).clamp(RINGS.0, RINGS.1).next_power_of_two();
        let ring_words = RING_BYTES.min(ALL_RINGS_BYTES / rings) / size_of::<u64>();
        let words = HEADER_WORDS + rings * (CONTROL_WORDS + ring_words);
        let (bytes, access) = (words * size_of::<u64>(), ProtFlags::READ | ProtFlags::WRITE);
        let pid_namespace = fs::metadata("/proc/self/ns/pid")?.ino();

        let file = memfd_create("ibs-heap", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, bytes as u64)?;
        // A program that could shrink the file could make the recorder fault.
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        // SAFETY: The kernel chooses the address, so the mapping replaces nothing.
        let start = unsafe { mmap(ptr::null_mut(), bytes, access, MapFlags::SHARED, &file, 0) }?;
        let shared = Self {
            file,
            start: NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?,
            words,
            rings,
            ring_words,
        };
        let header = [MAGIC, rings as u64, ring_words as u64, clock, pid_namespace];
        for (word, value) in shared.words().iter().zip(header) {
            word.store(value, Relaxed);
        }
        Ok(shared)
    }

    /// Where another process of this user can open it, without having inherited a descriptor.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: The mapping has so many aligned words until `drop`, and its file is sealed against
        // shrinking. Atomics allow other processes to write any value at any time.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.words) }
    }

    fn futex(&self, index: usize) -> &AtomicU32 {
        // SAFETY: The word is aligned and lives as long as `self`. This process uses the words of
        // the two futexes only with this size.
        unsafe { AtomicU32::from_ptr(self.words()[index].as_ptr().cast()) }
    }

    pub fn rings(&self) -> impl ExactSizeIterator<Item = Ring<'_>> {
        let (controls, data) = self.words()[HEADER_WORDS..].split_at(self.rings * CONTROL_WORDS);
        let controls = controls.chunks_exact(CONTROL_WORDS);
        let rings = controls.zip(data.chunks_exact(self.ring_words));
        rings.map(|(control, data)| Ring {
            holder: &control[HOLDER],
            head: &control[HEAD],
            tail: &control[TAIL],
            data,
        })
    }

    pub fn is_closed(&self) -> &AtomicU64 {
        &self.words()[IS_CLOSED]
    }

    pub fn doorbell(&self) -> &AtomicU32 {
        self.futex(DOORBELL)
    }

    pub fn passes(&self) -> &AtomicU32 {
        self.futex(PASSES)
    }

    pub fn is_stalled(&self) -> &AtomicU64 {
        &self.words()[IS_STALLED]
    }

    pub fn dropped(&self) -> &AtomicU64 {
        &self.words()[DROPPED]
    }

    pub fn first_drop(&self) -> &AtomicU64 {
        &self.words()[FIRST_DROP]
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this range, and every reference into it borrows `self`.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.words * size_of::<u64>()) };
    }
}
