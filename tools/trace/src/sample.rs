// SPDX-License-Identifier: MIT OR GPL-2.0

//! One decoded form for the records of every engine.

use crate::{data_src, Engine, PerfRecord, Record};
use ibs_core::abi;
use ibs_core::cpu::Cpu;
use ibs_core::decode::{is_kernel_address, Branch, Fetch, Op, Pebs, Source, Tlb};

/// What a record says. `None` stands for a field that is absent, not valid or spoiled by an
/// erratum. The cache, TLB and page fields describe an op's data, or a fetch's instruction bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// What took the sample.
    pub engine: Engine,
    /// The time-stamp counter, or for a sample that perf took, its time. See [`crate::Clock`].
    pub tsc: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// The process; 0 for the idle task.
    pub pid: Option<i32>,
    /// The thread.
    pub tid: Option<i32>,
    /// It is kernel code: by `ip`, or without one, by the mode that was interrupted.
    pub kernel: bool,
    /// It is of the KVM guest that the thread runs, so its virtual addresses are not the host's.
    pub guest: bool,
    /// The period that led to the sample. For PEBS see [`crate::Stream::period`].
    pub period: Option<u32>,
    /// The address of the instruction or fetch.
    pub ip: Option<u64>,
    /// Whether `ip` is the sampled instruction, and not the one after it.
    pub exact_ip: Option<bool>,
    /// It loads.
    pub load: Option<bool>,
    /// It stores.
    pub store: Option<bool>,
    /// The access is locked.
    pub locked: Option<bool>,
    /// The access is a software prefetch.
    pub prefetch: Option<bool>,
    /// The store is a streaming one.
    pub streaming_store: Option<bool>,
    /// The access is misaligned.
    pub misaligned: Option<bool>,
    /// The width of the access, in bytes.
    pub width: Option<u32>,
    /// The virtual address of the data.
    pub data_address: Option<u64>,
    /// The physical address of the data or fetch.
    pub physical_address: Option<u64>,
    /// Where a load found its data.
    pub source: Option<Source>,
    /// For an op from [`Source::PeerCache`]: it may as well have hit this core's L3 (Zen 1 to 3).
    pub may_be_l3: Option<bool>,
    /// The line was modified in the cache that supplied it. On AMD that can be this core's L3.
    pub hit_modified: Option<bool>,
    /// Another socket supplied it.
    pub remote_socket: Option<bool>,
    /// Cycles: of an IBS load that missed, of any PEBS load, or of a fetch.
    pub latency: Option<u64>,
    /// It missed the first-level cache.
    pub cache_miss: Option<bool>,
    /// It missed L2.
    pub l2_miss: Option<bool>,
    /// It missed L3.
    pub l3_miss: Option<bool>,
    /// The fetch missed the op cache.
    pub op_cache_miss: Option<bool>,
    /// The miss joined one that was already under way.
    pub joined_miss: Option<bool>,
    /// Memory requests that were open when the miss was filled.
    pub open_requests: Option<u8>,
    /// How the address was translated.
    pub tlb: Option<Tlb>,
    /// Cycles spent refilling the first-level TLB.
    pub tlb_refill_latency: Option<u16>,
    /// The size of the page, in bytes.
    pub page_size: Option<u64>,
    /// What the op did, if it is a branch.
    pub branch: Option<Branch>,
    /// The branch was fused with the compare before it, whose address and access the sample has.
    pub fused: Option<bool>,
    /// The op came from microcode.
    pub microcode: Option<bool>,
    /// Cycles from the op's tagging to its retirement.
    pub tag_to_retire: Option<u16>,
    /// Cycles from its completion to its retirement.
    pub completion_to_retire: Option<u16>,
    /// The fetch reached the decoder.
    pub completed: Option<bool>,
    /// PEBS: the transaction word, as `PERF_SAMPLE_TRANSACTION`.
    pub tsx: Option<u64>,
}

impl Sample {
    /// Decodes `record` as `cpu` meant it.
    pub fn new(cpu: &Cpu, record: &Record) -> Self {
        let (mut sample, tsc, task) = match record {
            Record::Op(raw) => return Self::of_op(cpu, raw),
            Record::Fetch(raw) => (
                Self::fetch(Fetch::new(cpu, raw)),
                raw.tsc,
                [raw.cpu, raw.pid, raw.tid, raw.kern_mode],
            ),
            Record::Pebs(raw) => (
                Self::pebs(raw),
                raw.tsc,
                [raw.cpu, raw.pid, raw.tid, raw.kern_mode],
            ),
            Record::Perf(raw) => {
                let mut sample = Self::of_data_src(cpu, raw);
                sample.set_fields(raw);
                return sample;
            }
        };
        sample.set_task(tsc, task);
        sample
    }

