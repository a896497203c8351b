// SPDX-License-Identifier: MIT OR GPL-2.0

//! The meaning of an op record.

use super::cpu::Cpu;
use super::page::{physical, PAGE_1G, PAGE_2M, PAGE_4K};
use super::registers::{OpCtl, OpData, OpData2, OpData3};
use crate::abi;
use crate::memory::{Source, Tlb};

/// A retired branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// It was taken.
    pub taken: bool,
    /// It was mispredicted.
    pub mispredicted: bool,
    /// It is a return.
    pub is_return: bool,
    /// Where it went.
    pub target: Option<u64>,
}

/// An op record, read by the rules of its CPU.
#[derive(Clone, Copy)]
pub struct Op<'a> {
    cpu: &'a Cpu,
    record: &'a abi::ibs_op,
}

impl<'a> Op<'a> {
    /// Reads `record` as `cpu` meant it.
    #[inline]
    pub fn new(cpu: &'a Cpu, record: &'a abi::ibs_op) -> Self {
        Self { cpu, record }
    }

    #[inline]
    fn data(self) -> OpData {
        self.record.op_data.into()
    }

    #[inline]
    fn data2(self) -> OpData2 {
        self.record.op_data2.into()
    }

    #[inline]
    fn data3(self) -> OpData3 {
        self.record.op_data3.into()
    }

    #[inline]
    fn memory(self) -> Option<OpData3> {
        Some(self.data3()).filter(|data| data.accesses_memory())
    }

    #[inline]
    fn cacheable(self) -> Option<OpData3> {
        self.memory().filter(|data| !data.uncacheable())
    }

    /// OpData3, where it has its later fields.
    #[inline]
    fn extended(self) -> Option<OpData3> {
        self.memory().filter(|_| !self.cpu.quirks.short_op_data3())
    }

    #[inline]
    fn spoiled_by_1293(self) -> bool {
        self.cpu.quirks.erratum_1293() && (self.data3().sw_pf() || self.data3().no_mab_alloc())
    }

    /// Whether its addresses are a KVM guest's.
    #[inline]
    pub fn is_guest(self) -> bool {
        self.record.kern_mode == abi::IBS_MODE_GUEST as i32
    }

    /// The period that led to this sample.
    #[inline]
    pub fn period(self) -> u32 {
        OpCtl::from(self.record.op_ctl).period()
    }

    /// The address of the op's instruction.
    #[inline]
    pub fn ip(self) -> Option<u64> {
        let invalid = self.data().rip_invalid() && self.cpu.capabilities.rip_invalid();
        (!invalid).then_some(self.record.op_rip)
    }

    /// Cycles from tagging to retirement.
    #[inline]
    pub fn tag_to_retire(self) -> u16 {
        self.data().tag_to_ret_ctr()
    }

    /// Cycles from completion to retirement.
    #[inline]
    pub fn completion_to_retire(self) -> u16 {
        self.data().comp_to_ret_ctr()
    }

    /// What the op did, if it is a branch.
    #[inline]
    pub fn branch(self) -> Option<Branch> {
        let data = self.data();
        let has_target = self.cpu.capabilities.branch_target() && !self.cpu.quirks.erratum_717();
        data.brn_ret().then(|| Branch {
            taken: data.brn_taken(),
            mispredicted: data.brn_misp(),
            is_return: data.is_return(),
            target: Some(self.record.br_target).filter(|&target| has_target && target != 0),
        })
    }

    /// Whether a branch was fused with the compare before it. [`Self::ip`] is then the compare's.
    #[inline]
    pub fn is_fused(self) -> Option<bool> {
        let data = self.data();
        (data.brn_ret() && self.cpu.capabilities.branch_fuse()).then(|| data.brn_fuse())
    }

    /// Whether the op came from microcode.
    #[inline]
    pub fn is_microcode(self) -> Option<bool> {
        (!self.cpu.quirks.short_op_data3()).then(|| self.data().microcode())
    }

    /// Whether the op loads or stores.
    #[inline]
    pub fn accesses_memory(self) -> bool {
        self.data3().accesses_memory()
    }

    /// Whether the op loads.
    #[inline]
    pub fn is_load(self) -> bool {
        self.data3().ld_op()
    }

