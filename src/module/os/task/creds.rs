// SPDX-License-Identifier: GPL-2.0

//! Who opened a device: what they may see, and what they call tasks.

use super::pid::{Pid, Scope};
use super::reference::{read_once, TaskRef};
use crate::os::c;
use core::marker::PhantomData;
use core::sync::atomic::{fence, Ordering};
use ibs_core::ring::pair;
use kernel::{
    bindings,
    cred::Credential,
    pid_namespace::PidNamespace,
    prelude::*,
    sync::{aref::ARef, rcu},
};

/// The part of a task's credentials that decides who may watch it.
struct Credentials<'a> {
    /// Real, effective and saved.
    users: [u32; 3],
    groups: [u32; 3],
    capabilities: u64,
    namespace: *mut bindings::user_namespace,
    source: PhantomData<&'a Credential>,
}

impl<'a> Credentials<'a> {
    fn new(credential: &'a Credential) -> Self {
        let cred = credential.as_ptr();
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

fn credential<'a>(task: TaskRef<'a>) -> &'a Credential {
    let cred = read_once!(task, real_cred);
    // SAFETY: Credentials are freed by RCU, and `'a` lies within a read-side section.
    unsafe { Credential::from_ptr(cred) }
}

/// The rights and the pid namespace that a task had when it made this.
pub(crate) struct OpenerCreds {
    /// `None` for one who may see everything.
    confined_to: Option<ARef<Credential>>,
    namespace: ARef<PidNamespace>,
    has_global_ids: bool,
}

impl OpenerCreds {
    pub(crate) fn calling() -> Result<Self> {
        // SAFETY: The helper has no requirements.
        let sees_everything = unsafe { c::ibs_may_see_everything() };
        let namespace = current!().get_pid_ns().ok_or(ESRCH)?;
        // A task's own credentials cannot be on their way out, so a reference may be taken.
        let own = ARef::from(credential(TaskRef::calling(&rcu::read_lock())));
        Ok(Self {
            confined_to: (!sees_everything).then_some(own),
            has_global_ids: namespace.as_ptr() == &raw mut bindings::init_pid_ns,
            namespace,
        })
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.confined_to.is_some()
    }

    /// Applies ptrace's tests of ids, capabilities and dumpability, which are not exported.
    pub(crate) fn may_see(&self, task: TaskRef<'_>) -> bool {
        let Some(own) = &self.confined_to else {
            return true;
        };
        let _guard = rcu::read_lock();
        let (own, other) = (Credentials::new(own), Credentials::new(credential(task)));
        other.users == [own.users[0]; 3]
            && other.groups == [own.groups[0]; 3]
            && own.outranks(&other)
            // Dropping privileges clears dumpability first, so it must be read last.
            && {
                fence(Ordering::Acquire);
                // SAFETY: RCU keeps the task valid, and the guard is held.
                unsafe { c::ibs_is_dumpable(task.0.as_ptr()) }
            }
            && self.ids(task) != 0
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
        let namespace = self.namespace.as_ptr();
        // SAFETY: The task and the namespace are valid. It takes no lock, and perf calls it in NMIs.
        unsafe { bindings::__task_pid_nr_ns(task.0.as_ptr(), scope.pid_type(), namespace) as u32 }
    }

    /// The thread or process that has `number` in the opener's namespace.
    pub(crate) fn look_up(&self, number: i32, scope: Scope) -> Result<Pid> {
        let guard = rcu::read_lock();
        // SAFETY: The namespace is valid, and the guard is held.
        let pid = unsafe { bindings::find_pid_ns(number, self.namespace.as_ptr()) };
        // SAFETY: The guard keeps the pid valid, if there is one.
        unsafe { c::ibs_get_pid(pid) };
        // SAFETY: That took a reference.
        let pid = unsafe { Pid::adopt(pid) }?;
        pid.find(scope, &guard).ok_or(ESRCH)?;
        Ok(pid)
    }
}

/// Whether the caller has `CAP_SYS_ADMIN` in the initial user namespace.
pub(crate) fn is_administrator() -> bool {
    // SAFETY: The capability's number is valid.
    unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as c_int) }
}
