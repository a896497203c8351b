// SPDX-License-Identifier: GPL-2.0

//! A recording's rings, and how they are read, polled and mapped.
//!
//! A writer that leaves a ring at or above its watermark wakes the readers, if one has looked at the
//! rings since the last wake-up:
//!
//! ```text
//! writer                               reader
//!
//! publish the record                   join the wait queue, and set `is_wanted`
//! smp_mb                               smp_mb
//! take `is_wanted`, and wake           load the heads, and sleep if there is too little
//! ```

use super::task_ring::TaskRing;
use crate::os::atomics::Lkmm;
use crate::os::cpu::{self, CpuId};
use crate::os::irq_work::IrqWorkItem;
use crate::os::ring_buffer::RingBuffer;
use crate::os::wait::{Fasync, WaitQueue};
use crate::os::{uaccess::UserPtr, vma::VmaNew};
use core::sync::atomic::{AtomicBool, Ordering};
use ibs_core::recording::plan::Plan;
use ibs_core::recording::ring::MAX_RECORD_WORDS;
use ibs_core::recording::stacks::{StackOptions, SAMPLE_WORDS};
use ibs_core::ring::{Atomics, Geometry, WORD};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// Those who wait for records. They may begin to before the recording has started.
#[pin_data]
pub(crate) struct Readers {
    #[pin]
    pub(crate) queue: WaitQueue,
    pub(crate) fasync: Fasync,
    is_wanted: AtomicBool,
}

impl Readers {
    pub(super) fn new() -> Result<Arc<Self>> {
        let readers = pin_init!(Self {
            queue <- WaitQueue::new(),
            fasync: Fasync::default(),
            is_wanted: AtomicBool::new(true),
        });
        Arc::pin_init(readers, GFP_KERNEL_ACCOUNT)
    }

    /// Whether the caller, who has just published a record, must wake them. An NMI may call this.
    pub(super) fn take_wanted(&self) -> bool {
        Lkmm::smp_mb();
        self.is_wanted.load(Ordering::Relaxed) && self.is_wanted.swap(false, Ordering::Relaxed)
    }

    pub(super) fn wake(&self) {
        self.queue.wake_all();
        self.fasync.send(false);
    }
}

/// Wakes the readers on behalf of an NMI.
pub(super) struct WakeReaders(pub(super) Arc<Readers>);

impl IrqWorkItem for WakeReaders {
    fn run(&self) {
        self.0.wake();
    }
}

/// An empty ring of `size` bytes near `cpu`.
fn allocate(size: u32, cpu: CpuId) -> Result<Arc<RingBuffer>> {
    let buffer = RingBuffer::new(size as usize, cpu)?;
    buffer.describe(Geometry::new(size, WORD));
    Ok(buffer)
}

pub(super) struct Rings {
    tasks: Arc<RingBuffer>,
    /// By CPU number.
    pub(super) cpus: KVVec<Option<Arc<RingBuffer>>>,
}

impl Rings {
    /// Allocates a ring for each CPU that `is_sampled`, and the task ring.
    pub(super) fn new(plan: &Plan, is_sampled: &[bool]) -> Result<Self> {
        let sampled = || cpu::possible().zip(is_sampled.iter().copied());
        let (first, _) = sampled().find(|&(_, is_sampled)| is_sampled).ok_or(ENXIO)?;
        let tasks = allocate(plan.task_ring_size, first)?;
        let mut cpus = KVVec::new();
        for (cpu, is_sampled) in sampled() {
            let ring = is_sampled.then(|| allocate(plan.ring_size, cpu));
            cpus.push(ring.transpose()?, GFP_KERNEL_ACCOUNT)?;
        }
        Ok(Self { tasks, cpus })
    }
}

#[pin_data]
pub(crate) struct Output {
    pub(super) readers: Arc<Readers>,
    #[pin]
    pub(super) tasks: TaskRing,
    /// By CPU number.
    cpus: KVVec<Option<Arc<RingBuffer>>>,
    /// In words.
    cpu_watermark: u32,
    task_watermark: u32,
    longest_sample: usize,
    has_ended: AtomicBool,
    /// The threads that wait for the reader to make room.
    #[pin]
    pub(super) writers: WaitQueue,
    /// The CPU whose ring `read` comes to next.
    #[pin]
    next_cpu: Mutex<usize>,
}

impl Output {
    pub(super) fn new(
        readers: Arc<Readers>,
        plan: Plan,
        stacks: Option<StackOptions>,
        rings: Rings,
    ) -> impl PinInit<Self> {
        let Rings { tasks, cpus } = rings;
        pin_init!(Self {
            readers,
            tasks <- TaskRing::new(tasks),
            cpus,
            cpu_watermark: plan.watermark_of(plan.ring_size),
            task_watermark: plan.watermark_of(plan.task_ring_size),
            longest_sample: stacks.map_or(SAMPLE_WORDS, |stacks| stacks.record_words()),
            has_ended: AtomicBool::new(false),
            writers <- WaitQueue::new(),
            next_cpu <- new_mutex!(0),
        })
    }

    pub(super) fn ring_of(&self, cpu: usize) -> Option<&Arc<RingBuffer>> {
        self.cpus.get(cpu)?.as_ref()
    }

