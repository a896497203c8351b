// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a record means on the CPU that took it.
//!
//! An accessor gives `None` for a field that is absent, not valid, or spoiled by an erratum.

mod fetch;
mod op;
mod pebs;

pub use fetch::Fetch;
pub use op::{Branch, Op};
pub use pebs::Pebs;

use crate::abi;

/// Whether `address` lies in the kernel's half of the address space.
#[inline(always)]
pub const fn is_kernel_address(address: u64) -> bool {
    address >> 63 != 0
}

/// Where a load found its data. The value is its `IBS_SOURCE_*` bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u32)]
pub enum Source {
    /// The first-level cache, or a fill that was already under way.
    L1 = abi::IBS_SOURCE_L1,
    /// The second-level cache.
    L2 = abi::IBS_SOURCE_L2,
    /// This core's L3, or another core that shares it.
    L3 = abi::IBS_SOURCE_L3,
    /// Another cache in this node. Before Zen 4 this includes the core's own L3.
    PeerCache = abi::IBS_SOURCE_PEER_CACHE,
    /// A cache in another node.
    RemoteCache = abi::IBS_SOURCE_REMOTE_CACHE,
    /// This node's memory.
    LocalDram = abi::IBS_SOURCE_LOCAL_DRAM,
    /// Another node's memory.
    RemoteDram = abi::IBS_SOURCE_REMOTE_DRAM,
    /// A slow, persistent DIMM.
    Persistent = abi::IBS_SOURCE_PERSISTENT,
    /// Extension memory.
    Cxl = abi::IBS_SOURCE_CXL,
    /// A device.
    Io = abi::IBS_SOURCE_IO,
    /// Another kind of processor's memory, or a code that has no known meaning.
    Other = abi::IBS_SOURCE_OTHER,
}

impl Source {
    /// The bits of all sources.
    pub const ALL_BITS: u32 = (Self::Other as u32) * 2 - 1;

    /// Whether data from here has missed the core's L3.
    #[inline(always)]
    pub fn is_beyond_l3(self) -> bool {
        self > Self::L3
    }
}

/// How an address was translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tlb {
    /// By the first-level TLB.
    L1Hit,
    /// By the second-level TLB.
    L2Hit,
    /// By a walk of the page tables.
    Miss,
}

impl Tlb {
    fn new(l1_miss: bool, l2_miss: bool) -> Self {
        match (l1_miss, l2_miss) {
            (false, _) => Self::L1Hit,
            (true, false) => Self::L2Hit,
            (true, true) => Self::Miss,
        }
    }
}

const PAGE_4K: u64 = 1 << 12;
const PAGE_16K: u64 = 1 << 14;
const PAGE_2M: u64 = 1 << 21;
const PAGE_1G: u64 = 1 << 30;

/// No x86 CPU has more physical address bits.
const PHYSICAL_MASK: u64 = (1 << 52) - 1;

/// A physical address, unless the driver has withheld it.
fn physical(raw: u64) -> Option<u64> {
    Some(raw & PHYSICAL_MASK).filter(|&address| address != 0)
}
