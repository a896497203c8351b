// SPDX-License-Identifier: GPL-2.0

//! Four-way tables of tags, from which caches and TLBs are made.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const WAYS: usize = 4;

/// A table that one CPU owns. It evicts the tag that was used least recently.
pub struct PrivateSets<const SETS: usize>(Box<[[u64; WAYS]; SETS]>);

impl<const SETS: usize> PrivateSets<SETS> {
    pub fn new() -> Self {
        Self(Box::new([[u64::MAX; WAYS]; SETS]))
    }

    pub fn contains(&self, tag: u64) -> bool {
        self.0[tag as usize % SETS].contains(&tag)
    }

    /// Makes `tag` the most recent of its set, and says whether it was there.
    pub fn touch(&mut self, tag: u64) -> bool {
        let mut displaced = tag;
        for way in &mut self.0[tag as usize % SETS] {
            displaced = std::mem::replace(way, displaced);
            if displaced == tag {
                return true;
            }
        }
        false
    }
}

/// One way of a [`SharedSets`]: a line's number, and whether it was written.
///
/// Other CPUs may clean or empty a slot at any time, so a line never moves between slots.
pub struct Slot(AtomicU64);

impl Slot {
    const EMPTY: u64 = !1;

    pub fn line(&self) -> u64 {
        self.0.load(Relaxed) >> 1
    }

    pub fn is_empty(&self) -> bool {
        self.0.load(Relaxed) == Self::EMPTY
    }

    pub fn is_modified(&self) -> bool {
        self.0.load(Relaxed) & 1 != 0
    }

    pub fn fill(&self, line: u64, modified: bool) {
        self.0.store((line << 1) | u64::from(modified), Relaxed);
    }

    pub fn clean(&self) {
        self.0.fetch_and(!1, Relaxed);
    }

    pub fn empty(&self) {
        self.0.store(Self::EMPTY, Relaxed);
    }
}

/// A table of lines that every CPU can look into.
pub struct SharedSets<const SETS: usize>(Box<[[Slot; WAYS]]>);

impl<const SETS: usize> SharedSets<SETS> {
    pub fn new() -> Self {
        let empty_set = |_| std::array::from_fn(|_| Slot(AtomicU64::new(Slot::EMPTY)));
        Self((0..SETS).map(empty_set).collect())
    }

    pub fn find(&self, line: u64) -> Option<&Slot> {
        self.0[line as usize % SETS]
            .iter()
            .find(|slot| slot.line() == line)
    }

    /// A slot for `line`: an empty one, else the first from `way` on that is not `in_use`.
    pub fn victim(&self, line: u64, way: usize, in_use: impl Fn(u64) -> bool) -> &Slot {
        let set = &self.0[line as usize % SETS];
        let mut in_turn = (way..way + WAYS).map(|way| &set[way % WAYS]);
        (set.iter().find(|slot| slot.is_empty()))
            .or_else(|| in_turn.find(|slot| !in_use(slot.line())))
            .unwrap_or(&set[way % WAYS])
    }
}
