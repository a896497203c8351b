// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which function was at an address at some time, where code comes and goes.

use foldhash::HashMap;
use ibs_trace::CodeSymbol;

/// If more functions than this may have come to an address at once, it has no name.
const MAX_RIVALS: usize = 8;

/// A segment tree over the addresses at which functions start or end. Each function is listed in
/// the few nodes that make up its range, so a lookup stays fast however often an address is reused.
#[derive(Default)]
pub(crate) struct Timeline {
    /// In order of time.
    symbols: Vec<CodeSymbol>,
    bounds: Vec<u64>,
    /// Indices into `symbols`, in order. The leaf `bounds.len() + i` starts at `bounds[i]`.
    nodes: HashMap<usize, Vec<u32>>,
}

impl Timeline {
    /// Of two `symbols` with the same time, the second is the later.
    pub fn new(mut symbols: Vec<CodeSymbol>) -> Self {
        symbols.retain(|symbol| symbol.start < symbol.end);
        symbols.sort_by_key(|symbol| symbol.tsc);
        let mut bounds = Vec::from_iter(symbols.iter().flat_map(|s| [s.start, s.end]));
        bounds.sort_unstable();
        bounds.dedup();
        let leaf = |address| bounds.len() + bounds.partition_point(|&bound| bound < address);
        let mut nodes = HashMap::<_, Vec<_>>::default();
        for (index, symbol) in (0..).zip(&symbols) {
            let (mut first, mut end) = (leaf(symbol.start), leaf(symbol.end));
            while first < end {
                let edges = [(first % 2 == 1, first), (end % 2 == 1, end - 1)];
                for (_, node) in edges.into_iter().filter(|&(is_own, _)| is_own) {
                    nodes.entry(node).or_default().push(index);
                }
                (first, end) = (first.div_ceil(2), end / 2);
            }
        }
        Self {
            symbols,
            bounds,
            nodes,
        }
    }

    pub fn symbols(&self) -> &[CodeSymbol] {
        &self.symbols
    }

    /// The index of the function at `address` at `time`, unless there is doubt which that was.
    ///
    /// With `may_be_late`, the first function at an address may have run before it was announced.
    pub fn find(&self, address: u64, time: u64, may_be_late: bool) -> Option<u32> {
        let symbol = |index: u32| &self.symbols[index as usize];
        let span = (self.bounds.partition_point(|&bound| bound <= address)).checked_sub(1)?;
        let path = std::iter::successors(Some(self.bounds.len() + span), |&node| {
            (node > 1).then_some(node / 2)
        });
        let (mut current, mut later) = (None, Vec::new());
        for listed in path.filter_map(|node| self.nodes.get(&node)) {
            let (past, future) =
                listed.split_at(listed.partition_point(|&i| symbol(i).tsc <= time));
            current = current.max(past.last().copied());
            later.extend(future.iter().take(MAX_RIVALS + 1));
        }
        let mut horizon = time;
        let found = match current {
            Some(current) => current,
            None => {
                let first = later.iter().copied().min().filter(|_| may_be_late)?;
                horizon = symbol(first).tsc;
                first
            }
        };
        // The moment at which a function came may be known only roughly.
        later.retain(|&index| symbol(index).earliest_tsc < horizon);
        let name = &symbol(found).name;
        let is_certain =
            later.len() <= MAX_RIVALS && later.iter().all(|&i| symbol(i).name == *name);
        (is_certain && !name.is_empty()).then_some(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbol(range: (u64, u64), name: &str, (earliest, latest): (u64, u64)) -> CodeSymbol {
        let mut symbol = CodeSymbol::new(range.0, range.1 - range.0, name.into(), latest);
        symbol.earliest_tsc = earliest;
        symbol
    }

    fn name(timeline: &Timeline, address: u64, time: u64, may_be_late: bool) -> &str {
        let found = timeline.find(address, time, may_be_late);
        found.map_or("-", |index| &timeline.symbols[index as usize].name)
    }

    #[test]
    fn an_address_has_no_name_while_it_may_have_changed_hands() {
        let timeline = Timeline::new(vec![
            symbol((0, 10), "a", (10, 20)),
            symbol((0, 10), "a", (25, 28)),
            symbol((5, 15), "b", (30, 40)),
            symbol((0, 15), "", (50, 50)),
            symbol((20, 30), "c", (10, 20)),
            symbol((20, 30), "d", (10, 20)),
        ]);
        let row = |address, late| [5, 26, 35, 40, 50].map(|t| name(&timeline, address, t, late));
        assert_eq!(row(4, true), ["a", "a", "a", "a", "-"]);
        assert_eq!(row(5, true), ["a", "a", "-", "b", "-"]);
        assert_eq!(row(5, false), ["-", "a", "-", "b", "-"]);
        assert_eq!(row(15, true), ["-"; 5]);
        assert_eq!(row(20, true), ["-", "d", "d", "d", "d"]);
        assert_eq!(row(30, true), ["-"; 5]);
    }

    #[test]
    fn the_latest_of_any_overlapping_functions_is_found() {
        let ranges =
            Vec::from_iter((0..200).map(|n| (n * 37 % 101, n * 37 % 101 + 1 + n * 7 % 23)));
        let each = |(time, &range)| symbol(range, "f", (time, time));
        let timeline = Timeline::new((0..).zip(&ranges).map(each).collect());
        for (address, time) in (0..130).flat_map(|a| [0, 9, 50, 199].map(|time| (a, time))) {
            let covers = |&(start, end): &(u64, u64)| (start..end).contains(&address);
            let expected = ranges[..=time].iter().rposition(covers).map(|i| i as u32);
            assert_eq!(timeline.find(address, time as u64, false), expected);
        }
    }
}
