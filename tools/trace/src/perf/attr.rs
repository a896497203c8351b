// SPDX-License-Identifier: MIT OR GPL-2.0

//! The parts of `struct perf_event_attr` that say what an event is, and how its records look.

use crate::record::Bytes;

/// Bits of the struct's word of flags.
const EXCLUDE_USER: u64 = 1 << 4;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const FREQ: u64 = 1 << 10;
const PRECISE_IP_SHIFT: u32 = 15;
const SAMPLE_ID_ALL: u64 = 1 << 18;

/// How a perf event was opened. The members have the kernel's names and meanings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the kernel's names")]
pub struct Attr {
    /// `type`: the PMU's number.
    pub pmu_type: u32,
    pub config: u64,
    pub config1: u64,
    /// Or, with `freq`, the samples a second.
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub freq: bool,
    pub precise_ip: u8,
    pub sample_id_all: bool,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub sample_regs_intr: u64,
    pub sample_max_stack: u16,
}

impl Attr {
    /// `PERF_ATTR_SIZE_VER7`. An older perf accepts it too, as the last members are zero.
    pub(crate) const SIZE: u32 = 128;

    /// Reads the struct of any kernel. The members that it lacks are zero.
    pub fn from_bytes(mut bytes: &[u8]) -> Self {
        let [pmu_type, config, sample_period, sample_type, read_format, flags] =
            Bytes::take(&mut bytes);
        let [_wakeup, config1, _config2, branch_sample_type] = Bytes::take(&mut bytes);
        let [sample_regs_user, sample_stack_user, sample_regs_intr] = Bytes::take(&mut bytes);
        let max_stack = u64::take(&mut bytes) >> 32;
        Self {
            pmu_type: pmu_type as u32,
            config,
            config1,
            sample_period,
            sample_type,
            read_format,
            exclude_user: flags & EXCLUDE_USER != 0,
            exclude_kernel: flags & EXCLUDE_KERNEL != 0,
            freq: flags & FREQ != 0,
            precise_ip: (flags >> PRECISE_IP_SHIFT & 3) as u8,
            sample_id_all: flags & SAMPLE_ID_ALL != 0,
            branch_sample_type,
            sample_regs_user,
            sample_stack_user: sample_stack_user as u32,
            sample_regs_intr,
            sample_max_stack: max_stack as u16,
        }
    }

    /// The struct with [`Self::SIZE`] bytes.
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let flags = flag(self.exclude_user, EXCLUDE_USER)
            | flag(self.exclude_kernel, EXCLUDE_KERNEL)
            | flag(self.freq, FREQ)
            | u64::from(self.precise_ip) << PRECISE_IP_SHIFT
            | flag(self.sample_id_all, SAMPLE_ID_ALL);
        let mut bytes = Vec::new();
        [self.pmu_type, Self::SIZE]
            .iter()
            .for_each(|half| half.put(&mut bytes));
        [
            self.config,
            self.sample_period,
            self.sample_type,
            self.read_format,
            flags,
        ]
        .put(&mut bytes);
        [
            0,
            self.config1,
            0,
            self.branch_sample_type,
            self.sample_regs_user,
        ]
        .put(&mut bytes);
        let max_stack = u64::from(self.sample_max_stack) << 32;
        [
            self.sample_stack_user.into(),
            self.sample_regs_intr,
            max_stack,
        ]
        .put(&mut bytes);
        bytes.resize(Self::SIZE as usize, 0);
        bytes
    }

    /// Whether its samples have any of these `PERF_SAMPLE_*`.
    #[inline]
    pub(crate) fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// How many of these `PERF_SAMPLE_*` they have.
    #[inline]
    pub(crate) fn count(&self, fields: u64) -> u64 {
        (self.sample_type & fields).count_ones().into()
    }
}
