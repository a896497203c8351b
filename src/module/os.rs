// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers around the kernel facilities that the `kernel` crate lacks.
//!
//! All of the module's unsafe code is here. A registration is a value: making it registers, and
//! dropping it unregisters and waits for running callbacks.

pub(crate) mod atomics;
pub(crate) mod chrdev;
mod container;
pub(crate) mod context;
pub(crate) mod cpu;
pub(crate) mod cpu_cell;
mod global;
pub(crate) mod hotplug;
pub(crate) mod irq_work;
pub(crate) mod log;
pub(crate) mod module;
pub(crate) mod msr;
pub(crate) mod nmi;
pub(crate) mod node;
mod pages;
pub(crate) mod perf;
pub(crate) mod power;
pub(crate) mod rcu;
pub(crate) mod ring_buffer;
pub(crate) mod task;
pub(crate) mod timer;
pub(crate) mod wait;
pub(crate) mod workqueue;

/// `helpers.h`, as bindgen gives it.
#[allow(improper_ctypes, non_camel_case_types, unreachable_pub)]
mod c {
    use kernel::bindings::{
        delayed_work, irq_work, notifier_block, page, pid, pt_regs, task_struct, wait_queue_entry,
        wait_queue_head, work_struct,
    };

    include!(env!("IBS_HELPERS_RS"));
}