    #[inline(always)]
    pub(crate) fn of_op(cpu: &Cpu, raw: &abi::ibs_op) -> Self {
        let mut sample = Self::op(Op::new(cpu, raw));
        sample.set_task(raw.tsc, [raw.cpu, raw.pid, raw.tid, raw.kern_mode]);
        sample
    }

    #[inline(always)]
    fn set_task(&mut self, tsc: u64, [cpu, pid, tid, kern_mode]: [i32; 4]) {
        // A record from a raw PEBS dump has -1 for its ids, and may have 0 for its time.
        self.tsc = (tsc != 0).then_some(tsc);
        self.cpu = cpu.try_into().ok();
        self.pid = (pid >= 0).then_some(pid);
        self.tid = (tid >= 0).then_some(tid);
        self.kernel = self.ip.map_or(kern_mode != 0, is_kernel_address);
        self.guest = kern_mode == abi::IBS_MODE_GUEST as i32;
    }

    #[inline(always)]
    fn op(op: Op) -> Self {
        Self {
            engine: Engine::Op,
            period: Some(op.period()),
            ip: op.ip(),
            exact_ip: op.ip().map(|_| true),
            load: Some(op.is_load()),
            store: Some(op.is_store()),
            locked: (op.is_load() || op.is_store()).then(|| op.is_locked()),
            prefetch: op.is_prefetch(),
            streaming_store: op.is_streaming_store(),
            misaligned: op.is_misaligned(),
            width: op.width(),
            data_address: op.data_address(),
            physical_address: op.physical_address(),
            source: op.source(),
            may_be_l3: (op.source() == Some(Source::PeerCache)).then(|| op.may_be_l3()),
            hit_modified: op.hit_modified(),
            remote_socket: op.remote_socket(),
            latency: op.miss_latency().map(u64::from),
            cache_miss: op.cache_miss(),
            l2_miss: op.l2_miss(),
            joined_miss: op.joined_miss(),
            open_requests: op.open_requests(),
            tlb: op.tlb(),
            tlb_refill_latency: op.tlb_refill_latency(),
            page_size: op.page_size(),
            branch: op.branch(),
            fused: op.is_fused(),
            microcode: op.is_microcode(),
            tag_to_retire: Some(op.tag_to_retire()),
            completion_to_retire: Some(op.completion_to_retire()),
            ..Self::default()
        }
    }

    fn fetch(fetch: Fetch) -> Self {
        let blank = Self {
            engine: Engine::Fetch,
            period: Some(fetch.period()),
            ..Self::default()
        };
        // Only erratum 1197 takes the address away, and then the whole sample is false.
        if fetch.ip().is_none() {
            return blank;
        }
        Self {
            ip: fetch.ip(),
            physical_address: fetch.physical_address(),
            latency: fetch.latency().map(u64::from),
            cache_miss: fetch.cache_miss(),
            l2_miss: fetch.l2_miss(),
            l3_miss: fetch.l3_miss(),
            op_cache_miss: fetch.op_cache_miss(),
            tlb: fetch.tlb(),
            tlb_refill_latency: fetch.tlb_refill_latency(),
            page_size: fetch.page_size(),
            completed: Some(fetch.completed()),
            ..blank
        }
    }

    fn pebs(raw: &abi::pebs_record) -> Self {
        let pebs = Pebs::new(raw);
        let accesses = pebs.is_load() || pebs.is_store();
        Self {
            engine: Engine::Pebs,
            ip: pebs.ip(),
            exact_ip: pebs.ip().map(|_| pebs.is_exact()),
            load: accesses.then(|| pebs.is_load()),
            store: accesses.then(|| pebs.is_store()),
            locked: accesses.then(|| pebs.is_locked()),
            data_address: pebs.data_address(),
            source: pebs.source(),
            hit_modified: pebs.hit_modified(),
            latency: pebs.latency(),
            cache_miss: pebs.cache_miss(),
            l2_miss: pebs.l2_miss(),
            l3_miss: pebs.l3_miss(),
            joined_miss: pebs.joined_miss(),
            tlb: pebs.tlb(),
            tsx: (raw.valid & u64::from(abi::PEBS_VALID_TSX) != 0).then_some(raw.tsx),
            ..Self::default()
        }
    }

