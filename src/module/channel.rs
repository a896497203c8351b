// SPDX-License-Identifier: GPL-2.0

//! What the interrupt and the readers of one open device share, and how the one wakes the others.

use crate::driver::Driver;
use crate::os::cpu::OnCpu;
use crate::os::deferred::{Alarm, IrqWork, Timer, Work};
use crate::os::task::{Pid, Scope, TaskRef, Viewer};
use crate::os::wait::{Fasync, WaitQueue};
use crate::producer::Interrupts;
use crate::queue::Queue;
use crate::signals::Signal;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use ibs_core::abi;
use ibs_core::accounts::Accounts;
use ibs_core::device::Device;
use ibs_core::host::Event;
use ibs_core::settings::Settings;
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// A reason why no more records will come.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Disabled = 1 << 0,
    Evicted = 1 << 1,
    TargetExited = 1 << 2,
}

/// The bits of `Channel::status` that hold [`End`]s. Those above hold messages.
const ENDS: u32 = 0xff;

const fn message_bit(kind: u32) -> u32 {
    (ENDS + 1) << kind
}

/// These change together, so that whoever sees one finds the other.
const TARGET_EXIT: u32 = End::TargetExited as u32 | message_bit(abi::IBS_MESSAGE_TARGET_EXIT);

/// What the interrupt has left for [`Deferred`].
mod job {
    pub(super) const WAKE_READERS: u32 = 1 << 0;
    pub(super) const WAKE_POLLERS: u32 = 1 << 1;
    pub(super) const ANNOUNCE_MESSAGE: u32 = 1 << 2;
    pub(super) const SEND_SIGNAL: u32 = 1 << 3;
    pub(super) const START_REST: u32 = 1 << 4;
}

// The alignment keeps two CPUs' accounts out of one cache line.
#[pin_data]
#[repr(align(64))]
pub(crate) struct Channel {
    pub(crate) driver: Arc<Driver>,
    pub(crate) cpu: CpuId,
    pub(crate) device: Device,
    pub(crate) viewer: Viewer,
    /// The process that opened the device.
    pub(crate) opener: Pid,
    pub(crate) accounts: Accounts,
    pub(crate) signal: Signal,
    pub(crate) fasync: Fasync,
    /// Bits of [`End`], and the [`message_bit`] of each message that is waiting.
    status: AtomicU32,
    /// Bits of [`job`].
    jobs: AtomicU32,
    rest_ns: AtomicU64,
    /// Those who wait in `read`, for any record.
    #[pin]
    pub(crate) readers: WaitQueue,
    /// Those who wait in `poll`, for the threshold.
    #[pin]
    pub(crate) pollers: WaitQueue,
    #[pin]
    pub(crate) queue: Mutex<Queue>,
}

