// SPDX-License-Identifier: GPL-2.0

//! A followed thread's life: it is attached, does some work after samples, and is detached.

use super::events::Events;
use super::maps::Maps;
use super::output::is_half_full;
use super::report::Lookups;
use super::session::{
    request, Origin, OverflowRing, Session, Source, Thread, ThreadEvents, ThreadState, Told,
};
use super::usage::{Charge, Resource};
use crate::os::perf::Place;
use crate::os::sync::{SetOnce, Spare};
use crate::os::task::{Pid, Scope, Task, TaskRef};
use crate::os::thread_work::{Memory, ThreadWorkItem};
use crate::os::time;
use crate::task::{Entry, Shared, Table};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{compiler_fence, fence, AtomicBool, AtomicU32, AtomicU64};
use ibs_core::abi::{IBS_MISC_DETACHED, IBS_RECORD_EXIT};
use ibs_core::recording::plan::Follow;
use ibs_core::recording::records::TaskRecord;
use kernel::{new_mutex, prelude::*, sync::Arc};

/// The reader of a mapped ring can make room without a system call, and can die unnoticed.
const WAIT_INTERVAL_MS: u32 = 100;

/// Why a thread is no longer followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Farewell {
    Exited,
    /// It has left the cgroup.
    Left,
    /// It has gained privileges, or cannot have its events.
    Missed,
    /// The recording has been stopped.
    Stopped(Lookups),
}

impl Session {
    /// Whether `task` is in the cgroup, if there is one.
    pub(super) fn covers(&self, task: TaskRef<'_>) -> bool {
        self.cgroup
            .as_ref()
            .is_none_or(|cgroup| cgroup.contains(task))
    }
}

/// Makes the events of every CPU and thread as the recording's template says.
pub(super) fn update_all_events(session: &Arc<Session>) {
    (session.cpus()).for_each(|cpu| cpu.update_events(session, |_| {}));
    session.for_each_thread(|thread| thread.update_events());
}

impl Thread {
    /// One that is not yet attached, but already keeps the stream from ending. This cannot sleep.
    pub(super) fn new(
        memory: Memory<ThreadState>,
        session: Arc<Session>,
        task: Task,
        origin: Origin,
    ) -> Arc<Self> {
        session.census.holders.fetch_add(1, Relaxed);
        let state = pin_init!(ThreadState {
            session,
            origin,
            is_followed: AtomicBool::new(false),
            followed_ns: AtomicU64::new(0),
            was_let_go: AtomicBool::new(false),
            is_holder: AtomicBool::new(true),
            visibility: Default::default(),
            reported: Default::default(),
            callers: Default::default(),
            requests: AtomicU32::new(0),
            registered: AtomicU64::new(0),
            waits_for: AtomicU32::new(0),
            is_waiting: AtomicBool::new(false),
            overflow_ring: SetOnce::new(),
            child: Spare::new(),
            events <- new_mutex!(ThreadEvents::default()),
            told <- new_mutex!(None::<Told>),
        });
        memory.fill(task, state)
    }

    /// One that attaches itself once its work is queued. A hook cannot attach it, since that sleeps.
    pub(super) fn to_attach_itself(
        memory: Memory<ThreadState>,
        session: Arc<Session>,
        task: TaskRef<'_>,
        origin: Origin,
    ) -> Arc<Self> {
        let thread = Self::new(memory, session, task.into(), origin);
        thread.requests.store(request::ATTACH, Relaxed);
        thread
    }

    pub(super) fn is_sampled(&self) -> bool {
        !matches!(self.origin, Origin::Parent)
    }

    pub(super) fn is_visible(&self) -> bool {
        let creds = &self.session.creds;
        !creds.is_confined() || self.task().with(|task| self.visibility.test(creds, task))
    }

    /// Starts to follow it, unless it is followed already. A failure counts as a missed thread.
    pub(super) fn attach(&self) -> Result {
        let is_added = self.enrol();
        if is_added != Ok(true) {
            if is_added.is_err() {
                self.session.census.missed.fetch_add(1, Relaxed);
                self.report_unfollowed(self.task().with(|task| self.session.creds.ids(task)));
            }
            self.release();
            return is_added.map(drop);
        }
        let created = self.create_events();
        // This pairs with the fence in the exit hook, so one of the two sees the other's news.
        fence(SeqCst);
        if self.task().with(|task| task.is_exiting()) {
            self.detach(Farewell::Exited);
            return Ok(());
        }
        created.inspect_err(|_| self.detach(Farewell::Missed))
    }

