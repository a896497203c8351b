// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps sampling from taking over a CPU.
//!
//! Three things can make it do so, and each has its own check:
//!
//! - Entering and leaving an NMI takes a time that no handler can measure, so the rate is limited.
//! - The handler can take long, as when it copies a stack, so it is timed on a few samples.
//! - Counting resumes inside the handler, so a period shorter than the rest of the NMI samples the
//!   NMI for ever, and on a slow machine it does so at a modest rate. An engine gets a duty cycle if
//!   its period is short, or if it is found to be doing that.

use core::num::{NonZeroU32, NonZeroU64};

/// An engine is judged after this many samples, which are called a burst.
const BURST: u32 = 64;
/// So many samples at the end of a burst are timed.
const MIN_TIMED: u32 = 2;
/// A burst goes on until so many have been timed, for as long as they look too slow.
const MAX_TIMED: u32 = 8;
/// So many of the slowest are then left out, since an SMI or a hypervisor can hold up any handler.
const OUTLIERS: usize = 3;
/// It goes on for so many if the interrupted code seems not to run, and the CPU takes no interrupt.
/// That leaves time for code which has interrupts off to turn them on.
const MAX_STUCK: u32 = 128;
/// The number in its burst of the first sample that is timed.
const FIRST_TIMED: u32 = BURST - MIN_TIMED + 1;
/// An engine with a short period stays stopped for this many times as long as it ran.
/// A quarter of the time for each of the two engines leaves half for everything else.
const DELAY_PER_BURST: u64 = 3;
/// No machine takes this long from one sample of a short period to the next.
const ABSENCE_NS: u64 = 1_000_000;

const MAX_DELAY_NS: u64 = 100_000_000;

/// How fast the clock runs, and how fast a device may sample.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    /// The rate of the time-stamp counter.
    pub tsc_khz: NonZeroU32,
    /// Samples a second.
    pub max_sample_rate: NonZeroU32,
    /// The share of a CPU's time that one engine's handler may take. 100 is no limit.
    pub max_cpu_percent: NonZeroU32,
    /// Periods below this may be shorter than the way out of an NMI and back in.
    pub short_period: u32,
}

impl RateLimit {
    /// The least time that so many `samples` may take.
    fn cycles_for(self, samples: u32) -> u64 {
        let cycles = u64::from(samples).wrapping_mul(u64::from(self.tsc_khz.get()) * 1000);
        cycles / NonZeroU64::from(self.max_sample_rate)
    }

    fn nanoseconds(self, cycles: u64) -> u64 {
        cycles.saturating_mul(1_000_000) / NonZeroU64::from(self.tsc_khz)
    }
}

/// One run of the handler, up to now.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// When it began.
    pub start: u64,
    /// The time-stamp counter.
    pub now: u64,
    /// A checksum of the interrupted code's registers.
    pub registers: u64,
    /// How often the CPU has run the `irq_work` that [`Throttle::seems_stuck`] asks for.
    pub irq_work_runs: u64,
}

/// The samples of this burst that have been timed.
#[derive(Clone, Copy, Debug, Default)]
struct Timings {
    count: u32,
    cycles: u64,
    /// In falling order.
    slowest: [u64; OUTLIERS],
    registers: u64,
    irq_work_runs: u64,
    /// Whether anything but NMIs has run between any two of them.
    has_progressed: bool,
}

impl Timings {
    fn add(&mut self, timing: Timing, is_elsewhere: impl FnOnce() -> bool) {
        let cycles = timing.now.saturating_sub(timing.start);
        let has_changed =
            timing.registers != self.registers || timing.irq_work_runs != self.irq_work_runs;
        // A loop that only waits also keeps its registers, but its samples are of itself.
        self.has_progressed =
            self.has_progressed || self.count != 0 && (has_changed || !is_elsewhere());
        self.count = self.count.wrapping_add(1);
        self.cycles = self.cycles.saturating_add(cycles);
        let mut next = cycles;
        for slow in &mut self.slowest {
            (*slow, next) = (next.max(*slow), next.min(*slow));
        }
        self.registers = timing.registers;
        self.irq_work_runs = timing.irq_work_runs;
    }

    /// The cycles that the handler has taken in the whole burst, with the outliers or without them.
    fn estimate(&self, with_outliers: bool) -> u64 {
        let (mut cycles, mut count) = (self.cycles, self.count);
        for slow in self.slowest.into_iter().filter(|_| !with_outliers) {
            (cycles, count) = (cycles.saturating_sub(slow), count.saturating_sub(1));
        }
        let cycles = cycles.saturating_mul(self.samples().into());
        cycles.checked_div(count.into()).unwrap_or(0)
    }

    /// Those of the whole burst.
    fn samples(&self) -> u32 {
        self.count.wrapping_add(FIRST_TIMED - 1)
    }
}

