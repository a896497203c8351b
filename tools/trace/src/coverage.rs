// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums up what a recording has missed. The recorder and the report both use this, so they agree.
//!
//! The amounts come from the statistics, which every trace has. [`Gap`]s add where and when.

use crate::{Account, Clock, Engine, Event, Gap, GapCause, RecordingStats, Warning};
use ibs_core::abi::IBS_DISCARDED_COLLISION;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Turns give a recording more than one part in so many of the time.
const LEAST_TURN: u64 = 16;
/// No turn is this long in coming.
const LONGEST_WAIT_NS: u64 = 250_000_000;
/// A few samples collide in any long recording. It takes so many, and 1% of all, to matter.
const FEWEST_COLLISIONS: u64 = 100;
/// A total lists at most so many CPUs, threads and details.
const MAX_LISTED: usize = 8192;

/// All that a recording has missed for one cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GapTotal {
    /// Why.
    pub cause: GapCause,
    /// The engine, unless all are affected.
    pub engine: Option<Engine>,
    /// How many samples, throttles, threads, records or bytes, as the cause has it; else 0.
    pub count: u64,
    /// The time without sampling, summed over the CPUs or threads; 0 if that is not known.
    pub missing_ns: u64,
    /// The part of the engine's samples or time that is missing, from 0 to 1.
    pub part: Option<f64>,
    /// The CPUs that are known to be affected.
    pub cpus: BTreeSet<u32>,
    /// The threads that are known to be affected.
    pub threads: BTreeSet<i32>,
    /// Seconds from the start of the recording, before which nothing is known to be missing.
    pub start: Option<f64>,
    /// Likewise, after which.
    pub end: Option<f64>,
    /// What the recorder said about it.
    pub details: BTreeSet<String>,
}

/// The [`Gap`]s of one cause and engine.
#[derive(Clone, Debug, Default)]
struct Extent {
    total: GapTotal,
    start: Option<u64>,
    end: Option<u64>,
    /// The missing time of those that are of no single thread, since a thread's is in them too.
    missing_ns: u64,
    longest_ns: u64,
}

/// Takes a trace's events, and tells what they say is missing.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    accounts: BTreeMap<(Engine, u32), Account>,
    totals: BTreeMap<Engine, RecordingStats>,
    extents: BTreeMap<(GapCause, Option<Engine>), Extent>,
    paused_since: Option<u64>,
    paused_ticks: u64,
}

