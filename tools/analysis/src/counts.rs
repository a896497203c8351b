// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums of samples. A field that is not valid adds nothing, not even to a denominator.

use ibs_trace::{Engine, Sample, Source};
use serde::Serialize;

/// Whether the sample loads or stores. A software prefetch does neither: nothing waits for it.
#[inline(always)]
pub(crate) fn is_access(sample: &Sample) -> bool {
    let touches = is_load(sample) || is_store(sample) || sample.data_address.is_some();
    touches && sample.prefetch != Some(true)
}

#[inline(always)]
pub(crate) fn is_load(sample: &Sample) -> bool {
    sample.load == Some(true)
}

#[inline(always)]
pub(crate) fn is_store(sample: &Sample) -> bool {
    sample.store == Some(true)
}

/// The latency of a load or fetch. No hardware has more than 32 bits for it.
#[inline(always)]
pub(crate) fn cycles(sample: &Sample) -> Option<u32> {
    let waits = is_load(sample) || sample.engine == Engine::Fetch;
    sample.latency.filter(|_| waits)?.try_into().ok()
}

/// How often something happened, out of the samples whose field for it is valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Ratio {
    /// The samples in which it happened.
    pub count: u64,
    /// The samples in which its field was valid.
    pub of: u64,
}

impl Ratio {
    #[inline(always)]
    pub(crate) fn add(&mut self, happened: Option<bool>) {
        self.count += u64::from(happened == Some(true));
        self.of += u64::from(happened.is_some());
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.of += other.of;
    }
}

/// The samples of some code. Caches and TLBs are those of data, or for fetches of instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// All of them.
    pub samples: u64,
    /// Those that load.
    pub loads: u64,
    /// Those that store.
    pub stores: u64,
    /// The loads or fetches that have a latency.
    pub timed: u64,
    /// The sum of those latencies.
    pub cycles: u64,
    /// Misses in the first-level cache.
    pub cache_misses: Ratio,
    /// Misses in L2.
    pub l2_misses: Ratio,
    /// Misses in L3.
    pub l3_misses: Ratio,
    /// Misses in the op cache.
    pub op_cache_misses: Ratio,
    /// Misses in the first-level TLB.
    pub tlb_misses: Ratio,
    /// Misses in both TLBs.
    pub tlb_walks: Ratio,
    /// The cycles that refills of the first-level TLB took, if any sample reports them.
    pub tlb_refill_cycles: Option<u64>,
    /// Mispredictions, of all branches.
    pub mispredicted: Ratio,
    /// Taken branches, of all branches.
    pub taken: Ratio,
}

impl Counts {
    fn add_refills(&mut self, cycles: Option<u64>) {
        if let Some(cycles) = cycles {
            *self.tlb_refill_cycles.get_or_insert(0) += cycles;
        }
    }

    pub(crate) fn sum<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        all.into_iter().for_each(|counts| sum.merge(counts));
        sum
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.samples += other.samples;
        self.loads += other.loads;
        self.stores += other.stores;
        self.timed += other.timed;
        self.cycles += other.cycles;
        self.cache_misses.merge(other.cache_misses);
        self.l2_misses.merge(other.l2_misses);
        self.l3_misses.merge(other.l3_misses);
        self.op_cache_misses.merge(other.op_cache_misses);
        self.tlb_misses.merge(other.tlb_misses);
        self.tlb_walks.merge(other.tlb_walks);
        self.add_refills(other.tlb_refill_cycles);
        self.mispredicted.merge(other.mispredicted);
        self.taken.merge(other.taken);
    }
}

/// The accesses to some data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// Loads and stores.
    pub accesses: u64,
    /// The stores among them.
    pub stores: u64,
    /// The sum of the loads' latencies.
    pub cycles: u64,
    /// Accesses that missed both TLBs.
    pub tlb_walks: u64,
    /// Loads from this node's memory.
    pub local_dram: u64,
    /// Loads from another node's.
    pub remote_dram: u64,
    /// Loads from CXL memory.
    pub cxl: u64,
}

impl Traffic {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.accesses += other.accesses;
        self.stores += other.stores;
        self.cycles += other.cycles;
        self.tlb_walks += other.tlb_walks;
        self.local_dram += other.local_dram;
        self.remote_dram += other.remote_dram;
        self.cxl += other.cxl;
    }
}

/// The name of a source in a report.
pub(crate) fn source_name(source: Source) -> &'static str {
    match source {
        Source::L1 => "l1",
        Source::L2 => "l2",
        Source::L3 => "l3",
        Source::PeerCache => "peer_cache",
        Source::RemoteCache => "remote_cache",
        Source::LocalDram => "local_dram",
        Source::RemoteDram => "remote_dram",
        Source::Persistent => "persistent",
        Source::Cxl => "cxl",
        Source::Io => "io",
        Source::Other => "other",
    }
}
