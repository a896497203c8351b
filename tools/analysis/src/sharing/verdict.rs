// SPDX-License-Identifier: MIT OR GPL-2.0

//! False sharing or true: how much of a line's traffic would be left after padding.
//!
//! A thread can lose a line no more often than it uses it, nor more often than others write it.
//! The same bound for each field alone gives the traffic that padding would leave.

use super::candidates::{Background, LINE_BYTES};
use super::transfer::{is_plain_store, writes, Thread};
use crate::mem_op::MemOp;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::Sum;

/// A kind of sharing counts if it explains one part in this many of the traffic.
const SIGNIFICANT: u64 = 10;

/// Each pair of threads is compared, so only this many of a line's busiest are.
const COMPARED_THREADS: usize = 256;

/// Whether the threads that contend for a cache line use the same bytes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sharing {
    /// The threads hardly use the bytes that others write. Padding would help.
    FalseSharing,
    /// One thread writes bytes that another uses, and nothing shows that padding would help.
    TrueSharing,
    /// The samples cannot tell: they are too few, or lack the writes.
    Unknown,
    /// Both occur. Padding would remove a part of the transfers.
    Mixed,
}

/// Samples by what they do.
#[derive(Clone, Copy, Default)]
struct Tally {
    loads: u64,
    /// Those that both load and write.
    updates: u64,
    stores: u64,
}

impl Tally {
    fn of(op: &MemOp) -> Self {
        Self {
            loads: (!writes(op)).into(),
            updates: (writes(op) && !is_plain_store(op)).into(),
            stores: is_plain_store(op).into(),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            loads: self.loads + other.loads,
            updates: self.updates + other.updates,
            stores: self.stores + other.stores,
        }
    }

    fn samples(self) -> u64 {
        self.loads + self.updates + self.stores
    }

    /// A bound on the transfers that these accesses have, beside those of `others`.
    fn traffic(self, others: Self, store_weight: u64) -> u64 {
        let [own, theirs] = [self, others].map(|tally| tally.updates + tally.stores * store_weight);
        (self.loads + own).min(theirs) + own.min(others.loads + theirs)
    }

    /// The counts that luckier sampling could have given: two standard deviations more, but no
    /// more than the `whole` line has.
    fn with_margin(self, whole: Self) -> Self {
        let raise = |count: u64, most: u64| (count + 2 * (count + 1).isqrt()).min(most);
        Self {
            loads: raise(self.loads, whole.loads),
            updates: raise(self.updates, whole.updates),
            stores: raise(self.stores, whole.stores),
        }
    }
}

impl<'a> Sum<&'a Tally> for Tally {
    fn sum<I: Iterator<Item = &'a Self>>(tallies: I) -> Self {
        tallies.copied().fold(Self::default(), Self::plus)
    }
}

/// Accesses by the bytes that they touch, with a bit for each byte of the line.
#[derive(Default)]
struct Fields(BTreeMap<u64, Tally>);

impl Fields {
    fn add(&mut self, bytes: u64, tally: Tally) {
        let sum = self.0.entry(bytes).or_default();
        *sum = sum.plus(tally);
    }

    fn touching(&self, bytes: u64) -> Tally {
        let fields = self.0.iter().filter(|(field, _)| *field & bytes != 0);
        fields.map(|(_, tally)| tally).sum()
    }

    fn total(&self) -> Tally {
        self.0.values().sum()
    }
}

/// A line's traffic now, and what padding would leave of it: as sampled, and at most.
#[derive(Default)]
struct Estimate {
    now: u64,
    left: u64,
    most_left: u64,
}

impl Estimate {
    fn add(&mut self, own: &Fields, others: &Fields, store_weight: u64) {
        let whole = others.total();
        let (mut left, mut most_left) = (0, 0);
        for (&bytes, tally) in &own.0 {
            let rivals = others.touching(bytes);
            left += tally.traffic(rivals, store_weight);
            most_left += tally.traffic(rivals.with_margin(whole), store_weight);
        }
        let now = own.total().traffic(whole, store_weight);
        self.now += now;
        self.left += left.min(now);
        self.most_left += most_left.min(now);
    }
}

/// What one thread did in a line, from the time `first` to `last`.
struct Footprint {
    first: Option<u64>,
    last: Option<u64>,
    fields: Fields,
}

/// The bytes of a line that each thread used.
#[derive(Default)]
pub(super) struct Footprints(BTreeMap<Thread, Footprint>);

impl Footprints {
    pub fn add(&mut self, thread: Thread, op: &MemOp) {
        let own = self.0.entry(thread).or_insert(Footprint {
            first: op.tsc(),
            last: op.tsc(),
            fields: Fields::default(),
        });
        (own.first, own.last) = (own.first.min(op.tsc()), own.last.max(op.tsc()));
        let width = op.width().unwrap_or(1).clamp(1, u64::BITS);
        let bytes = u64::MAX >> (u64::BITS - width) << (op.place.address % LINE_BYTES);
        own.fields.add(bytes, Tally::of(op));
    }

    pub fn threads(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn sharing(&self, background: Background) -> Sharing {
        // PEBS samples only the loads that it tags, so a store stands for somewhere between as
        // much as a load and the ratio of their periods. A verdict must hold at both ends.
        let estimates = self.estimates([1, background.store_period_factor]);
        let counts = |part: u64, whole: u64| part > 0 && part * SIGNIFICANT >= whole;
        let is_true = estimates.iter().all(|e| counts(e.left, e.now));
        let is_false = estimates.iter().all(|e| counts(e.now - e.most_left, e.now));

        // Where stores are not sampled, any thread may be writing the bytes that another reads.
        let all: Tally = self.0.values().flat_map(|own| own.fields.0.values()).sum();
        let knows_writers = background.has_stores || !counts(all.loads, all.samples());
        match (is_false && knows_writers, is_true) {
            (true, true) => Sharing::Mixed,
            (true, false) => Sharing::FalseSharing,
            (false, true) => Sharing::TrueSharing,
            (false, false) => Sharing::Unknown,
        }
    }

    /// The line's traffic, for each weight that a store may have.
    fn estimates(&self, store_weights: [u64; 2]) -> [Estimate; 2] {
        let mut threads: Vec<_> = self.0.iter().collect();
        threads.sort_by_cached_key(|(_, own)| Reverse(own.fields.total().samples()));
        threads.truncate(COMPARED_THREADS);

        let mut estimates = <[Estimate; 2]>::default();
        for &(thread, own) in &threads {
            // A thread that takes over a field from one that has finished does not share it.
            let mut others = Fields::default();
            for &(rival, other) in &threads {
                if rival != thread && other.first <= own.last && own.first <= other.last {
                    (other.fields.0.iter()).for_each(|(&bytes, &tally)| others.add(bytes, tally));
                }
            }
            for (estimate, weight) in estimates.iter_mut().zip(store_weights) {
                estimate.add(&own.fields, &others, weight);
            }
        }
        estimates
    }
}
