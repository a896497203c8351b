// SPDX-License-Identifier: MIT OR GPL-2.0

//! The latest samples of a recording, and the events that explain them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::HashSet;
use ibs_trace::{Engine, Event, Item, Sample};

use super::tasks::{time_of, Tasks};

/// The most samples that a window keeps. Of more, it keeps a random half, quarter and so on.
pub const MAX_SAMPLES: usize = 65_536;

/// The most events that wait to be replayed. Older ones are replayed early.
const MAX_EVENTS: usize = 100_000;

/// Samples are counted, and events replayed, in steps of this length.
const STEP: Duration = Duration::from_millis(250);

/// What arrived within the last seconds, in bounded memory.
pub struct Window {
    length: Duration,
    /// Each with the time of its arrival, and the random number that decides whether it is kept.
    samples: VecDeque<(Duration, u64, Sample)>,
    /// A sample is kept if its number has this many leading zeros.
    halvings: u32,
    serial: u64,
    /// How many samples arrived in each step, kept or not.
    steps: VecDeque<(Duration, u64)>,
    events: VecDeque<(Duration, Event)>,
    tasks: Tasks,
    /// The kernel's identity and the vDSO.
    lasting: Vec<Event>,
    lost: BTreeMap<(Engine, u32), u64>,
}

/// A copy of a window, which can be analysed while the window moves on.
pub struct Snapshot {
    pub(super) samples: Vec<Sample>,
    pub(super) events: Vec<Event>,
    pub(super) arrived: u64,
    pub(super) lost: u64,
}

/// The last step of SplitMix64. Keeping every second sample could keep in step with a loop.
fn scramble(serial: u64) -> u64 {
    let mixed = serial.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb)
}

impl Window {
    /// An empty window, which forgets what is older than `length`.
    pub fn new(length: Duration) -> Self {
        Self {
            length,
            samples: VecDeque::new(),
            halvings: 0,
            serial: 0,
            steps: VecDeque::new(),
            events: VecDeque::new(),
            tasks: Tasks::default(),
            lasting: Vec::new(),
            lost: BTreeMap::new(),
        }
    }

    /// Adds what has arrived `now`, on any clock that does not go back.
    pub fn add(&mut self, item: Item, now: Duration) {
        let is_due = |&(start, _): &(Duration, u64)| now >= start + STEP;
        if self.steps.back().is_none_or(is_due) {
            self.expire(now);
            self.steps.push_back((now, 0));
        }
        match item {
            Item::Batch(batch) => batch.for_each_sample(|sample| self.add_sample(sample)),
            Item::Event(event) => self.add_event(event, now),
            _ => {}
        }
    }

    fn add_sample(&mut self, sample: &Sample) {
        let Some((step, arrived)) = self.steps.back_mut() else {
            return;
        };
        *arrived += 1;
        self.serial += 1;
        while self.samples.len() >= MAX_SAMPLES {
            self.halvings += 1;
            (self.samples).retain(|kept| kept.1.leading_zeros() >= self.halvings);
        }
        let number = scramble(self.serial);
        if number.leading_zeros() >= self.halvings {
            self.samples.push_back((*step, number, *sample));
        }
    }

    fn add_event(&mut self, event: Event, now: Duration) {
        match event {
            Event::Account(stats) => drop(self.lost.insert((stats.engine, stats.cpu), stats.lost)),
            Event::Kernel(_) | Event::StoredFile(_) => self.lasting.push(event),
            event if time_of(&event).is_some() => self.events.push_back((now, event)),
            _ => {}
        }
        if self.events.len() >= MAX_EVENTS {
            self.replay(MAX_EVENTS / 2);
        }
    }

    fn replay(&mut self, count: usize) {
        if count > 0 {
            let events = self.events.drain(..count).map(|(_, event)| event);
            self.tasks.replay(events.collect());
        }
    }

    fn expire(&mut self, now: Duration) {
        let length = self.length;
        let is_old = |time: Duration| now.saturating_sub(time) > length;
        (self.samples).drain(..self.samples.partition_point(|kept| is_old(kept.0)));
        (self.steps).drain(..self.steps.partition_point(|step| is_old(step.0)));
        // The samples of another CPU can arrive just after the exit of their process.
        self.replay(
            self.events
                .partition_point(|kept| is_old(kept.0 + 2 * STEP)),
        );
        while self.halvings > 0 && self.arrived() >> self.halvings < MAX_SAMPLES as u64 / 4 {
            self.halvings -= 1;
        }
    }

    fn arrived(&self) -> u64 {
        self.steps.iter().map(|step| step.1).sum()
    }

    /// Forgets the samples so far.
    pub fn clear(&mut self) {
        self.samples.clear();
        self.steps.clear();
    }

    /// What it holds `now`.
    pub fn snapshot(&mut self, now: Duration) -> Snapshot {
        self.expire(now);
        let samples = Vec::from_iter(self.samples.iter().map(|kept| kept.2));
        let mut pids = HashSet::from_iter(samples.iter().filter_map(|sample| sample.pid));
        pids.extend(self.events.iter().filter_map(|(_, event)| match event {
            Event::Fork(fork) => Some(fork.parent),
            _ => None,
        }));
        let mut events = self.tasks.events(&pids);
        events.extend(self.lasting.iter().cloned());
        events.extend(self.events.iter().map(|(_, event)| event.clone()));
        Snapshot {
            samples,
            events,
            arrived: self.arrived(),
            lost: (self.lost.values()).fold(0, |sum, &lost| sum.saturating_add(lost)),
        }
    }
}
