// SPDX-License-Identifier: MIT OR GPL-2.0

//! Distributions of latency.

use foldhash::HashMap;
use serde::Serialize;

/// The latencies of a set of samples, in cycles.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// The samples that have a valid latency.
    pub samples: u64,
    /// The sum of their latencies.
    pub cycles: u64,
    /// The median. Percentiles are exact, by nearest rank.
    pub p50: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest.
    pub max: u64,
    /// The buckets that are not empty, in order. There are four to a doubling.
    pub histogram: Vec<Bucket>,
}

/// A bar of a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Bucket {
    /// Its least latency.
    pub min: u64,
    /// Its greatest.
    pub max: u64,
    /// How many samples it has.
    pub samples: u64,
}

impl Bucket {
    fn around(cycles: u64, samples: u64) -> Self {
        let spread = (1 << cycles.max(4).ilog2().saturating_sub(2)) - 1;
        let (min, max) = (cycles & !spread, cycles | spread);
        Self { min, max, samples }
    }
}

/// How often each latency has occurred.
#[derive(Default)]
pub(crate) struct Latencies(HashMap<u32, u64>);

impl Latencies {
    pub fn extend(&mut self, latencies: impl IntoIterator<Item = u32>) {
        for cycles in latencies {
            *self.0.entry(cycles).or_default() += 1;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (cycles, count) in other.0 {
            *self.0.entry(cycles).or_default() += count;
        }
    }

    pub fn summary(&self) -> Option<Latency> {
        let mut counts: Vec<_> = self.0.iter().map(|(&c, &n)| (u64::from(c), n)).collect();
        counts.sort_unstable();
        let max = counts.last()?.0;
        let samples: u64 = counts.iter().map(|(_, n)| n).sum();
        let percentile = |percent: u64| {
            let rank = (samples * percent).div_ceil(100);
            let mut seen = 0;
            let reached = counts.iter().find(|(_, n)| {
                seen += n;
                seen >= rank
            });
            reached.map_or(max, |&(cycles, _)| cycles)
        };

        let mut histogram: Vec<Bucket> = Vec::new();
        for &(cycles, n) in &counts {
            match histogram.last_mut() {
                Some(bucket) if cycles <= bucket.max => bucket.samples += n,
                _ => histogram.push(Bucket::around(cycles, n)),
            }
        }
        Some(Latency {
            samples,
            cycles: counts.iter().map(|(cycles, n)| cycles * n).sum(),
            p50: percentile(50),
            p90: percentile(90),
            p99: percentile(99),
            max,
            histogram,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(values: impl IntoIterator<Item = u32>) -> Option<Latency> {
        let mut latencies = Latencies::default();
        latencies.extend(values);
        latencies.summary()
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let all = summary(1..=200).unwrap();
        assert_eq!((all.p50, all.p90, all.p99, all.max), (100, 180, 198, 200));
        assert_eq!((all.samples, all.cycles), (200, 20100));
        let few = summary([7, 7, 900]).unwrap();
        assert_eq!((few.p50, few.p90), (7, 900));
        assert!(summary([]).is_none());
    }

    #[test]
    fn a_doubling_has_four_buckets() {
        let histogram = summary([0, 7, 256, 319, 320, 511]).unwrap().histogram;
        let bars: Vec<_> = histogram
            .iter()
            .map(|b| (b.min, b.max, b.samples))
            .collect();
        let expected = [
            (0, 0, 1),
            (7, 7, 1),
            (256, 319, 2),
            (320, 383, 1),
            (448, 511, 1),
        ];
        assert_eq!(bars, expected);
    }
}
