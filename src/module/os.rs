// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers around the kernel facilities that the `kernel` crate lacks.
//!
//! The rest of the module uses only those parts of that crate which every supported kernel has.
//!
//! All of the module's unsafe code is here. A registration is a value: making it registers, and
//! dropping it unregisters and waits for running callbacks.

pub(crate) mod address_space;
pub(crate) mod atomics;
pub(crate) mod cgroup;
pub(crate) mod chrdev;
mod container;
pub(crate) mod context;
pub(crate) mod cpu;
pub(crate) mod cpu_cell;
mod global;
mod hard_irq_work;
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
pub(crate) mod stack;
pub(crate) mod sync;
pub(crate) mod task;
pub(crate) mod task_work;
pub(crate) mod thread_work;
pub(crate) mod time;
pub(crate) mod timer;
pub(crate) mod uaccess;
pub(crate) mod vma;
pub(crate) mod wait;
pub(crate) mod workqueue;

/// `helpers.h`, as bindgen gives it.
#[allow(improper_ctypes, non_camel_case_types, unreachable_pub)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod c {
    use kernel::bindings::{
        callback_head, cred, delayed_work, file, file_operations, hrtimer, notifier_block, page,
        pid, pid_namespace, poll_table_struct, pt_regs, task_struct, vm_area_struct,
        wait_queue_entry, wait_queue_head, work_struct,
    };

    /// Room for the kernel's struct, which not every `kernel` crate binds.
    #[repr(C)]
    pub struct irq_work([usize; IBS_IRQ_WORK_WORDS as usize]);
    /// Likewise.
    #[repr(C)]
    pub struct kthread_work([usize; IBS_KTHREAD_WORK_WORDS as usize]);

    include!(env!("IBS_HELPERS_RS"));

    /// A pointer to `text`. C's `char` is signed in some `kernel` crates, and unsigned in others.
    pub(super) fn string<Char>(text: &core::ffi::CStr) -> *const Char {
        text.to_bytes_with_nul().as_ptr().cast()
    }
}
