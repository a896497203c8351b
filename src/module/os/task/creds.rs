// SPDX-License-Identifier: GPL-2.0

//! Who opened a device: what they may see, and what they call tasks.

use super::held::Task;
use super::pid::{Pid, Scope};
use super::reference::{read_once, TaskRef};
use crate::os::{c, context::OnCpu, rcu};
use core::marker::PhantomData;
use core::sync::atomic::{fence, Ordering};
use ibs_core::ring::pair;
use kernel::{bindings, ffi::c_int, prelude::*};

/// The part of a task's credentials that decides who may watch it.
struct Credentials<'a> {
    /// Real, effective and saved.
    users: [u32; 3],
    groups: [u32; 3],
    capabilities: u64,
    namespace: *mut bindings::user_namespace,
    source: PhantomData<&'a ()>,
}

impl<'a> Credentials<'a> {
    fn of(task: TaskRef<'a>) -> Self {
        let cred = read_once!(task, real_cred);
        // SAFETY: Credentials are freed by RCU, and `'a` lies within a read-side section.
        unsafe { Self::new(cred) }
    }

    /// # Safety
    ///
    /// `cred` must be in use, and stay valid for `'a`.
    unsafe fn new(cred: *const bindings::cred) -> Self {
        // SAFETY: The credentials are valid, and these members never change once they are in use.
        let (users, groups, capabilities, namespace) = unsafe {
            (
                [(*cred).uid, (*cred).euid, (*cred).suid],
                [(*cred).gid, (*cred).egid, (*cred).sgid],
                (*cred).cap_permitted.val,
                (*cred).user_ns,
            )
        };
        Self {
            users: users.map(|user| user.val),
            groups: groups.map(|group| group.val),
            capabilities,
            namespace,
            source: PhantomData,
        }
    }

    /// Whether `other` has no more power than these: no further capability in the same user
    /// namespace, or any at all under a namespace that this user made.
    fn outranks(&self, other: &Credentials<'_>) -> bool {
        if other.namespace == self.namespace {
            return other.capabilities & !self.capabilities == 0;
        }
        let mut namespace = other.namespace;
        // Namespaces nest at most 32 deep.
        while !namespace.is_null() {
            // SAFETY: Credentials hold their namespace, that holds its parent, and neither
            // member changes.
            let (parent, owner) = unsafe { ((*namespace).parent, (*namespace).owner.val) };
            if parent == self.namespace {
                return owner == self.users[1];
            }
            namespace = parent;
        }
        false
    }
}

/// The rights and the pid namespace that a task had when it made this.
///
/// # Invariants
///
/// It owns a reference to `cred` and one to `namespace`.
pub(crate) struct OpenerCreds {
    cred: *const bindings::cred,
    namespace: *mut bindings::pid_namespace,
    is_confined: bool,
    has_global_ids: bool,
}

// SAFETY: Both references have atomic counts, and any thread may give them up.
unsafe impl Send for OpenerCreds {}
// SAFETY: A shared reference reads only members that never change, or reads under RCU.
unsafe impl Sync for OpenerCreds {}

impl OpenerCreds {
    pub(crate) fn calling() -> Result<Self> {
        // SAFETY: The helper has no requirements.
        let namespace = unsafe { c::ibs_get_own_pid_ns() };
        if namespace.is_null() {
            return Err(ESRCH);
        }
        // INVARIANT: Both helpers take a reference.
        Ok(Self {
            // SAFETY: The helper has no requirements.
            cred: unsafe { c::ibs_get_own_cred() },
            namespace,
            // SAFETY: The helper has no requirements.
            is_confined: !unsafe { c::ibs_may_see_everything() },
            has_global_ids: namespace == &raw mut bindings::init_pid_ns,
        })
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.is_confined
    }

    /// Whether the opener may watch the task that is on this CPU. An NMI may call this.
    pub(crate) fn may_see(&self, on: OnCpu<'_>) -> bool {
        !self.is_confined || self.owns_current(TaskRef::interrupted(on))
    }

    /// The same for the calling task.
    pub(crate) fn may_see_calling(&self) -> bool {
        !self.is_confined || self.owns_current(TaskRef::calling(&rcu::read_lock()))
    }

    /// Whether the opener may watch `task`. This takes the task's lock.
    pub(crate) fn may_see_task(&self, task: TaskRef<'_>) -> bool {
        !self.is_confined || self.owns(task)
    }

    /// As [`Self::may_see_task`], except during an exec, where newer kernels make every task
    /// undumpable for a moment. Such a task passes, so the caller must test it again afterwards.
    pub(crate) fn may_follow(&self, task: TaskRef<'_>) -> bool {
        // SAFETY: RCU keeps the task and its `signal` valid, and `passes` holds the read lock.
        let is_dumpable = || unsafe { c::ibs_is_dumpable_or_in_exec(task.0.as_ptr()) };
        !self.is_confined || self.passes(task, is_dumpable)
    }

