// SPDX-License-Identifier: MIT OR GPL-2.0

//! A perf event and its mapped ring. `perf-event2` hides the ring's head and the clock's scale.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null_mut, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::{self as sys, perf_event_attr, perf_event_mmap_page};
use rustix::io::{Errno, Result};
use rustix::mm::{mmap, munmap, MapFlags, ProtFlags};

pub const PAGE: usize = 4096;

/// Whose code an event measures.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// A thread. 0 is the calling one.
    Thread(i32),
    /// The tasks in and below the cgroup whose directory this is.
    Cgroup(BorrowedFd<'a>),
    All,
}

/// An event's totals, in the order of `struct read_format`.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub value: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
    /// 0 without `PERF_FORMAT_LOST`.
    pub lost: u64,
}

pub struct Event(OwnedFd);

fn check(result: libc::c_int) -> Result<libc::c_int> {
    let errno = || Errno::from_raw_os_error(nix::errno::Errno::last_raw());
    (result >= 0).then_some(result).ok_or_else(errno)
}

impl Event {
    /// Opens an event on `cpu`, or with `None` on whichever its thread runs on.
    pub fn open(
        attr: &perf_event_attr,
        target: Target,
        cpu: Option<u32>,
        leader: Option<&Self>,
    ) -> Result<Self> {
        let mut attr = *attr;
        attr.size = size_of::<perf_event_attr>() as u32;
        let (pid, flags) = match target {
            Target::Thread(tid) => (tid, 0),
            Target::Cgroup(folder) => (folder.as_raw_fd(), sys::PERF_FLAG_PID_CGROUP),
            Target::All => (-1, 0),
        };
        let flags = (flags | sys::PERF_FLAG_FD_CLOEXEC).into();
        let cpu = cpu.map_or(-1, |cpu| cpu as i32);
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // SAFETY: `attr` is as large as it says. Only probe events take its fields for pointers.
        let fd =
            unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, leader, flags) };
        let fd = check(fd)?;
        // SAFETY: The descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Switches this event, and those that have been inherited from it.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        let request = if enabled { sys::ENABLE } else { sys::DISABLE };
        // SAFETY: Both requests take flags by value, and touch no memory.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, 0) }).map(drop)
    }

    /// Events that have already been inherited keep their period.
    pub fn set_period(&self, period: u64) -> Result<()> {
        let period = &raw const period;
        // SAFETY: The request reads one `u64`, to which `period` points.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), sys::PERIOD as _, period) }).map(drop)
    }

    /// Sends its records to `ring`, which must be of the same CPU and clock.
    pub fn set_output(&self, ring: &Ring) -> Result<()> {
        let owner = ring.owner.0.as_raw_fd();
        // SAFETY: The request takes a descriptor by value, and touches no memory.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), sys::SET_OUTPUT as _, owner) }).map(drop)
    }

    /// Its totals, with those of the inherited events. Its `read_format` must have both times.
    pub fn totals(&self) -> Result<Totals> {
        let mut words = [[0; 8]; 4];
        rustix::io::read(&self.0, words.as_flattened_mut())?;
        let [value, enabled_ns, running_ns, lost] = words.map(u64::from_ne_bytes);
        Ok(Totals {
            value,
            enabled_ns,
            running_ns,
            lost,
        })
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// perf's time is `zero + (tsc * multiplier >> shift)`.
#[derive(Clone, Copy)]
pub struct TscScale {
    pub zero: u64,
    pub multiplier: u64,
    pub shift: u32,
}

/// The ring of an event. `Owner` is that event, or `()` if its descriptor has been closed.
//
// Invariant: `page` starts a mapping of the event, of one page and then `size` bytes of records.
pub struct Ring<Owner = Event> {
    owner: Owner,
    page: NonNull<perf_event_mmap_page>,
    size: usize,
    /// Holds a record that wraps round the end.
    joined: Vec<u8>,
}

// SAFETY: The mapping belongs to this value alone, and to no thread.
unsafe impl<Owner: Send> Send for Ring<Owner> {}

impl Ring {
    /// `size` must be a power of two, and at least a page.
    pub fn map(event: Event, size: usize) -> Result<Self> {
        Self::map_keeping(event, size, |event| event)
    }
}

impl Ring<()> {
    /// The same, but frees the event's descriptor. The mapping alone keeps the event running.
    pub fn map_and_close(event: Event, size: usize) -> Result<Self> {
        Self::map_keeping(event, size, drop)
    }
}

impl<Owner> Ring<Owner> {
    fn map_keeping(event: Event, size: usize, keep: fn(Event) -> Owner) -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel chooses the address, so no other mapping is replaced.
        let page = unsafe { mmap(null_mut(), PAGE + size, access, MapFlags::SHARED, &event, 0) }?;
        Ok(Self {
            owner: keep(event),
            page: NonNull::new(page.cast()).ok_or(Errno::NOMEM)?,
            size,
            joined: Vec::new(),
        })
    }

    /// There is none unless perf's clock runs from a time-stamp counter that Linux trusts.
    pub fn tsc_scale(&self) -> Option<TscScale> {
        const CAP_USER_TIME_ZERO: u64 = 1 << 4;
        // SAFETY: The first page is mapped, and any bytes make a valid struct. The kernel changes
        // it only while the event is enabled, which it never is here.
        let page = unsafe { self.page.read_volatile() };
        // SAFETY: Both members of the union are the same 64 bits.
        let capabilities = unsafe { page.__bindgen_anon_1.capabilities };
        (capabilities & CAP_USER_TIME_ZERO != 0 && page.time_mult > 0).then_some(TscScale {
            zero: page.time_zero,
            multiplier: page.time_mult.into(),
            shift: page.time_shift.into(),
        })
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: Callers give the offset of `data_head` or `data_tail`. Those are aligned, in the
        // first page, and accessed only as a whole by the kernel.
        unsafe { self.page.byte_add(offset).cast().as_ref() }
    }

    /// How far the kernel has written.
    pub fn head(&self) -> u64 {
        let head = self.position(std::mem::offset_of!(perf_event_mmap_page, data_head));
        head.load(Ordering::Acquire)
    }

    fn tail(&self) -> &AtomicU64 {
        self.position(std::mem::offset_of!(perf_event_mmap_page, data_tail))
    }

    /// Hands over each record before `end`, which is an earlier [`Self::head`], and frees its room.
    #[inline]
    pub fn drain(&mut self, end: u64, mut visit: impl FnMut(&[u8])) {
        let (page, end) = (self.page, end.min(self.head()));
        let mut tail = self.tail().load(Ordering::Relaxed);
        while tail < end {
            let (start, queued) = (tail as usize & (self.size - 1), (end - tail) as usize);
            let first = queued.min(self.size - start);
            let part = |at: usize, length: usize| {
                let bytes = page.as_ptr().cast::<u8>().wrapping_add(PAGE + at);
                // SAFETY: Both parts end within `size`. The kernel leaves the bytes between the tail
                // and the head alone, and the tail moves only after their last use below.
                unsafe { std::slice::from_raw_parts(bytes, length) }
            };
            let (first, second) = (part(start, first), part(0, (queued - first).min(start)));
            // A record is a multiple of 8 bytes long, so its header never wraps.
            let size = usize::from(u16::from_ne_bytes([first[6], first[7]])).max(8);
            visit(first.get(..size).unwrap_or_else(|| {
                self.joined.clear();
                self.joined.extend_from_slice(first);
                self.joined.extend_from_slice(&second[..size - first.len()]);
                &self.joined
            }));
            tail += size as u64;
            self.tail().store(tail, Ordering::Release);
        }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}

impl<Owner> Drop for Ring<Owner> {
    fn drop(&mut self) {
        // SAFETY: This is the mapping that `map_keeping` made, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.page.as_ptr().cast(), PAGE + self.size) };
    }
}