    /// Writes to the task ring, as [`TaskRing::push`] does.
    pub(super) fn push(
        &self,
        kind: (u32, u16),
        body: impl Iterator<Item = u64> + Clone,
        may_wait: bool,
    ) -> bool {
        if self.has_ended() {
            return false;
        }
        let is_kept = self.tasks.push(kind, body, may_wait);
        let is_due = self.tasks.flush() || !is_kept || self.task_ring_holds(self.task_watermark);
        if is_due && self.readers.take_wanted() {
            self.readers.wake();
        }
        is_kept
    }

    fn task_ring_holds(&self, words: u32) -> bool {
        self.tasks.buffer.records().used() >= words as usize
    }

    /// Whether the task ring is at least half empty.
    pub(super) fn has_task_room(&self) -> bool {
        !is_half_full(&self.tasks.buffer)
    }

    /// Whether the stream has ended. Call this before reading the rings, or a last record may be
    /// missed.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    /// Ends the stream, after its last record, and wakes all who wait.
    pub(super) fn end(&self) {
        if !self.has_ended.swap(true, Ordering::Release) {
            self.readers.wake();
            self.writers.wake_all();
        }
    }

    /// Whether there is enough to read, and whether the stream has ended.
    pub(crate) fn poll(&self) -> (bool, bool) {
        let has_ended = self.has_ended();
        let has_backlog = self.attend();
        let least = |watermark| if has_ended { 1 } else { watermark };
        let is_due =
            |ring: &Arc<RingBuffer>| ring.records().used() >= least(self.cpu_watermark) as usize;
        let is_readable = has_backlog
            || self.task_ring_holds(least(self.task_watermark))
            || self.cpus.iter().flatten().any(is_due);
        (is_readable, has_ended)
    }

    /// What is due when a reader may have made room. Says whether the task ring has a backlog.
    fn attend(&self) -> bool {
        self.readers.is_wanted.store(true, Ordering::Relaxed);
        Lkmm::smp_mb();
        let has_backlog = self.tasks.flush();
        if self.writers.has_waiters() {
            self.writers.wake_all();
        }
        has_backlog
    }

    /// In words.
    fn longest_record(&self) -> usize {
        self.longest_sample.max(MAX_RECORD_WORDS)
    }

    /// Copies whole records to `buffer`, and gives their size in bytes.
    pub(crate) fn read(&self, buffer: UserPtr, length: usize, may_block: bool) -> Result<usize> {
        if length < self.longest_record() * WORD as usize {
            return Err(EINVAL);
        }
        loop {
            if may_block {
                self.readers
                    .queue
                    .wait_until(|| self.poll() != (false, false))?;
            }
            let has_ended = self.has_ended();
            self.tasks.flush();
            let copied = self.copy(buffer, length);
            self.attend();
            match copied? {
                0 if has_ended => return Ok(0),
                0 if !may_block => return Err(EAGAIN),
                // Rubbish in a mapped ring can look like records for ever.
                0 if current!().signal_pending() => return Err(ERESTARTSYS),
                0 => {}
                bytes => return Ok(bytes),
            }
        }
    }

    /// Takes from the task ring, and then from the CPUs' in turn, until `length` bytes are used up.
    fn copy(&self, buffer: UserPtr, length: usize) -> Result<usize> {
        let mut next_cpu = self.next_cpu.lock();
        let mut copied = 0;
        // It says whether the largest kind of sample would still fit.
        let mut drain = |ring: &RingBuffer| {
            // There is one batch up to the ring's end and one after that, and padding can make a third.
            for _ in 0..3 {
                let room = (length - copied) / WORD as usize;
                let Some(batch) = ring.records().peek_records_of(self.longest_record(), room)
                else {
                    break;
                };
                ring.copy_to_user(batch.words.clone(), buffer.wrapping_byte_add(copied))?;
                ring.records().consume(&batch);
                copied += batch.words.len() * WORD as usize;
            }
            Ok(length - copied >= self.longest_sample * WORD as usize)
        };
        let mut has_room: Result<bool> = drain(&self.tasks.buffer);
        for _ in 0..self.cpus.len() {
            if has_room != Ok(true) {
                break;
            }
            has_room = self.ring_of(*next_cpu).map_or(Ok(true), |ring| drain(ring));
            *next_cpu = (*next_cpu + 1) % self.cpus.len();
        }
        // What has been consumed must be reported, even if a later copy has failed.
        has_room
            .map(|_| copied)
            .or_else(|error| (copied != 0).then_some(copied).ok_or(error))
    }

    /// Maps the ring that the area's offset names.
    pub(crate) fn map(&self, area: &VmaNew) -> Result {
        let ring = match area.page_offset().checked_sub(1) {
            None => &self.tasks.buffer,
            Some(cpu) => self.ring_of(cpu).ok_or(ENXIO)?,
        };
        let mapping = ring.as_arc_borrow().map(area)?;
        // A mapping holds the file, so a child's would keep the recording from ending.
        area.keep_from_children();
        mapping.keep();
        Ok(())
    }
}

/// Whether a lossless thread must wait for the reader of `ring`.
pub(super) fn is_half_full(ring: &RingBuffer) -> bool {
    let ring = ring.records();
    ring.used() >= ring.words.len() / 2
}
