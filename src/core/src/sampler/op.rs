// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the op engine's registers into a record, reading only those that are valid.

use super::stream::{identity_words, is_user_address, word, Stream};
use crate::abi::ibs_op;
use crate::accounts::Filtered;
use crate::cpu::Cpu;
use crate::decode::{is_kernel_address, Op};
use crate::host::Host;
use crate::registers::{Msr, OpData, OpData3};
use crate::ring::{pair, Slot};

const WORDS: usize = size_of::<ibs_op>() / size_of::<u64>();

/// The running counts at the end of [`ibs_op`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    all: u32,
    memory: u32,
    valid_memory: u32,
}

impl Counts {
    #[inline(always)]
    fn add_sample(&mut self) {
        self.all = self.all.wrapping_add(1);
    }

    /// Counts a load or store, and says whether it is a user's and has both of its addresses.
    #[inline(always)]
    fn add_access(&mut self, op: Op<'_>, host: impl Host) -> bool {
        let in_kernel = op.ip().map_or_else(|| host.in_kernel(), is_kernel_address);
        if !in_kernel {
            self.memory = self.memory.wrapping_add(1);
        }
        !in_kernel && op.ip().is_some() && op.data_address().is_some()
    }

    #[inline(always)]
    fn add_stored(&mut self, is_complete_access: bool) {
        if is_complete_access {
            self.valid_memory = self.valid_memory.wrapping_add(1);
        }
    }

    #[inline(always)]
    fn write(&self, slot: &Slot<'_, WORDS>) {
        if slot.is_full_size() {
            let words = [pair(self.all, self.memory), pair(self.valid_memory, 0)];
            slot.write(word!(ibs_op, micro_op_sample), words);
        }
    }
}

/// Reads the registers that say what the op is.
#[inline(always)]
fn read_first(cpu: &Cpu, ctl: u64, host: impl Host) -> ibs_op {
    let mut record = ibs_op {
        op_ctl: ctl,
        op_data: host.read(Msr::OpData),
        op_data3: host.read(Msr::OpData3),
        ..Default::default()
    };
    record.op_rip = host.read_if(Op::new(cpu, &record).ip().is_some(), Msr::OpRip);
    record
}

/// Reads the others, each as zero unless the first ones call for it.
#[derive(Clone, Copy)]
struct Rest<'a, H> {
    cpu: &'a Cpu,
    op: Op<'a>,
    host: H,
}

impl<'a, H: Host> Rest<'a, H> {
    #[inline(always)]
    fn new(cpu: &'a Cpu, first: &'a ibs_op, host: H) -> Self {
        let op = Op::new(cpu, first);
        Self { cpu, op, host }
    }

    #[inline(always)]
    fn op_data2(self) -> u64 {
        let is_valid = self.op.left_core() || self.op.is_streaming_store().is_some();
        self.host.read_if(is_valid, Msr::OpData2)
    }

    #[inline(always)]
    fn op_data4(self) -> u64 {
        (self.host).read_if(self.cpu.capabilities.op_data4(), Msr::OpData4)
    }

    #[inline(always)]
    fn dc_lin_ad(self) -> u64 {
        (self.host).read_if(self.op.data_address().is_some(), Msr::DcLinAd)
    }

    #[inline(always)]
    fn dc_phys_ad(self) -> u64 {
        (self.host).read_if(self.op.has_physical_address(), Msr::DcPhysAd)
    }

    #[inline(always)]
    fn br_target(self) -> u64 {
        let is_valid = self.op.branch().is_some() && self.cpu.capabilities.branch_target();
        self.host.read_if(is_valid, Msr::BrTarget)
    }
}

/// `cpu`, with those features made constant in which Zen 1 to Zen 5 are alike.
#[inline(always)]
pub(super) fn as_zen(cpu: &Cpu) -> Cpu {
    let has = cpu
        .capabilities
        .with_branch_target(true)
        .with_rip_invalid(true);
    Cpu {
        capabilities: has.with_op_data4(false).with_streaming_store(false),
        quirks: cpu.quirks.with_short_op_data3(false),
        ..*cpu
    }
}

