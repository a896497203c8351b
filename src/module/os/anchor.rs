// SPDX-License-Identifier: GPL-2.0

//! A C object that the kernel calls back with, and the Rust value that the callback is for.

use kernel::{prelude::*, types::Opaque};

#[repr(C)]
struct Pair<Raw, T> {
    raw: Opaque<Raw>,
    value: T,
}

/// A zeroed `Raw` beside a `T`, at an address that does not change.
pub(super) struct Anchor<Raw, T>(Pin<KBox<Pair<Raw, T>>>);

// SAFETY: `Raw` is only passed to C functions that do their own locking, from any thread, and the
// callback shares `T` with other threads.
unsafe impl<Raw, T: Send + Sync> Send for Anchor<Raw, T> {}
// SAFETY: As for `Send`.
unsafe impl<Raw, T: Send + Sync> Sync for Anchor<Raw, T> {}

impl<Raw, T> Anchor<Raw, T> {
    pub(super) fn new(value: T) -> Result<Self> {
        let raw = Opaque::zeroed();
        Ok(Self(KBox::pin(Pair { raw, value }, GFP_KERNEL)?))
    }

    /// The C object. The pointer is also good for [`Self::value_of`].
    pub(super) fn raw(&self) -> *mut Raw {
        core::ptr::from_ref(&*self.0).cast::<Raw>().cast_mut()
    }

    pub(super) fn value(&self) -> &T {
        &self.0.value
    }

    /// The value beside `raw`.
    ///
    /// # Safety
    ///
    /// `raw` must be [`Self::raw`] of an anchor of this type that lives for `'a`.
    pub(super) unsafe fn value_of<'a>(raw: *mut Raw) -> &'a T {
        // SAFETY: By the requirement, `raw` points to a live `Pair<Raw, T>`.
        unsafe { &(*raw.cast::<Pair<Raw, T>>()).value }
    }
}
