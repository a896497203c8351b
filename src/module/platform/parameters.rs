// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

use core::num::NonZeroU32;
use ibs_core::device::Device;
use kernel::prelude::*;

const LOWEST_SAMPLE_RATE: u32 = 1000;

/// The module's parameters, checked.
#[derive(Clone, Copy)]
pub(crate) struct Parameters {
    pub(crate) starts_with_full_records: bool,
    pub(crate) max_sample_rate: NonZeroU32,
    pub(crate) max_cpu_percent: NonZeroU32,
    pub(crate) zen1_enable: bool,
}

impl Parameters {
    pub(crate) fn new(
        record_size: u32,
        rate: u32,
        percent: u32,
        zen1_enable: bool,
    ) -> Result<Self> {
        let (short, full) = (Device::OP.toolkit_record_size(), Device::OP.record_size());
        if record_size != short && record_size != full {
            pr_err!("op_record_size is {record_size}, but must be {short} or {full}\n");
            return Err(EINVAL);
        }
        let Some(max_sample_rate) = NonZeroU32::new(rate).filter(|_| rate >= LOWEST_SAMPLE_RATE)
        else {
            pr_err!("max_sample_rate is {rate}, but must be at least {LOWEST_SAMPLE_RATE}\n");
            return Err(EINVAL);
        };
        let Some(max_cpu_percent) = NonZeroU32::new(percent).filter(|_| percent <= 100) else {
            pr_err!("max_cpu_percent is {percent}, but must be from 1 to 100\n");
            return Err(EINVAL);
        };
        Ok(Self {
            starts_with_full_records: record_size == full,
            max_sample_rate,
            max_cpu_percent,
            zen1_enable,
        })
    }
}
