// SPDX-License-Identifier: MIT OR GPL-2.0

//! Why a counter request is refused.

use crate::Refusal;

/// Why a request cannot be met.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The CPU's counters are not known here.
    #[error("this CPU's counters are not supported")]
    UnknownCpu,
    /// A request for nothing.
    #[error("the request has no event, and no IBS engine")]
    Empty,
    /// An event that would count in no mode.
    #[error("an event must count in user mode, kernel mode or both")]
    NoMode,
    /// More events than the CPU has counters.
    #[error("{events} events are too many: this CPU has {counters} counters")]
    TooMany {
        /// How many were asked for.
        events: usize,
        /// How many the CPU has.
        counters: u32,
    },
    /// The counters ran out, since some are unavailable.
    #[error("no available counter is left for event {0:#x}")]
    NoCounter(u16),
    /// An event, unit mask or feature that this CPU lacks.
    #[error("this CPU does not have {0}")]
    Absent(String),
    /// Several unit masks on an event that takes one.
    #[error("the unit masks of {0} cannot be combined")]
    Combination(String),
    /// A word that means nothing here.
    #[error("'{word}' is not known: choose from {choices}")]
    Unknown {
        /// The word.
        word: String,
        /// What could stand in its place.
        choices: String,
    },
    /// A number out of range.
    #[error(transparent)]
    Range(#[from] Refusal),
}

/// `value`, if it is a multiple of `step` from `min` to `max`.
pub(super) fn within(
    field: &str,
    value: u64,
    min: u64,
    max: u64,
    step: u64,
) -> Result<u64, Refusal> {
    Some(value)
        .filter(|value| (min..=max).contains(value) && value % step == 0)
        .ok_or_else(|| Refusal::range(field, min, max, step))
}