    /// Puts it in the table and introduces it to the reader. Says whether that was due.
    fn enrol(&self) -> Result<bool> {
        let session = &self.session;
        let Ok(process) = self.task().with(|task| Pid::of(task, Scope::Process)) else {
            return Ok(false);
        };
        let resource = match session.creds.is_confined() {
            true => Resource::ConfinedThreads,
            false => Resource::Threads,
        };
        let (found, execs) = self.task().with(|task| {
            let record = TaskRecord {
                tsc: session.clock.now(),
                ids: session.creds.ids(task),
                parent_ids: 0,
                name: task.name(),
            };
            (record, task.execs())
        });
        // The parent's process is not followed.
        let maps = self
            .is_sampled()
            .then(|| Shared::new(&session.processes, process, Maps::new));
        let mut new = Told {
            record: match self.origin {
                Origin::Forked(record) => record,
                _ => found,
            },
            has_name: false,
            execs,
            maps: maps.transpose()?,
            _charge: Charge::new(&session.starter.usage, resource, 1)?,
        };
        self.prepare_for_fork()?;
        if session.plan.is_lossless {
            self.overflow_ring
                .populate(OverflowRing::new(session.template.setup.stacks)?);
        }

        let mut told = self.told.lock();
        let mut threads = session.threads.lock();
        if session.is_stopped.load(Relaxed) {
            return Ok(false);
        }
        // A search can find a child before that has attached itself.
        let known = threads
            .get()
            .and_then(|table| table.find(self.key(), Self::is_live));
        let is_new = known.is_none();
        if is_new {
            Table::add(&mut threads, self.to_arc())?;
            self.followed_ns.store(time::now_ns(), Relaxed);
            self.is_followed.store(true, Release);
        }
        drop(threads);
        self.introduce(&mut new);
        if is_new {
            if matches!(self.origin, Origin::Found { is_late: true }) {
                self.report_late(found.ids, found.tsc);
            }
            session
                .census
                .followed
                .fetch_add(self.is_sampled().into(), Relaxed);
            *told = Some(new);
        }
        Ok(is_new)
    }

    fn prepare_for_fork(&self) -> Result {
        match self.session.plan.follow {
            Follow::Threads => Ok(()),
            _ => self.child.refill(Memory::new),
        }
    }

    /// Gives it events, unless it has some that work or needs none.
    fn create_events(&self) -> Result {
        let session = &self.session;
        let mut slot = self.events.lock();
        let has_events = (slot.events.as_ref()).is_some_and(|events| !events.are_detached());
        if has_events || slot.is_closed || session.plan.is_per_cpu || !self.is_sampled() {
            return Ok(());
        }
        if let Some(mut old) = slot.events.take() {
            old.collect(&session.totals);
        }
        let place = Place::Thread(self.task());
        let source = |slot| Source::new(session, Some(self), slot);
        let mut events = Events::new(&session.template, place, source)?;
        // Checking last leaves no gap: a thread that execs now checks itself before it is in user mode.
        self.is_visible().then_some(()).ok_or(EPERM)?;
        events.update(&session.template, place, source);
        slot.events = Some(events);
        Ok(())
    }

    /// Makes its events as the recording's template says.
    pub(super) fn update_events(&self) {
        if let Some(events) = &mut self.events.lock().events {
            let source = |slot| Source::new(&self.session, Some(self), slot);
            events.update(&self.session.template, Place::Thread(self.task()), source);
        }
    }

    /// Notes the engines that it has wanted in vain since the last call.
    pub(super) fn note_starvation(&self, events: &mut Events<Source>) {
        let is_starved = events.take_starved();
        let cpu = self.task().with(|task| task.cpu());
        if let Some(cpu) = cpu.and_then(|cpu| self.session.cpu(cpu.as_u32())) {
            for (engine, is_starved) in cpu.engines.iter().zip(is_starved) {
                engine.is_starved.fetch_or(is_starved, Relaxed);
            }
        }
    }

    /// Ends its sampling for good. No sample of its events is stored after this returns.
    pub(super) fn close_events(&self) {
        let mut slot = self.events.lock();
        slot.is_closed = true;
        if let Some(mut events) = slot.events.take() {
            // Threads that are too short for the periodic check must get their turn too.
            self.note_starvation(&mut events);
            events.collect(&self.session.totals);
            let readings = events.collected();
            // Another caller must wait for the lock until the events are gone.
            drop(events);
            drop(slot);
            self.report_sharing(readings);
        }
    }

