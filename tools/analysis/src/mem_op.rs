// SPDX-License-Identifier: MIT OR GPL-2.0

//! A load or store that has a data address, cut down to what the tables of data need.

use bitflags::bitflags;
use ibs_symbols::{AddressSpaces, Locator, Place, Site};
use ibs_trace::{Engine, Sample, Source, Tlb};

use crate::counts::{cycles, is_access, is_load, is_store, Traffic};
use crate::heap::{Block, Heap};

bitflags! {
    /// What a sample says for certain. A field that is not valid sets no flag.
    #[derive(Clone, Copy)]
    pub(crate) struct Flags: u32 {
        const LOAD = 1 << 0;
        const STORE = 1 << 1;
        const LOCKED = 1 << 2;
        const IBS = 1 << 3;
        const HAS_IP = 1 << 4;
        const EXACT_IP = 1 << 5;
        const HAS_CYCLES = 1 << 6;
        const L1_HIT = 1 << 7;
        const L1_MISS = 1 << 8;
        const L2_HIT = 1 << 9;
        const L2_MISS = 1 << 10;
        const JOINED_MISS = 1 << 11;
        /// As [`Sample::may_be_l3`].
        const MAY_BE_L3 = 1 << 12;
        /// The line was modified in the cache that supplied it.
        const MODIFIED = 1 << 13;
        const CLEAN = 1 << 14;
        /// It missed the first-level TLB.
        const TLB_MISS = 1 << 15;
        /// It missed both TLBs.
        const TLB_WALK = 1 << 16;
        const HAS_PAGE_SIZE = 1 << 17;
        const PAGE_4K = 1 << 18;
    }
}

/// By the number of each one's bit, after `None`.
const SOURCES: [Option<Source>; 12] = {
    let all = Source::ALL;
    let (mut table, mut index) = ([None; 12], 0);
    while index < all.len() {
        table[source_number(all[index]) as usize] = Some(all[index]);
        index += 1;
    }
    table
};

const fn source_number(source: Source) -> u32 {
    (source as u32).trailing_zeros() + 1
}

/// The fields of a sample, in words whose high bytes seldom differ from one sample to the next.
///
/// Ids are kept as one more than they are, so that 0 can stand for none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packed(pub [u64; Self::WORDS]);

impl Packed {
    pub const WORDS: usize = 6;

    const ADDRESS: usize = 0;
    const IP: usize = 1;
    const TSC: usize = 2;
    const TID_PID: usize = 3;
    const CYCLES_CPU: usize = 4;
    /// The source has 4 bits, the flags have 20, and the width has the rest.
    const SOURCE_FLAGS_WIDTH: usize = 5;

    /// A guest's address is none: nothing says which of its processes that is in.
    #[inline(always)]
    pub fn of(sample: &Sample) -> Option<Self> {
        let address = sample.data_address?;
        if sample.guest || sample.engine == Engine::Fetch || !is_access(sample) {
            return None;
        }
        let id = |id: Option<u32>| id.map_or(0, |id| u64::from(id.wrapping_add(1)));
        let task = |task: Option<i32>| id(task.map(|task| task as u32));
        Some(Self([
            address,
            sample.ip.unwrap_or(0),
            sample.tsc.unwrap_or(0),
            task(sample.tid) | task(sample.pid) << 32,
            u64::from(cycles(sample).unwrap_or(0)) | id(sample.cpu) << 32,
            u64::from(sample.source.map_or(0, source_number) | flags(sample).bits() << 4)
                | id(sample.width) << 24,
        ]))
    }

    #[inline]
    fn id(&self, word: usize, shift: u32) -> Option<u32> {
        ((self.0[word] >> shift) as u32).checked_sub(1)
    }

    #[inline]
    fn has(&self, flags: Flags) -> bool {
        Flags::from_bits_retain(self.0[Self::SOURCE_FLAGS_WIDTH] as u32 >> 4).intersects(flags)
    }

    #[inline]
    fn tsc(&self) -> Option<u64> {
        Some(self.0[Self::TSC]).filter(|&tsc| tsc != 0)
    }

    /// A sample with just the fields by which addresses are looked up.
    #[inline(always)]
    pub fn to_sample(self) -> Sample {
        let mut sample = Sample::default();
        sample.data_address = Some(self.0[Self::ADDRESS]);
        sample.ip = self.has(Flags::HAS_IP).then_some(self.0[Self::IP]);
        sample.tsc = self.tsc();
        sample.pid = self.id(Self::TID_PID, 32).map(|pid| pid as i32);
        sample
    }

