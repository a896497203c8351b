// SPDX-License-Identifier: MIT OR GPL-2.0

//! Choosing the rows of a table.

use std::cmp::Reverse;

/// How many rows are gathered before the losers among them are dropped.
const LEAST_ROOM: usize = 4096;

/// The top `limit` rows by the first weight, followed by those of the top `limit` by the second
/// weight that are not among them. A row that is slow but rarely sampled is thus still shown.
/// A row does not rank by a weight that is zero.
///
/// Keys break ties, so that a report does not depend on the order of a hash map.
pub(crate) fn top<'a, K: Ord, V>(
    rows: impl IntoIterator<Item = (&'a K, &'a V)>,
    limit: usize,
    weights: impl Fn(&V) -> (u64, u64),
) -> Vec<(&'a K, &'a V)> {
    top_owned(rows, limit, |value| weights(value))
}

/// As [`top`], for rows that are made on the way. It holds only a few times `limit` of them.
pub(crate) fn top_owned<K: Ord + Copy, V: Copy>(
    rows: impl IntoIterator<Item = (K, V)>,
    limit: usize,
    weights: impl Fn(&V) -> (u64, u64),
) -> Vec<(K, V)> {
    let room = limit.saturating_mul(4).max(LEAST_ROOM);
    let mut kept = Vec::new();
    for row in rows {
        if kept.len() == room {
            kept = choose(kept, limit, &weights);
        }
        kept.push(row);
    }
    choose(kept, limit, &weights)
}

fn choose<K: Ord + Copy, V: Copy>(
    mut rows: Vec<(K, V)>,
    limit: usize,
    weights: impl Fn(&V) -> (u64, u64),
) -> Vec<(K, V)> {
    let mut chosen = Vec::new();
    let mut choose = |weights: &dyn Fn(&V) -> (u64, u64)| {
        if limit < rows.len() {
            rows.select_nth_unstable_by_key(limit, |(key, value)| (Reverse(weights(value)), *key));
        }
        chosen.extend(rows.iter().take(limit).filter(|row| weights(&row.1).0 > 0));
    };
    choose(&weights);
    choose(&|value| (weights(value).1, weights(value).0));
    chosen.sort_unstable_by_key(|(key, value)| (Reverse(weights(value)), *key));
    chosen.dedup_by_key(|&mut (key, _)| key);
    chosen
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn dropping_losers_early_changes_nothing() {
        let rows = (0..20_000u64).map(|n| (n, (n * 7919 % 1009, n * 104_729 % 997)));
        let at_once = super::choose(rows.clone().collect(), 50, |&weights| weights);
        assert!(at_once.len() > 50);
        assert_eq!(super::top_owned(rows, 50, |&weights| weights), at_once);
    }

    #[test]
    fn the_greatest_by_either_weight_are_kept() {
        let rows = [
            ("a", (9, 0)),
            ("b", (1, 70)),
            ("c", (5, 0)),
            ("d", (5, 0)),
            ("e", (3, 0)),
        ];
        let rows = BTreeMap::from(rows);
        let top = super::top(&rows, 2, |&weights| weights);
        assert!(top.iter().map(|row| *row.0).eq(["a", "c", "b"]));
    }
}