    pub(super) fn detach(&self, farewell: Farewell) {
        let census = &self.session.census;
        self.close_events();
        match farewell {
            _ if !self.is_sampled() => {}
            Farewell::Exited => self.report(Lookups::Forbidden),
            Farewell::Left | Farewell::Missed => self.report_samples(Lookups::Forbidden),
            Farewell::Stopped(lookups) => self.report_samples(lookups),
        }
        let mut told = self.told.lock();
        let Some(Told { record, .. }) = told.take() else {
            return;
        };
        if farewell == Farewell::Missed {
            self.report_unfollowed(record.ids);
        }
        if self.is_sampled() && !matches!(farewell, Farewell::Stopped(_)) {
            let misc = if farewell == Farewell::Exited {
                0
            } else {
                IBS_MISC_DETACHED as u16
            };
            let (tsc, parent_ids) = (self.session.clock.now(), 0);
            let record = TaskRecord {
                tsc,
                parent_ids,
                ..record
            };
            self.write((IBS_RECORD_EXIT, misc), record.words().into_iter());
        }
        if farewell == Farewell::Left {
            self.session.note_outsider();
        }
        self.was_let_go.store(farewell != Farewell::Left, Relaxed);
        self.is_followed.store(false, Release);
        drop(told);
        self.set_registered(false);
        self.cancel();
        census.followed.fetch_sub(self.is_sampled().into(), Relaxed);
        census
            .missed
            .fetch_add((farewell == Farewell::Missed).into(), Relaxed);
        self.release();
    }

    /// Stops keeping the stream from ending.
    pub(super) fn release(&self) {
        if self.is_holder.swap(false, Relaxed) {
            self.session.release();
        }
    }

    /// Says whether it wants signals, until its next exec.
    pub(super) fn set_registered(&self, wanted: bool) {
        let program = self.task().with(|task| task.exec_id()) + 1;
        let before = self
            .registered
            .swap(if wanted { program } else { 0 }, Relaxed);
        let change = u32::from(wanted).wrapping_sub((before != 0).into());
        self.session.census.registered.fetch_add(change, Relaxed);
    }

    /// The work of a thread that has just been forked, or been found at its exec.
    fn attach_itself(&self) {
        let session = &self.session;
        // If this fails, the next search finds the threads that it would have served.
        let _ = session.prepare_for_exec();
        let is_covered = self.task().with(|task| session.covers(task));
        if is_covered && self.is_visible() {
            // A failure is counted, and there is nobody else to tell.
            let _ = self.attach();
        } else {
            if !is_covered {
                session.note_outsider();
            }
            session.census.missed.fetch_add(is_covered.into(), Relaxed);
            self.release();
        }
    }

    /// The work after a sample, a fork or an exec.
    fn catch_up(&self, requests: u32) {
        // If this fails, so does following the next child, which is counted then.
        let _ = self.prepare_for_fork();
        if !self.is_sampled() {
            return;
        }
        if !self.is_visible() || self.create_events().is_err() {
            return self.detach(Farewell::Missed);
        }
        if self.registered.load(Relaxed) == self.task().with(|task| task.exec_id()) + 1 {
            self.send_signals(requests);
        } else {
            self.set_registered(false);
        }
        self.report(Lookups::Allowed);
    }

    fn send_signals(&self, requests: u32) {
        for (slot, engine) in self.session.template.setup.engines.iter().enumerate() {
            if let Some(engine) = engine
                .as_ref()
                .filter(|_| requests & request::SIGNAL << slot != 0)
            {
                let config = engine.settings.config();
                // It fails only for a thread whose queue of signals is full.
                let _ = (self.task()).with(|task| task.send_signal(config.signal, config.cookie));
            }
        }
    }

    /// In lossless mode, waits until the reader has made room.
    fn wait_for_reader(&self, requests: u32) {
        let (output, census) = (&self.session.output, &self.session.census);
        let ring = output.ring_of(self.waits_for.load(Relaxed) as usize);
        let ring = ring.filter(|_| requests & request::WAIT != 0);
        let is_ready = || {
            let is_full = || output.tasks.flush() || ring.is_some_and(|ring| is_half_full(ring));
            !self.may_wait() || output.has_ended() || !is_full()
        };
        if is_ready() {
            return;
        }
        let start = time::now_ns();
        census.waits.fetch_add(1, Relaxed);
        // A thread that has been killed goes on to its end.
        let _ = output.writers.wait_killably(WAIT_INTERVAL_MS, is_ready);
        census.waited_ns.fetch_add(time::now_ns() - start, Relaxed);
    }
}

impl ThreadWorkItem for ThreadState {
    fn run(thread: &Thread) {
        let requests = thread.requests.swap(0, Acquire);
        thread
            .is_waiting
            .store(requests & request::WAIT != 0, Relaxed);
        compiler_fence(SeqCst);
        let is_exiting = thread.task().with(|task| task.is_exiting());
        thread.session.starter.memory.charge(|| {
            if requests & request::ATTACH != 0 {
                thread.attach_itself();
            } else if is_exiting {
                thread.detach(Farewell::Exited);
            } else if thread.is_live() {
                thread.catch_up(requests);
            }
        });
        if !is_exiting {
            thread.wait_for_reader(requests);
        }
        compiler_fence(SeqCst);
        thread.is_waiting.store(false, Relaxed);
    }
}
