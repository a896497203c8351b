// SPDX-License-Identifier: GPL-2.0

//! A value that an NMI may read while it is being replaced.

use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};
use kernel::{
    bindings, new_mutex,
    prelude::*,
    sync::{rcu, Mutex},
};

/// # Invariants
///
/// `value` is null or comes from `KBox::into_raw`. It changes only under `writer`, and an old
/// value is freed only after a grace period.
#[pin_data(PinnedDrop)]
pub(crate) struct Rcu<T: Send + Sync> {
    value: AtomicPtr<T>,
    #[pin]
    writer: Mutex<()>,
    owns: PhantomData<KBox<T>>,
}

impl<T: Send + Sync> Rcu<T> {
    /// One that holds nothing yet.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            value: AtomicPtr::new(null_mut()),
            writer <- new_mutex!(()),
            owns: PhantomData,
        })
    }

    pub(crate) fn get<'a>(&'a self, _: &'a rcu::Guard) -> Option<&'a T> {
        // SAFETY: By the invariant the value outlives the guard. The load pairs with the swap in
        // `update`.
        unsafe { self.value.load(Ordering::Acquire).as_ref() }
    }

    /// Replaces the value with what `change` makes of it. May sleep.
    pub(crate) fn update(&self, change: impl FnOnce(Option<&T>) -> Result<T>) -> Result {
        let writer = self.writer.lock();
        // SAFETY: By the invariant the value stays while the lock is held.
        let new = change(unsafe { self.value.load(Ordering::Relaxed).as_ref() })?;
        let new = KBox::into_raw(KBox::new(new, GFP_KERNEL)?);
        let old = self.value.swap(new, Ordering::Release);
        drop(writer);
        // SAFETY: It only sleeps. An ordinary grace period would make each update take many ticks.
        unsafe { bindings::synchronize_rcu_expedited() };
        // SAFETY: The value was swapped out a grace period ago.
        unsafe { Self::free(old) };
        Ok(())
    }

    /// # Safety
    ///
    /// `value` must have been `self.value`, and nothing may use it any more.
    unsafe fn free(value: *mut T) {
        if !value.is_null() {
            // SAFETY: By the invariant and the requirement.
            drop(unsafe { KBox::from_raw(value) });
        }
    }
}

#[pinned_drop]
impl<T: Send + Sync> PinnedDrop for Rcu<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: Every reader borrows `self`, so none is left.
        unsafe { Self::free(self.value.load(Ordering::Relaxed)) };
    }
}
