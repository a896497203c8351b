// SPDX-License-Identifier: GPL-2.0

//! The parts of `kernel::sync` that some kernels lack.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use kernel::error::Result;
use kernel::sync::lock::{mutex::MutexBackend, Guard};
use kernel::sync::{Arc, ArcBorrow};

pub(crate) type MutexGuard<'a, T> = Guard<'a, T, MutexBackend>;

/// An `Arc` that is set at most once, and that an NMI may read meanwhile.
///
/// # Invariants
///
/// The pointer is null or comes from `Arc::into_raw`, and then does not change.
pub(crate) struct SetOnce<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

impl<T> SetOnce<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    pub(crate) fn get(&self) -> Option<ArcBorrow<'_, T>> {
        let pointer = self.0.load(Ordering::Acquire);
        // SAFETY: A pointer that is not null owns a reference, which only `drop` gives up.
        (!pointer.is_null()).then(|| unsafe { ArcBorrow::from_raw(pointer) })
    }

    /// The value, for as long as `self` is borrowed.
    pub(crate) fn as_ref(&self) -> Option<&T> {
        // SAFETY: A pointer that is not null owns a reference, which only `drop` gives up.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// Sets it, and says whether it was empty.
    pub(crate) fn populate(&self, value: Arc<T>) -> bool {
        let pointer = Arc::into_raw(value).cast_mut();
        let old =
            (self.0).compare_exchange(null_mut(), pointer, Ordering::Release, Ordering::Relaxed);
        if old.is_err() {
            // SAFETY: The pointer is from `Arc::into_raw`, and was not stored.
            drop(unsafe { Arc::from_raw(pointer) });
        }
        old.is_ok()
    }
}

impl<T> Drop for SetOnce<T> {
    fn drop(&mut self) {
        let pointer = *self.0.get_mut();
        if !pointer.is_null() {
            // SAFETY: A pointer that is not null owns a reference, and no borrow is left.
            drop(unsafe { Arc::from_raw(pointer) });
        }
    }
}

/// A value that code which must not wait can take out, and other code can put back.
///
/// # Invariants
///
/// `value` is touched only by the caller that has set `in_use`.
pub(crate) struct Spare<T> {
    in_use: AtomicBool,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: `value` has one user at a time, who may move it to another thread.
unsafe impl<T: Send> Sync for Spare<T> {}

impl<T> Spare<T> {
    pub(crate) const fn new() -> Self {
        Self {
            in_use: AtomicBool::new(false),
            value: UnsafeCell::new(None),
        }
    }

    /// Runs `work` on it, unless another caller is doing that.
    pub(crate) fn try_with<R>(&self, work: impl FnOnce(&mut Option<T>) -> R) -> Option<R> {
        if self.in_use.swap(true, Ordering::Acquire) {
            return None;
        }
        // SAFETY: This caller has set `in_use`.
        let result = work(unsafe { &mut *self.value.get() });
        self.in_use.store(false, Ordering::Release);
        Some(result)
    }

    /// Gives it a value from `create`, which may sleep, if it has none and is not in use.
    pub(crate) fn refill(&self, create: impl FnOnce() -> Result<T>) -> Result {
        if self.try_with(|value| value.is_none()) == Some(true) {
            let new = create()?;
            self.try_with(|value| *value = Some(new));
        }
        Ok(())
    }
}
