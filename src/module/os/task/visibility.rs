// SPDX-License-Identifier: GPL-2.0

//! Spares an NMI most of the test whether an opener may see a task.

use super::creds::OpenerCreds;
use super::reference::{read_once, TaskRef};
use crate::os::{c, context::OnCpu};
use core::sync::atomic::{AtomicPtr, Ordering};
use kernel::bindings;

/// The credentials with which one task has passed that test. Those never change, and the reference
/// keeps their address from being reused.
///
/// # Invariants
///
/// The pointer is null, or a reference that this owns.
#[derive(Default)]
pub(crate) struct Visibility(AtomicPtr<bindings::cred>);

impl Visibility {
    /// Makes the test of [`OpenerCreds::may_follow`], and remembers a pass. This takes the task's lock.
    pub(crate) fn test(&self, opener: &OpenerCreds, task: TaskRef<'_>) -> bool {
        // If the task changes them before the test, it never has them again.
        // SAFETY: A `TaskRef` is a valid task in an RCU read-side section.
        let cred = unsafe { c::ibs_get_cred(task.as_ptr()) }.cast_mut();
        let is_visible = opener.may_follow(task);
        // INVARIANT: That took a reference, or gave null.
        let unused = if is_visible {
            self.0.swap(cred, Ordering::Relaxed)
        } else {
            cred
        };
        // SAFETY: It is null, or a reference that nothing else owns.
        unsafe { c::ibs_put_cred(unused) };
        is_visible
    }

    /// Whether that task, which is on this CPU, is sure to pass again.
    #[inline]
    pub(crate) fn holds(&self, on: OnCpu<'_>) -> bool {
        read_once!(TaskRef::interrupted(on), real_cred) == self.0.load(Ordering::Relaxed)
            // SAFETY: Having interrupts off is an RCU read-side section.
            && unsafe { c::ibs_current_is_dumpable() }
    }
}

impl Drop for Visibility {
    fn drop(&mut self) {
        // SAFETY: It is null, or the reference that `self` owns.
        unsafe { c::ibs_put_cred(*self.0.get_mut()) };
    }
}
