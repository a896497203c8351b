// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums samples by thread, CPU and time at once.

use std::ops::Range;

use ibs_symbols::Site;
use ibs_trace::{Clock, Sample};

use crate::activity::Activity;
use crate::threads::Threads;
use crate::timeline::{Bins, Draw};

/// Consecutive samples of one thread and CPU, within one bin of time. Most runs are long, so the
/// tables are seldom looked up.
struct Run {
    last: Sample,
    /// The bin's times. It is empty for samples without a time.
    ticks: Range<u64>,
    elapsed_ns: Option<u64>,
    activity: Activity,
    /// A draw with a greater hash cannot be among those that the bin keeps.
    threshold: u64,
}

#[derive(Default)]
pub(crate) struct Breakdown {
    run: Option<Run>,
    threads: Threads,
    bins: Bins,
}

impl Breakdown {
    #[inline]
    pub fn add(&mut self, sample: &Sample, site: Site, clock: &Clock) {
        let continues = |run: &Run| {
            let (last, is_timed) = (&run.last, run.elapsed_ns.is_some());
            (last.tid, last.pid, last.cpu) == (sample.tid, sample.pid, sample.cpu)
                && match sample.tsc.filter(|_| clock.tsc_khz > 0) {
                    Some(tsc) => run.ticks.contains(&tsc),
                    None => !is_timed,
                }
        };
        let run = match &mut self.run {
            Some(run) if continues(run) => run,
            _ => self.begin(sample, clock),
        };
        run.activity.add(sample);
        run.last.tsc = run.last.tsc.max(sample.tsc);
        let draw = Draw::new(sample, site);
        if run.elapsed_ns.is_some() && draw.hash <= run.threshold {
            self.draw(draw);
        }
    }

    fn begin(&mut self, sample: &Sample, clock: &Clock) -> &mut Run {
        self.end_run();
        let elapsed_ns = sample.tsc.and_then(|tsc| clock.elapsed_ns(tsc));
        // A sample can be a little older than the clock reading in the header.
        let elapsed_ns = elapsed_ns.map(|time| time.max(0) as u64);
        let (times, threshold) = elapsed_ns.map_or((0..0, 0), |time| self.bins.open(time));
        let tick = |time: u64| {
            let ticks = (u128::from(time) * u128::from(clock.tsc_khz)).div_ceil(1_000_000);
            u64::try_from(ticks + u128::from(clock.tsc)).unwrap_or(u64::MAX)
        };
        self.run.insert(Run {
            last: *sample,
            ticks: tick(times.start)..tick(times.end),
            elapsed_ns,
            activity: Activity::default(),
            threshold,
        })
    }

    fn draw(&mut self, draw: Draw) {
        if let Some(run) = &mut self.run {
            run.threshold = run.elapsed_ns.map_or(0, |time| self.bins.draw(time, draw));
        }
    }

    fn end_run(&mut self) {
        if let Some(run) = self.run.take() {
            self.threads.add(&run.last, &run.activity);
            if let Some(time) = run.elapsed_ns {
                self.bins.add(time, &run.activity);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        let (threads, bins) = other.finish();
        self.end_run();
        self.threads.merge(threads);
        self.bins.merge(bins);
    }

    pub fn finish(mut self) -> (Threads, Bins) {
        self.end_run();
        (self.threads, self.bins)
    }
}
