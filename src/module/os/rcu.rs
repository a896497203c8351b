// SPDX-License-Identifier: GPL-2.0

//! A value that an NMI may read while it is being replaced.

use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};
use kernel::{
    bindings, new_mutex,
    prelude::*,
    sync::{rcu, Mutex},
    types::Opaque,
};

#[repr(C)]
struct Version<T> {
    head: Opaque<bindings::callback_head>,
    value: T,
}

/// An old value is dropped in a softirq, so dropping a `T` must not sleep.
///
/// # Invariants
///
/// `current` is null or comes from `KBox::into_raw`. It changes only under `writer`, and an old
/// version is freed only after a grace period.
#[pin_data(PinnedDrop)]
pub(crate) struct Rcu<T: Send + Sync + 'static> {
    current: AtomicPtr<Version<T>>,
    #[pin]
    writer: Mutex<()>,
    owns: PhantomData<KBox<T>>,
}

impl<T: Send + Sync + 'static> Rcu<T> {
    /// One that holds nothing yet.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            current: AtomicPtr::new(null_mut()),
            writer <- new_mutex!(()),
            owns: PhantomData,
        })
    }

    pub(crate) fn get<'a>(&'a self, _: &'a rcu::Guard) -> Option<&'a T> {
        // SAFETY: By the invariant the version outlives the guard. The load pairs with the swap
        // in `update`.
        let version = unsafe { self.current.load(Ordering::Acquire).as_ref() };
        version.map(|version| &version.value)
    }

    /// Replaces the value with what `change` makes of it. May sleep.
    pub(crate) fn update(&self, change: impl FnOnce(Option<&T>) -> Result<T>) -> Result {
        let _writer = self.writer.lock();
        // SAFETY: By the invariant the version stays while the lock is held.
        let old = unsafe { self.current.load(Ordering::Relaxed).as_ref() };
        let new = Version {
            value: change(old.map(|version| &version.value))?,
            head: Opaque::zeroed(),
        };
        let new = KBox::into_raw(KBox::new(new, GFP_KERNEL_ACCOUNT)?);
        let old = self.current.swap(new, Ordering::Release);
        if !old.is_null() {
            // SAFETY: A version starts with its head, and `drop` waits for the callback.
            unsafe { bindings::call_rcu(old.cast(), Some(Self::free)) };
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `head` must be that of a version which has been current, and which nothing uses any more.
    unsafe extern "C" fn free(head: *mut bindings::callback_head) {
        // SAFETY: By the invariant and the requirement.
        drop(unsafe { KBox::from_raw(head.cast::<Version<T>>()) });
    }
}

#[pinned_drop]
impl<T: Send + Sync + 'static> PinnedDrop for Rcu<T> {
    fn drop(self: Pin<&mut Self>) {
        let current = self.current.load(Ordering::Relaxed);
        if !current.is_null() {
            // SAFETY: Every reader borrows `self`, so none is left.
            unsafe { Self::free(current.cast()) };
            // The callbacks are this module's code.
            rcu::rcu_barrier();
        }
    }
}
