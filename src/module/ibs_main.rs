// SPDX-License-Identifier: GPL-2.0

//! A driver for AMD Instruction-Based Sampling and Intel PEBS.
//!
//! `docs/architecture.md` explains the layers, each of which uses only those before it:
//! [`os`], [`platform`], [`task`], [`output`], [`engine`], [`device`], [`driver`], [`recording`],
//! [`interrupt`], [`file`], [`ioctl`] and [`fops`].
//!
//! Locks nest in this order:
//!
//! 1. the CPU hotplug lock, or a file's thread counters;
//! 2. a CPU's [`driver::CpuState`];
//! 3. the Zen 1 cores, or perf's lock for a CPU;
//! 4. `mmap_lock`, which perf takes under its own and `mmap` is called with;
//! 5. a device's [`output::RingReader`];
//! 6. that device's [`engine::SamplerHandle`].
//!
//! Each [`task::Registry`] has a lock, and so has each table of threads. Neither is held together
//! with any of these. None of these is held across a copy to or from user space, and the NMI takes
//! none. [`recording`] has further locks, which come before all of them.

#![deny(unsafe_code)]
// Linux 6.12's `pin_init!` recurses for each member of a struct.
#![recursion_limit = "256"]

mod device;
mod driver;
mod engine;
mod failure;
mod file;
mod fops;
mod interrupt;
mod ioctl;
#[allow(unsafe_code)]
mod os;
mod output;
mod platform;
mod recording;
mod task;
mod watchdog;

use driver::Driver;
use engine::Engines;
use interrupt::Interrupts;
use kernel::{prelude::*, sync::Arc};
use os::module::CharDriver;
use os::{hotplug, nmi, node::Class, power};
use platform::{zen1, Parameters, Platform};
use recording::{Recordings, Sleepers};

module! {
    type: Module,
    name: "ibs",
    description: "AMD Instruction-Based Sampling and Intel PEBS",
    license: "GPL",
}

type Module = os::module::Module<Ibs>;

/// The members are dropped in this order, the reverse of the one in which they are made.
struct Ibs {
    _hotplug: hotplug::Registration<Driver>,
    _power: power::Registration<Sleepers>,
    _nmi: nmi::Registration<Interrupts>,
    _zen1: Option<zen1::ForceEnable>,
}

impl CharDriver for Ibs {
    type File = fops::OpenFile;

    fn load() -> Result<(Self, Arc<Class>, Arc<Recordings>)> {
        let given = os::module::parameters();
        let parameters = Parameters::new(
            given.op_record_size,
            given.max_sample_rate,
            given.max_cpu_percent,
            given.zen1_enable,
        )?;
        let (platform, zen1) = Platform::detect(parameters)?;
        let engines = Engines::new(platform)?;
        let class = Class::new(c"ibs", c"cpu/ibs")?;
        let driver = Driver::new(engines, class.clone())?;

        let recordings = Recordings::new(driver.clone())?;
        let nmi = nmi::Registration::new(Interrupts::new(&recordings)?)?;
        let power = power::Registration::new(recordings.sleepers.clone())?;
        let hotplug = hotplug::Registration::new(c"x86/ibs:online", driver)?;
        let ibs = Self {
            _hotplug: hotplug,
            _power: power,
            _nmi: nmi,
            _zen1: zen1,
        };
        Ok((ibs, class, recordings))
    }

    fn publish(recordings: &Recordings) {
        recordings.publish();
        recordings.driver.publish();
        recordings.driver.platform().log_summary();
    }
}
