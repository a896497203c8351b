// SPDX-License-Identifier: GPL-2.0

//! Notice of every fork, exec and exit on the machine.

use super::reference::TaskRef;
use crate::os::{c, container::Container, rcu};
use core::marker::PhantomData;
use core::ptr::NonNull;
use kernel::{bindings, error::to_result, prelude::*, sync::Arc};

/// A new task, which cannot run before this is gone.
#[derive(Clone, Copy)]
pub(crate) struct Child<'a>(TaskRef<'a>);

/// The calling task, which is exiting and has yet to run its task work for the last time.
#[derive(Clone, Copy)]
pub(crate) struct Exiting<'a>(TaskRef<'a>);

impl<'a> Child<'a> {
    pub(crate) fn task(self) -> TaskRef<'a> {
        self.0
    }
}

impl<'a> Exiting<'a> {
    pub(crate) fn task(self) -> TaskRef<'a> {
        self.0
    }
}

/// Each of these runs in the task concerned, perhaps with preemption off. None may sleep, allocate
/// or take a lock.
pub(crate) trait TaskHooks: Send + Sync + 'static {
    fn fork(&self, parent: TaskRef<'_>, child: Child<'_>);

    /// The kernel has started a thread in the process of `task`, for io_uring or vhost.
    fn start_worker(&self, task: TaskRef<'_>);

    /// `task` has loaded a new program.
    fn exec(this: &Arc<Self>, task: TaskRef<'_>);

    fn exit(&self, task: Exiting<'_>);
}

/// # Invariants
///
/// The hooks are registered, and are the functions below.
pub(crate) struct Hooks<T: TaskHooks>(Container<c::ibs_task_hooks, Arc<T>>);

impl<T: TaskHooks> Hooks<T> {
    /// This takes the CPU hotplug lock, and so does dropping the result.
    pub(crate) fn new(handler: Arc<T>) -> Result<Self> {
        let container = Container::new(handler)?;
        let hooks = c::ibs_task_hooks {
            fork: Some(Self::fork),
            start_worker: Some(Self::start_worker),
            exec: Some(Self::exec),
            exit: Some(Self::exit),
        };
        // SAFETY: The pointer is valid, and not shared yet.
        unsafe { *container.raw() = hooks };
        // SAFETY: `drop` unregisters them before they are freed. A failure leaves none running.
        to_result(unsafe { c::ibs_register_task_hooks(container.raw()) })?;
        // INVARIANT: They were just registered.
        Ok(Self(container))
    }

    /// # Safety
    ///
    /// Only the probe of the same name may call this, or any of the functions below.
    unsafe extern "C" fn fork(raw: *mut c::ibs_task_hooks, child: *mut bindings::task_struct) {
        // SAFETY: Only a `Hooks<T>` has this hook, and its `drop` waits for the call.
        let handler: &Arc<T> = unsafe { Container::container_of(raw) };
        let guard = rcu::read_lock();
        if let Some(child) = NonNull::new(child) {
            // INVARIANT: The child is hashed, and is woken only after the tracepoint.
            handler.fork(TaskRef::calling(&guard), Child(TaskRef(child, PhantomData)));
        }
    }

    /// # Safety
    ///
    /// See [`Self::fork`].
    unsafe extern "C" fn start_worker(raw: *mut c::ibs_task_hooks) {
        // SAFETY: Only a `Hooks<T>` has this hook, and its `drop` waits for the call.
        let handler: &Arc<T> = unsafe { Container::container_of(raw) };
        handler.start_worker(TaskRef::calling(&rcu::read_lock()));
    }

    /// # Safety
    ///
    /// See [`Self::fork`].
    unsafe extern "C" fn exec(raw: *mut c::ibs_task_hooks) {
        // SAFETY: Only a `Hooks<T>` has this hook, and its `drop` waits for the call.
        let handler: &Arc<T> = unsafe { Container::container_of(raw) };
        T::exec(handler, TaskRef::calling(&rcu::read_lock()));
    }

    /// # Safety
    ///
    /// See [`Self::fork`].
    unsafe extern "C" fn exit(raw: *mut c::ibs_task_hooks) {
        // SAFETY: Only a `Hooks<T>` has this hook, and its `drop` waits for the call.
        let handler: &Arc<T> = unsafe { Container::container_of(raw) };
        // `do_exit()` has the tracepoint before `exit_task_work()`.
        handler.exit(Exiting(TaskRef::calling(&rcu::read_lock())));
    }
}

impl<T: TaskHooks> Drop for Hooks<T> {
    fn drop(&mut self) {
        // SAFETY: `new` registered them. This waits for those that are running.
        unsafe { c::ibs_unregister_task_hooks(self.0.raw()) };
    }
}
