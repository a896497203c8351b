// SPDX-License-Identifier: GPL-2.0

//! The state of a recording that has started, and of its CPUs and threads.
//!
//! These types refer to each other, so they are declared together. The files above this one give them
//! their behaviour. The references form cycles, through the table of threads and through the events,
//! which stopping the recording breaks.

use super::events::{Events, Template, Totals};
use super::maps::Maps;
use super::output::{Output, WakeReaders};
use super::usage::{Charge, Usage};
use crate::os::atomics::{Atomic, Lkmm};
use crate::os::cgroup::{Cgroup, MemoryCgroup};
use crate::os::cpu::CpuId;
use crate::os::perf::CpuEvents;
use crate::os::rcu::{self, Rcu};
use crate::os::stack::StackWalker;
use crate::os::task::{OpenerCreds, Pid, Task, TaskRef, Visibility};
use crate::os::thread_work::{Memory, ThreadWork};
use crate::os::{cpu_cell::CpuCell, irq_work::IrqWork, ring_buffer::RingBuffer};
use crate::os::{
    sync::{SetOnce, Spare},
    timer::Timer,
};
use crate::platform::{Clock, SLOTS};
use crate::task::{Entry, Registry, Shared, Table};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use ibs_core::late::LateNmis;
use ibs_core::recording::callers::Callers;
use ibs_core::recording::plan::Plan;
use ibs_core::recording::records::TaskRecord;
use ibs_core::recording::reported::Reported;
use ibs_core::recording::ring::RecordRing;
use ibs_core::recording::stacks::StackOptions;
use ibs_core::sampler::Sampler;
use ibs_core::stats::{EngineStats, Stat, SubscriberStats};
use ibs_core::writer::{Counts, Filter, PendingSignal};
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow, Mutex},
};

#[pin_data]
pub(super) struct Session {
    pub(super) plan: Plan,
    pub(super) creds: Arc<OpenerCreds>,
    pub(super) clock: Arc<Clock>,
    pub(super) template: Template<Source>,
    pub(super) cgroup: Option<Cgroup>,
    pub(super) starter: Starter,
    #[pin]
    pub(super) output: Output,
    /// By CPU number.
    pub(super) cpus: KVVec<Pin<KBox<SessionCpu>>>,
    /// No thread is added once `is_stopped` has been set under this one's lock.
    #[pin]
    pub(super) threads: Rcu<Arc<Table<Thread>>>,
    pub(super) is_stopped: AtomicBool,
    /// Whether the threads that existed at the start have been found.
    pub(super) has_started: AtomicBool,
    pub(super) has_new_workers: AtomicBool,
    /// For the next thread that is found at its exec, where nothing can be allocated.
    pub(super) newcomer: Spare<Memory<ThreadState>>,
    pub(super) processes: Arc<Registry<Pid, Maps>>,
    pub(super) census: Census,
    /// Those of the threads' events.
    pub(super) totals: Totals,
}

/// The caller of `IBS_START`.
pub(super) struct Starter {
    pub(super) task: Task,
    pub(super) process: Pid,
    pub(super) may_stop_any_task: bool,
    pub(super) memory: MemoryCgroup,
    pub(super) usage: Arc<Usage>,
    pub(super) _rings: Option<Charge>,
}

/// Numbers of threads, and of their waits.
#[derive(Default)]
pub(super) struct Census {
    /// The stream ends when this falls to zero. It counts the threads that are followed or have just
    /// been forked, and one more while others may yet be found.
    pub(super) holders: AtomicU32,
    pub(super) followed: AtomicU32,
    pub(super) registered: AtomicU32,
    pub(super) missed: AtomicU64,
    /// When a thread last left the cgroup, or a followed thread's child started outside it.
    pub(super) last_outsider_ns: AtomicU64,
    pub(super) waits: AtomicU64,
    pub(super) waited_ns: AtomicU64,
}

impl Session {
    /// Any CPU, whether it is recorded or not.
    #[inline]
    pub(super) fn cpu(&self, number: u32) -> Option<&SessionCpu> {
        self.cpus.get(number as usize).map(|cpu| &**cpu)
    }

