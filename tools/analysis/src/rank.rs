// SPDX-License-Identifier: MIT OR GPL-2.0

//! Choosing the rows of a table.

use std::cmp::Reverse;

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
    let mut rows: Vec<_> = rows.into_iter().collect();
    let mut chosen = Vec::new();
    let mut choose = |weights: &dyn Fn(&V) -> (u64, u64)| {
        let order = |&(key, value): &(&'a K, &'a V)| (Reverse(weights(value)), key);
        if limit < rows.len() {
            rows.select_nth_unstable_by_key(limit, order);
        }
        chosen.extend(rows.iter().take(limit).filter(|row| weights(row.1).0 > 0));
    };
    choose(&weights);
    choose(&|value| (weights(value).1, weights(value).0));
    chosen.sort_unstable_by_key(|&(key, value)| (Reverse(weights(value)), key));
    chosen.dedup_by_key(|&mut (key, _)| key);
    chosen
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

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