/// Copies the sample whose control word is `ctl` from the registers straight into `slot`.
///
/// The order keeps few values alive at a time.
#[inline(always)]
pub(super) fn copy(
    cpu: &Cpu,
    counts: &mut Counts,
    (ctl, tsc): (u64, u64),
    slot: &Slot<'_, WORDS>,
    host: impl Host,
) {
    counts.add_sample();
    slot.write(word!(ibs_op, op_ctl), [ctl]);
    slot.write(word!(ibs_op, tsc), [tsc, host.cr3()]);
    slot.write(word!(ibs_op, tid), identity_words(host.global_ids(), host));
    let first = read_first(cpu, ctl, host);
    slot.write(word!(ibs_op, op_rip), [first.op_rip, first.op_data]);

    let rest = Rest::new(cpu, &first, host);
    slot.write(word!(ibs_op, op_data3), [first.op_data3, rest.op_data4()]);
    slot.write(word!(ibs_op, br_target), [rest.br_target()]);
    if rest.op.accesses_memory() {
        let is_complete_access = counts.add_access(rest.op, host);
        counts.add_stored(is_complete_access);
        slot.write(word!(ibs_op, dc_lin_ad), [rest.dc_lin_ad()]);
        slot.write(word!(ibs_op, dc_phys_ad), [rest.dc_phys_ad()]);
        slot.write(word!(ibs_op, op_data2), [rest.op_data2()]);
    } else {
        slot.write(word!(ibs_op, dc_lin_ad), [0, 0]);
        slot.write(word!(ibs_op, op_data2), [0]);
    }
    counts.write(slot);
}

/// Confines, filters and stores that sample, and says whether the engine must now stop.
///
/// Nothing reaches the ring before it has passed: user space can see even the free slots.
#[inline(always)]
pub(super) fn take(
    cpu: &Cpu,
    stream: &mut Stream,
    counts: &mut Counts,
    (ctl, tsc): (u64, u64),
    host: impl Host,
) -> Result<bool, Filtered> {
    let first = read_first(cpu, ctl, host);
    let (mut record, rest) = (first, Rest::new(cpu, &first, host));
    let confined = stream.confined;
    counts.add_sample();
    if confined {
        // The flags of a user's prefetch of a kernel address would say whether that is mapped.
        record.dc_lin_ad = rest.dc_lin_ad();
        let is_users = is_user_address(rest.op.ip()) && !is_kernel_address(record.dc_lin_ad);
        stream.confine(is_users, host)?;
    }
    let is_complete_access = rest.op.accesses_memory() && counts.add_access(rest.op, host);

    let kind_needs_data2 = stream.filter.needs_streaming_flag() && rest.op.is_store();
    if kind_needs_data2 {
        record.op_data2 = rest.op_data2();
    }
    stream.filter.first_stage(Op::new(cpu, &record), &host)?;

    if !kind_needs_data2 {
        record.op_data2 = rest.op_data2();
    }
    if !confined {
        record.dc_lin_ad = rest.dc_lin_ad();
    }
    stream.filter.second_stage(Op::new(cpu, &record))?;

    (record.op_data4, record.br_target) = (rest.op_data4(), rest.br_target());
    if confined {
        withhold(cpu, &mut record);
    } else {
        (record.dc_phys_ad, record.cr3) = (rest.dc_phys_ad(), host.cr3());
    }
    Ok(stream.store(host, |slot| {
        let ibs_op { op_rip, cr3, .. } = record;
        slot.write(0, [ctl, op_rip, record.op_data, record.op_data2]);
        slot.write(word!(ibs_op, op_data3), [record.op_data3, record.op_data4]);
        let addresses = [record.dc_lin_ad, record.dc_phys_ad, record.br_target];
        slot.write(word!(ibs_op, dc_lin_ad), addresses);
        slot.write(word!(ibs_op, tsc), [tsc, cr3]);
        slot.write(word!(ibs_op, tid), identity_words(host.ids(), host));
        counts.add_stored(is_complete_access);
        counts.write(slot);
    }))
}

/// Removes a kernel branch target, and fields that are not valid: those may be left from a sample
/// of someone else's.
fn withhold(cpu: &Cpu, record: &mut ibs_op) {
    let op = Op::new(cpu, record);
    let (mut data, mut data3) = (OpData::from(record.op_data), OpData3::from(record.op_data3));
    if op.miss_latency().is_none() {
        data3.set_dc_miss_lat(0);
    }
    if op.open_requests().is_none() {
        data3.set_open_mem_reqs(0);
    }
    if op.tlb_refill_latency().is_none() {
        data3.set_tlb_refill_lat(0);
    }
    if !data3.accesses_memory() {
        data3 = OpData3::new();
    }
    if !data.brn_ret() {
        data = (data.with_is_return(false).with_brn_taken(false)).with_brn_misp(false);
    }
    if !is_user_address(op.branch().and_then(|branch| branch.target)) {
        record.br_target = 0;
    }
    (record.op_data, record.op_data3) = (data.into(), data3.into());
}
