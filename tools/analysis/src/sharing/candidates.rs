// SPDX-License-Identifier: MIT OR GPL-2.0

//! Choosing the lines that are worth a closer look.

use super::transfer::{is_plain_store, Thread, Transfer, LEAST_TRANSFERS};
use crate::mem_op::MemOp;
use crate::rank;
use foldhash::HashMap;
use ibs_symbols::{AddressSpaces, Place, RegionId, SpaceId};
use ibs_trace::Source;

pub(super) const LINE_BYTES: u64 = 64;

/// How many more lines are examined than reported, since some turn out not to be contended.
const SPARE_CANDIDATES: usize = 1024;

/// Identifies a cache line, with the same value in all the processes that share it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum LineId {
    Private(SpaceId, u64),
    Shared(RegionId, u64),
}

impl LineId {
    pub fn of(place: &Place, spaces: &AddressSpaces) -> Self {
        let region = place.region.map(|id| spaces.region(id));
        match region.and_then(|region| Some((region.shared?, region.offset(place.address)))) {
            Some((object, offset)) => Self::Shared(object, offset / LINE_BYTES),
            None => Self::Private(place.space, place.address / LINE_BYTES),
        }
    }
}

/// A line's transfers. Boyer and Moore's majority vote pairs off those of different threads.
struct Candidate {
    transfers: u32,
    /// Those that may be one thread's own misses: they are neither certain nor paired off.
    unpaired: u32,
    leader: Thread,
}

/// What the whole trace has, by which each line is judged.
#[derive(Clone, Copy, Default)]
pub(super) struct Background {
    /// Stores were sampled, so a line without one is seldom written.
    pub has_stores: bool,
    /// The samples that were served from beyond L2.
    pub l2_misses: u64,
    /// The period of stores over that of loads.
    pub store_period_factor: u64,
}

/// The lines that have had a transfer.
#[derive(Default)]
pub(crate) struct Candidates {
    lines: HashMap<LineId, Candidate>,
    pub(super) background: Background,
}

impl Candidates {
    pub fn add(&mut self, op: &MemOp, spaces: &AddressSpaces) {
        self.background.has_stores |= is_plain_store(op);
        self.background.l2_misses += u64::from(op.source() > Some(Source::L2));
        let transfer = Transfer::of(op);
        let Some(thread) = Thread::of(op).filter(|_| transfer != Transfer::No) else {
            return;
        };
        let line = self.lines.entry(LineId::of(&op.place, spaces));
        let line = line.or_insert(Candidate {
            transfers: 0,
            unpaired: 0,
            leader: thread,
        });
        line.transfers = line.transfers.saturating_add(1);
        if transfer == Transfer::Certain {
            return;
        }
        if line.unpaired == 0 || line.leader == thread {
            (line.leader, line.unpaired) = (thread, line.unpaired.saturating_add(1));
        } else {
            line.unpaired -= 1;
        }
    }

    /// The lines to examine for a table of `limit` rows.
    pub(super) fn top(&self, limit: usize) -> impl Iterator<Item = LineId> + '_ {
        let lines = self.lines.iter();
        let lines = lines.filter(|(_, line)| u64::from(line.transfers) >= LEAST_TRANSFERS);
        // Private lines can fill the second ranking. It is for a line with one writer and one
        // reader, where all the transfers can be one thread's.
        let rows = rank::top(lines, limit.saturating_add(SPARE_CANDIDATES), |line| {
            let shared = line.transfers - line.unpaired;
            (shared.into(), line.transfers.into())
        });
        rows.into_iter().map(|(&id, _)| id)
    }
}
