// SPDX-License-Identifier: GPL-2.0

//! References to process and thread ids, which settle both reuse and namespaces.

use super::{read_once, TaskRef};
use crate::os::deferred::{Errand, Work};
use crate::os::{anchor::Anchor, c};
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::{fence, Ordering};
use kernel::{
    bindings,
    prelude::*,
    sync::{aref::ARef, rcu},
    task::Task,
};

/// Whether an id stands for one thread or for its whole process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Thread,
    Process,
}

impl Scope {
    pub(super) fn pid_type(self) -> bindings::pid_type {
        match self {
            Self::Thread => bindings::pid_type_PIDTYPE_PID,
            Self::Process => bindings::pid_type_PIDTYPE_TGID,
        }
    }
}

/// The address of a `struct pid`. It means something only when compared with a held [`Pid`]'s.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PidKey(pub(crate) usize);

impl PidKey {
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(super) fn new(pid: *mut bindings::pid) -> Self {
        Self(pid.addr())
    }
}

/// # Invariants
///
/// It owns a reference to the `struct pid`.
pub(crate) struct Pid(NonNull<bindings::pid>);

// SAFETY: A `struct pid` has an atomic count, and is read under RCU or its own lock.
unsafe impl Send for Pid {}
// SAFETY: As for `Send`.
unsafe impl Sync for Pid {}

impl Pid {
    /// # Safety
    ///
    /// `pid` must be null, or a reference that the caller gives up.
    pub(super) unsafe fn adopt(pid: *mut bindings::pid) -> Result<Self> {
        // INVARIANT: By the requirement.
        NonNull::new(pid).map(Self).ok_or(ESRCH)
    }

    /// The caller's.
    pub(crate) fn calling(scope: Scope) -> Result<Self> {
        // SAFETY: The current task is valid.
        let pid = unsafe { bindings::get_task_pid(Task::current_raw(), scope.pid_type()) };
        // SAFETY: That took a reference.
        unsafe { Self::adopt(pid) }
    }

    #[inline]
    pub(crate) fn key(&self) -> PidKey {
        PidKey::new(self.0.as_ptr())
    }

    /// The thread with this id or, for a process, its leader.
    pub(crate) fn find<'a>(&self, scope: Scope, _: &'a rcu::Guard) -> Option<TaskRef<'a>> {
        // SAFETY: By the invariant the pid is valid, and the guard is held.
        let task = unsafe { bindings::pid_task(self.0.as_ptr(), scope.pid_type()) };
        // INVARIANT: The task was hashed just now, under the guard.
        NonNull::new(task).map(|task| TaskRef(task, PhantomData))
    }

    pub(in crate::os) fn task(&self) -> Option<ARef<Task>> {
        // SAFETY: By the invariant the pid is valid.
        let task = unsafe { bindings::get_pid_task(self.0.as_ptr(), Scope::Thread.pid_type()) };
        // SAFETY: That took a reference, and `Task` is a transparent wrapper.
        NonNull::new(task).map(|task| unsafe { ARef::from_raw(task.cast()) })
    }

    /// Whether the thread, or every thread of the process, has exited. As for a pidfd, a leader
    /// lasts as long as its process, since a thread that execs may yet take over its id.
    pub(crate) fn has_exited(&self, scope: Scope) -> bool {
        let guard = rcu::read_lock();
        self.find(scope, &guard).is_none_or(|task| {
            if read_once!(task, exit_state) == 0 {
                return false;
            }
            // The count must include any thread that the task started before it died.
            fence(Ordering::Acquire);
            let signal = read_once!(task, signal);
            // SAFETY: By the invariant of `TaskRef` it is valid, and the member is one word.
            let threads = unsafe { (&raw const (*signal).nr_threads).read_volatile() };
            let is_leader = read_once!(task, exit_signal) >= 0;
            // An exec moves the id before it demotes and releases the old leader.
            fence(Ordering::Acquire);
            let was_replaced = self.find(scope, &guard).is_some_and(|now| now.0 != task.0);
            !was_replaced && (!is_leader || threads <= 1)
        })
    }

    fn exit_queue(&self) -> *mut bindings::wait_queue_head {
        // SAFETY: By the invariant the pid is valid.
        unsafe { &raw mut (*self.0.as_ptr()).wait_pidfd }
    }
}

impl Clone for Pid {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant the pid is valid.
        unsafe { c::ibs_get_pid(self.0.as_ptr()) };
        // INVARIANT: That took another reference.
        Self(self.0)
    }
}

impl Drop for Pid {
    fn drop(&mut self) {
        // SAFETY: By the invariant there is a reference to give up.
        unsafe { bindings::put_pid(self.0.as_ptr()) };
    }
}

/// Once started, runs some work whenever a poller of a pidfd for `pid` would be woken.
///
/// # Invariants
///
/// `entry` is on the exit queue of `pid` if and only if `started`.
pub(crate) struct ExitWatch<T: Work> {
    pid: Pid,
    started: bool,
    // The queue can be woken under the task's signal lock, which sending SIGIO may need.
    entry: Anchor<bindings::wait_queue_entry, Errand<T>>,
}

impl<T: Work> ExitWatch<T> {
    pub(crate) fn new(pid: Pid, work: T) -> Result<Self> {
        let entry = Anchor::<bindings::wait_queue_entry, _>::new(Errand::new(work)?)?;
        // SAFETY: The entry is zeroed, and not shared yet.
        unsafe { (*entry.raw()).func = Some(Self::woken) };
        // INVARIANT: It is on no queue.
        Ok(Self {
            pid,
            started: false,
            entry,
        })
    }

    /// Also runs the work at once, for an exit that came earlier.
    pub(crate) fn start(&mut self) {
        if !core::mem::replace(&mut self.started, true) {
            self.work().run();
            // SAFETY: The queue lives as long as `pid`, and `drop` removes the entry.
            unsafe { bindings::add_wait_queue(self.pid.exit_queue(), self.entry.raw()) };
            // An exit between those two woke nobody.
            self.entry.value().queue();
        }
    }

    pub(crate) fn work(&self) -> &T {
        self.entry.value().work()
    }

    /// # Safety
    ///
    /// `entry` must belong to a live `ExitWatch<T>`.
    unsafe extern "C" fn woken(
        entry: *mut bindings::wait_queue_entry,
        _mode: c_uint,
        _flags: c_int,
        _key: *mut c_void,
    ) -> c_int {
        // SAFETY: By the requirement.
        unsafe { Anchor::<_, Errand<T>>::value_of(entry) }.queue();
        0
    }
}

impl<T: Work> Drop for ExitWatch<T> {
    fn drop(&mut self) {
        if self.started {
            // SAFETY: By the invariant. This takes the queue's lock, so no `woken` outlasts it.
            unsafe { bindings::remove_wait_queue(self.pid.exit_queue(), self.entry.raw()) };
        }
    }
}
