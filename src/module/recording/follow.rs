// SPDX-License-Identifier: GPL-2.0

//! Finds the threads that a recording follows: those that exist, and those that they start.

use super::newcomers::follow_at_exec;
use super::session::{Origin, Session, Thread};
use super::thread::Farewell;
use crate::failure::Failure;
use crate::os::rcu;
use crate::os::task::{Child, Exiting, OpenerCreds, Pid, PidKey, Scope, Task, TaskHooks, TaskRef};
use crate::os::thread_work::Memory;
use core::sync::atomic::{fence, Ordering, Ordering::Relaxed};
use ibs_core::recording::plan::Follow;
use ibs_core::recording::records::TaskRecord;
use ibs_core::refusal::Refusal;
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};

/// A thread that is not yet followed may fork during a search, which is then repeated. The children
/// of those that are followed can look new too, so the searches need an end.
const MAX_SEARCHES: usize = 8;

/// The threads or processes that a recording was asked to follow.
pub(super) type Targets = RBTree<PidKey, Pid>;

/// Those with these `numbers`, if the opener may see them all.
pub(super) fn look_up_targets(
    numbers: &[i32],
    scope: Scope,
    creds: &OpenerCreds,
) -> Result<Targets, Failure> {
    let mut targets = Targets::new();
    for (index, &number) in (0..).zip(numbers) {
        let target = creds.look_up(number, scope).and_then(|pid| {
            let guard = rcu::read_lock();
            let task = pid.find(scope, &guard).ok_or(ESRCH)?;
            let is_allowed = creds.may_name(task);
            let is_alive = !pid.has_exited(scope);
            is_allowed.then_some(()).ok_or(EPERM)?;
            is_alive.then_some(pid).ok_or(ESRCH)
        });
        let target = target.map_err(|error| Failure {
            error,
            refusal: Some(Refusal {
                field: "targets",
                min: index,
                max: index,
                step: 1,
            }),
        })?;
        targets.try_create_and_insert(target.key(), target, GFP_KERNEL_ACCOUNT)?;
    }
    Ok(targets)
}

/// A failure counts as a missed thread.
fn follow(session: &Arc<Session>, task: Task, origin: Origin) -> Result {
    let memory = Memory::new().inspect_err(|_| {
        session.census.missed.fetch_add(1, Relaxed);
    })?;
    Thread::new(memory, session.clone(), task, origin).attach()
}

/// Starts to follow the threads that exist. The hooks must be in place.
pub(super) fn follow_existing(session: &Arc<Session>, targets: &Targets) -> Result {
    match session.plan.follow {
        Follow::Threads => {
            for task in targets.values().filter_map(Pid::task) {
                if !task.with(|task| task.is_exiting()) {
                    follow(session, task, Origin::Found { is_late: false })?;
                }
            }
        }
        Follow::Children => follow(session, Task::calling(), Origin::Parent)?,
        Follow::Processes => {
            let mut found = Found::default();
            for _ in 0..MAX_SEARCHES {
                // These get another try, and are counted again if that fails too.
                let uncount = |missed: u64| Some(missed.saturating_sub(found.failed));
                let _ = (session.census.missed).fetch_update(Relaxed, Relaxed, uncount);
                found = search(session, |task| {
                    task.with(|task| descends_from(task, targets))
                });
                if found.new == 0 {
                    break;
                }
            }
            session.census.missed.fetch_add(found.hidden, Relaxed);
        }
        Follow::Cgroup | Follow::Cpus => {
            search_again(session);
        }
    }
    Ok(())
}

fn descends_from(task: TaskRef<'_>, targets: &Targets) -> bool {
    let mut line = core::iter::successors(Some(task), |task| task.parent());
    line.any(|task| targets.get(&task.process()).is_some())
}

/// Numbers of threads.
#[derive(Default)]
struct Found {
    all: usize,
    new: usize,
    failed: u64,
    /// Wanted, but not the opener's to see.
    hidden: u64,
}

