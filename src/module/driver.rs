// SPDX-License-Identifier: GPL-2.0

//! The state of each CPU, and what hotplug and sleep do to it.

use crate::os::cpu::{self, OnCpu};
use crate::os::node::{Class, Node};
use crate::os::{hotplug, power};
use crate::platform::{Platform, SLOTS};
use crate::producer::Interrupts;
use crate::session::Session;
use crate::signals::Registry;
use crate::Parameters;
use ibs_core::device::Device;
use kernel::{
    alloc::allocator::KVmalloc,
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// Whether a CPU can sample.
#[derive(Clone, Copy, Default)]
pub(crate) struct Availability {
    /// While this is set and [`Control`] is locked, the CPU cannot go down.
    pub(crate) online: bool,
    /// The machine is going to sleep or waking. Devices stay enabled, but do not run.
    pub(crate) asleep: bool,
}

/// Everything about one CPU that changes outside interrupts.
#[derive(Default)]
pub(crate) struct Control {
    pub(crate) availability: Availability,
    pub(crate) sessions: [Option<KBox<Session>>; SLOTS],
    nodes: [Option<Node>; SLOTS],
}

impl Control {
    fn sessions(&mut self) -> impl Iterator<Item = &mut KBox<Session>> {
        self.sessions.iter_mut().flatten()
    }

    /// Ends the streams and removes the nodes of a CPU that is gone.
    fn retire(&mut self) {
        self.sessions().for_each(|session| session.disable());
        self.nodes = Default::default();
    }
}

// The alignment keeps two CPUs' handlers out of one cache line, and out of its prefetched twin.
#[pin_data]
#[repr(align(128))]
pub(crate) struct PerCpu {
    pub(crate) interrupts: Interrupts,
    #[pin]
    pub(crate) control: Mutex<Control>,
}

#[pin_data]
pub(crate) struct Driver {
    pub(crate) parameters: Parameters,
    pub(crate) platform: Platform,
    /// One for every possible CPU.
    pub(crate) cpus: Pin<Box<[PerCpu], KVmalloc>>,
    #[pin]
    pub(crate) registry: Registry,
    class: Arc<Class>,
}

impl Driver {
    pub(crate) fn new(
        parameters: Parameters,
        platform: Platform,
        class: Arc<Class>,
    ) -> Result<Arc<Self>> {
        let platform_ref = &platform;
        let per_cpu = |index: usize| {
            try_pin_init!(PerCpu {
                interrupts: Interrupts::new(CpuId::from_u32(index.try_into()?).ok_or(EINVAL)?, platform_ref)?,
                control <- new_mutex!(Control::default()),
            })
        };
        let cpus = Box::pin_slice(per_cpu, cpu::possible().count(), GFP_KERNEL)?;
        let driver = pin_init!(Self {
            parameters,
            platform,
            cpus,
            registry <- Registry::new(),
            class,
        });
        Arc::pin_init(driver, GFP_KERNEL)
    }

    pub(crate) fn cpu(&self, cpu: CpuId) -> &PerCpu {
        &self.cpus[cpu.as_u32() as usize]
    }

    fn create_nodes(&self, cpu: CpuId, nodes: &mut [Option<Node>; SLOTS]) -> Result {
        for ((slot, node), device) in (0..).zip(nodes).zip(self.platform.devices) {
            let (name, leaf) = match device.filter(|_| node.is_none()) {
                None => continue,
                Some(Device::OP) => (c"ibs_op", c"ibs/op"),
                Some(Device::FETCH) => (c"ibs_fetch", c"ibs/fetch"),
                Some(Device::Pebs) => (c"pebs", c"pebs"),
            };
            *node = Some(Node::new(&self.class, (cpu, slot), name, leaf)?);
        }
        Ok(())
    }
}

impl hotplug::Handler for Driver {
    fn online(&self, cpu: CpuId) -> Result {
        let mut control = self.cpu(cpu).control.lock();
        self.platform.attach(cpu)?;
        if let Err(error) = self.create_nodes(cpu, &mut control.nodes) {
            control.retire();
            self.platform.detach(cpu);
            return Err(error);
        }
        control.availability.online = true;
        Ok(())
    }

    fn offline(&self, cpu: CpuId) {
        let mut control = self.cpu(cpu).control.lock();
        control.availability.online = false;
        // Sleep takes CPUs down too. They keep their nodes, with the modes that those were given.
        if !control.availability.asleep {
            control.retire();
        }
        control.sessions().for_each(|session| session.leave_cpu());
        self.platform.detach(cpu);
    }
}

impl power::Handler for Driver {
    fn sleep(&self) {
        for cpu in self.cpus.iter() {
            let mut control = cpu.control.lock();
            control.availability.asleep = true;
            control.sessions().for_each(|session| session.stop());
        }
    }

    fn resume_boot_cpu(&self, on: OnCpu<'_>) {
        if let Err(error) = self.platform.resume_boot_cpu(on) {
            pr_warn!("the boot CPU cannot sample after this resume: {error:?}\n");
        }
    }

    fn wake(&self) {
        for cpu in self.cpus.iter() {
            let mut control = cpu.control.lock();
            control.availability.asleep = false;
            if control.availability.online {
                control.sessions().for_each(|session| session.wake());
            } else {
                control.retire();
            }
        }
    }
}
