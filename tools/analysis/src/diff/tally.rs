// SPDX-License-Identifier: MIT OR GPL-2.0

//! The sums of one row, in one trace and in both.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::noise::{Delta, Sum, Threshold, Verdict, LEAST_SAMPLES};

/// What the samples of a row stand for, in both traces.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// Its samples in the first trace and in the second.
    pub samples: [u64; 2],
    /// The ops, or other events, that they stand for.
    pub events: Delta,
    /// The cycles that the loads among those waited.
    pub latency: Delta,
}

impl Figures {
    /// Whether either total moved by more than sampling noise.
    pub fn changed(&self) -> bool {
        self.events.verdict != Verdict::Noise || self.latency.verdict != Verdict::Noise
    }
}

/// Something that was sampled in one of the traces, or in both.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row<T> {
    /// What it is in the first trace, if it was sampled there.
    pub before: Option<T>,
    /// What it is in the second.
    pub after: Option<T>,
    /// Its totals.
    #[serde(flatten)]
    pub figures: Figures,
}

impl<T> Row<T> {
    /// What it is in the second trace, or else in the first.
    pub fn latest(&self) -> &T {
        let either = self.after.as_ref().or(self.before.as_ref());
        either.expect("a row has samples")
    }
}

/// Some samples of one trace.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub samples: u64,
    pub events: Sum,
    latency: Sum,
}

impl Tally {
    /// One sample, which stands for `weight` events.
    pub fn new(weight: f64, cycles: u32) -> Self {
        let mut tally = Self::default();
        tally.samples += 1;
        tally.events.add(weight);
        tally.latency.add(weight * f64::from(cycles));
        tally
    }

    pub fn merge(&mut self, other: Self) {
        self.samples += other.samples;
        self.events.merge(other.events);
        self.latency.merge(other.latency);
    }
}

/// Turns tallies into figures.
#[derive(Clone, Copy)]
pub(super) struct Judge {
    /// What each trace's sums are multiplied by.
    pub scales: [f64; 2],
    pub totals: [Tally; 2],
    pub threshold: Threshold,
}

impl Judge {
    pub fn figures(&self, tallies: [Tally; 2]) -> Figures {
        let weight = |side: usize| {
            let own = tallies[side].events.typical_weight();
            let weight = own.or(self.totals[side].events.typical_weight());
            weight.unwrap_or(1.0) * self.scales[side]
        };
        let delta = |sum: fn(&Tally) -> Sum| {
            let sums = [0, 1].map(|side| sum(&tallies[side]).scaled(self.scales[side]));
            let mut delta = self.threshold.judge(sums, weight(1) / weight(0));
            if !is_testable(tallies) {
                delta.verdict = Verdict::Noise;
            }
            delta
        };
        Figures {
            samples: tallies.map(|tally| tally.samples),
            events: delta(|tally| tally.events),
            latency: delta(|tally| tally.latency),
        }
    }
}

fn is_testable([before, after]: [Tally; 2]) -> bool {
    before.samples + after.samples >= LEAST_SAMPLES
}

/// Rows that are matched by a key `K`, and described by a `T` in each trace.
pub(super) struct Matched<K, T>(BTreeMap<K, ([Option<T>; 2], [Tally; 2])>);

impl<K: Ord, T: Ord> Matched<K, T> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, side: usize, key: K, what: T, tally: Tally) {
        let (names, tallies) = self.0.entry(key).or_default();
        // The least of several descriptions does not depend on the order of a hash map.
        names[side] = names[side].take().into_iter().chain([what]).min();
        tallies[side].merge(tally);
    }

    /// The side that has no rows, if the other has enough samples to show as a change.
    pub fn empty_side(&self) -> Option<usize> {
        let samples = |side: usize| self.0.values().map(|row| row.1[side].samples).sum::<u64>();
        (0..2).find(|&side| samples(side) == 0 && samples(1 - side) >= LEAST_SAMPLES)
    }

    pub fn testable_rows(&self) -> usize {
        self.0.values().filter(|row| is_testable(row.1)).count()
    }

    /// The rows that changed, by how much, and then the others by their size.
    pub fn finish(self, judge: &Judge, limit: usize) -> Vec<Row<T>> {
        let rows = self.0.into_values().map(|([before, after], tallies)| Row {
            before,
            after,
            figures: judge.figures(tallies),
        });
        let moved = |delta: Delta| match delta.verdict {
            Verdict::Noise => 0,
            _ => (delta.after - delta.before).abs() as u128,
        };
        let size = |delta: Delta| (delta.after + delta.before) as u128;
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|Row { figures, .. }| {
            let deltas = [figures.latency, figures.events];
            let has_samples = figures.samples.iter().sum::<u64>() >= LEAST_SAMPLES;
            Reverse((
                figures.changed(),
                has_samples,
                deltas.map(moved),
                deltas.map(size),
            ))
        });
        rows.truncate(limit);
        rows
    }
}
