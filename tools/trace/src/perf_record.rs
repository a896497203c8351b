// SPDX-License-Identifier: MIT OR GPL-2.0

//! A sample that has only perf's fields, and none of the hardware's registers.

use ibs_core::abi::{self, pebs_record};

/// A sample of any perf event. The members are `PERF_SAMPLE_*`; one that the event does not record
/// is 0, or for an id -1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct PerfRecord {
    /// The address of the instruction.
    pub ip: u64,
    /// The virtual address of the data.
    pub addr: u64,
    /// Its physical address.
    pub phys_addr: u64,
    /// `union perf_sample_weight`.
    pub weight: u64,
    /// `union perf_mem_data_src`.
    pub data_src: u64,
    /// Why a transaction aborted.
    pub transaction: u64,
    /// The events since the last sample.
    pub period: u64,
    /// The size of the data's page.
    pub data_page_size: u64,
    /// The time, on the clock of the trace.
    pub tsc: u64,
    /// The thread.
    pub tid: i32,
    /// The process.
    pub pid: i32,
    /// The CPU.
    pub cpu: i32,
    /// 0 for user mode, 1 for the kernel, or `IBS_MODE_GUEST`.
    pub kern_mode: i32,
    /// [`Self::EXACT_IP`] and the like.
    pub flags: u32,
    /// The size of the instruction's page.
    pub code_page_size: u32,
}

impl PerfRecord {
    /// `ip` is the instruction that caused the event.
    pub const EXACT_IP: u32 = 1 << 0;
    /// `weight` has three parts, of which the low 32 bits are the latency of the access.
    pub const WEIGHT_STRUCT: u32 = 1 << 1;
    /// Linux made `data_src` and `weight` from the registers of an IBS op sample.
    pub const IBS_OP: u32 = 1 << 2;
    /// PEBS took the sample.
    pub const PEBS: u32 = 1 << 3;

    #[inline]
    pub(crate) fn is(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub(crate) fn latency(&self) -> u64 {
        match self.is(Self::WEIGHT_STRUCT) {
            true => self.weight & 0xffff_ffff,
            false => self.weight,
        }
    }

    /// The fields that a PEBS record has too, valid by the driver's rules.
    #[inline]
    pub(crate) fn to_pebs(self) -> pebs_record {
        let latency = self.latency();
        let when = |is_set, bit| if is_set { u64::from(bit) } else { 0 };
        pebs_record {
            ip: self.ip,
            valid: when(self.ip != 0, abi::PEBS_VALID_IP)
                | when(self.is(Self::EXACT_IP), abi::PEBS_VALID_EXACT_IP)
                | when(self.addr != 0, abi::PEBS_VALID_DATA_ADDRESS)
                | when(self.data_src != 0, abi::PEBS_VALID_DATA_SOURCE)
                | when(latency != 0, abi::PEBS_VALID_LATENCY)
                | when(self.transaction != 0, abi::PEBS_VALID_TSX),
            data_address: self.addr,
            data_source: self.data_src,
            latency,
            tsx: self.transaction,
            tsc: self.tsc,
            tid: self.tid,
            pid: self.pid,
            cpu: self.cpu,
            kern_mode: self.kern_mode,
            ..Default::default()
        }
    }
}
