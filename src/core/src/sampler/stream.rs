// SPDX-License-Identifier: MIT OR GPL-2.0

//! The way from any source of samples to the ring: confine, filter, store, tell.

use super::filter::{Facts, Filter};
use crate::abi;
use crate::accounts::Filtered;
use crate::decode::is_kernel_address;
use crate::host::{Event, Host, Registration, Stamp};
use crate::ring::{Geometry, Pushed};
use crate::settings::Settings;

/// What became of a sample that was offered to the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Outcome {
    pub(super) stored: bool,
    /// The ring is full, and the client wants sampling to stop then.
    pub(super) stop: bool,
}

impl Outcome {
    pub(super) const DROPPED: Self = Self {
        stored: false,
        stop: false,
    };
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stream {
    pub(super) filter: Filter,
    pub(super) confined: bool,
    /// Whether any sample can be dropped. If not, the handler takes a shorter way.
    pub(super) selective: bool,
    /// The task that ran when the engine was last armed.
    armed_under: Option<Stamp>,
    geometry: Geometry,
    poll_size: u32,
    signals: bool,
    stops_when_full: bool,
}

impl Stream {
    pub(super) fn new(settings: &Settings, geometry: Geometry, poll_size: u32) -> Self {
        let filter = Filter::new(settings.config());
        Self {
            filter,
            confined: settings.is_confined(),
            selective: settings.is_confined() || filter != Filter::default(),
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

    /// Notes that the next sample belongs to the running task, or to a later one.
    pub(super) fn note_armed(&mut self, host: impl Host) {
        if self.confined {
            self.armed_under = host.stamp();
        }
    }

    /// Drops what a confined opener may not see. This comes before the client's own filters,
    /// whose counts would otherwise reveal where the kernel or another user is.
    #[inline(always)]
    pub(super) fn confine(&mut self, sample: impl Facts, host: impl Host) -> Result<(), Filtered> {
        if !self.confined || self.may_see(sample.ip(), host) {
            Ok(())
        } else {
            Err(Filtered::Confined)
        }
    }

    fn may_see(&mut self, ip: Option<u64>, host: impl Host) -> bool {
        // The interrupt comes later than the op, so the op is known to be this task's only if
        // nothing else has run since the engine was armed.
        let before = self.armed_under;
        self.note_armed(host);
        before.is_some()
            && before == self.armed_under
            && ip.is_some_and(|ip| !is_kernel_address(ip))
            && host.is_visible()
    }

    /// Stores `record`, or as much of it as the client knows about, which is at least `MIN` words.
    #[inline(always)]
    pub(super) fn store<const MIN: usize, const MAX: usize>(
        &self,
        record: [u64; MAX],
        host: impl Host,
    ) -> Outcome {
        let Some(pushed) = host.ring(self.geometry).push::<MIN, MAX>(record) else {
            host.accounts().lost.add(1);
            return Outcome {
                stored: false,
                stop: self.stops_when_full,
            };
        };
        host.accounts().stored.add(1);
        let is_news = pushed.queued == 1 || pushed.queued == self.poll_size;
        Outcome {
            stored: true,
            stop: (is_news || self.signals || self.stops_when_full) && self.tell(pushed, host),
        }
    }

    /// Tells whoever waits for this record, and says whether to stop.
    #[cold]
    #[inline(never)]
    fn tell(&self, pushed: Pushed, host: impl Host) -> bool {
        if pushed.queued == 1 {
            host.notify(Event::Readable);
        }
        if pushed.queued == self.poll_size {
            host.notify(Event::Threshold);
        }
        let registered = || host.registration() == Registration::Registered;
        if self.signals && host.signal_gate().pass(pushed.tail, registered) {
            host.notify(Event::Signal);
        }
        self.stops_when_full && pushed.queued == self.geometry.capacity()
    }
}

/// The last two words of the toolkit's records, and of PEBS's.
#[inline(always)]
pub(super) fn identity_words(host: impl Host) -> [u64; 2] {
    let identity = host.identity();
    [
        pair(identity.tid, identity.pid),
        pair(identity.cpu, host.in_kernel().into()),
    ]
}

/// Two 32-bit members of a record, as the word that holds them.
#[inline(always)]
pub(super) fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}