    /// Whether the op stores.
    #[inline]
    pub fn is_store(self) -> bool {
        self.data3().st_op()
    }

    /// Whether the op is a locked access.
    #[inline]
    pub fn is_locked(self) -> bool {
        self.memory().is_some_and(|data| data.locked_op())
    }

    /// Whether a load or store is a software prefetch.
    #[inline]
    pub fn is_prefetch(self) -> Option<bool> {
        self.extended().map(|data| data.sw_pf())
    }

    /// Whether a store is a streaming one.
    #[inline]
    pub fn is_streaming_store(self) -> Option<bool> {
        (self.is_store() && self.cpu.capabilities.streaming_store()).then(|| self.data2().strm_st())
    }

    /// Whether a load or store is misaligned.
    #[inline]
    pub fn is_misaligned(self) -> Option<bool> {
        self.memory().map(|data| data.misaligned())
    }

    /// The width of a load or store, in bytes.
    #[inline]
    pub fn width(self) -> Option<u32> {
        Some(1 << self.extended()?.mem_width().checked_sub(1)?)
    }

    /// The virtual address of a load or store.
    #[inline]
    pub fn data_address(self) -> Option<u64> {
        let valid = self.memory()?.lin_addr_valid();
        valid.then_some(self.record.dc_lin_ad)
    }

    /// Whether hardware has the physical address of a load or store.
    ///
    /// Microcode's accesses to its own memory have a small "valid" one, and no linear address.
    /// Linux allows for that from Zen 4, but earlier parts do it too.
    #[inline]
    pub(crate) fn has_physical_address(self) -> bool {
        (self.memory()).is_some_and(|data| data.phy_addr_valid() && data.lin_addr_valid())
    }

    /// The physical address of a load or store.
    #[inline]
    pub fn physical_address(self) -> Option<u64> {
        physical(self.record.dc_phys_ad).filter(|_| self.has_physical_address())
    }

    /// Whether a load or store missed the data cache.
    #[inline]
    pub fn cache_miss(self) -> Option<bool> {
        self.cacheable().map(|data| data.dc_miss())
    }

    /// Whether a miss joined one that was already under way.
    #[inline]
    pub fn joined_miss(self) -> Option<bool> {
        // Demanding the miss also covers erratum 717, which sets the bit without one.
        self.cache_miss()?.then(|| self.data3().no_mab_alloc())
    }

    /// Whether a load or store missed L2.
    #[inline(always)]
    pub fn l2_miss(self) -> Option<bool> {
        let missed_l1 = self.cache_miss()?;
        let data = self.extended().filter(|_| !self.spoiled_by_1293())?;
        Some(missed_l1 && data.l2_miss())
    }

    /// Cycles that a load which missed the data cache waited.
    #[inline]
    pub fn miss_latency(self) -> Option<u16> {
        (self.is_load() && self.cache_miss()?).then(|| self.data3().dc_miss_lat())
    }

    /// Memory requests that were open when a miss was filled.
    #[inline(always)]
    pub fn open_requests(self) -> Option<u8> {
        let data = self.extended().filter(|_| !self.spoiled_by_1293())?;
        self.cache_miss()?.then(|| data.open_mem_reqs())
    }

    /// Whether the op is a load that left the core, so that OpData2 describes it.
    #[inline(always)]
    pub(crate) fn left_core(self) -> bool {
        let data = self.data3();
        let missed = data.dc_miss() && (data.l2_miss() || self.cpu.quirks.short_op_data3());
        data.ld_op() && (missed || data.uncacheable())
    }

    /// The hardware's code for where a load that left the core found its data.
    #[inline(always)]
    pub fn source_code(self) -> Option<u8> {
        let data = self.data2();
        let high = u8::from(self.cpu.capabilities.zen4()) * data.data_src_hi();
        let code = high << 3 | data.data_src_lo();
        let spoiled = self.spoiled_by_1293()
            || self.data3().write_combining() && self.cpu.quirks.no_write_combining_source();
        let valid = self.left_core() && !spoiled && code != 0;
        // Of an uncacheable load, only "a device" can be believed.
        (valid && (code == 7 || !self.data3().uncacheable())).then_some(code)
    }

