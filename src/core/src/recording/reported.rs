// SPDX-License-Identifier: MIT OR GPL-2.0

//! Decides in the NMI whether the reader can already name a thread's sample.
//!
//! If it cannot, the sample is queued, and the thread looks its addresses up on the way back to
//! user mode. The NMI interrupts that very thread, so the two never run side by side. Others may
//! work off the queue too, but only the thread itself calls [`Reported::add`].

use super::records::Name;
use crate::writer::Touched;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{compiler_fence, AtomicU32, AtomicU64, Ordering};

/// A thread that touches more mappings than this in turn looks some of them up again.
const KNOWN_RANGES: usize = 32;
/// Only samples in kernel mode can pile up, and those of one system call share their mappings.
const QUEUE: u32 = 8;

/// Changes whenever a thread's address space does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version(pub u64);

impl Version {
    /// A thread would have to exec 2^32 times to reach this.
    pub(super) const NONE: u64 = u64::MAX;

    /// The version after so many execs, and so many changes to the present address space.
    #[inline]
    pub fn new(execs: u32, changes: u32) -> Self {
        Self(crate::ring::pair(changes, execs))
    }

    /// Whether it is of the same program as `other`, and no older.
    pub fn is_at_least(self, other: Self) -> bool {
        self.execs() == other.execs() && self.changes().wrapping_sub(other.changes()) as i32 >= 0
    }

    /// The count of execs.
    pub fn execs(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The count of changes.
    pub fn changes(self) -> u32 {
        self.0 as u32
    }
}

/// A sample, and the state of its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "plain")]
pub struct Sampled {
    pub touched: Touched,
    pub version: Version,
    pub name: Name,
}

/// Whether `address` is valid and in user space, so that it needs a mapping.
#[inline]
pub fn needs_mapping(address: u64) -> bool {
    address as i64 > 0
}

#[derive(Default)]
struct AtomicRange {
    start: AtomicU64,
    length: AtomicU64,
}

impl AtomicRange {
    #[inline]
    fn covers(&self, address: u64) -> bool {
        !needs_mapping(address)
            || address.wrapping_sub(self.start.load(Relaxed)) < self.length.load(Relaxed)
    }

    fn set(&self, start: u64, length: u64) {
        self.start.store(start, Relaxed);
        self.length.store(length, Relaxed);
    }

    fn copy(&self, other: &Self) {
        self.set(other.start.load(Relaxed), other.length.load(Relaxed));
    }
}

/// What the reader has been told about one thread, or is about to be.
#[derive(Default)]
pub struct Reported {
    /// As of the last sample. Only the NMI writes these four, but for [`Self::forget_name`].
    version: AtomicU64,
    name: [AtomicU64; 2],
    code: AtomicRange,
    /// The later one comes first. Most loops touch their stack as well as one other mapping.
    data: [AtomicRange; 2],

    /// The ranges that the reader has right at `known_version`. Only the thread writes these.
    known: [AtomicRange; KNOWN_RANGES],
    known_version: AtomicU64,
    added: AtomicU32,

    queue: [[AtomicU64; 6]; QUEUE as usize],
    head: AtomicU32,
    tail: AtomicU32,
    /// Of the samples that found the queue full: the first one's time and version, and their least
    /// and greatest address. The greatest is 0 if there were none.
    unqueued: [AtomicU64; 4],
}

impl Reported {
    /// Whether `sample` is in the same mappings as the last ones, and nothing has changed.
    #[inline(always)]
    pub fn is_like_last(&self, sample: &Sampled) -> bool {
        sample.version.0 == self.version.load(Relaxed)
            && self.has_name(sample.name)
            && self.code.covers(sample.touched.code)
            && (self.data.iter()).any(|range| range.covers(sample.touched.data))
    }

    #[inline]
    fn has_name(&self, name: Name) -> bool {
        name[0] == self.name[0].load(Relaxed) && name[1] == self.name[1].load(Relaxed)
    }

