// SPDX-License-Identifier: GPL-2.0

//! Work for the kernel's worker threads.
//!
//! The `kernel` crate's work items cannot be cancelled, which closing a file needs.

use super::{c, container::Container};
use kernel::{bindings, prelude::*};

pub(crate) trait WorkItem: Send + Sync + 'static {
    /// May sleep.
    fn run(&self);
}

/// Work for a worker thread. Any CPU may ask for it, and no two runs overlap.
///
/// A [`DelayedWork`] with no delay would not do: lockdep has one class for all of those, and
/// this one is cancelled under a lock that the other takes.
///
/// # Invariants
///
/// The `work_struct` is initialised, with [`Work::run`].
pub(crate) struct Work<T: WorkItem>(Container<bindings::work_struct, T>);

impl<T: WorkItem> Work<T> {
    pub(crate) fn new(work: T) -> Result<Self> {
        let container = Container::new(work)?;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { c::ibs_init_work(container.raw(), Some(Self::run)) };
        // INVARIANT: It was just initialised.
        Ok(Self(container))
    }

    pub(crate) fn work(&self) -> &T {
        self.0.value()
    }

    /// Asks for a run, unless one is pending. Not for an NMI.
    pub(crate) fn queue(&self) {
        // SAFETY: `new` initialised it, and `drop` cancels it before it is freed.
        unsafe { c::ibs_queue_work(self.0.raw()) };
    }

    /// # Safety
    ///
    /// `raw` must belong to a live `Work<T>`.
    unsafe extern "C" fn run(raw: *mut bindings::work_struct) {
        // SAFETY: Only a `Work<T>` has this callback, and its `drop` waits for the run.
        unsafe { Container::<_, T>::container_of(raw) }.run();
    }
}

impl<T: WorkItem> Drop for Work<T> {
    fn drop(&mut self) {
        // SAFETY: `new` initialised it.
        unsafe { bindings::disable_work_sync(self.0.raw()) };
    }
}

pub(crate) trait PeriodicWorkItem: Send + Sync + 'static {
    const INTERVAL_MS: u32;

    /// Runs in a worker thread, and says whether to run again.
    fn run(&self) -> bool;
}

/// Work for a worker thread that is repeated at intervals.
///
/// # Invariants
///
/// The `delayed_work` is initialised, with [`DelayedWork::run`].
pub(crate) struct DelayedWork<T: PeriodicWorkItem>(Container<bindings::delayed_work, T>);

impl<T: PeriodicWorkItem> DelayedWork<T> {
    pub(crate) fn new(work: T) -> Result<Self> {
        let container = Container::new(work)?;
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { c::ibs_init_delayed_work(container.raw(), Some(Self::run)) };
        // INVARIANT: It was just initialised.
        Ok(Self(container))
    }

    /// Asks for a run after one interval, unless one is pending.
    pub(crate) fn start(&self) {
        // SAFETY: `new` initialised it, and `drop` cancels it before it is freed.
        unsafe { c::ibs_queue_delayed_work(self.0.raw(), T::INTERVAL_MS) };
    }

    /// # Safety
    ///
    /// `work` must belong to a live `DelayedWork<T>`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        const { assert!(core::mem::offset_of!(bindings::delayed_work, work) == 0) };
        let raw = work.cast::<bindings::delayed_work>();
        // SAFETY: Only a `DelayedWork<T>` has this callback, and its `drop` waits for the run.
        if unsafe { Container::<_, T>::container_of(raw) }.run() {
            // SAFETY: It is initialised. While `drop` waits for this run, the request has no effect.
            unsafe { c::ibs_queue_delayed_work(raw, T::INTERVAL_MS) };
        }
    }
}

impl<T: PeriodicWorkItem> Drop for DelayedWork<T> {
    fn drop(&mut self) {
        // SAFETY: `new` initialised it.
        unsafe { bindings::disable_delayed_work_sync(self.0.raw()) };
    }
}
