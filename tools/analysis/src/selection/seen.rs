// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the samples had in the field that a filter looks at, to be listed if nothing matches.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

/// How many values a message lists.
const LISTED: usize = 8;

/// The values that a filter on a number has met.
#[derive(Clone, Copy, Default)]
pub(super) struct Numbers {
    pub passed: u64,
    /// The least and the greatest.
    pub ends: Option<(u64, u64)>,
    /// The bits that any has.
    pub bits: u64,
}

impl Numbers {
    #[inline]
    pub fn add(&mut self, value: u64, passes: bool) {
        self.merge(Self {
            passed: passes.into(),
            ends: Some((value, value)),
            bits: value,
        });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.passed += other.passed;
        self.bits |= other.bits;
        let both = self.ends.zip(other.ends);
        let both = both.map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        self.ends = both.or(self.ends).or(other.ends);
    }
}

/// The samples of each id, thread or instruction that a filter has met, and whether it passes.
pub(super) struct Keys<K>(pub HashMap<K, (bool, u64)>);

impl<K> Default for Keys<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Copy + Eq + Hash> Keys<K> {
    /// Counts a sample. `judge` is asked once for each key.
    #[inline]
    pub fn passes(&mut self, key: Option<K>, judge: impl FnOnce(K) -> bool) -> bool {
        key.is_some_and(|key| {
            let (passes, samples) = self.0.entry(key).or_insert_with(|| (judge(key), 0));
            *samples += 1;
            *passes
        })
    }

    pub fn merge(&mut self, other: Self) {
        for (key, (passes, samples)) in other.0 {
            self.0.entry(key).or_insert((passes, 0)).1 += samples;
        }
    }

    pub fn passed(&self) -> u64 {
        let passing = self.0.values().filter(|(passes, _)| *passes);
        passing.map(|(_, samples)| samples).sum()
    }

    /// The names of the keys, the busiest first.
    pub fn names(&self, mut name: impl FnMut(K) -> String) -> Vec<String> {
        let mut names = HashMap::<String, u64>::default();
        for (&key, (_, samples)) in &self.0 {
            *names.entry(name(key)).or_default() += samples;
        }
        let mut names = Vec::from_iter(names.into_iter().map(|(name, n)| (Reverse(n), name)));
        names.sort_unstable();
        let names = names.into_iter().map(|(_, name)| name);
        names.filter(|name| !name.is_empty()).collect()
    }
}

/// The first few of `names`, and how many more there are.
pub(super) fn list(names: &[String]) -> String {
    let first = names[..names.len().min(LISTED)].join(", ");
    match names.len().saturating_sub(LISTED) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