    /// Takes any other sample. Says whether there is work in the queue.
    pub fn note(&self, sample: &Sampled) -> bool {
        let Sampled {
            touched,
            version,
            name,
        } = *sample;
        let is_current = self.known_version.load(Acquire) == version.0;
        let [data, earlier_data] = &self.data;
        if Version(self.version.load(Relaxed)) != version {
            (self.data.iter().chain([&self.code])).for_each(|range| range.set(0, 0));
        } else if !data.covers(touched.data) {
            earlier_data.copy(data);
        }
        let is_known = |recent: &AtomicRange, address| {
            let mut ranges = self.known.iter().filter(|_| is_current);
            recent.covers(address)
                || (ranges.find(|range| range.covers(address)))
                    .map(|range| recent.copy(range))
                    .is_some()
        };
        let are_known = is_known(&self.code, touched.code) & is_known(data, touched.data);
        let is_same_program = Version(self.version.load(Relaxed)).execs() == version.execs();
        if !(are_known && is_same_program && self.has_name(name)) {
            let head = self.head.load(Relaxed);
            // This pairs with the release in `pop`, so the entry has been read.
            if head.wrapping_sub(self.tail.load(Acquire)) >= QUEUE {
                // The ranges above may now be of a later version than `version` says.
                self.code.set(0, 0);
                self.data.iter().for_each(|range| range.set(0, 0));
                self.add_unqueued(sample);
                return true;
            }
            let words = [
                touched.tsc,
                touched.code,
                touched.data,
                version.0,
                name[0],
                name[1],
            ];
            for (word, value) in self.queue[(head % QUEUE) as usize].iter().zip(words) {
                word.store(value, Release);
            }
            self.head.store(head.wrapping_add(1), Release);
        }
        self.version.store(version.0, Relaxed);
        self.name[0].store(name[0], Relaxed);
        self.name[1].store(name[1], Relaxed);
        self.head.load(Relaxed) != self.tail.load(Relaxed)
    }

    fn add_unqueued(&self, sample: &Sampled) {
        let ([tsc, version, least, greatest], touched) = (&self.unqueued, sample.touched);
        for address in [touched.code, touched.data] {
            if !needs_mapping(address) {
                continue;
            }
            if greatest.load(Relaxed) == 0 {
                tsc.store(touched.tsc, Relaxed);
                version.store(sample.version.0, Relaxed);
                least.store(address, Relaxed);
            }
            least.fetch_min(address, Relaxed);
            greatest.fetch_max(address, Release);
        }
    }

    /// The samples that have found the queue full, if any have. They count as one that has the first
    /// one's time and version, and two addresses between which all of theirs lie.
    ///
    /// The queue must not be full now.
    pub fn take_unqueued(&self) -> Option<(u64, Version, [u64; 2])> {
        let [tsc, version, least, greatest] = &self.unqueued;
        let greatest = Some(greatest.swap(0, Acquire)).filter(|&address| address != 0)?;
        Some((
            tsc.load(Relaxed),
            Version(version.load(Relaxed)),
            [least.load(Relaxed), greatest],
        ))
    }

    /// Has the next sample queued, because the reader has been told a name that no sample had.
    pub fn forget_name(&self) {
        // No name is without its terminator.
        self.name[1].store(u64::MAX, Relaxed);
    }

    /// The oldest sample in the queue and its place there, which [`Self::pop`] wants.
    pub fn peek(&self) -> Option<(u32, Sampled)> {
        loop {
            let tail = self.tail.load(Acquire);
            if self.head.load(Acquire) == tail {
                return None;
            }
            let entry = self.queue[(tail % QUEUE) as usize].each_ref();
            let [tsc, code, data, version, name @ ..] = entry.map(|word| word.load(Acquire));
            // Otherwise another has taken it, and the NMI may have been writing over it.
            if self.tail.load(Relaxed) == tail {
                let (touched, version) = (Touched { tsc, code, data }, Version(version));
                return Some((
                    tail,
                    Sampled {
                        touched,
                        version,
                        name,
                    },
                ));
            }
        }
    }

    /// Removes the sample at `place`, unless another has.
    pub fn pop(&self, place: u32) {
        let _ = (self.tail).compare_exchange(place, place.wrapping_add(1), Release, Relaxed);
    }

    /// Notes that the reader has `range` right, for as long as the address space is at `version`.
    pub fn add(&self, version: Version, range: Range<u64>) {
        let before = self.known_version.swap(Version::NONE, Relaxed);
        // An NMI must not use the ranges while they change.
        compiler_fence(Ordering::SeqCst);
        if before != version.0 {
            self.known.iter().for_each(|known| known.set(0, 0));
            self.added.store(0, Relaxed);
        }
        let index = self.added.fetch_add(1, Relaxed) as usize % KNOWN_RANGES;
        self.known[index].set(range.start, range.end - range.start);
        self.known_version.store(version.0, Release);
    }
}
