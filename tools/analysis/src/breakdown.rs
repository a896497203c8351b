// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums samples by thread, CPU and time.
//!
//! Most samples are in the bin of time of the one before. So a run of such samples is summed first,
//! and the bins are looked up only when it ends.

use std::mem::take;
use std::ops::Range;

use foldhash::HashMap;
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
    tasks: HashMap<Task, ThreadSums>,
    time_run: TimeRun,
    threads: Threads,
    bins: Bins,
}

impl Breakdown {
    #[inline(always)]
    pub fn add(&mut self, sample: &Sample, site: Site, clock: &Clock) {
        // Unlike `entry`, this does not copy the key.
        let task = match self.tasks.get_mut(&Task::of(sample)) {
            Some(known) => known,
            None => self.tasks.entry(Task::of(sample)).or_default(),
        };
        task.activity.add(sample);
        task.tsc = task.tsc.max(sample.tsc);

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

    #[cold]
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

    /// How many pairs of thread and CPU it keeps apart.
    pub fn tasks(&self) -> usize {
        self.tasks.len()
    }

    pub fn merge(&mut self, other: Self) {
        let (threads, bins) = other.finish();
        self.threads.merge(threads);
        self.bins.merge(bins);
    }

    pub fn finish(mut self) -> (Threads, Bins) {
        for (&task, sums) in &self.tasks {
            self.threads.add(task, sums);
        }
        self.end_time_run();
        (self.threads, self.bins)
    }
}
