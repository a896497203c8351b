// SPDX-License-Identifier: MIT OR GPL-2.0

//! The reasons for which a recording can miss something.

use serde::{Deserialize, Serialize};

/// Why a recording misses something. `docs/recording.md` has the remedies.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GapCause {
    /// Samples found a ring full.
    Lost,
    /// Samples were taken, but could not be given to their event.
    Collision,
    /// The driver or perf stopped an engine for sampling too fast.
    Throttled,
    /// Something else had the engine.
    Shared,
    /// Likewise, but without taking turns. A trace has this as [`Self::Shared`].
    Evicted,
    /// A CPU was offline, or came online and was not sampled at once.
    Offline,
    /// The machine was suspended or hibernated.
    Sleep,
    /// A thread gained privileges, or could not be followed.
    Unfollowed,
    /// Records of mappings, names, forks and exits found a ring full.
    LostTaskRecords,
    /// The names of generated code could not be read.
    Names,
    /// The file ends early. Only a reader can know that.
    Truncated,
    /// Parts of the file are damaged. Only a reader can know that.
    Damaged,
    /// A thread was found only some time after it had entered the cgroup, or become the user's to see.
    Late,
    /// A process ended before the recorder could read the mappings that perf had not reported.
    Unscanned,
    /// A scan found a mapping that perf had not reported, where the trace still had an earlier one.
    Stale,
    /// A cause that a later release has added.
    #[default]
    #[serde(other)]
    Other,
}
