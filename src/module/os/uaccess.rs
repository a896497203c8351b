// SPDX-License-Identifier: GPL-2.0

//! Copying to and from user space.

use super::c;
use core::{ptr, slice};
use ibs_core::abi;
use kernel::{ffi::c_void, prelude::*};

/// An address in user space, which may be anything.
#[derive(Clone, Copy)]
pub(crate) struct UserPtr(usize);

impl UserPtr {
    pub(crate) fn from_addr(address: usize) -> Self {
        Self(address)
    }

    pub(crate) fn wrapping_byte_add(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    pub(super) fn as_mut_ptr(self) -> *mut c_void {
        ptr::without_provenance_mut(self.0)
    }

    /// Fills `bytes` from here, or gives `EFAULT`. May sleep.
    pub(crate) fn read(self, bytes: &mut [u8]) -> Result {
        let (to, size) = (bytes.as_mut_ptr().cast(), bytes.len());
        // SAFETY: The destination is valid for `size` bytes, and the helper checks the source.
        let left = unsafe { c::ibs_copy_from_user(to, self.as_mut_ptr(), size) };
        (left == 0).then_some(()).ok_or(EFAULT)
    }

    /// Stores `bytes` here, or gives `EFAULT`. May sleep.
    pub(crate) fn write(self, bytes: &[u8]) -> Result {
        let (from, size) = (bytes.as_ptr().cast(), bytes.len());
        // SAFETY: The source is valid for `size` bytes, and the helper checks the destination.
        let left = unsafe { c::ibs_copy_to_user(self.as_mut_ptr(), from, size) };
        (left == 0).then_some(()).ok_or(EFAULT)
    }
}

/// A struct that can be copied to and from user space as it is.
///
/// # Safety
///
/// It must have no padding, and any bytes must be a valid value.
pub(crate) unsafe trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: Any bytes are a valid value.
        unsafe { core::mem::zeroed() }
    }

    fn as_bytes(&self) -> &[u8] {
        // SAFETY: Without padding, every byte of the value is initialised.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    fn as_mut_bytes(&mut self) -> &mut [u8] {
        // SAFETY: Every byte is initialised, and whatever is written leaves a valid value.
        unsafe { slice::from_raw_parts_mut(ptr::from_mut(self).cast(), size_of::<Self>()) }
    }
}

macro_rules! plain {
    ($($name:ident,)*) => {$(
        // SAFETY: `ibs.h` has only integers in its structs, and `bindgen-abi` refuses padding.
        unsafe impl Plain for abi::$name {}
    )*};
}

plain! {
    ibs_config,
    ibs_counters,
    ibs_info,
    ibs_message,
    ibs_period,
    ibs_recording,
    ibs_recording_stats,
    ibs_refusal,
    ibs_stack_config,
    ibs_stats,
    ibs_time,
    ibs_workarounds,
}
