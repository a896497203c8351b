// SPDX-License-Identifier: GPL-2.0

//! What the readers of one subscriber wait for, besides records: the stream's end, and messages.

use crate::os::wait::{Fasync, WaitQueue};
use crate::task::Signal;
use core::sync::atomic::{AtomicU32, Ordering};
use ibs_core::abi;
use ibs_core::stats::SubscriberStats;
use kernel::{prelude::*, sync::Arc};

/// A reason why no more records will come.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Disabled = 1 << 0,
    Evicted = 1 << 1,
    TargetExited = 1 << 2,
}

/// The bits of `Notifier::status` that hold [`End`]s. Those above hold messages.
const ENDS: u32 = 0xff;

const fn message_bit(kind: u32) -> u32 {
    (ENDS + 1) << kind
}

/// These change together, so that whoever sees one finds the other.
const TARGET_EXIT: u32 = End::TargetExited as u32 | message_bit(abi::IBS_MESSAGE_TARGET_EXIT);

/// What the interrupt and the readers of one subscriber share, besides the ring.
// The alignment keeps two CPUs' statistics out of one cache line.
#[pin_data]
#[repr(align(64))]
pub(crate) struct Notifier {
    pub(crate) stats: SubscriberStats,
    pub(crate) signal: Signal,
    pub(crate) fasync: Fasync,
    /// Bits of [`End`], and the [`message_bit`] of each message that is waiting.
    status: AtomicU32,
    /// Those who wait in `read`, for any record.
    #[pin]
    pub(crate) readers: WaitQueue,
    /// Those who wait in `poll`, for the threshold.
    #[pin]
    pub(crate) pollers: WaitQueue,
}

impl Notifier {
    /// One whose stream has ended, because it is not yet enabled.
    pub(crate) fn new(signal: Signal) -> Result<Arc<Self>> {
        let notifier = pin_init!(Self {
            stats: SubscriberStats::default(),
            signal,
            fasync: Fasync::default(),
            status: AtomicU32::new(End::Disabled as u32),
            readers <- WaitQueue::new(),
            pollers <- WaitQueue::new(),
        });
        Arc::pin_init(notifier, GFP_KERNEL_ACCOUNT)
    }

    /// Whether the stream has ended. Call this before reading the ring, or a last record may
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
    pub(crate) fn clear_end(&self, why: End) {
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

    /// Ends the stream, and leaves the wake-up to the caller. An NMI may call this.
    pub(super) fn set_end(&self, why: End) {
        self.status.fetch_or(why as u32, Ordering::Release);
    }

    /// Adds a message, and leaves the wake-up to the caller. An NMI may call this.
    pub(super) fn add_message(&self, kind: u32) {
        self.status.fetch_or(message_bit(kind), Ordering::Release);
    }

    fn remove_message(&self, kind: u32) -> bool {
        let bit = message_bit(kind);
        self.status.fetch_and(!bit, Ordering::Acquire) & bit != 0
    }

    /// [`Self::has_ended`], and whether a message was waiting at the same moment.
    pub(crate) fn end_and_message(&self) -> (bool, bool) {
        let status = self.status.load(Ordering::Acquire);
        (status & ENDS != 0, status & !ENDS != 0)
    }

    /// Gives the next message to `copy`. It stays if that fails.
    ///
    /// The copy can stall, so the message is removed only afterwards. If another caller has removed
    /// it meanwhile, this one starts again.
    pub(crate) fn take_message(&self, copy: impl Fn(u32) -> Result) -> Result {
        loop {
            let status = self.status.load(Ordering::Relaxed);
            let mut kinds = [abi::IBS_MESSAGE_OVERFLOW, abi::IBS_MESSAGE_TARGET_EXIT].into_iter();
            let kind = (kinds.find(|&kind| status & message_bit(kind) != 0)).ok_or(EAGAIN)?;
            copy(kind)?;
            if self.remove_message(kind) {
                return Ok(());
            }
        }
    }
}
