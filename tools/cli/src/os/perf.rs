// SPDX-License-Identifier: MIT OR GPL-2.0

//! perf events and their rings.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

pub use perf_event_open_sys::bindings as abi;
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::checked;

const PAGE: usize = 4096;
const HEADER: usize = size_of::<abi::perf_event_header>();

/// An open perf event.
pub struct Event(OwnedFd);

impl Event {
    /// Opens an event on a thread, or with `None` on the whole CPU.
    pub fn open(attr: &abi::perf_event_attr, thread: Option<i32>, cpu: u32) -> io::Result<Self> {
        let mut attr = *attr;
        attr.size = size_of_val(&attr) as u32;
        let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is as long as it says.
        let fd = checked(unsafe {
            perf_event_open(&mut attr, thread.unwrap_or(-1), cpu as i32, -1, flags)
        })?;
        // SAFETY: The descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Sends this event's records to a ring of the same CPU.
    pub fn write_to(&self, ring: &Ring) -> io::Result<()> {
        // SAFETY: The argument is a descriptor, not an address.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), ring.as_fd().as_raw_fd()) })
            .map(drop)
    }

    /// Gives the event a ring of `size` bytes, which is a power of two pages.
    pub fn map(self, size: usize) -> io::Result<Ring> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel chooses a place that is not in use.
        let base = unsafe {
            mm::mmap(
                ptr::null_mut(),
                PAGE + size,
                access,
                MapFlags::SHARED,
                &self.0,
                0,
            )
        }?;
        Ok(Ring {
            event: self,
            base: base.cast(),
            size,
        })
    }
}

/// An event's mapped ring.
//
// Invariant: `base` is the event's mapping: a control page, then `size` bytes of records.
pub struct Ring {
    event: Event,
    base: *mut u8,
    size: usize,
}

/// One record of a ring.
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

impl Ring {
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: The argument is a set of flags, not an address.
        checked(unsafe { ioctls::ENABLE(self.as_fd().as_raw_fd(), 0) }).map(drop)
    }

    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: The argument is a set of flags, not an address.
        checked(unsafe { ioctls::DISABLE(self.as_fd().as_raw_fd(), 0) }).map(drop)
    }

    /// Moves the queued records to the end of `out`, for [`records`].
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        let shared_tail = self.word(offset_of!(abi::perf_event_mmap_page, data_tail));
        let head = self
            .word(offset_of!(abi::perf_event_mmap_page, data_head))
            .load(Ordering::Acquire);
        let tail = shared_tail.load(Ordering::Relaxed);
        let length = (head.wrapping_sub(tail) as usize).min(self.size);
        let start = tail as usize % self.size;
        let first = length.min(self.size - start);
        for (offset, length) in [(start, first), (0, length - first)] {
            let span = self.base.wrapping_add(PAGE + offset);
            // SAFETY: The span is within `size`, and the kernel leaves it alone until the tail moves.
            out.extend_from_slice(unsafe { std::slice::from_raw_parts(span, length) });
        }
        shared_tail.store(head, Ordering::Release);
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: Callers name an aligned `u64` of the control page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.base.wrapping_add(offset).cast()) }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.0.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: This is the mapping that `map` made, and nothing borrows from it any more.
        let _ = unsafe { mm::munmap(self.base.cast(), PAGE + self.size) };
    }
}

/// The records in what [`Ring::drain`] gave.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let &[k0, k1, k2, k3, m0, m1, s0, s1] = bytes.first_chunk::<HEADER>()?;
        let (record, rest) = bytes.split_at_checked(u16::from_ne_bytes([s0, s1]).into())?;
        bytes = rest;
        Some(Record {
            kind: u32::from_ne_bytes([k0, k1, k2, k3]),
            misc: u16::from_ne_bytes([m0, m1]),
            body: record.get(HEADER..)?,
        })
    })
}