    /// Where a load found its data.
    #[inline(always)]
    pub fn source(self) -> Option<Source> {
        if let Some(code) = self.source_code() {
            return Some(self.source_of(code));
        }
        if !self.is_load() {
            None
        } else if !self.cache_miss()? {
            Some(Source::L1)
        } else {
            (!self.l2_miss()?).then_some(Source::L2)
        }
    }

    #[inline(always)]
    fn source_of(self, code: u8) -> Source {
        let remote = self.data2().rmt_node() && !self.cpu.quirks.no_remote_node();
        match (code, self.cpu.capabilities.zen4()) {
            (1, true) => Source::L3,
            (1, false) if self.cpu.quirks.short_op_data3() => Source::L3,
            (2, false) if remote && self.cpu.quirks.short_op_data3() => Source::RemoteCache,
            (2, _) => Source::PeerCache,
            (3, _) if remote => Source::RemoteDram,
            (3, _) => Source::LocalDram,
            (4, false) | (5, true) => Source::RemoteCache,
            (6, true) => Source::Persistent,
            (7, _) => Source::Io,
            (8, true) => Source::Cxl,
            _ => Source::Other,
        }
    }

    /// Whether a load from [`Source::PeerCache`] may as well have hit this core's L3.
    #[inline(always)]
    pub fn may_be_l3(self) -> bool {
        self.cpu.hides_l3_hits() && self.source_code() == Some(2)
    }

    /// Whether the op is known to have missed L3, or for a store on some CPUs, L2.
    #[inline(always)]
    pub(crate) fn l3_miss(self) -> Option<bool> {
        if self.is_load() {
            (!self.may_be_l3()).then_some(self.source()?.is_beyond_l3())
        } else {
            // A store has no source. From Zen 4 on the hardware's filter drops those that hit L3.
            self.l2_miss().filter(|_| !self.cpu.hides_l3_hits())
        }
    }

    /// For a load served by a cache outside the core: whether the line was modified there. That
    /// cache can be the L3, and the core that modified the line can be this one.
    #[inline]
    pub fn hit_modified(self) -> Option<bool> {
        let from_cache = matches!(
            (self.source_code()?, self.cpu.capabilities.zen4()),
            (2, _) | (1 | 5, true)
        );
        (from_cache && !self.cpu.quirks.no_cache_state()).then(|| !self.data2().cache_hit_st())
    }

    /// Whether a load that left the core was served by another socket.
    #[inline]
    pub fn remote_socket(self) -> Option<bool> {
        self.source_code()?;
        let known = self.cpu.capabilities.streaming_store();
        known.then(|| self.data2().rmt_socket())
    }

    /// How the data address was translated.
    #[inline]
    pub fn tlb(self) -> Option<Tlb> {
        let data = self.memory()?;
        let valid = data.lin_addr_valid()
            && (data.phy_addr_valid() || !self.cpu.capabilities.dtlb_page_size());
        valid.then(|| Tlb::new(data.l1_tlb_miss(), data.l2_tlb_miss()))
    }

    /// The size of the data's page, in bytes.
    #[inline]
    pub fn page_size(self) -> Option<u64> {
        let data = self.data3();
        let size_bits = match self.tlb()? {
            _ if self.cpu.capabilities.dtlb_page_size() => {
                (data.l1_tlb_hit_2m(), data.l1_tlb_hit_1g())
            }
            Tlb::L1Hit => (data.l1_tlb_hit_2m(), data.l1_tlb_hit_1g()),
            Tlb::L2Hit => (data.l2_tlb_hit_2m(), data.l2_tlb_hit_1g()),
            Tlb::Miss => return None,
        };
        match size_bits {
            (false, false) => Some(PAGE_4K),
            (true, false) => Some(PAGE_2M),
            (false, true) => Some(PAGE_1G),
            (true, true) => None,
        }
    }

    /// Cycles spent refilling the first-level data TLB.
    #[inline]
    pub fn tlb_refill_latency(self) -> Option<u16> {
        let data = self.extended()?;
        (data.phy_addr_valid() || !self.cpu.capabilities.zen4()).then(|| data.tlb_refill_lat())
    }
}