impl Channel {
    pub(crate) fn new(
        driver: Arc<Driver>,
        cpu: CpuId,
        viewer: Viewer,
        settings: &Settings,
    ) -> Result<Arc<Self>> {
        let queue = Queue::new(&driver, cpu, settings)?;
        let opener = Pid::calling(Scope::Process)?;
        let channel = pin_init!(Self {
            driver,
            cpu,
            device: settings.device(),
            viewer,
            opener,
            accounts: Accounts::default(),
            signal: Signal::default(),
            fasync: Fasync::default(),
            status: AtomicU32::new(End::Disabled as u32),
            jobs: AtomicU32::new(0),
            rest_ns: AtomicU64::new(0),
            readers <- WaitQueue::new(),
            pollers <- WaitQueue::new(),
            queue <- new_mutex!(queue),
        });
        Arc::pin_init(channel, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn interrupts(&self) -> &Interrupts {
        &self.driver.cpu(self.cpu).interrupts
    }

    /// Whether the stream has ended. Ask this before looking at the ring, or a last record may
    /// be missed.
    pub(crate) fn has_ended(&self) -> bool {
        self.status.load(Ordering::Acquire) & ENDS != 0
    }

    /// Ends the stream, after its last record, and wakes all who wait for more.
    pub(crate) fn end(&self, why: End) {
        self.announce(why as u32);
    }

    fn announce(&self, bits: u32) {
        self.status.fetch_or(bits, Ordering::Release);
        self.readers.wake_all();
        self.pollers.wake_all();
    }

    /// Takes back a reason for the end.
    pub(crate) fn resume(&self, why: End) {
        self.status.fetch_and(!(why as u32), Ordering::Relaxed);
    }

    /// Announces the target's exit, once. Calls must not overlap.
    pub(crate) fn target_exited(&self) {
        if self.status.load(Ordering::Relaxed) & TARGET_EXIT == 0 {
            self.announce(TARGET_EXIT);
            self.fasync.send(true);
        }
    }

    /// Forgets the exit of a target that has been replaced.
    pub(crate) fn forget_target(&self) {
        self.status.fetch_and(!TARGET_EXIT, Ordering::Relaxed);
    }

    fn add_message(&self, kind: u32) {
        self.status.fetch_or(message_bit(kind), Ordering::Release);
    }

    fn remove_message(&self, kind: u32) -> bool {
        let bit = message_bit(kind);
        self.status.fetch_and(!bit, Ordering::Acquire) & bit != 0
    }

    /// Puts a message back, unless it is about a target that has been replaced meanwhile.
    fn return_message(&self, kind: u32) {
        let restore = |status: u32| {
            let is_stale = kind == abi::IBS_MESSAGE_TARGET_EXIT && status & TARGET_EXIT == 0;
            (!is_stale).then_some(status | message_bit(kind))
        };
        let restored = self
            .status
            .fetch_update(Ordering::Release, Ordering::Relaxed, restore);
        if restored.is_ok() {
            // One may have looked while the message was out.
            self.pollers.wake_all();
        }
    }

    /// [`Self::has_ended`], and whether a message was waiting at the same moment.
    pub(crate) fn end_and_message(&self) -> (bool, bool) {
        let status = self.status.load(Ordering::Acquire);
        (status & ENDS != 0, status & !ENDS != 0)
    }

    /// Gives the next message to `deliver`. It stays if that fails.
    pub(crate) fn take_message(&self, deliver: impl FnOnce(u32) -> Result) -> Result {
        let mut kinds = [abi::IBS_MESSAGE_OVERFLOW, abi::IBS_MESSAGE_TARGET_EXIT].into_iter();
        let kind = kinds.find(|&kind| self.remove_message(kind));
        let kind = kind.ok_or(EAGAIN)?;
        deliver(kind).inspect_err(|_| self.return_message(kind))
    }

    /// Notes an `event` of the interrupt that found `task` running, and says whether that leaves
    /// a job for [`Deferred`].
    pub(crate) fn post(&self, event: Event, task: TaskRef<'_>) -> bool {
        let jobs = match event {
            Event::Readable if self.readers.has_waiters() => job::WAKE_READERS,
            Event::Threshold if self.pollers.has_waiters() || self.fasync.has_listeners() => {
                job::WAKE_POLLERS
            }
            Event::Readable | Event::Threshold => return false,
            Event::Signal => {
                self.signal.aim_at(task);
                job::SEND_SIGNAL
            }
            Event::Overflow => {
                self.add_message(abi::IBS_MESSAGE_OVERFLOW);
                job::ANNOUNCE_MESSAGE
            }
            Event::Rest(nanoseconds) => {
                self.rest_ns.store(nanoseconds, Ordering::Relaxed);
                job::START_REST
            }
            Event::Evicted => {
                self.status.fetch_or(End::Evicted as u32, Ordering::Release);
                job::WAKE_READERS | job::WAKE_POLLERS
            }
        };
        if matches!(event, Event::Readable | Event::Threshold) {
            self.accounts.wakeups.add(1);
        }
        // This pairs with the swap in `Deferred::run`, for what is stored above.
        self.jobs.fetch_or(jobs, Ordering::Release);
        true
    }
}

/// Ends a throttled engine's rest.
struct Rest(Arc<Channel>);

impl Alarm for Rest {
    fn ring(&self, on: OnCpu<'_>) {
        self.0.interrupts().change(self.0.device, on, |producer| {
            if let Some(producer) = producer {
                let (sampler, host) = producer.parts(on);
                sampler.end_rest(host);
            }
        });
    }
}

/// Does the jobs that an NMI may not.
///
/// It runs as soon as the NMI has returned to code that takes interrupts, and so before a sampled
/// thread gets on with its own.
pub(crate) struct Deferred(Timer<Rest>);

impl Deferred {
    pub(crate) fn new(channel: Arc<Channel>) -> Result<Arc<IrqWork<Self>>> {
        let work = IrqWork::new(channel.cpu, Self(Timer::new(Rest(channel))?))?;
        Ok(Arc::new(work, GFP_KERNEL_ACCOUNT)?)
    }

    /// Finishes the jobs of a producer that has stopped.
    pub(crate) fn settle(work: &IrqWork<Self>) {
        work.flush();
        work.work().0.cancel();
    }
}

impl Work for Deferred {
    fn run(&self) {
        let channel = &self.0.alarm().0;
        let jobs = channel.jobs.swap(0, Ordering::Acquire);
        if jobs & job::SEND_SIGNAL != 0 {
            let registry = &channel.driver.registry;
            let sent = channel.signal.send(registry, &channel.opener);
            channel.accounts.signals.add(sent.into());
        }
        if jobs & job::WAKE_READERS != 0 {
            channel.readers.wake_all();
        }
        if jobs & (job::WAKE_POLLERS | job::ANNOUNCE_MESSAGE) != 0 {
            channel.pollers.wake_all();
            channel.fasync.send(jobs & job::ANNOUNCE_MESSAGE != 0);
        }
        if jobs & job::START_REST != 0 {
            self.0.start(channel.rest_ns.load(Ordering::Relaxed));
        }
    }
}
