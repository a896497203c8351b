// SPDX-License-Identifier: GPL-2.0

//! Work that an NMI cannot do itself: soon, after a delay, or at intervals.

use super::{anchor::Anchor, c, cpu::OnCpu};
use kernel::{bindings, cpu::CpuId, prelude::*};

pub(crate) trait Work: Send + Sync + 'static {
    /// An [`IrqWork`] runs this in an interrupt, so it must not sleep.
    fn run(&self);
}

/// Work for one CPU, which does it as soon as it takes interrupts.
///
/// # Invariants
///
/// The `irq_work` is initialised, with [`IrqWork::run`], and is queued only on `cpu`. On two CPUs
/// it could run twice at once, and `irq_work_sync` would return after the first run.
pub(crate) struct IrqWork<T: Work> {
    anchor: Anchor<bindings::irq_work, T>,
    cpu: CpuId,
}

impl<T: Work> IrqWork<T> {
    pub(crate) fn new(cpu: CpuId, work: T) -> Result<Self> {
        let anchor = Anchor::new(work)?;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { c::ibs_init_irq_work(anchor.raw(), Some(Self::run)) };
        // INVARIANT: It was just initialised.
        Ok(Self { anchor, cpu })
    }

    pub(crate) fn work(&self) -> &T {
        self.anchor.value()
    }

    /// Asks for a run, unless one is pending or this is another CPU. An NMI may call this.
    pub(crate) fn queue(&self, on: OnCpu<'_>) {
        if on.id() == self.cpu.as_u32() {
            // SAFETY: By the invariant, and `drop` waits for the run.
            unsafe { bindings::irq_work_queue(self.anchor.raw()) };
        }
    }

    /// Waits until no run is pending. May sleep.
    pub(crate) fn flush(&self) {
        // SAFETY: By the invariant.
        unsafe { bindings::irq_work_sync(self.anchor.raw()) };
    }

    /// # Safety
    ///
    /// `raw` must belong to a live `IrqWork<T>`.
    unsafe extern "C" fn run(raw: *mut bindings::irq_work) {
        // SAFETY: By the requirement.
        unsafe { Anchor::<_, T>::value_of(raw) }.run();
    }
}

impl<T: Work> Drop for IrqWork<T> {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Work for a worker thread. Any CPU may ask for it, and no two runs overlap.
///
/// It is no [`Routine`] without a delay, because lockdep would then take the two for one.
///
/// # Invariants
///
/// The `work_struct` is initialised, with [`Errand::run`].
pub(crate) struct Errand<T: Work>(Anchor<bindings::work_struct, T>);

impl<T: Work> Errand<T> {
    pub(crate) fn new(work: T) -> Result<Self> {
        let anchor = Anchor::new(work)?;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { c::ibs_init_work(anchor.raw(), Some(Self::run)) };
        // INVARIANT: It was just initialised.
        Ok(Self(anchor))
    }

    pub(crate) fn work(&self) -> &T {
        self.0.value()
    }

    /// Asks for a run, unless one is pending. Not for an NMI.
    pub(crate) fn queue(&self) {
        // SAFETY: By the invariant, and `drop` cancels it.
        unsafe { c::ibs_queue_work(self.0.raw()) };
    }

    /// # Safety
    ///
    /// `raw` must belong to a live `Errand<T>`.
    unsafe extern "C" fn run(raw: *mut bindings::work_struct) {
        // SAFETY: By the requirement.
        unsafe { Anchor::<_, T>::value_of(raw) }.run();
    }
}

impl<T: Work> Drop for Errand<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::disable_work_sync(self.0.raw()) };
    }
}

pub(crate) trait Alarm: Send + Sync + 'static {
    /// Runs in the timer's interrupt.
    fn ring(&self, on: OnCpu<'_>);
}

/// A timer that fires on the CPU that started it.
///
/// # Invariants
///
/// The `hrtimer` is set up, with [`Timer::fire`].
pub(crate) struct Timer<T: Alarm>(Anchor<bindings::hrtimer, T>);

const MODE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_REL_PINNED_HARD;

impl<T: Alarm> Timer<T> {
    pub(crate) fn new(alarm: T) -> Result<Self> {
        let anchor = Anchor::new(alarm)?;
        let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { bindings::hrtimer_setup(anchor.raw(), Some(Self::fire), clock, MODE) };
        // INVARIANT: It was just set up.
        Ok(Self(anchor))
    }

    pub(crate) fn alarm(&self) -> &T {
        self.0.value()
    }

    pub(crate) fn start(&self, nanoseconds: u64) {
        let delay = nanoseconds.try_into().unwrap_or(i64::MAX);
        // SAFETY: By the invariant, and `drop` cancels it.
        unsafe { bindings::hrtimer_start_range_ns(self.0.raw(), delay, 0, MODE) };
    }

    /// Stops it, and waits if it is firing.
    pub(crate) fn cancel(&self) {
        // SAFETY: By the invariant.
        unsafe { bindings::hrtimer_cancel(self.0.raw()) };
    }

    /// # Safety
    ///
    /// `raw` must belong to a live `Timer<T>` that is firing.
    unsafe extern "C" fn fire(raw: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: By the requirement.
        let alarm = unsafe { Anchor::<_, T>::value_of(raw) };
        // SAFETY: A hard timer fires with interrupts off, also on PREEMPT_RT.
        alarm.ring(unsafe { OnCpu::new(None) });
        bindings::hrtimer_restart::HRTIMER_NORESTART
    }
}

impl<T: Alarm> Drop for Timer<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

pub(crate) trait Chore: Send + Sync + 'static {
    const INTERVAL_MS: u32;

    /// Runs in a worker thread, and says whether to run again.
    fn run(&self) -> bool;
}

/// A chore that is done at intervals.
///
/// # Invariants
///
/// The `delayed_work` is initialised, with [`Routine::run`].
pub(crate) struct Routine<T: Chore>(Anchor<bindings::delayed_work, T>);

impl<T: Chore> Routine<T> {
    pub(crate) fn new(chore: T) -> Result<Self> {
        let anchor = Anchor::new(chore)?;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { c::ibs_init_delayed_work(anchor.raw(), Some(Self::run)) };
        // INVARIANT: It was just initialised.
        Ok(Self(anchor))
    }

    /// Asks for a run after one interval, unless one is pending.
    pub(crate) fn start(&self) {
        // SAFETY: By the invariant, and `drop` cancels it.
        unsafe { c::ibs_queue_delayed_work(self.0.raw(), T::INTERVAL_MS) };
    }

    /// # Safety
    ///
    /// `work` must belong to a live `Routine<T>`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        const { assert!(core::mem::offset_of!(bindings::delayed_work, work) == 0) };
        let raw = work.cast::<bindings::delayed_work>();
        // SAFETY: By the requirement.
        if unsafe { Anchor::<_, T>::value_of(raw) }.run() {
            // SAFETY: As in `start`. While `drop` waits for this run, the request has no effect.
            unsafe { c::ibs_queue_delayed_work(raw, T::INTERVAL_MS) };
        }
    }
}

impl<T: Chore> Drop for Routine<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::disable_delayed_work_sync(self.0.raw()) };
    }
}
