// SPDX-License-Identifier: MIT OR GPL-2.0

//! Pairs the items of two lists without changing their order, as `diff` does with lines.

/// Lists whose lengths have a greater product are paired by position.
const MAX_CELLS: usize = 4 << 20;

/// The pairs of indexes with the greatest sum of `score`, by Needleman and Wunsch's algorithm.
pub(super) fn align(
    [left, right]: [usize; 2],
    score: impl Fn(usize, usize) -> f32,
) -> Vec<(usize, usize)> {
    if left.saturating_mul(right) > MAX_CELLS {
        return (0..left).zip(0..right).collect();
    }
    // The best sum for the items from `i` and from `j` on.
    let mut best = vec![vec![0f32; right + 1]; left + 1];
    for i in (0..left).rev() {
        for j in (0..right).rev() {
            let paired = best[i + 1][j + 1] + score(i, j);
            best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let (mut i, mut j, mut pairs) = (0, 0, Vec::new());
    while i < left && j < right {
        if best[i][j] == best[i + 1][j + 1] + score(i, j) {
            pairs.push((i, j));
            (i, j) = (i + 1, j + 1);
        } else if best[i][j] == best[i + 1][j] {
            i += 1;
        } else {
            j += 1;
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    #[test]
    fn insertions_and_deletions_are_skipped_and_a_replacement_is_paired() {
        let (left, right) = (b"abcde", b"xabYd");
        let score = |i: usize, j: usize| if left[i] == right[j] { 1.0 } else { 0.1 };
        let pairs = super::align([5, 5], score);
        assert_eq!(pairs, [(0, 1), (1, 2), (2, 3), (3, 4)]);
    }
}
