// SPDX-License-Identifier: MIT OR GPL-2.0

//! What both vendors' samples say about a memory access.

use crate::abi;

/// Whether `address` lies in the kernel's half of the address space.
#[inline]
pub const fn is_kernel_address(address: u64) -> bool {
    address >> 63 != 0
}

/// Whether there is an `address`, and it lies in user space.
#[inline]
pub(crate) fn is_user_address(address: Option<u64>) -> bool {
    address.is_some_and(|address| !is_kernel_address(address))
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
    /// Another cache in this node. On Zen 1 to 3 this includes the core's own L3.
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
    /// All of them, in the order of their bits.
    pub const ALL: [Self; 11] = [
        Self::L1,
        Self::L2,
        Self::L3,
        Self::PeerCache,
        Self::RemoteCache,
        Self::LocalDram,
        Self::RemoteDram,
        Self::Persistent,
        Self::Cxl,
        Self::Io,
        Self::Other,
    ];

    /// The bits of all sources.
    pub const ALL_BITS: u32 = (Self::Other as u32) * 2 - 1;

    /// Whether data from here has missed the core's L3. On Zen 1 to 3, data from
    /// [`Self::PeerCache`] need not have.
    #[inline]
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
    pub(crate) fn new(l1_miss: bool, l2_miss: bool) -> Self {
        match (l1_miss, l2_miss) {
            (false, _) => Self::L1Hit,
            (true, false) => Self::L2Hit,
            (true, true) => Self::Miss,
        }
    }
}
