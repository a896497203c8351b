// SPDX-License-Identifier: GPL-2.0

//! A handler at the head of the chain for local NMIs.

use super::singleton::{Filled, Singleton};
use super::{c, cpu::OnCpu};
use kernel::{bindings, error::to_result, prelude::*, sync::Arc, time::Delta};

/// How long the handler stays for NMIs that are still on their way.
const DRAIN: Delta = Delta::from_millis(20);

pub(crate) trait Handler: Send + Sync + 'static {
    /// Says whether it claims the NMI. It must not lock, allocate or panic.
    fn nmi(&self, on: OnCpu<'_>) -> bool;
}

static HANDLER: Singleton = Singleton::new();

pub(crate) struct Registration<T: Handler> {
    _handler: Filled<T>,
}

impl<T: Handler> Registration<T> {
    pub(crate) fn new(handler: Arc<T>) -> Result<Self> {
        let filled = HANDLER.fill(handler)?;
        // SAFETY: Having filled `HANDLER`, this is the only registration, and `drop` ends it
        // before `filled` goes.
        to_result(unsafe { c::ibs_register_nmi(Some(Self::nmi)) })?;
        Ok(Self { _handler: filled })
    }

    /// # Safety
    ///
    /// Only the NMI chain may call this.
    unsafe extern "C" fn nmi(_type: c_uint, regs: *mut bindings::pt_regs) -> c_int {
        // SAFETY: The registration holds a `Filled<T>` for as long as this can run.
        let handler = unsafe { HANDLER.get::<T>() };
        // SAFETY: The chain passes valid registers, and runs with interrupts off.
        let on = unsafe { OnCpu::new(Some(&*regs)) };
        handler.nmi(on).into()
    }
}

impl<T: Handler> Drop for Registration<T> {
    fn drop(&mut self) {
        kernel::time::delay::fsleep(DRAIN);
        // SAFETY: `new` registered it. This waits for running handlers.
        unsafe { c::ibs_unregister_nmi() };
    }
}
