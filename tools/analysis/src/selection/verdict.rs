// SPDX-License-Identifier: MIT OR GPL-2.0

//! Says what a filter matched, or what it could have matched.

use super::filters::Test;
use super::seen::{list, Numbers};

/// What one filter did on its own.
pub(super) struct Verdict {
    pub words: String,
    pub passed: u64,
    pub unmatched: Option<String>,
}

impl Verdict {
    /// There is none for an empty list.
    pub fn of_list<'a, T: ToString + 'a>(
        (what, wanted, passed): (&str, impl IntoIterator<Item = &'a T>, u64),
        was_seen: impl Fn(&T) -> bool,
        seen: impl FnOnce() -> Vec<String>,
    ) -> Option<Self> {
        let wanted = Vec::from_iter(wanted);
        let words = |values: Vec<String>| format!("{what} {}", list(&values));
        let missing = wanted.iter().filter(|value| !was_seen(value));
        let missing = Vec::from_iter(missing.map(|value| value.to_string()));
        let unmatched = (!missing.is_empty()).then(|| {
            let there_is = match &seen()[..] {
                [] => format!("the file gives no sample a {what}"),
                seen => format!("the samples have {}", list(seen)),
            };
            format!("no sample matches {}; {there_is}", words(missing))
        });
        (!wanted.is_empty()).then(|| Self {
            words: words(wanted.iter().map(|value| value.to_string()).collect()),
            passed,
            unmatched,
        })
    }

    pub fn of_test(test: &Test, seen: &Numbers) -> Self {
        let bits = seen.bits as u32;
        let there_is = match (test, seen.ends) {
            (_, None) => "the samples do not have that field".into(),
            (Test::Kinds(_), _) if bits == 0 => "none is a load, a store or a branch".into(),
            (Test::Kinds(_), _) => format!("the samples are {}", Test::Kinds(bits).words()),
            (Test::Sources(_), _) => format!("the loads are {}", Test::Sources(bits).words()),
            (Test::Latency(_), Some((_, most))) => format!("the slowest took {most}"),
            (Test::Require(_), _) => "all that have the field say otherwise".into(),
            (_, Some((low, high))) => format!("the addresses are in {low:#x}-{high:#x}"),
        };
        let words = test.words();
        Self {
            unmatched: (seen.passed == 0)
                .then(|| format!("no sample matches '{words}'; {there_is}")),
            passed: seen.passed,
            words,
        }
    }
}
