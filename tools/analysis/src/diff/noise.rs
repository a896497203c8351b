// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tells a change from sampling noise.
//!
//! Suppose that two runs did the same, at one period. Each sample was then as likely to fall into
//! one trace as into the other, so the difference of their totals is a sum of the samples' values
//! with random signs. By Hoeffding's inequality, it exceeds `t` times the root of the sum of their
//! squares with a probability of at most `2 exp(-t²/2)`. That holds for any distribution of the
//! values, so one very slow load cannot pass for a change.

use serde::Serialize;

/// A row with fewer samples in the two traces together is always noise, and so takes no part of the
/// allowed probability of a false alarm.
pub(super) const LEAST_SAMPLES: u64 = 10;

/// What the samples say of a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It is within sampling noise.
    Noise,
    /// The total is greater after the change.
    Rose,
    /// It is less.
    Fell,
}

/// An estimated total in both traces.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Delta {
    /// In the first trace.
    pub before: f64,
    /// In the second.
    pub after: f64,
    /// The difference as a percentage of `before`, unless that is 0.
    pub percent: Option<f64>,
    /// The greatest difference that counts as noise.
    pub margin: f64,
    /// Whether the difference is greater than that.
    pub verdict: Verdict,
}

/// A sum of values, each times the weight of its sample.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub total: f64,
    squares: f64,
}

impl Sum {
    pub fn add(&mut self, value: f64) {
        self.total += value;
        self.squares += value * value;
    }

    pub fn merge(&mut self, other: Self) {
        self.total += other.total;
        self.squares += other.squares;
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self {
            total: self.total * factor,
            squares: self.squares * factor * factor,
        }
    }

    /// For a sum of weights: the weight that a typical event was sampled with.
    pub fn typical_weight(self) -> Option<f64> {
        (self.total > 0.0).then(|| self.squares / self.total)
    }
}

/// How many standard deviations a difference must have.
#[derive(Clone, Copy)]
pub(super) struct Threshold(f64);

impl Threshold {
    /// For `tests` comparisons, which together may give a false alarm with this `probability`.
    pub fn new(tests: usize, probability: f64) -> Self {
        Self((2.0 * (2.0 * tests.max(1) as f64 / probability).ln()).sqrt())
    }

    /// `ratio` is the weight of a sample in the second trace over that in the first.
    pub fn judge(self, [before, after]: [Sum; 2], ratio: f64) -> Delta {
        // With unequal periods, the trace with fewer samples may by chance have none of the slow
        // loads, and then understates its own variance. The other trace shows what it could have had.
        let own = before.squares + after.squares;
        let pooled = before.squares * ratio + after.squares / ratio;
        let margin = self.0 * own.max(pooled).sqrt();
        let difference = after.total - before.total;
        Delta {
            before: before.total.round(),
            after: after.total.round(),
            percent: (before.total > 0.0).then(|| 100.0 * difference / before.total),
            margin: margin.round(),
            verdict: match difference {
                _ if difference > margin => Verdict::Rose,
                _ if difference < -margin => Verdict::Fell,
                _ => Verdict::Noise,
            },
        }
    }
}
