// SPDX-License-Identifier: MIT OR GPL-2.0

//! The way from any source of samples to the ring: confine, filter, store, tell.

use super::filter::Filter;
use crate::abi;
use crate::accounts::Filtered;
use crate::decode::is_kernel_address;
use crate::host::{Event, Host, Registration, Stamp};
use crate::ring::{pair, Geometry, Slot};
use crate::settings::Settings;

#[derive(Clone, Copy, Debug)]
pub(super) struct Stream {
    pub(super) filter: Filter,
    pub(super) confined: bool,
    /// The task that ran when the engine was last armed.
    armed_under: Option<Stamp>,
    geometry: Geometry,
    poll_size: u32,
    signals: bool,
    stops_when_full: bool,
}

impl Stream {
    pub(super) fn new(settings: &Settings, geometry: Geometry, poll_size: u32) -> Self {
        Self {
            filter: Filter::new(settings.config()),
            confined: settings.is_confined(),
            armed_under: None,
            geometry,
            poll_size,
            signals: settings.config().signal != 0,
            stops_when_full: settings.has_flag(abi::IBS_STOP_WHEN_FULL),
        }
    }

    pub(super) fn configure(&mut self, settings: &Settings) {
        *self = Self::new(settings, self.geometry, self.poll_size);
    }

    pub(super) fn set_ring(&mut self, geometry: Geometry, poll_size: u32) {
        self.geometry = geometry;
        self.poll_size = poll_size;
    }

    /// Whether every sample is stored, and only waiters need to hear of it.
    pub(super) fn is_plain(&self) -> bool {
        !(self.confined || self.signals || self.stops_when_full) && self.filter == Filter::default()
    }

    /// Notes that the next sample belongs to the running task, or to a later one.
    pub(super) fn note_armed(&mut self, host: impl Host) {
        if self.confined {
            self.armed_under = host.stamp();
        }
    }

    /// Notes that the next sample may be any task's.
    pub(super) fn forget_armed(&mut self) {
        self.armed_under = None;
    }

    /// Drops what a confined opener may not see. This comes before the client's own filters,
    /// whose counts would otherwise reveal where the kernel or another user is.
    ///
    /// `is_users` says whether all that the sample describes lies in user space.
    pub(super) fn confine(&mut self, is_users: bool, host: impl Host) -> Result<(), Filtered> {
        // The interrupt comes later than the op, so the op is known to be this task's only if
        // nothing else has run since the engine was armed.
        let before = self.armed_under;
        self.note_armed(host);
        let is_same_task = before.is_some() && before == self.armed_under;
        let may_see = is_users && is_same_task && host.is_visible();
        may_see.then_some(()).ok_or(Filtered::Confined)
    }

    /// The slot for the next record, unless the ring is full.
    #[inline(always)]
    pub(super) fn reserve<'a, const N: usize>(
        &'a self,
        host: &'a impl Host,
    ) -> Option<Slot<'a, N>> {
        host.ring(&self.geometry).reserve()
    }

    /// Whether someone may be waiting for the ring to hold `queued` records.
    #[inline(always)]
    pub(super) fn is_threshold(&self, queued: u32) -> bool {
        queued == self.poll_size || queued == 1
    }

    /// Tells those who wait for that.
    #[inline(always)]
    pub(super) fn wake(&self, queued: u32, host: impl Host) {
        if queued == 1 {
            host.notify(Event::Readable);
        }
        if queued == self.poll_size {
            host.notify(Event::Threshold);
        }
    }

    /// Has `write` fill a slot, if there is one, and says whether the engine must now stop.
    #[inline(always)]
    pub(super) fn store<const N: usize>(
        &self,
        host: impl Host,
        write: impl FnOnce(&Slot<'_, N>),
    ) -> bool {
        let Some(slot) = self.reserve(&host) else {
            host.accounts().lost.add(1);
            return self.stops_when_full;
        };
        write(&slot);
        let pushed = slot.publish();
        host.accounts().stored.add(1);
        self.wake(pushed.queued, host);
        // A thread that is in the kernel may be about to exec, and the signal would then kill it.
        let is_due = || !host.in_kernel() && host.registration() == Registration::Registered;
        if self.signals && host.signal_gate().pass(pushed.tail, is_due) {
            host.notify(Event::Signal);
        }
        self.stops_when_full && pushed.queued == self.geometry.capacity()
    }
}

/// Whether there is an `address`, and it lies in user space.
#[inline(always)]
pub(super) fn is_user_address(address: Option<u64>) -> bool {
    address.is_some_and(|address| !is_kernel_address(address))
}

/// The index of the word that holds a `member` of a `record`.
macro_rules! word {
    ($record:ty, $member:ident) => {
        const { core::mem::offset_of!($record, $member) / size_of::<u64>() }
    };
}
pub(super) use word;

/// The last two words of the toolkit's records, and of PEBS's.
#[inline(always)]
pub(super) fn identity_words(ids: u64, host: impl Host) -> [u64; 2] {
    [ids, pair(host.cpu(), host.in_kernel().into())]
}