    /// Those that are recorded.
    pub(super) fn cpus(&self) -> impl Iterator<Item = &SessionCpu> {
        (self.cpus.iter().map(|cpu| &**cpu)).filter(|cpu| cpu.ring.is_some())
    }

    /// The thread of `task`, if that is followed. An NMI may call this.
    pub(super) fn thread<'a>(
        &'a self,
        task: TaskRef<'_>,
        guard: &'a rcu::Guard,
    ) -> Option<ArcBorrow<'a, Thread>> {
        self.threads
            .get(guard)?
            .find(task.address(), Thread::is_live)
    }

    /// Calls `visit`, which may sleep, for every thread that has been added and not removed.
    pub(super) fn for_each_thread(&self, mut visit: impl FnMut(&Thread)) {
        let table = self.threads.lock().get().cloned();
        let threads = table.iter().flat_map(|table| table.entries());
        threads
            .filter(|thread| thread.is_live())
            .for_each(|thread| visit(&thread));
    }

    /// Gives up one of the [`Census::holders`].
    pub(super) fn release(&self) {
        // The last holder must pass the others' records on to the reader.
        if self.census.holders.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.output.end();
        }
    }
}

/// What one CPU's interrupts work on, for one recording.
// The alignment keeps two CPUs' statistics out of one cache line.
#[pin_data]
#[repr(align(64))]
pub(super) struct SessionCpu {
    pub(super) id: CpuId,
    /// One cell has both engines, because they write the same ring.
    pub(super) samplers: CpuCell<[Option<(Sampler, Counts)>; SLOTS]>,
    pub(super) engines: [CpuEngine; SLOTS],
    /// Without one, its samplers are off. They stop an engine that perf has started for a thread.
    pub(super) ring: Option<Arc<RingBuffer>>,
    /// In words.
    pub(super) watermark: u32,
    /// Whether its samples need none of the steps that only the long way has.
    pub(super) may_go_short: bool,
    pub(super) is_confined: bool,
    pub(super) stacks: Option<StackWalker>,
    /// The room that a record needs for its stack. What the stack leaves is given back. The narrow type
    /// tells the compiler that adding a sample's words cannot wrap, which saves a test for each of them.
    pub(super) stack_words: u16,
    /// The words that samples may still add to the ring by the short way: without stacks, and with
    /// them. One of the two stays 0, so the way without stacks needs no test for them.
    pub(super) budgets: [AtomicU32; 2],
    /// The ids and the name in the last task record of its ring.
    pub(super) last_named: [AtomicU64; 3],
    pub(super) wakeup: IrqWork<WakeReaders>,
    pub(super) pending_signal: PendingSignal,
    /// For a recording with events for each CPU: those, and the CPU's generation when they were made.
    #[pin]
    pub(super) events: Mutex<(Option<KBox<Events<Source>>>, u64)>,
    pub(super) totals: Totals,
}

pub(super) struct CpuEngine {
    pub(super) slot: usize,
    pub(super) filter: Filter,
    pub(super) signals: bool,
    pub(super) stats: SubscriberStats,
    pub(super) engine_stats: EngineStats,
    pub(super) late: Arc<LateNmis>,
    pub(super) last_events: Arc<CpuEvents<Source>>,
    pub(super) throttle_timer: Option<Timer>,
    /// When that timer fired, if it found none of the recording's events on the engine. Otherwise 0.
    pub(super) unthrottled_at: Arc<AtomicU64>,
    /// Whether the recording has wanted this engine in vain since the last check.
    pub(super) is_starved: AtomicBool,
    /// Whether the per-CPU device has given way.
    pub(super) is_borrowed: AtomicBool,
}

/// Whose samples one perf event gives.
pub(crate) struct Source {
    pub(super) session: Arc<Session>,
    /// `None` for the event of a CPU.
    pub(super) thread: Option<Arc<Thread>>,
    pub(super) slot: usize,
    /// The callbacks so far.
    pub(super) overflows: Stat,
    /// On the module's own PMU: how far the period had come when the event left the engine.
    pub(super) count: AtomicU32,
}

impl Source {
    pub(super) fn new(session: &Arc<Session>, thread: Option<&Thread>, slot: usize) -> Self {
        Self {
            session: session.clone(),
            thread: thread.map(Thread::to_arc),
            slot,
            overflows: Stat::default(),
            count: AtomicU32::new(0),
        }
    }
}