    /// Whether the opener may name `task` as a target. The leader of a process can have exited, and
    /// then need not say whether it was dumpable.
    pub(crate) fn may_name(&self, task: TaskRef<'_>) -> bool {
        self.may_follow(task) || task.is_exiting() && self.passes(task, || true)
    }

    /// Whether the opener may learn that `task` exists. That leaves out the test of dumpability, which
    /// takes the task's lock and has no answer for a task that is exiting.
    pub(crate) fn may_count(&self, task: TaskRef<'_>) -> bool {
        match self.is_confined {
            true => self.passes(task, || true),
            false => self.ids(task) != 0,
        }
    }

    /// Whether the opener could watch `task` even if confined. This takes the task's lock.
    pub(crate) fn owns(&self, task: TaskRef<'_>) -> bool {
        // SAFETY: RCU keeps the task valid, and `passes` holds the read lock.
        self.passes(task, || unsafe { c::ibs_is_dumpable(task.0.as_ptr()) })
    }

    /// The same for the `current` task, without a lock. Before Linux kept dumpability in the task
    /// itself, one that is exiting and has lost its memory does not pass.
    fn owns_current(&self, current: TaskRef<'_>) -> bool {
        // SAFETY: `passes` holds the RCU read lock.
        self.passes(current, || unsafe { c::ibs_current_is_dumpable() })
    }

    /// Applies ptrace's tests of ids, capabilities and dumpability, which are not exported.
    fn passes(&self, task: TaskRef<'_>, is_dumpable: impl FnOnce() -> bool) -> bool {
        let _guard = rcu::read_lock();
        // SAFETY: `self` holds a reference to credentials that a task has used.
        let own = unsafe { Credentials::new(self.cred) };
        let other = Credentials::of(task);
        other.users == [own.users[0]; 3]
            && other.groups == [own.groups[0]; 3]
            && own.outranks(&other)
            // Dropping privileges clears dumpability first, so it must be read last.
            && {
                fence(Ordering::Acquire);
                is_dumpable()
            }
            && self.ids(task) != 0
    }

    /// The opener's real user id, in the initial user namespace.
    pub(crate) fn user(&self) -> u32 {
        // SAFETY: `self` holds a reference to credentials that a task has used.
        unsafe { Credentials::new(self.cred) }.users[0]
    }

    /// Every thread in the opener's pid namespace. It may sleep between two.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = Task> + '_ {
        let mut number = 1;
        core::iter::from_fn(move || {
            // SAFETY: The namespace is valid, and `number` is for the write.
            let task = unsafe { c::ibs_get_next_task(self.namespace, &mut number) };
            // SAFETY: That took a reference.
            unsafe { Task::adopt(task) }
        })
    }

    pub(crate) fn has_global_ids(&self) -> bool {
        self.has_global_ids
    }

    /// The thread and process ids of `task` as the word of a record, or 0 if it has none in the
    /// opener's namespace.
    pub(crate) fn ids(&self, task: TaskRef<'_>) -> u64 {
        if self.has_global_ids {
            task.global_ids()
        } else {
            pair(self.id(task, Scope::Thread), self.id(task, Scope::Process))
        }
    }

    fn id(&self, task: TaskRef<'_>, scope: Scope) -> u32 {
        let namespace = self.namespace;
        // SAFETY: The task and the namespace are valid. It takes no lock, and perf calls it in NMIs.
        unsafe { bindings::__task_pid_nr_ns(task.0.as_ptr(), scope.pid_type(), namespace) as u32 }
    }

    /// The thread or process that has `number` in the opener's namespace.
    pub(crate) fn look_up(&self, number: i32, scope: Scope) -> Result<Pid> {
        let guard = rcu::read_lock();
        // SAFETY: The namespace is valid, and the guard is held.
        let pid = unsafe { bindings::find_pid_ns(number, self.namespace) };
        // SAFETY: The guard keeps the pid valid, if there is one.
        unsafe { c::ibs_get_pid(pid) };
        // SAFETY: That took a reference.
        let pid = unsafe { Pid::adopt(pid) }?;
        pid.find(scope, &guard).ok_or(ESRCH)?;
        Ok(pid)
    }
}

impl Drop for OpenerCreds {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference that `self` owns.
        unsafe { c::ibs_put_cred(self.cred) };
        // SAFETY: This gives up the reference that `self` owns.
        unsafe { c::ibs_put_pid_ns(self.namespace) };
    }
}

/// Whether the caller has `CAP_SYS_ADMIN` in the initial user namespace.
pub(crate) fn is_administrator() -> bool {
    // SAFETY: The capability's number is valid.
    unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as c_int) }
}

/// Whether the caller has `CAP_KILL` in the initial user namespace.
pub(crate) fn may_stop_any_task() -> bool {
    // SAFETY: The capability's number is valid.
    unsafe { bindings::capable(bindings::CAP_KILL as c_int) }
}
