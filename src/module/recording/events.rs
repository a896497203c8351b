// SPDX-License-Identifier: GPL-2.0

//! The perf events of one thread or CPU of a recording.

use super::setup::{Setup, COUNTERS};
use crate::engine::pebs::StallDetector;
use crate::os::perf::{Counter, LastEvents, MultiplexedEvent, MultiplexedHandler, Place, Reading};
use crate::os::time;
use crate::platform::SLOTS;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use ibs_core::device::Device;
use ibs_core::intel::drops::DropCounter;
use kernel::{prelude::*, sync::Arc};

/// A sum of [`Reading`]s.
#[derive(Default)]
pub(super) struct Total([AtomicU64; 3]);

impl Total {
    pub(super) fn add(&self, reading: Reading) {
        let amounts = [reading.value, reading.enabled_ns, reading.running_ns];
        for (total, amount) in self.0.iter().zip(amounts) {
            total.fetch_add(amount, Relaxed);
        }
    }

    /// Adds what `now` has beyond `before`, which it then replaces.
    fn add_news(&self, now: Reading, before: &mut Reading) {
        let news = |now: u64, before: &mut u64| {
            now.max(*before) - core::mem::replace(before, now.max(*before))
        };
        self.add(Reading {
            value: news(now.value, &mut before.value),
            enabled_ns: news(now.enabled_ns, &mut before.enabled_ns),
            running_ns: news(now.running_ns, &mut before.running_ns),
        });
    }

    pub(super) fn get(&self) -> Reading {
        let [value, enabled_ns, running_ns] = self.0.each_ref().map(|total| total.load(Relaxed));
        Reading {
            value,
            enabled_ns,
            running_ns,
        }
    }
}

/// What some events have counted.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) engines: [Total; SLOTS],
    pub(super) counters: [Total; COUNTERS],
    /// The times that each engine's PEBS event has stalled.
    pub(super) stalls: [AtomicU64; SLOTS],
    /// The PEBS records of each engine that perf has not passed on.
    pub(super) dropped: [AtomicU64; SLOTS],
}

/// What an event's callbacks go to.
pub(super) trait Handler: MultiplexedHandler {
    /// How many it has had.
    fn callbacks(&self) -> u64;
}

/// What all of a recording's events are to be like. [`Events::update`] makes them so.
pub(super) struct Template<T> {
    pub(super) setup: Setup,
    pub(super) last_events: Arc<LastEvents<T>>,
    pub(super) periods: [AtomicU64; SLOTS],
    pub(super) is_paused: AtomicBool,
    pub(super) is_asleep: AtomicBool,
    /// Whether it is the threads' turn to have this engine, even against an event of a whole CPU.
    pub(super) is_pinned: [AtomicBool; SLOTS],
}

/// One engine's event.
struct Sampling<T> {
    flexible: MultiplexedEvent<T>,
    /// perf prefers any event of a whole CPU to a thread's, unless only the latter is pinned.
    pinned: Option<MultiplexedEvent<T>>,
    period: u64,
    is_enabled: bool,
    is_pinned: bool,
    collected: Reading,
    /// As of the last time that [`Self::take_starved`] read it.
    checked: Reading,
    was_starved: bool,
    /// As of the last check.
    last_contended: i64,
    last_reading: Reading,
    /// While a CPU's event has given way: the time up to which that is in `gave_way_ns`.
    gives_way: Option<u64>,
    gave_way_ns: u64,
    stall: StallDetector,
    /// `None` with IBS, where the driver takes the samples itself.
    drops: Option<DropCounter>,
}

impl<T: Handler> Sampling<T> {
    fn events(&self) -> impl Iterator<Item = &MultiplexedEvent<T>> {
        [Some(&self.flexible), self.pinned.as_ref()]
            .into_iter()
            .flatten()
    }

    /// The time for which an event has given way counts as enabled, but not as running.
    fn read(&mut self) -> Reading {
        if let Some(since) = &mut self.gives_way {
            let now = time::now_ns();
            self.gave_way_ns += now - core::mem::replace(since, now);
        }
        let (mut reading, pinned) = (self.flexible.read(), self.pinned.as_ref());
        reading.running_ns += pinned.map_or(0, |event| event.read().running_ns);
        reading.enabled_ns = (reading.enabled_ns + self.gave_way_ns).max(reading.running_ns);
        reading
    }