    /// `sample` is the one that was packed, or that of [`Self::to_sample`].
    #[inline(always)]
    pub fn locate(self, sample: &Sample, site: Site, locator: &mut Locator, heap: &Heap) -> MemOp {
        MemOp {
            packed: self,
            site,
            place: locator.place(sample, self.address()),
            block: heap.block(sample),
        }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.0[Self::ADDRESS]
    }
}

#[inline(always)]
fn flags(sample: &Sample) -> Flags {
    let flag = |flag: Flags, is_set: bool| Flags::from_bits_retain(flag.bits() * u32::from(is_set));
    flag(Flags::LOAD, is_load(sample))
        | flag(Flags::STORE, is_store(sample))
        | flag(Flags::LOCKED, sample.locked == Some(true))
        | flag(Flags::IBS, sample.engine == Engine::Op)
        | flag(Flags::HAS_IP, sample.ip.is_some())
        | flag(Flags::EXACT_IP, sample.exact_ip == Some(true))
        | flag(Flags::HAS_CYCLES, cycles(sample).is_some())
        | flag(Flags::L1_HIT, sample.cache_miss == Some(false))
        | flag(Flags::L1_MISS, sample.cache_miss == Some(true))
        | flag(Flags::L2_HIT, sample.l2_miss == Some(false))
        | flag(Flags::L2_MISS, sample.l2_miss == Some(true))
        | flag(Flags::JOINED_MISS, sample.joined_miss == Some(true))
        | flag(Flags::MAY_BE_L3, sample.may_be_l3 == Some(true))
        | flag(Flags::MODIFIED, sample.hit_modified == Some(true))
        | flag(Flags::CLEAN, sample.hit_modified == Some(false))
        | flag(
            Flags::TLB_MISS,
            matches!(sample.tlb, Some(Tlb::L2Hit | Tlb::Miss)),
        )
        | flag(Flags::TLB_WALK, sample.tlb == Some(Tlb::Miss))
        | flag(Flags::HAS_PAGE_SIZE, sample.page_size.is_some())
        | flag(Flags::PAGE_4K, sample.page_size == Some(4096))
}

/// A sampled access, and all that can be looked up for it without reading a binary.
#[derive(Clone, Copy)]
pub(crate) struct MemOp {
    pub packed: Packed,
    pub site: Site,
    pub place: Place,
    pub block: Option<Block>,
}

impl MemOp {
    #[inline]
    pub fn new(sample: &Sample, site: Site, spaces: &AddressSpaces, heap: &Heap) -> Option<Self> {
        let packed = Packed::of(sample)?;
        Some(Self {
            packed,
            site,
            place: spaces.place(sample, packed.address()),
            block: heap.block(sample),
        })
    }

    /// Whether it has any of the `flags`.
    #[inline]
    pub fn has(&self, flags: Flags) -> bool {
        self.packed.has(flags)
    }

    #[inline]
    pub fn tsc(&self) -> Option<u64> {
        self.packed.tsc()
    }

    #[inline]
    pub fn tid(&self) -> Option<i32> {
        self.packed.id(Packed::TID_PID, 0).map(|tid| tid as i32)
    }

    #[inline]
    pub fn cpu(&self) -> Option<u32> {
        self.packed.id(Packed::CYCLES_CPU, 32)
    }

    /// A load's latency, or 0 without [`Flags::HAS_CYCLES`].
    #[inline]
    pub fn cycles(&self) -> u32 {
        self.packed.0[Packed::CYCLES_CPU] as u32
    }

    #[inline]
    pub fn source(&self) -> Option<Source> {
        *SOURCES.get(self.packed.0[Packed::SOURCE_FLAGS_WIDTH] as usize % 16)?
    }

    #[inline]
    pub fn width(&self) -> Option<u32> {
        self.packed.id(Packed::SOURCE_FLAGS_WIDTH, 24)
    }
}

impl Traffic {
    #[inline]
    pub(crate) fn add(&mut self, op: &MemOp) {
        let from = |source| u64::from(op.source() == Some(source));
        self.accesses += 1;
        self.stores += u64::from(op.has(Flags::STORE));
        self.cycles += u64::from(op.cycles());
        self.tlb_walks += u64::from(op.has(Flags::TLB_WALK));
        self.local_dram += from(Source::LocalDram);
        self.remote_dram += from(Source::RemoteDram);
        self.cxl += from(Source::Cxl);
    }
}
