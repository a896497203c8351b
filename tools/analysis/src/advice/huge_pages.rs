// SPDX-License-Identifier: MIT OR GPL-2.0

//! Advice to back memory with huge pages.

use std::collections::BTreeMap;

use ibs_symbols::Symbolizer;

use super::change::{Advice, Change};
use super::evidence::{reaches, LEAST_SAMPLES};
use super::object::{Backing, Holder, Memory, Objects};
use crate::counts::Traffic;
use crate::heap::Heap;
use crate::mem_op::{Flags, MemOp};

const PAGE_BYTES: u64 = 4 << 10;
const HUGE_PAGE_BYTES: u64 = 2 << 20;

/// A second-level TLB of 512 entries holds this much in huge pages, if nothing displaces them.
const HUGE_TLB_REACH: u64 = 1 << 30;

/// So many samples settle the size of an object's pages.
const LEAST_SIZED: u64 = 10;

#[derive(Clone, Copy, Default)]
struct Counts {
    accesses: u64,
    walks: u64,
    /// The accesses that give their page's size, and those of them with 4 KiB. Before Zen 5 only a
    /// hit in a TLB does.
    sized: u64,
    small: u64,
    /// The walks that a huge page would share with an earlier walk for another page.
    mergeable: u64,
    bytes: u64,
}

impl Counts {
    fn merge(&mut self, other: &Self) {
        self.accesses += other.accesses;
        self.walks += other.walks;
        self.small += other.small;
        self.sized += other.sized;
        self.mergeable += other.mergeable;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }

    /// PEBS gives no page size. But memory that would fit the TLB as huge pages, and that has most
    /// of the walks itself, cannot be in huge pages yet.
    fn has_small_pages(&self, all: &Traffic) -> bool {
        let would_fit = self.bytes <= HUGE_TLB_REACH && reaches(self.walks, 50, all.tlb_walks);
        reaches(self.small, 90, self.sized) && (self.small >= LEAST_SIZED || would_fit)
    }
}

#[derive(Default)]
struct Tally {
    counts: Counts,
    /// The first page that had a walk, in each aligned 2 MiB.
    first_pages: BTreeMap<u64, u64>,
}

/// Page walks, by the object that they were for.
pub(super) struct Walks(Objects<Tally, HUGE_PAGE_BYTES>);

fn is_frequent(walks: u64, all: &Traffic) -> bool {
    walks >= LEAST_SAMPLES.max(all.accesses / 200)
}

impl Walks {
    pub fn new(all: &Traffic) -> Option<Self> {
        is_frequent(all.tlb_walks, all).then(|| Self(Objects::default()))
    }

    pub fn add(&mut self, op: &MemOp, holder: &Holder, symbols: &mut Symbolizer) {
        if holder.backing == Backing::PrivateHuge {
            return;
        }
        let Some((tally, extent)) = self.0.find(holder, symbols) else {
            return;
        };
        let counts = &mut tally.counts;
        counts.accesses += 1;
        counts.sized += u64::from(op.has(Flags::HAS_PAGE_SIZE));
        counts.small += u64::from(op.has(Flags::PAGE_4K));
        counts.bytes = counts.bytes.max(extent.end - extent.start);
        if op.has(Flags::TLB_WALK) {
            let address = holder.place.address;
            let first = tally.first_pages.entry(address / HUGE_PAGE_BYTES);
            let page = address / PAGE_BYTES;
            counts.walks += 1;
            counts.mergeable += u64::from(*first.or_insert(page) != page);
        }
    }

    pub fn advise(self, all: &Traffic, heap: &Heap, symbols: &mut Symbolizer) -> Vec<Advice> {
        let mut sums = BTreeMap::<Memory, Counts>::new();
        for (memory, tally) in self.0.named(heap, symbols) {
            sums.entry(memory).or_default().merge(&tally.counts);
        }
        sums.retain(|_, counts| {
            is_frequent(counts.walks, all)
                && reaches(counts.walks, 10, all.tlb_walks)
                && reaches(counts.walks, 10, counts.accesses)
                && reaches(counts.mergeable, 50, counts.walks)
                && counts.has_small_pages(all)
        });
        let advise = |(memory, counts): (Memory, Counts)| Advice {
            change: Change::HugePages {
                memory,
                accesses: counts.accesses,
            },
            samples: counts.walks,
            cycles: 0,
        };
        sums.into_iter().map(advise).collect()
    }
}
