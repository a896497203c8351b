// SPDX-License-Identifier: MIT OR GPL-2.0

//! What one sample says about its cache line having come from another core.

use crate::mem_op::{Flags, MemOp};
use ibs_trace::Source;

/// How many transfers make a line contended. Data that is handed to a thread and back has two.
pub(super) const LEAST_TRANSFERS: u64 = 4;

/// Whether a sample shows its line moving between cores.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Transfer {
    No,
    /// A line that this core had evicted from its own L2 would look the same.
    Possible,
    /// Another core had modified the line.
    Certain,
}

impl Transfer {
    #[inline]
    pub fn of(op: &MemOp) -> Self {
        let source = op.source();
        let is_possible = if op.has(Flags::MODIFIED) {
            // AMD has one code for the L3 and for the cores that share it, and calls a core's own
            // line modified when it comes back from L3. Intel reports only what a snoop found.
            let may_be_own =
                op.has(Flags::MAY_BE_L3) || (op.has(Flags::IBS) && source == Some(Source::L3));
            if !may_be_own {
                return Self::Certain;
            }
            true
        } else if op.has(Flags::CLEAN) {
            writes(op)
        } else if let Some(source) = source {
            matches!(source, Source::PeerCache | Source::RemoteCache)
        } else {
            // Erratum 1293 spoils the L2 flag of a miss that joins another.
            let started_miss = op.has(Flags::L1_MISS) && !op.has(Flags::JOINED_MISS);
            // Most CPUs give no source for a store, so any that left the core counts.
            let left_core = op.has(Flags::L2_MISS) || started_miss && !op.has(Flags::L2_HIT);
            is_plain_store(op) && left_core
        };
        if is_possible {
            Self::Possible
        } else {
            Self::No
        }
    }
}

/// Every locked instruction writes, though PEBS may sample it as a load.
pub(super) fn writes(op: &MemOp) -> bool {
    op.has(Flags::STORE | Flags::LOCKED)
}

/// Whether it is a store that a recording of loads alone would not have.
pub(super) fn is_plain_store(op: &MemOp) -> bool {
    op.has(Flags::STORE) && !op.has(Flags::LOAD)
}

/// A thread. Each CPU has an idle task of its own, though they all have the id 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Thread(i64);

impl Thread {
    pub fn of(op: &MemOp) -> Option<Self> {
        Some(Self(match op.tid()? {
            0 => -i64::from(op.cpu().unwrap_or(0)),
            tid => tid.into(),
        }))
    }
}