    /// Whether it has been wanted since the last call, but hardly had.
    fn take_starved(&mut self) -> bool {
        // Reading an event that is on its engine interrupts that CPU. It is worth that at the end of
        // a turn, so that the next call does not count the turn.
        let is_served = !self.was_starved && self.events().any(|event| event.is_active());
        if is_served || !self.is_enabled {
            return false;
        }
        let now = self.read();
        let before = core::mem::replace(&mut self.checked, now);
        let enabled = now.enabled_ns.saturating_sub(before.enabled_ns);
        self.was_starved = now.running_ns.saturating_sub(before.running_ns) < enabled / 8;
        self.was_starved
    }

    /// [`Self::read`], but with a count that can be trusted. It adds the PEBS records that perf has
    /// dropped meanwhile to `dropped`.
    fn read_count(&mut self, dropped: &AtomicU64) -> Reading {
        let before = self.callbacks();
        let reading = self.read();
        let after = self.callbacks();
        let Some(drops) = &mut self.drops else {
            return reading;
        };
        dropped.fetch_add(
            drops.update(self.period, before, reading.value, after),
            Relaxed,
        );
        let value = drops.events();
        Reading { value, ..reading }
    }

    fn callbacks(&self) -> u64 {
        self.flexible.handler().callbacks()
    }

    fn end_giving_way(&mut self) {
        if self.gives_way.is_some() {
            self.last_reading = self.read();
            self.gives_way = None;
        }
    }
}

/// Enables or disables `event`, unless `is_enabled` says that it already is.
fn switch(event: &Counter, is_enabled: &mut bool, wanted: bool) {
    match (core::mem::replace(is_enabled, wanted), wanted) {
        (false, true) => event.enable(),
        (true, false) => event.disable(),
        _ => {}
    }
}

/// Their callbacks go to a `T`.
pub(super) struct Events<T> {
    engines: [Option<Sampling<T>>; SLOTS],
    /// Each with whether it is enabled, and what has been collected.
    counters: KVec<(Counter, bool, Reading)>,
}

impl<T: Handler> Events<T> {
    /// They are disabled until [`Self::update`]. `handler` gives the one for an engine.
    pub(super) fn new(
        template: &Template<T>,
        place: Place<'_>,
        handler: impl Fn(usize) -> T,
    ) -> Result<KBox<Self>> {
        let events = Self {
            engines: Default::default(),
            counters: KVec::new(),
        };
        let mut events = KBox::new(events, GFP_KERNEL_ACCOUNT)?;
        for (slot, engine) in template.setup.engines.iter().enumerate() {
            let Some(engine) = engine else { continue };
            let last = (template.last_events.clone(), slot);
            let flexible =
                MultiplexedEvent::new((&engine.attr, false), place, last, handler(slot))?;
            events.engines[slot] = Some(Sampling {
                last_contended: flexible.last_contended(),
                flexible,
                pinned: None,
                period: engine.attr.request.period,
                is_enabled: false,
                is_pinned: false,
                collected: Reading::default(),
                checked: Reading::default(),
                was_starved: false,
                last_reading: Reading::default(),
                gives_way: None,
                gave_way_ns: 0,
                stall: StallDetector::default(),
                drops: (engine.settings.device() == Device::Pebs)
                    .then(|| DropCounter::new(engine.attr.pmu.kinds_of_core())),
            });
        }
        for counter in template.setup.counters.iter().flatten() {
            let counter = (
                Counter::disabled(&counter.attr, place)?,
                false,
                Reading::default(),
            );
            events.counters.push(counter, GFP_KERNEL_ACCOUNT)?;
        }
        Ok(events)
    }

