// SPDX-License-Identifier: GPL-2.0

//! A place for the state of a callback that the kernel passes no pointer to.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};

pub(super) struct Singleton(AtomicPtr<()>);

/// Keeps a [`Singleton`] filled.
///
/// # Invariants
///
/// `place` points to the contents of `_value`.
pub(super) struct Filled<T> {
    place: &'static Singleton,
    _value: Arc<T>,
}

impl Singleton {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Gives `EBUSY` if it is filled already.
    pub(super) fn fill<T>(&'static self, value: Arc<T>) -> Result<Filled<T>> {
        let pointer = Arc::as_ptr(&value).cast::<()>().cast_mut();
        self.0
            .compare_exchange(null_mut(), pointer, Ordering::Release, Ordering::Relaxed)
            .map_err(|_| EBUSY)?;
        // INVARIANT: The pointer was just stored, and only `drop` changes one that is not null.
        Ok(Filled {
            place: self,
            _value: value,
        })
    }

    /// The value that it is filled with.
    ///
    /// # Safety
    ///
    /// A `Filled<T>` of this singleton must live for `'a`.
    #[inline]
    pub(super) unsafe fn get<'a, T>(&self) -> ArcBorrow<'a, T> {
        // SAFETY: By the requirement and the invariant of `Filled`, this is `Arc::as_ptr` of an
        // `Arc<T>` that lives for `'a`.
        unsafe { ArcBorrow::from_raw(self.0.load(Ordering::Acquire).cast()) }
    }
}

impl<T> Drop for Filled<T> {
    fn drop(&mut self) {
        self.place.0.store(null_mut(), Ordering::Relaxed);
    }
}
