// SPDX-License-Identifier: GPL-2.0

//! Threads that a recording wants, but that no followed thread has forked: one that enters the cgroup
//! or drops its privileges, and those that the kernel starts.
//!
//! Such a thread is found at its next exec or by the next search. The reader is told that it was found
//! late. If it exits before either, it counts as missed.

use super::session::{Origin, Session, Thread};
use crate::os::thread_work::Memory;
use crate::os::{rcu, task::TaskRef, time};
use core::sync::atomic::Ordering::Relaxed;
use ibs_core::abi::IBS_REQUIRE_USER;
use ibs_core::recording::plan::Follow;
use kernel::{prelude::*, sync::Arc};

impl Session {
    /// Whether `task`, which is not followed, lacks samples because of that. This takes no lock.
    pub(super) fn has_missed(&self, task: TaskRef<'_>) -> bool {
        // The events of a CPU sample every task, followed or not.
        let is_sampling_threads = !self.plan.is_per_cpu
            && self.has_started.load(Relaxed)
            && !self.is_stopped.load(Relaxed)
            && !self.template.is_paused.load(Relaxed);
        if !is_sampling_threads {
            return false;
        }
        let is_wanted = match self.plan.follow {
            Follow::Threads => false,
            Follow::Processes | Follow::Children => {
                task.is_user_worker() && self.sampled_since(task.leader()).is_some()
            }
            Follow::Cgroup | Follow::Cpus => self.covers(task),
        };
        let could_have_samples = || match task.is_kernel_thread() || task.is_user_worker() {
            true => self.samples_kernel(),
            false => !self.attaches_itself(task),
        };
        is_wanted && could_have_samples() && self.creds.may_count(task)
    }

    /// Whether `task` is a followed thread's new child. Such a one attaches itself before its first
    /// instruction in user mode.
    fn attaches_itself(&self, task: TaskRef<'_>) -> bool {
        // An older child may be one that has been outside the cgroup, and is now back.
        let is_new = task.start_ns() > self.census.last_outsider_ns.load(Relaxed);
        is_new
            && [task.leader(), task.parent()]
                .into_iter()
                .filter_map(|maker| self.sampled_since(maker))
                .any(|since_ns| since_ns <= task.start_ns())
    }

    /// Notes that a thread is not followed, because it is outside the cgroup.
    pub(super) fn note_outsider(&self) {
        (self.census.last_outsider_ns).fetch_max(time::now_ns(), Relaxed);
    }

    /// Since when `task` has been followed, if it is a sampled thread whose children are too.
    fn sampled_since(&self, task: Option<TaskRef<'_>>) -> Option<u64> {
        let guard = rcu::read_lock();
        (task.filter(|task| !task.is_kernel_thread()))
            .and_then(|task| self.thread(task, &guard))
            .filter(|thread| thread.is_sampled())
            .map(|thread| thread.followed_ns.load(Relaxed))
    }

    /// Counts the calling `task`, which is exiting and is not followed, if it should have been.
    pub(super) fn count_if_missed(&self, task: TaskRef<'_>) {
        let guard = rcu::read_lock();
        let was_let_go = |thread: &Thread| thread.was_let_go.load(Relaxed);
        let is_counted = || {
            let table = self.threads.get(&guard);
            table.is_some_and(|table| table.find(task.address(), was_let_go).is_some())
        };
        // A user always has some hidden tasks, such as an ssh-agent, and a recording of CPUs never wanted those.
        let is_hidden = || self.plan.follow == Follow::Cpus && !self.creds.may_see_calling();
        if self.has_missed(task) && !is_counted() && !is_hidden() {
            self.census.missed.fetch_add(1, Relaxed);
        }
    }

    fn samples_kernel(&self) -> bool {
        let mut engines = self.template.setup.engines.iter().flatten();
        !self.creds.is_confined()
            && engines.any(|engine| engine.settings.config().require & IBS_REQUIRE_USER == 0)
    }

    /// Sets memory aside for the next call of [`follow_at_exec`], which cannot allocate.
    pub(super) fn prepare_for_exec(&self) -> Result {
        match self.plan.follow.searches() {
            true => self.newcomer.refill(Memory::new),
            false => Ok(()),
        }
    }
}

/// Has the calling `task`, which is not followed, attach itself before its new program runs, if it is
/// wanted. Without memory for that, it is left to the next search.
pub(super) fn follow_at_exec(session: &Arc<Session>, task: TaskRef<'_>) {
    let is_wanted = session.plan.follow.searches()
        && !session.output.has_ended()
        && session.covers(task)
        && session.creds.may_count(task)
        && session.creds.may_see_calling();
    if let Some(Some(Some(memory))) = is_wanted.then(|| session.newcomer.try_with(Option::take)) {
        let is_late = session.has_missed(task);
        let origin = Origin::Found { is_late };
        Thread::to_attach_itself(memory, session.clone(), task, origin).queue();
    }
}