/// Decides when one engine is throttled, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    limit: RateLimit,
    /// The number of the next sample that is timed.
    next_timed: u32,
    /// The samples until then.
    left: u32,
    timings: Timings,
    /// When the present burst, or throttling, began.
    began: u64,
    /// The same, but later by the time for which the engine was off or its threads were away.
    since: u64,
    /// The cycles that the present burst had taken when the engine was switched off.
    spent: u64,
}

impl Throttle {
    /// Holds an engine to `limit`.
    pub fn new(limit: RateLimit) -> Self {
        Self {
            limit,
            next_timed: FIRST_TIMED,
            left: FIRST_TIMED,
            timings: Timings::default(),
            began: 0,
            since: 0,
            spent: 0,
        }
    }

    /// A number that changes with every sample.
    pub fn samples(&self) -> u32 {
        self.next_timed.wrapping_sub(self.left)
    }

    /// Counts a sample, and says whether it is time to call [`Self::time_sample`].
    #[inline]
    pub fn count(&mut self) -> bool {
        self.left = self.left.wrapping_sub(1);
        self.left == 0
    }

    /// How many nanoseconds an engine with this `period` must now be throttled for, if any.
    ///
    /// `is_elsewhere` says whether the sample is of kernel code away from the interrupted code.
    pub fn time_sample(
        &mut self,
        timing: Timing,
        is_elsewhere: impl FnOnce() -> bool,
        period: u32,
    ) -> Option<u64> {
        self.timings.add(timing, is_elsewhere);
        let is_short = period < self.limit.short_period;
        let is_last = match self.timings.count {
            ..MIN_TIMED => false,
            // The duty cycle of a short period already bounds its handler.
            _ if is_short => true,
            count if !self.timings.has_progressed => count >= MAX_STUCK,
            count => count >= MAX_TIMED || self.excess(timing.now, true) == 0,
        };
        self.left = if is_last { FIRST_TIMED } else { 1 };
        self.next_timed = self.next_timed.wrapping_add(self.left);
        is_last
            .then(|| self.end_burst(timing.now, is_short))
            .filter(|&delay| delay != 0)
    }

    /// Whether the CPU seems to do nothing but take NMIs.
    ///
    /// A loop of system calls that is in step with the period looks the same, for as long as it runs.
    /// The caller tells them apart by queueing an `irq_work`, which a stuck CPU never gets to.
    pub fn seems_stuck(&self) -> bool {
        self.timings.count >= MIN_TIMED && !self.timings.has_progressed
    }

    /// The cycles that the burst would have to last longer, for the handler to be within its share.
    fn excess(&self, now: u64, with_outliers: bool) -> u64 {
        let percent = NonZeroU64::from(self.limit.max_cpu_percent);
        if percent.get() >= 100 {
            return 0;
        }
        let due = self.timings.estimate(with_outliers).saturating_mul(100) / percent;
        due.saturating_sub(now.wrapping_sub(self.began))
    }

    fn end_burst(&mut self, now: u64, is_short: bool) -> u64 {
        let mut delay = match self.timings.count {
            MAX_TIMED.. => self.limit.nanoseconds(self.excess(now, false)),
            _ => 0,
        };
        let (timings, took) = (core::mem::take(&mut self.timings), self.lap(now));
        if is_short || !timings.has_progressed {
            delay = delay.max(took.saturating_mul(DELAY_PER_BURST));
        }
        let allowed = u64::from(timings.samples()) * 1_000_000_000;
        let allowed = allowed / NonZeroU64::from(self.limit.max_sample_rate);
        allowed.saturating_sub(took).max(delay.min(MAX_DELAY_NS))
    }

    /// Stops the clock of the present burst, for an engine that is switched off.
    pub fn suspend(&mut self, now: u64) {
        self.spent = now.wrapping_sub(self.since);
    }

    /// Lets it run on. If it started afresh, the few samples left would look like a fast burst.
    pub fn resume(&mut self, now: u64) {
        self.since = now.wrapping_sub(core::mem::take(&mut self.spent));
    }

    /// Leaves a long time since the `last` sample out of the present burst.
    ///
    /// It stays as one sample's allowance, so that the burst does not look too fast.
    pub fn skip_absence(&mut self, last: u64, now: u64) {
        let absence = now.wrapping_sub(last).min(now.wrapping_sub(self.since));
        if self.limit.nanoseconds(absence) > ABSENCE_NS {
            let allowance = self.limit.cycles_for(1).saturating_add(1);
            self.since = self.since.wrapping_add(absence.saturating_sub(allowance));
        }
    }

    /// Caps the time that a suspended burst has taken at what the rate limit allows it.
    ///
    /// What a long period took says nothing of the load that a short one makes.
    pub fn limit_elapsed(&mut self) {
        let allowed = self.limit.cycles_for(BURST);
        self.spent = self.spent.min(allowed.saturating_add(1));
    }

    /// Starts timing afresh, and gives the nanoseconds since the last time that it did.
    pub fn lap(&mut self, now: u64) -> u64 {
        self.began = now;
        let since = core::mem::replace(&mut self.since, now);
        self.limit.nanoseconds(now.wrapping_sub(since))
    }
}
