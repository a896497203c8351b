// SPDX-License-Identifier: GPL-2.0

//! A driver for AMD Instruction-Based Sampling and Intel PEBS.
//!
//! `docs/architecture.md` explains the parts. Locks nest in this order:
//!
//! 1. the CPU hotplug lock, or a file's thread counters;
//! 2. a CPU's [`driver::Control`];
//! 3. the Zen 1 cores, or perf's lock for a CPU;
//! 4. `mmap_lock`, which perf takes under its own and `mmap` is called with;
//! 5. a device's [`queue::Queue`].
//!
//! None of ours is held across a copy to or from user space, and the NMI takes none.

#![deny(unsafe_code)]

mod channel;
mod counters;
mod driver;
mod file;
mod ioctl;
#[allow(unsafe_code)]
mod os;
mod platform;
mod producer;
mod queue;
mod session;
mod signals;
mod source;
mod target;
mod watchdog;
mod zen1;

use core::num::NonZeroU32;
use driver::Driver;
use ibs_core::device::Device;
use kernel::prelude::*;
use os::{chrdev, hotplug, nmi, node::Class, power};
use platform::Platform;

module! {
    type: Ibs,
    name: "ibs",
    description: "AMD Instruction-Based Sampling and Intel PEBS",
    license: "GPL",
    params: {
        op_record_size: u32 {
            default: 104,
            description: "Bytes in an op record at open: 104, or 120 for the ParCoreLab header",
        },
        max_sample_rate: u32 {
            default: 100000,
            description: "Samples a second that one device may take before it is throttled",
        },
        zen1_enable: bool {
            default: false,
            description: "Set undocumented MSR bits to turn on IBS where Zen 1 firmware hides it",
        },
    },
}

const LOWEST_SAMPLE_RATE: u32 = 1000;

/// The module's parameters, checked.
#[derive(Clone, Copy)]
struct Parameters {
    starts_with_full_records: bool,
    max_sample_rate: NonZeroU32,
    zen1_enable: bool,
}

impl Parameters {
    fn new() -> Result<Self> {
        let record_size = module_parameters::op_record_size.value();
        let (short, full) = (Device::OP.toolkit_record_size(), Device::OP.record_size());
        if record_size != short && record_size != full {
            pr_err!("op_record_size is {record_size}, but must be {short} or {full}\n");
            return Err(EINVAL);
        }
        let rate = module_parameters::max_sample_rate.value();
        let Some(max_sample_rate) = NonZeroU32::new(rate).filter(|_| rate >= LOWEST_SAMPLE_RATE)
        else {
            pr_err!("max_sample_rate is {rate}, but must be at least {LOWEST_SAMPLE_RATE}\n");
            return Err(EINVAL);
        };
        Ok(Self {
            starts_with_full_records: record_size == full,
            max_sample_rate,
            zen1_enable: module_parameters::zen1_enable.value(),
        })
    }
}

/// The members are dropped in this order, the reverse of the one in which they are made.
struct Ibs {
    _files: chrdev::Registration<file::File>,
    _hotplug: hotplug::Registration<Driver>,
    _power: power::Registration<Driver>,
    _nmi: nmi::Registration<Driver>,
    _zen1: Option<zen1::Unhidden>,
}

impl kernel::Module for Ibs {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let parameters = Parameters::new()?;
        let (platform, zen1) = Platform::detect(&parameters)?;
        let class = Class::new(c"ibs", c"cpu/ibs")?;
        let driver = Driver::new(parameters, platform, class.clone())?;

        let nmi = nmi::Registration::new(driver.clone())?;
        let power = power::Registration::new(driver.clone())?;
        let hotplug = hotplug::Registration::new(c"x86/ibs:online", driver.clone())?;
        let files = chrdev::Registration::new(class, driver.clone())?;
        driver.platform.announce();
        Ok(Self {
            _files: files,
            _hotplug: hotplug,
            _power: power,
            _nmi: nmi,
            _zen1: zen1,
        })
    }
}