pub(super) type Thread = ThreadWork<ThreadState>;

/// How a thread came to a recording.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Found {
        /// It may have run for a while without being sampled.
        is_late: bool,
    },
    /// A followed thread has started it, as this record says.
    Forked(TaskRecord),
    /// It is not sampled. Only the processes that it starts are.
    Parent,
}

/// The bits of [`ThreadState::requests`].
pub(super) mod request {
    pub(crate) const ATTACH: u32 = 1 << 0;
    pub(crate) const WAIT: u32 = 1 << 1;
    /// Shifted left by the engine's slot.
    pub(crate) const SIGNAL: u32 = 1 << 2;
}

/// One that is no longer followed holds nothing that sleeps when dropped, as [`Table`] requires.
#[pin_data]
pub(super) struct ThreadState {
    pub(super) session: Arc<Session>,
    pub(super) origin: Origin,
    pub(super) is_followed: AtomicBool,
    /// When that was set.
    pub(super) followed_ns: AtomicU64,
    /// Whether it was detached for a reason that its exit must not count again.
    pub(super) was_let_go: AtomicBool,
    /// Whether it holds one of the [`Census::holders`].
    pub(super) is_holder: AtomicBool,
    pub(super) visibility: Visibility,
    pub(super) reported: Reported,
    pub(super) callers: Callers,
    /// What its next work must do.
    pub(super) requests: AtomicU32,
    /// One more than its exec id when it registered for signals, or 0.
    pub(super) registered: AtomicU64,
    /// The CPU whose ring it must wait for.
    pub(super) waits_for: AtomicU32,
    pub(super) is_waiting: AtomicBool,
    pub(super) overflow_ring: SetOnce<OverflowRing>,
    /// For its next child, since the notice of a fork comes where nothing can be allocated.
    pub(super) child: Spare<Memory<ThreadState>>,
    #[pin]
    pub(super) events: Mutex<ThreadEvents>,
    #[pin]
    pub(super) told: Mutex<Option<Told>>,
}

impl Entry for Thread {
    #[inline]
    fn key(&self) -> usize {
        self.task().address()
    }

    #[inline]
    fn is_live(&self) -> bool {
        // This pairs with the stores that follow those of `followed_ns` and `was_let_go`.
        self.is_followed.load(Ordering::Acquire)
    }
}

#[derive(Default)]
pub(super) struct ThreadEvents {
    pub(super) events: Option<KBox<Events<Source>>>,
    /// Once this is set, it gets no new ones.
    pub(super) is_closed: bool,
}

/// What the reader has been told about a thread that is followed.
pub(super) struct Told {
    /// As of `record.tsc`.
    pub(super) record: TaskRecord,
    pub(super) has_name: bool,
    pub(super) execs: u32,
    pub(super) maps: Option<Shared<Pid, Maps>>,
    pub(super) _charge: Charge,
}

/// Holds the samples of a lossless thread that have found their CPU's ring full, until the thread
/// passes them to the task ring. Other threads can fill that ring while this one is in a system call.
pub(super) struct OverflowRing {
    indices: [Atomic<u32>; 2],
    words: KVVec<Atomic<u64>>,
}

impl OverflowRing {
    /// One page, which is as small as a CPU's ring can be.
    const WORDS: usize = 512;

    /// With `stacks` it also has room for their longest record, wherever that starts.
    pub(super) fn new(stacks: Option<StackOptions>) -> Result<Arc<Self>> {
        let length = Self::WORDS + stacks.map_or(0, |stacks| 2 * stacks.record_words());
        let mut words = KVVec::with_capacity(length, GFP_KERNEL_ACCOUNT)?;
        (0..length).try_for_each(|_| words.push(Atomic::new(0), GFP_KERNEL_ACCOUNT))?;
        let indices = [0, 0].map(Atomic::new);
        Ok(Arc::new(Self { indices, words }, GFP_KERNEL_ACCOUNT)?)
    }

    pub(super) fn records(&self) -> RecordRing<'_, Lkmm> {
        let [head, tail] = &self.indices;
        RecordRing {
            head,
            mapped_head: head,
            tail,
            words: &self.words,
        }
    }
}