    /// All that follows from the `data_src` and the `flags` of a [`PerfRecord`]. A PEBS record has
    /// perf's data source too, so its decoder does most of the work.
    pub(crate) fn of_data_src(cpu: &Cpu, raw: &PerfRecord) -> Self {
        let is_ibs = raw.is(PerfRecord::IBS_OP);
        let mut pebs = raw.to_pebs();
        pebs.data_source = data_src::normalise(raw.data_src, is_ibs);
        let mut sample = Self::pebs(&pebs);
        let tlb = data_src::TLB_HIT | data_src::TLB_L1 | data_src::TLB_L2;
        if raw.data_src & tlb == data_src::TLB_HIT | data_src::TLB_L2 {
            sample.tlb = Some(Tlb::L2Hit);
        }
        if is_ibs {
            sample.correct_for_ibs(cpu, pebs.data_source);
        } else if !raw.is(PerfRecord::PEBS) {
            sample.engine = Engine::Perf;
        }
        sample
    }

    /// Completes what [`Self::of_data_src`] has given for a record like `raw`.
    #[inline(always)]
    pub(crate) fn set_fields(&mut self, raw: &PerfRecord) {
        let known = |value: u64| (value != 0).then_some(value);
        let (is_exact, is_ibs) = (raw.is(PerfRecord::EXACT_IP), raw.is(PerfRecord::IBS_OP));
        // Without a valid address of the op, Linux gives that of the interrupt.
        self.ip = known(raw.ip).filter(|_| is_exact || !is_ibs);
        // After an ordinary interrupt, nobody knows how far the event lies back.
        let is_precise = is_exact || raw.is(PerfRecord::PEBS);
        self.exact_ip = (self.ip.is_some() && is_precise).then_some(is_exact);
        self.period = known(raw.period).and_then(|period| period.try_into().ok());
        self.data_address = known(raw.addr);
        self.physical_address = known(raw.phys_addr);
        self.page_size = known(raw.data_page_size);
        self.latency = known(raw.latency());
        self.tsx = known(raw.transaction);
        let second_weight = (raw.weight >> 32) as u16;
        let is_timed = is_ibs && raw.is(PerfRecord::WEIGHT_STRUCT) && second_weight != 0;
        self.tag_to_retire = is_timed.then_some(second_weight);
        self.set_task(raw.tsc, [raw.cpu, raw.pid, raw.tid, raw.kern_mode]);
    }

    /// Undoes Linux's `perf_ibs_parse_ld_st_data()` as far as `word` allows, so that the sample
    /// says what its registers would.
    fn correct_for_ibs(&mut self, cpu: &Cpu, word: u64) {
        use data_src::*;
        self.engine = Engine::Op;
        self.load = Some(word & OP_LOAD != 0);
        self.store = Some(word & OP_STORE != 0);
        self.l3_miss = None;
        if word & (OP_LOAD | OP_STORE) == 0 {
            return;
        }
        match word & LVLNUM {
            LVLNUM_UNC | LVLNUM_IO => {
                self.source = self.source.filter(|_| word & LVLNUM == LVLNUM_IO);
                (self.cache_miss, self.l2_miss) = (None, None);
            }
            // Both left the core, and the hardware did not say where they went.
            LVLNUM_LFB | LVLNUM_NA => {
                self.source = None;
                self.cache_miss = Some(true);
                self.l2_miss = (!cpu.quirks.erratum_1293()).then_some(true);
            }
            _ => {}
        }
        // Linux reports that a miss joined another only if it has nothing else to say.
        self.joined_miss = match word & LVLNUM {
            LVLNUM_LFB => Some(true),
            LVLNUM_NA => Some(false),
            _ => None,
        };
        self.may_be_l3 = (self.source == Some(Source::PeerCache)).then_some(word & LVL_L3 != 0);
        let has_state = self.source != Some(Source::RemoteCache) || cpu.capabilities.zen4();
        self.hit_modified = self
            .hit_modified
            .filter(|&modified| modified || has_state && !cpu.quirks.no_cache_state());
    }
}