    /// Makes them as `template` says. The other arguments are those of [`Self::new`].
    pub(super) fn update(
        &mut self,
        template: &Template<T>,
        place: Place<'_>,
        handler: impl Fn(usize) -> T,
    ) {
        let runs = !template.is_paused.load(Relaxed) && !template.is_asleep.load(Relaxed);
        for (counter, is_enabled, _) in self.counters.iter_mut() {
            switch(counter, is_enabled, runs);
        }
        for (slot, setup) in template.setup.engines.iter().enumerate() {
            let (Some(engine), Some(setup)) = (&mut self.engines[slot], setup) else {
                continue;
            };
            let period = template.periods[slot].load(Relaxed);
            if period != engine.period
                && engine
                    .events()
                    .all(|event| event.set_period(period).is_ok())
            {
                engine.period = period;
                (engine.drops.iter_mut()).for_each(DropCounter::period_changed);
            }
            // PEBS has several counters, so both events would sample.
            let is_ibs = setup.settings.device() != Device::Pebs;
            let pins = runs && is_ibs && template.is_pinned[slot].load(Relaxed);
            if pins && engine.pinned.is_none() {
                let (mut attr, last) = (setup.attr, (template.last_events.clone(), slot));
                attr.request.period = engine.period;
                engine.pinned =
                    MultiplexedEvent::new((&attr, true), place, last, handler(slot)).ok();
            }
            if let Some(pinned) = &engine.pinned {
                if engine.is_pinned && !pins {
                    // perf gives a free engine to an event that is being enabled. One that is
                    // enabled already would wait for perf's next tick.
                    switch(&engine.flexible, &mut engine.is_enabled, false);
                }
                switch(pinned, &mut engine.is_pinned, pins);
            }
            if !runs {
                engine.end_giving_way();
            }
            switch(
                &engine.flexible,
                &mut engine.is_enabled,
                runs && engine.gives_way.is_none(),
            );
        }
    }

    /// Whether perf has taken them from their thread.
    pub(super) fn are_detached(&self) -> bool {
        (self.engines.iter().flatten()).any(|engine| engine.flexible.is_detached())
    }

    /// Adds to `totals` what they have counted since the last call.
    pub(super) fn collect(&mut self, totals: &Totals) {
        for (slot, engine) in self.engines.iter_mut().enumerate() {
            if let Some(engine) = engine {
                let reading = engine.read_count(&totals.dropped[slot]);
                totals.engines[slot].add_news(reading, &mut engine.collected);
            }
        }
        for ((counter, _, collected), total) in self.counters.iter_mut().zip(&totals.counters) {
            total.add_news(counter.read(), collected);
        }
    }

    /// What each engine's event had at the last [`Self::collect`].
    pub(super) fn collected(&self) -> [Reading; SLOTS] {
        (self.engines.each_ref())
            .map(|engine| engine.as_ref().map(|it| it.collected).unwrap_or_default())
    }

    /// For each engine, whether it has been wanted since the last call, but hardly had.
    pub(super) fn take_starved(&mut self) -> [bool; SLOTS] {
        (self.engines.each_mut()).map(|engine| engine.as_mut().is_some_and(Sampling::take_starved))
    }

    /// Has a CPU's events give way until the next call, if they have kept another event out since the
    /// last. [`Self::update`] must follow.
    pub(super) fn take_turns(&mut self) {
        for engine in self.engines.iter_mut().flatten() {
            let contended = engine.flexible.last_contended();
            let is_contended =
                core::mem::replace(&mut engine.last_contended, contended) != contended;
            if engine.gives_way.is_some() {
                engine.end_giving_way();
            } else if is_contended && engine.is_enabled {
                let now = engine.read();
                let before = core::mem::replace(&mut engine.last_reading, now);
                let enabled = now.enabled_ns.saturating_sub(before.enabled_ns);
                // Otherwise perf is already sharing the engine out.
                if now.running_ns.saturating_sub(before.running_ns) > enabled / 4 * 3 {
                    engine.gives_way = Some(time::now_ns());
                }
            }
        }
    }

    /// Restarts a PEBS event that has stalled.
    pub(super) fn restart_if_stalled(&mut self, totals: &Totals) {
        for (slot, engine) in self.engines.iter_mut().enumerate() {
            let Some(engine) = engine.as_mut().filter(|engine| engine.is_enabled) else {
                continue;
            };
            let before = engine.callbacks();
            let count = engine.read_count(&totals.dropped[slot]).value;
            let after = engine.callbacks();
            if engine.stall.check(engine.period, before, count, after) {
                engine.flexible.disable();
                totals.stalls[slot].fetch_add(1, Relaxed);
                engine.flexible.enable();
            }
        }
    }
}
