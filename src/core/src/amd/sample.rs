// SPDX-License-Identifier: MIT OR GPL-2.0

//! A sample that is still in the engine's registers.
//!
//! Reading a register is slow. Each is therefore read only when a subscriber asks for it, and
//! only if it is valid. One that is not valid gives zero.

use super::cpu::Cpu;
use super::fetch::Fetch;
use super::msrs::Msrs;
use super::op::Op;
use super::registers::{FetchCtl, Msr};
use crate::abi::{ibs_fetch, ibs_op};

/// `cpu`, with those features set in which Zen 1 to Zen 5 are alike.
#[inline]
fn as_zen(cpu: &Cpu) -> Cpu {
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

/// Whether an [`OpSample`] of `cpu` may have `ZEN` set.
pub(crate) fn is_like_zen(cpu: &Cpu) -> bool {
    as_zen(cpu) == *cpu
}

/// A sample of the op engine. `ZEN` lets the compiler drop the tests for other CPUs' features.
#[derive(Clone, Copy)]
pub struct OpSample<'a, M, const ZEN: bool> {
    pub(crate) cpu: &'a Cpu,
    pub(crate) msrs: M,
    pub(crate) ctl: u64,
    pub(crate) tsc: u64,
}

impl<'a, M: Msrs> OpSample<'a, M, false> {
    /// The sample that is in `msrs`, which was taken at `tsc`.
    #[inline]
    pub fn new(cpu: &'a Cpu, msrs: M, tsc: u64) -> Self {
        let ctl = msrs.read(Msr::OpCtl);
        Self {
            cpu,
            msrs,
            ctl,
            tsc,
        }
    }
}

impl<M: Msrs, const ZEN: bool> OpSample<'_, M, ZEN> {
    /// The CPU, by whose rules the record is decoded.
    #[inline]
    pub fn cpu(self) -> Cpu {
        if ZEN {
            as_zen(self.cpu)
        } else {
            *self.cpu
        }
    }

    /// A record with the time, and the registers that say which op it is and of what kind.
    #[inline(always)]
    pub fn begin_record(self) -> ibs_op {
        let mut record = ibs_op {
            op_ctl: self.ctl,
            op_data: self.msrs.read(Msr::OpData),
            op_data3: self.msrs.read(Msr::OpData3),
            tsc: self.tsc,
            ..Default::default()
        };
        let has_ip = Op::new(&self.cpu(), &record).ip().is_some();
        record.op_rip = self.msrs.read_if(has_ip, Msr::OpRip);
        record
    }

    /// The data source of `op`, which is the record that was begun.
    #[inline(always)]
    pub fn op_data2(self, op: Op<'_>) -> u64 {
        let is_valid = op.left_core() || op.is_streaming_store().is_some();
        self.msrs.read_if(is_valid, Msr::OpData2)
    }

    /// The resynchronisation flag.
    #[inline]
    pub fn op_data4(self) -> u64 {
        (self.msrs).read_if(self.cpu().capabilities.op_data4(), Msr::OpData4)
    }

    /// The virtual data address of `op`.
    #[inline]
    pub fn dc_lin_ad(self, op: Op<'_>) -> u64 {
        (self.msrs).read_if(op.data_address().is_some(), Msr::DcLinAd)
    }

    /// The physical data address of `op`.
    #[inline]
    pub fn dc_phys_ad(self, op: Op<'_>) -> u64 {
        (self.msrs).read_if(op.has_physical_address(), Msr::DcPhysAd)
    }

    /// The branch target of `op`.
    #[inline]
    pub fn br_target(self, op: Op<'_>) -> u64 {
        let is_valid = op.branch().is_some() && self.cpu().capabilities.branch_target();
        self.msrs.read_if(is_valid, Msr::BrTarget)
    }
}

/// A sample of the fetch engine.
#[derive(Clone, Copy)]
pub struct FetchSample<'a, M> {
    /// The CPU, by whose rules the record is decoded.
    pub cpu: &'a Cpu,
    pub(crate) msrs: M,
    pub(crate) ctl: u64,
    pub(crate) tsc: u64,
    pub(crate) address: u64,
}

impl<'a, M: Msrs> FetchSample<'a, M> {
    /// The sample that is in `msrs`, which was taken at `tsc`.
    #[inline]
    pub fn new(cpu: &'a Cpu, msrs: M, tsc: u64) -> Self {
        Self {
            cpu,
            msrs,
            ctl: msrs.read(Msr::FetchCtl),
            tsc,
            address: msrs.read(Msr::FetchLinAd),
        }
    }

    /// A record with the time, the control word and the virtual address.
    #[inline]
    pub fn begin_record(self) -> ibs_fetch {
        ibs_fetch {
            fetch_ctl: self.ctl,
            fetch_lin_ad: self.address,
            tsc: self.tsc,
            ..Default::default()
        }
    }

    /// The TLB refill latency of `fetch`, which is the record that was begun.
    #[inline]
    pub fn fetch_ctl_extd(self, fetch: Fetch<'_>) -> u64 {
        (self.msrs).read_if(fetch.tlb_refill_latency().is_some(), Msr::FetchCtlExtd)
    }

    /// The physical address.
    #[inline]
    pub fn fetch_phys_ad(self) -> u64 {
        (self.msrs).read_if(FetchCtl::from(self.ctl).phy_addr_valid(), Msr::FetchPhysAd)
    }
}
