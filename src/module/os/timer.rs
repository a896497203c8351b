// SPDX-License-Identifier: GPL-2.0

//! A timer that an NMI may start.

use super::container::Container;
use super::context::{InIrq, OnCpu};
use super::irq_work::{IrqWork, IrqWorkItem};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::{bindings, cpu::CpuId, prelude::*, sync::Arc};

const MODE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_REL_PINNED_HARD;

pub(crate) trait TimerCallback: Send + Sync + 'static {
    /// Runs in the timer's interrupt.
    fn run(&self, irq: InIrq<'_>);
}

/// A timer that fires on one CPU. Starting an `hrtimer` takes a lock, so an `irq_work` does that.
pub(crate) struct Timer(IrqWork<HrTimer>);

impl Timer {
    pub(crate) fn new(cpu: CpuId, callback: Arc<dyn TimerCallback>) -> Result<Self> {
        Ok(Self(IrqWork::new(cpu, HrTimer::new(callback)?)?))
    }

    /// Starts it, unless this is another CPU.
    pub(crate) fn start(&self, on: OnCpu<'_>, nanoseconds: u64) {
        self.0.work().delay_ns.store(nanoseconds, Relaxed);
        self.0.queue(on);
    }

    /// Stops it, and waits if it is firing. May sleep.
    pub(crate) fn cancel(&self) {
        self.0.flush();
        self.0.work().cancel();
    }
}

/// # Invariants
///
/// The `hrtimer` is set up, with [`HrTimer::fire`].
struct HrTimer {
    container: Container<bindings::hrtimer, Arc<dyn TimerCallback>>,
    delay_ns: AtomicU64,
}

impl HrTimer {
    fn new(callback: Arc<dyn TimerCallback>) -> Result<Self> {
        let container = Container::new(callback)?;
        let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { bindings::hrtimer_setup(container.raw(), Some(Self::fire), clock, MODE) };
        // INVARIANT: It was just set up.
        Ok(Self {
            container,
            delay_ns: AtomicU64::new(0),
        })
    }

    fn cancel(&self) {
        // SAFETY: `new` set it up.
        unsafe { bindings::hrtimer_cancel(self.container.raw()) };
    }

    /// # Safety
    ///
    /// `raw` must belong to a live `HrTimer` that is firing.
    unsafe extern "C" fn fire(raw: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: Only an `HrTimer` has this callback, and its `drop` waits for it.
        let callback: &Arc<dyn TimerCallback> = unsafe { Container::container_of(raw) };
        // SAFETY: A hard timer fires in an interrupt, with interrupts off, also on PREEMPT_RT.
        callback.run(unsafe { InIrq::new() });
        bindings::hrtimer_restart::HRTIMER_NORESTART
    }
}

impl IrqWorkItem for HrTimer {
    fn run(&self) {
        let delay = self.delay_ns.load(Relaxed).try_into().unwrap_or(i64::MAX);
        // SAFETY: `new` set it up, and `drop` cancels it before it is freed.
        unsafe { bindings::hrtimer_start_range_ns(self.container.raw(), delay, 0, MODE) };
    }
}

impl Drop for HrTimer {
    fn drop(&mut self) {
        self.cancel();
    }
}