/// Starts to follow every thread that `is_wanted`, and is not followed yet.
fn search(session: &Arc<Session>, is_wanted: impl Fn(&Task) -> bool) -> Found {
    let mut found = Found::default();
    for task in session.creds.tasks() {
        found.all += 1;
        let is_new = task
            .with(|task| !task.is_exiting() && session.thread(task, &rcu::read_lock()).is_none());
        if !(is_new && is_wanted(&task)) {
            continue;
        }
        let is_late = task.with(|task| session.has_missed(task));
        match task.with(|task| session.creds.may_follow(task)) {
            true => match follow(session, task, Origin::Found { is_late }) {
                Ok(()) => found.new += 1,
                Err(_) => found.failed += 1,
            },
            false => found.hidden += 1,
        }
    }
    found
}

/// Brings a recording of a cgroup or of CPUs up to date. Gives the number of threads that it saw.
pub(super) fn search_again(session: &Arc<Session>) -> usize {
    session.for_each_thread(|thread| {
        if !thread
            .task()
            .with(|task| task.is_exiting() || session.covers(task))
        {
            thread.detach(Farewell::Left);
        }
    });
    search(session, |task| task.with(|task| session.covers(task))).all
}

/// Starts to follow the io_uring and vhost threads of the processes that are followed.
pub(super) fn search_workers(session: &Arc<Session>) {
    search(session, |task| {
        let process =
            task.with(|task| task.is_user_worker().then(|| Pid::of(task, Scope::Process)));
        process.is_some_and(|pid| pid.is_ok_and(|pid| session.processes.contains(&pid)))
    });
}

impl TaskHooks for Session {
    fn fork(&self, task: TaskRef<'_>, child: Child<'_>) {
        let guard = rcu::read_lock();
        let Some(parent) = self.thread(task, &guard) else {
            return;
        };
        let is_own_thread = !parent.is_sampled() && child.task().process() == task.process();
        // A kernel thread's children never run task work, and are left to a search.
        if self.plan.follow == Follow::Threads
            || is_own_thread
            || task.is_kernel_thread()
            || self.output.has_ended()
        {
            return;
        }
        // This has it get ready for its next child.
        parent.queue();
        let Some(memory) = parent.child.try_with(Option::take).flatten() else {
            self.census.missed.fetch_add(1, Relaxed);
            return;
        };
        let origin = Origin::Forked(TaskRecord {
            tsc: self.clock.now(),
            ids: self.creds.ids(child.task()),
            parent_ids: self.creds.ids(task),
            name: child.task().name(),
        });
        let thread = Thread::to_attach_itself(memory, parent.session.clone(), child.task(), origin);
        thread.queue_for_child(child);
        if !parent.is_sampled() {
            // The child now keeps the stream from ending, so this wakes nobody.
            parent.release();
        }
    }

    /// Such a thread need never run task work, so it cannot attach itself.
    fn start_worker(&self, task: TaskRef<'_>) {
        let guard = rcu::read_lock();
        let is_sampled = self
            .thread(task, &guard)
            .is_some_and(|thread| thread.is_sampled());
        if is_sampled && self.plan.follow != Follow::Threads {
            self.has_new_workers.store(true, Ordering::Release);
        }
    }

    fn exec(this: &Arc<Self>, task: TaskRef<'_>) {
        match this.thread(task, &rcu::read_lock()) {
            Some(thread) => thread.queue(),
            None => follow_at_exec(this, task),
        }
    }

    fn exit(&self, exiting: Exiting<'_>) {
        // This pairs with the fence in `Thread::attach`.
        fence(Ordering::SeqCst);
        if let Some(thread) = self.thread(exiting.task(), &rcu::read_lock()) {
            thread.queue_at_exit(exiting);
        } else {
            self.count_if_missed(exiting.task());
        }
    }
}
