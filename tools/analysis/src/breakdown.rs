// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums samples by thread, CPU and time.
//!
//! Most samples have the thread, the CPU and the bin of time of the one before. So a run of such
//! samples is summed first, and the tables are looked up only when it ends.

use std::mem::take;
use std::ops::Range;

use ibs_symbols::Site;
use ibs_trace::{Clock, Sample};

use crate::activity::Activity;
use crate::threads::{Task, ThreadSums, Threads};
use crate::timeline::{Bins, Draw};

/// Consecutive samples within one bin.
#[derive(Default)]
struct TimeRun {
    /// The time stamps of the bin.
    ticks: Range<u64>,
    /// A time in it.
    elapsed_ns: u64,
    activity: Activity,
    /// The bin takes no draw with a greater hash.
    threshold: u64,
}

#[derive(Default)]
pub(crate) struct Breakdown {
    task: Task,
    task_run: ThreadSums,
    time_run: TimeRun,
    threads: Threads,
    bins: Bins,
}

impl Breakdown {
    #[inline]
    pub fn add(&mut self, sample: &Sample, site: Site, clock: &Clock) {
        if Task::of(sample) != self.task {
            self.end_task_run();
            self.task = Task::of(sample);
        }
        self.task_run.activity.add(sample);
        self.task_run.tsc = self.task_run.tsc.max(sample.tsc);

        let Some(tsc) = sample.tsc else { return };
        if !self.time_run.ticks.contains(&tsc) {
            // A sample can be a little older than the clock reading in the header.
            match clock.elapsed_ns(tsc) {
                Some(time) => self.begin_time_run(time.max(0) as u64, clock),
                None => return,
            }
        }
        let (run, draw) = (&mut self.time_run, Draw::new(sample, site));
        run.activity.add(sample);
        if draw.hash <= run.threshold {
            run.threshold = self.bins.draw(run.elapsed_ns, draw);
        }
    }

    fn begin_time_run(&mut self, elapsed_ns: u64, clock: &Clock) {
        self.end_time_run();
        let (times, threshold) = self.bins.open(elapsed_ns);
        let tick = |time: u64| {
            let ticks = (u128::from(time) * u128::from(clock.tsc_khz)).div_ceil(1_000_000);
            u64::try_from(ticks + u128::from(clock.tsc)).unwrap_or(u64::MAX)
        };
        self.time_run = TimeRun {
            ticks: tick(times.start)..tick(times.end),
            elapsed_ns,
            activity: Activity::default(),
            threshold,
        };
    }

    fn end_time_run(&mut self) {
        let run = take(&mut self.time_run);
        if run.activity.samples > 0 {
            self.bins.add(run.elapsed_ns, &run.activity);
        }
    }

    fn end_task_run(&mut self) {
        self.threads.add(self.task, &take(&mut self.task_run));
    }

    pub fn merge(&mut self, other: Self) {
        let (threads, bins) = other.finish();
        self.threads.merge(threads);
        self.bins.merge(bins);
    }

    pub fn finish(mut self) -> (Threads, Bins) {
        self.end_task_run();
        self.end_time_run();
        (self.threads, self.bins)
    }
}
