// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the op engine's registers into a record, reading only those that are valid.

use super::stream::{identity_words, pair, Outcome, Stream};
use crate::abi::ibs_op;
use crate::accounts::Filtered;
use crate::cpu::Cpu;
use crate::decode::{is_kernel_address, Op};
use crate::host::Host;
use crate::registers::{Msr, OpData, OpData3};

/// The running counts at the end of [`ibs_op`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    all: u32,
    memory: u32,
    valid_memory: u32,
}

/// Takes the sample whose control word is `ctl`. `SELECTIVE` is [`Stream::selective`].
#[inline(always)]
pub(super) fn take<const SELECTIVE: bool>(
    cpu: &Cpu,
    stream: &mut Stream,
    counts: &mut Counts,
    (ctl, tsc): (u64, u64),
    host: impl Host,
) -> Result<Outcome, Filtered> {
    let confined = SELECTIVE && stream.confined;
    let mut record = ibs_op {
        op_ctl: ctl,
        op_data: host.read(Msr::OpData),
        op_data3: host.read(Msr::OpData3),
        ..Default::default()
    };
    counts.all = counts.all.wrapping_add(1);
    let has_ip = Op::new(cpu, &record).ip().is_some();
    if has_ip {
        record.op_rip = host.read(Msr::OpRip);
    }
    if SELECTIVE {
        stream.confine(Op::new(cpu, &record), host)?;
    }

    let data3 = OpData3::from(record.op_data3);
    let is_user_access = data3.accesses_memory()
        && match has_ip {
            true => !is_kernel_address(record.op_rip),
            false => !host.in_kernel(),
        };
    if is_user_access {
        counts.memory = counts.memory.wrapping_add(1);
    }

    let has_streaming_flag = data3.st_op() && cpu.capabilities.streaming_store();
    let early_data2 = SELECTIVE && has_streaming_flag && stream.filter.needs_streaming_flag();
    if early_data2 {
        record.op_data2 = host.read(Msr::OpData2);
    }
    if SELECTIVE {
        stream.filter.first_stage(Op::new(cpu, &record), &host)?;
    }

    if data3.accesses_memory() {
        if data3.lin_addr_valid() {
            record.dc_lin_ad = host.read(Msr::DcLinAd);
        }
        if !confined && Op::new(cpu, &record).has_physical_address() {
            record.dc_phys_ad = host.read(Msr::DcPhysAd);
        }
        if !early_data2 && (has_streaming_flag || Op::new(cpu, &record).left_core()) {
            record.op_data2 = host.read(Msr::OpData2);
        }
    }
    if OpData::from(record.op_data).brn_ret() && cpu.capabilities.branch_target() {
        record.br_target = host.read(Msr::BrTarget);
    }
    if cpu.capabilities.op_data4() {
        record.op_data4 = host.read(Msr::OpData4);
    }
    if confined {
        withhold(cpu, &mut record);
    }
    if SELECTIVE {
        stream.filter.second_stage(Op::new(cpu, &record))?;
    }

    let complete = is_user_access && has_ip && OpData3::from(record.op_data3).lin_addr_valid();
    let valid_memory = counts.valid_memory.wrapping_add(complete.into());
    let [ids, place] = identity_words(host);
    let outcome = stream.store::<13, 15>(
        [
            record.op_ctl,
            record.op_rip,
            record.op_data,
            record.op_data2,
            record.op_data3,
            record.op_data4,
            record.dc_lin_ad,
            record.dc_phys_ad,
            record.br_target,
            tsc,
            if confined { 0 } else { host.cr3() },
            ids,
            place,
            pair(counts.all, counts.memory),
            pair(valid_memory, 0),
        ],
        host,
    );
    if outcome.stored {
        counts.valid_memory = valid_memory;
    }
    Ok(outcome)
}

/// Removes kernel addresses, and fields that are not valid: those may be left from a sample of
/// someone else's.
#[inline(always)]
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
    // A user instruction that enters the kernel can name a kernel address.
    if is_kernel_address(record.dc_lin_ad) {
        record.dc_lin_ad = 0;
        data3.set_lin_addr_valid(false);
    }
    if is_kernel_address(record.br_target) || cpu.quirks.erratum_717() {
        record.br_target = 0;
    }
    (record.op_data, record.op_data3) = (data.into(), data3.into());
}
