// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds where and when a recording has missed something, by comparing its totals over time.

use std::collections::BTreeMap;

use ibs_client::Engine;
use ibs_core::abi::{ibs_stats, IBS_DISCARDED_COLLISION};
use ibs_trace::{Account, Gap, GapCause, RecordingStats};
use rustix::time::ClockId;

use crate::backend::{ThreadTime, Totals};
use crate::clock;

/// Less missing time than this is not worth a gap. The statistics still have it.
const SHORTEST_NS: u64 = 5_000_000;
/// No sleep is shorter than this, and no error in comparing two clocks is as long.
const SHORTEST_SLEEP_NS: i64 = 100_000_000;

/// Takes the totals at the end of each interval, and gives that interval's gaps.
pub struct GapWatch {
    /// When the present interval began.
    start: u64,
    /// The totals as of then, by cause, engine and CPU.
    totals: BTreeMap<(GapCause, Option<Engine>, Option<u32>), Gap>,
    asleep_ns: i64,
    found: Vec<Gap>,
}

fn gap(cause: GapCause, engine: Option<Engine>, cpu: Option<u32>) -> Gap {
    let mut gap = Gap::default();
    (gap.cause, gap.engine, gap.cpu) = (cause, engine, cpu);
    gap
}

fn shared(engine: Engine, cpu: Option<u32>, enabled_ns: u64, running_ns: u64) -> Gap {
    let mut gap = gap(GapCause::Shared, Some(engine), cpu);
    (gap.enabled_ns, gap.missing_ns) = (enabled_ns, enabled_ns.saturating_sub(running_ns));
    gap
}

/// The gap of one thread's whole time, if it has one.
pub fn of_thread(engine: Engine, thread: &ThreadTime) -> Option<Gap> {
    let mut gap = shared(engine, None, thread.enabled_ns, thread.running_ns);
    gap.tid = Some(thread.tid);
    (gap.missing_ns >= SHORTEST_NS).then_some(gap)
}

/// For how long the machine has slept since it was booted.
fn asleep_ns() -> i64 {
    let awake = || clock::nanoseconds(ClockId::Monotonic) as u64;
    let (awake_ns, all_ns) = clock::now_and(awake, ClockId::Boottime);
    all_ns - awake_ns as i64
}

impl GapWatch {
    pub fn new(start: u64) -> Self {
        Self {
            start,
            totals: BTreeMap::new(),
            asleep_ns: asleep_ns(),
            found: Vec::new(),
        }
    }

    pub fn add_cpu(&mut self, account: &Account) {
        let (engine, cpu) = (account.engine, Some(account.cpu));
        for (cause, count, missing_ns) in [
            (GapCause::Lost, account.lost, 0),
            (GapCause::Collision, account.collisions(), 0),
            (GapCause::Throttled, account.throttles, account.throttled_ns),
        ] {
            let mut total = gap(cause, Some(engine), cpu);
            (total.count, total.missing_ns) = (count, missing_ns);
            self.add(total);
        }
        self.add(shared(engine, cpu, account.enabled_ns, account.running_ns));
    }

    /// If whole CPUs are sampled, [`Self::add_cpu`] has had the times already.
    pub fn add_totals(&mut self, totals: &RecordingStats, is_of_whole_cpus: bool) {
        let mut lost = gap(GapCause::LostTaskRecords, None, None);
        lost.count = totals.lost_task_records;
        self.add(lost);
        if !is_of_whole_cpus {
            let (enabled_ns, running_ns) = (totals.enabled_ns, totals.running_ns);
            self.add(shared(totals.engine, None, enabled_ns, running_ns));
        }
    }

    /// Takes what `totals` has beyond its CPUs' own. The driver knows no CPU for a thread's PEBS
    /// stalls, or for the records of a thread that perf has dropped.
    pub fn add_threads(&mut self, engine: Engine, totals: &Totals) {
        let mut add = |cause, field: fn(&ibs_stats) -> u64| {
            let of_cpus = totals.cpus.iter().map(|cpu| field(&cpu.samples)).sum();
            let mut total = gap(cause, Some(engine), None);
            total.count = field(&totals.all.samples).saturating_sub(of_cpus);
            self.add(total);
        };
        add(GapCause::Throttled, |stats| stats.throttles);
        add(GapCause::Collision, |stats| {
            stats.discarded[IBS_DISCARDED_COLLISION as usize]
        });
    }

    /// `cpu` was not sampled for some of this interval, because of hotplug.
    pub fn add_offline(&mut self, cpu: u32) {
        self.found.push(gap(GapCause::Offline, None, Some(cpu)));
    }

    /// Keeps what `total` has beyond the last one of its kind.
    fn add(&mut self, mut total: Gap) {
        let before = self.totals.entry((total.cause, total.engine, total.cpu));
        let before = before.or_default();
        for (now, before) in [
            (&mut total.count, &mut before.count),
            (&mut total.enabled_ns, &mut before.enabled_ns),
            (&mut total.missing_ns, &mut before.missing_ns),
        ] {
            // Times are read one after the other, so their difference can shrink a little.
            *now = now.saturating_sub(*before);
            *before += *now;
        }
        if total.count > 0 || total.missing_ns >= SHORTEST_NS {
            self.found.push(total);
        }
    }

    /// Ends the interval, whose totals were read between the times `reading` and `end`.
    pub fn end_interval(&mut self, reading: u64, end: u64) -> Vec<Gap> {
        let before = std::mem::replace(&mut self.asleep_ns, asleep_ns());
        if let slept_ns @ SHORTEST_SLEEP_NS.. = self.asleep_ns - before {
            let mut sleep = gap(GapCause::Sleep, None, None);
            sleep.missing_ns = slept_ns as u64;
            self.found.push(sleep);
        }
        let start = std::mem::replace(&mut self.start, reading);
        (self.found.iter_mut()).for_each(|gap| (gap.start, gap.end) = (start, end));
        std::mem::take(&mut self.found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_has_what_the_totals_have_gained_in_it() {
        const MS: u64 = 1_000_000;
        let (mut watch, mut account) = (GapWatch::new(10), Account::default());
        let mut interval = |end: u64, lost, enabled_ms: u64, running_ms: u64| {
            (account.cpu, account.lost) = (3, lost);
            (account.enabled_ns, account.running_ns) = (enabled_ms * MS, running_ms * MS);
            watch.add_cpu(&account);
            let words = |gap: Gap| {
                let (missing, enabled) = (gap.missing_ns / MS, gap.enabled_ns / MS);
                let place = format!("{:?} {}..{}", gap.cpu, gap.start, gap.end);
                format!("{:?} {} {missing}/{enabled} {place}", gap.cause, gap.count)
            };
            Vec::from_iter(watch.end_interval(end - 1, end).into_iter().map(words))
        };
        assert_eq!(interval(20, 5, 100, 99), ["Lost 5 0/0 Some(3) 10..20"]);
        assert!(interval(30, 5, 200, 200).is_empty());
        assert_eq!(
            interval(40, 7, 300, 249),
            [
                "Lost 2 0/0 Some(3) 29..40",
                "Shared 0 50/100 Some(3) 29..40"
            ]
        );
    }

    #[test]
    fn a_sleep_is_told_once() {
        let mut watch = GapWatch::new(1);
        watch.asleep_ns -= 3_000_000_000;
        let gaps = watch.end_interval(2, 2);
        assert!(gaps[0].cause == GapCause::Sleep && gaps[0].missing_ns > 2_900_000_000);
        assert_eq!(watch.end_interval(3, 3), []);
    }
}
