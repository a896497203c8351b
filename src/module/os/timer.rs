// SPDX-License-Identifier: GPL-2.0

//! A timer that an NMI may start.

use super::context::{InIrq, OnCpu};
use super::hard_irq_work::{HardIrqWork, HardIrqWorkItem};
use super::{c, container::Container, cpu::CpuId};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::{bindings, prelude::*, sync::Arc};

pub(crate) trait TimerCallback: Send + Sync + 'static {
    /// Runs in the timer's interrupt.
    fn run(&self, irq: InIrq<'_>);
}

/// A timer that fires on one CPU. Starting an `hrtimer` takes a lock, so an `irq_work` does that.
pub(crate) struct Timer(HardIrqWork<HrTimer>);

impl Timer {
    pub(crate) fn new(cpu: CpuId, callback: Arc<dyn TimerCallback>) -> Result<Self> {
        Ok(Self(HardIrqWork::new(cpu, HrTimer::new(callback)?)?))
    }

    /// Starts it, unless this is another CPU.
    pub(crate) fn start(&self, on: OnCpu<'_>, nanoseconds: u64) {
        self.0.work().delay_ns.store(nanoseconds.max(1), Relaxed);
        self.0.queue(on);
    }

    /// Queues the `irq_work` without starting the timer, to see whether the CPU takes interrupts.
    pub(crate) fn queue_irq_work(&self, on: OnCpu<'_>) {
        self.0.queue(on);
    }

    /// How often the `irq_work` has run.
    pub(crate) fn irq_work_runs(&self) -> u64 {
        self.0.work().runs.load(Relaxed)
    }

    /// Stops it, and waits if it is firing. May sleep.
    pub(crate) fn cancel(&self) {
        self.0.flush();
        self.0.work().cancel();
    }
}

/// # Invariants
///
/// The `hrtimer` is set up, to call [`ibs_timer_fired`].
struct HrTimer {
    container: Container<bindings::hrtimer, Arc<dyn TimerCallback>>,
    /// What the next run of the `irq_work` starts the timer with, or 0 if it must leave it alone.
    /// Only the timer's CPU uses this and `runs`, so they need no ordering.
    delay_ns: AtomicU64,
    runs: AtomicU64,
}

impl HrTimer {
    fn new(callback: Arc<dyn TimerCallback>) -> Result<Self> {
        let container = Container::new(callback)?;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { c::ibs_init_timer(container.raw()) };
        // INVARIANT: It was just set up.
        Ok(Self {
            container,
            delay_ns: AtomicU64::new(0),
            runs: AtomicU64::new(0),
        })
    }

    fn cancel(&self) {
        // SAFETY: `new` set it up.
        unsafe { bindings::hrtimer_cancel(self.container.raw()) };
    }
}

/// # Safety
///
/// `raw` must belong to a live `HrTimer` that is firing.
#[no_mangle]
unsafe extern "C" fn ibs_timer_fired(raw: *mut bindings::hrtimer) {
    // SAFETY: Only an `HrTimer` has this callback, and its `drop` waits for it.
    let callback: &Arc<dyn TimerCallback> = unsafe { Container::container_of(raw) };
    // SAFETY: A hard timer fires in an interrupt, with interrupts off, also on PREEMPT_RT.
    callback.run(unsafe { InIrq::new() });
}

impl HardIrqWorkItem for HrTimer {
    fn run(&self, _: InIrq<'_>) {
        self.runs.fetch_add(1, Relaxed);
        let delay = i64::try_from(self.delay_ns.swap(0, Relaxed)).unwrap_or(i64::MAX);
        if delay != 0 {
            // SAFETY: `new` set it up, and `drop` cancels it before it is freed.
            unsafe { c::ibs_start_timer(self.container.raw(), delay) };
        }
    }
}

impl Drop for HrTimer {
    fn drop(&mut self) {
        self.cancel();
    }
}
