// SPDX-License-Identifier: GPL-2.0

//! Adds up what a recording has counted.

use super::events::Totals;
use super::session::{Session, SessionCpu};
use crate::os::perf::Reading;
use crate::platform::SLOTS;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ibs_core::abi::{ibs_recording_stats, ibs_stats};
use ibs_core::device::Device;
use ibs_core::stats;

impl Session {
    /// Adds up one figure of the events on `cpus`, and with `of_threads` of the threads' too.
    fn read<'a>(
        &self,
        cpus: impl Iterator<Item = &'a SessionCpu>,
        of_threads: bool,
        figure: impl Fn(&Totals) -> Reading,
    ) -> Reading {
        let threads = of_threads.then(|| figure(&self.totals));
        (cpus.map(|cpu| figure(&cpu.totals)).chain(threads)).fold(
            Reading::default(),
            |sum, part| Reading {
                value: sum.value + part.value,
                enabled_ns: sum.enabled_ns + part.enabled_ns,
                running_ns: sum.running_ns + part.running_ns,
            },
        )
    }

    /// Brings the totals of `only` one CPU, or of all events, up to date.
    pub(super) fn collect(&self, only: Option<&SessionCpu>) {
        for cpu in self.cpus_or(only) {
            cpu.events
                .lock()
                .0
                .iter_mut()
                .for_each(|events| events.collect(&cpu.totals));
        }
        if only.is_none() {
            self.for_each_thread(|thread| {
                let events = &mut thread.events.lock().events;
                events
                    .iter_mut()
                    .for_each(|events| events.collect(&self.totals));
            });
        }
    }

    fn cpus_or<'a>(&'a self, only: Option<&'a SessionCpu>) -> impl Iterator<Item = &'a SessionCpu> {
        let all = only.is_none().then(|| self.cpus());
        all.into_iter().flatten().chain(only)
    }

    /// What the counter `index` had at the last [`Self::collect`].
    pub(super) fn counter(&self, index: usize) -> Reading {
        self.read(self.cpus(), true, |totals| totals.counters[index].get())
    }

    /// The statistics of `device`, on `only` one CPU or on all.
    pub(super) fn stats(&self, device: Device, only: Option<&SessionCpu>) -> ibs_recording_stats {
        self.collect(only);
        let slots = || (self.template.setup.engines_of(device)).map(|(slot, _)| slot);
        let readings = slots().map(|slot| {
            self.read(self.cpus_or(only), only.is_none(), |totals| {
                totals.engines[slot].get()
            })
        });
        // Of PEBS's loads and stores, give the count of the loads and the shorter running time.
        let reading = readings.reduce(|loads, stores| Reading {
            running_ns: loads.running_ns.min(stores.running_ns),
            ..loads
        });
        let reading = reading.unwrap_or_default();
        let sum = |figure: fn(&Totals) -> &[AtomicU64; SLOTS]| {
            (self.cpus_or(only).map(|cpu| &cpu.totals))
                .chain(only.is_none().then_some(&self.totals))
                .flat_map(|totals| slots().map(move |slot| figure(totals)[slot].load(Relaxed)))
                .sum()
        };
        let mut samples = ibs_stats {
            size: size_of::<ibs_stats>() as u32,
            throttles: sum(|totals| &totals.stalls),
            events: if device == Device::Pebs {
                reading.value
            } else {
                0
            },
            ..Default::default()
        };
        stats::add_dropped(&mut samples, sum(|totals| &totals.dropped));
        for cpu in self.cpus_or(only) {
            for engine in slots().map(|slot| &cpu.engines[slot]) {
                stats::add(
                    &mut samples,
                    &stats::combine(&engine.engine_stats, &engine.stats),
                );
            }
        }
        ibs_recording_stats {
            size: 0,
            device: device.number(),
            cpu: only.map_or(-1, |cpu| cpu.id.into()),
            threads: self.census.followed.load(Relaxed),
            missed_threads: self.census.missed.load(Relaxed),
            lost_task_records: self.output.tasks.lost.load(Relaxed),
            waits: self.census.waits.load(Relaxed),
            waited_ns: self.census.waited_ns.load(Relaxed),
            enabled_ns: reading.enabled_ns,
            running_ns: reading.running_ns,
            samples,
        }
    }
}