impl Coverage {
    /// Takes note of the next event, if it says anything of this.
    #[inline]
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Account(new) => drop(self.accounts.insert((new.engine, new.cpu), new.clone())),
            Event::RecordingStats(new) => drop(self.totals.insert(new.engine, new.clone())),
            Event::Gap(gap) => {
                self.extend(gap.cause, gap);
                let running_ns = gap.enabled_ns.saturating_sub(gap.missing_ns);
                if gap.cause == GapCause::Shared && running_ns < gap.enabled_ns / LEAST_TURN {
                    self.extend(GapCause::Evicted, gap);
                }
            }
            Event::Pause(pause) if pause.paused => drop(self.paused_since.get_or_insert(pause.tsc)),
            Event::Pause(pause) => self.end_pause(pause.tsc),
            Event::End(end) => self.end_pause(end.tsc),
            _ => {}
        }
    }

    /// Takes note of what a reader has found wrong with the file.
    pub fn add_warning(&mut self, warning: &Warning) {
        let mut gap = Gap::default();
        (gap.cause, gap.count) = match *warning {
            Warning::Truncated(_) | Warning::Unfinished => (GapCause::Truncated, 0),
            Warning::Damaged { bytes, .. } => (GapCause::Damaged, bytes),
            _ => return,
        };
        self.extend(gap.cause, &gap);
    }

    fn end_pause(&mut self, tsc: u64) {
        let ticks = tsc.saturating_sub(self.paused_since.take().unwrap_or(tsc));
        self.paused_ticks = self.paused_ticks.saturating_add(ticks);
    }

    fn extend(&mut self, cause: GapCause, gap: &Gap) {
        fn list<T: Ord>(set: &mut BTreeSet<T>, new: Option<T>) {
            set.extend(new.filter(|_| set.len() < MAX_LISTED));
        }
        let extent = self.extents.entry((cause, gap.engine)).or_default();
        let total = &mut extent.total;
        total.count = total.count.saturating_add(gap.count);
        list(&mut total.cpus, gap.cpu);
        list(&mut total.threads, gap.tid);
        let detail = (!gap.detail.is_empty()).then(|| gap.detail.clone());
        list(&mut total.details, detail);
        if gap.start != 0 {
            extent.start = Some(extent.start.unwrap_or(u64::MAX).min(gap.start));
        }
        extent.end = extent.end.max((gap.end != 0).then_some(gap.end));
        extent.longest_ns = extent.longest_ns.max(gap.missing_ns);
        if gap.tid.is_none() {
            extent.missing_ns = extent.missing_ns.saturating_add(gap.missing_ns);
        }
    }

    /// The last statistics of `engine` on each CPU that has any.
    pub fn accounts(&self, engine: Engine) -> impl Iterator<Item = &Account> + Clone {
        let of_engine = self.accounts.range((engine, 0)..=(engine, u32::MAX));
        of_engine.map(|(_, account)| account)
    }

    /// The last totals of each engine that has any.
    pub fn totals(&self) -> impl Iterator<Item = &RecordingStats> {
        self.totals.values()
    }

    /// For how many seconds the user had sampling paused, which is no gap.
    pub fn paused_seconds(&self, clock: &Clock) -> Option<f64> {
        seconds(self.paused_ticks, clock)
    }

    /// What is missing, in order of cause. `clock` is the header's.
    pub fn gaps(&self, clock: &Clock) -> Vec<GapTotal> {
        use GapCause::*;

        let engines = self.accounts.keys().map(|&(engine, _)| engine);
        let engines = BTreeSet::from_iter(engines.chain(self.totals.keys().copied()));
        let mut gaps = Vec::new();
        for engine in engines {
            gaps.extend(self.missing_samples(engine, clock));
            gaps.extend(self.missing_time(engine, clock));
        }
        // These two are the same in every engine's totals.
        let most = |field: fn(&RecordingStats) -> u64| self.totals().map(field).max();
        for (cause, count) in [
            (Unfollowed, most(|totals| totals.missed_threads)),
            (LostTaskRecords, most(|totals| totals.lost_task_records)),
        ] {
            let total = self.total(cause, None, clock);
            let count = total.count.max(count.unwrap_or(0));
            gaps.extend((count > 0).then_some(GapTotal { count, ..total }));
        }
        for &(cause, engine) in self.extents.keys() {
            let has_statistics = matches!(
                cause,
                Lost | Collision | Throttled | Shared | Evicted | Unfollowed | LostTaskRecords
            );
            if !has_statistics {
                gaps.push(self.total(cause, engine, clock));
            }
        }
        gaps.sort_by_key(|gap| (gap.cause, gap.engine));
        gaps
    }

    /// What the [`Gap`]s alone say, if there are any.
    fn total(&self, cause: GapCause, engine: Option<Engine>, clock: &Clock) -> GapTotal {
        let extent = (self.extents.get(&(cause, engine)).cloned()).unwrap_or_default();
        let since_start = |tsc: u64| seconds(tsc.saturating_sub(clock.tsc), clock);
        GapTotal {
            cause,
            engine,
            missing_ns: extent.missing_ns,
            start: extent.start.and_then(since_start),
            end: extent.end.and_then(since_start),
            ..extent.total
        }
    }

    fn missing_samples(&self, engine: Engine, clock: &Clock) -> Vec<GapTotal> {
        // The figures come from a file, so they can be absurd.
        let sum = |field: fn(&Account) -> u64| {
            (self.accounts(engine).map(field)).fold(0, u64::saturating_add)
        };
        let lost = sum(|a| a.lost);
        // The PEBS records that perf has dropped for a thread are in no CPU's statistics.
        let in_gaps = self.total(GapCause::Collision, Some(engine), clock).count;
        let collisions = sum(Account::collisions).max(in_gaps);
        let of_samples = |cause, count: u64| GapTotal {
            count,
            part: Some(count as f64 / (count as f64 + sum(|a| a.stored) as f64)),
            ..self.total(cause, Some(engine), clock)
        };
        let mut gaps = Vec::new();
        if lost > 0 {
            gaps.push(of_samples(GapCause::Lost, lost));
        }
        if collisions >= FEWEST_COLLISIONS.max(sum(|a| a.taken) / 100) {
            gaps.push(of_samples(GapCause::Collision, collisions));
        }
        let throttled = self.total(GapCause::Throttled, Some(engine), clock);
        if let count @ 1.. = sum(|a| a.throttles).max(throttled.count) {
            gaps.push(GapTotal {
                count,
                missing_ns: sum(|a| a.throttled_ns),
                ..throttled
            });
        }
        gaps
    }

    /// The time for which something else had `engine`, if that is more than moments.
    fn missing_time(&self, engine: Engine, clock: &Clock) -> Option<GapTotal> {
        let totals = self.totals.get(&engine)?;
        let starved = self.extents.get(&(GapCause::Evicted, Some(engine)));
        let (starved_ns, longest_ns) = starved.map_or((0, 0), |s| (s.missing_ns, s.longest_ns));
        // One CPU of hundreds hardly shows in the totals.
        let took_turns = totals.took_turns() || self.accounts(engine).any(Account::took_turns);
        let was_starved = starved_ns > totals.enabled_ns / 10
            || totals.running_ns < totals.enabled_ns / LEAST_TURN;
        let cause = if longest_ns >= LONGEST_WAIT_NS || took_turns && was_starved {
            GapCause::Evicted
        } else {
            took_turns.then_some(GapCause::Shared)?
        };
        Some(GapTotal {
            missing_ns: totals.enabled_ns.saturating_sub(totals.running_ns),
            part: totals.share().map(|share| 1.0 - share),
            ..self.total(cause, Some(engine), clock)
        })
    }
}

impl Account {
    /// Its samples that were discarded as `IBS_DISCARDED_COLLISION`.
    pub fn collisions(&self) -> u64 {
        let count = self.discarded.get(IBS_DISCARDED_COLLISION as usize);
        count.copied().unwrap_or(0)
    }

    fn took_turns(&self) -> bool {
        let missing_ns = self.enabled_ns.saturating_sub(self.running_ns);
        missing_ns > RecordingStats::MOMENTS_NS.max(self.enabled_ns / 200)
    }
}

fn seconds(ticks: u64, clock: &Clock) -> Option<f64> {
    (clock.tsc_khz > 0).then(|| ticks as f64 / (f64::from(clock.tsc_khz) * 1e3))
}
