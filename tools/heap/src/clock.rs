// SPDX-License-Identifier: MIT OR GPL-2.0

//! Chooses the clock that trackers read, and turns its times into those of the samples.

use std::{fs, io};

use rustix::time::{clock_gettime, ClockId};

/// Linux drops a time-stamp counter from this list when it finds that CPUs disagree about it.
const SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

#[derive(Clone, Copy)]
pub enum Clock {
    /// The samples have the time-stamp counter.
    Tsc,
    /// They have `CLOCK_MONOTONIC`, as perf's can.
    Monotonic,
    /// The same, but Linux derives it from the time-stamp counter, which costs half as much to read.
    Interpolated(Line),
    /// They have `CLOCK_MONOTONIC_RAW` at another rate, as the driver's do if the counter is unstable.
    Scaled { ns: u64, ticks: u64, per_ns: f64 },
}

/// The counter and `CLOCK_MONOTONIC` at one moment.
#[derive(Clone, Copy)]
struct Point {
    tsc: u64,
    ns: u64,
}

impl Point {
    fn now() -> Self {
        let brackets = [(); 4].map(|()| (tsc(), nanoseconds(ClockId::Monotonic), tsc()));
        let closest = brackets.into_iter().min_by_key(|b| b.2.wrapping_sub(b.0));
        let (before, ns, after) = closest.expect("there are several");
        let tsc = before + after.saturating_sub(before) / 2;
        Self { tsc, ns }
    }
}

/// NTP keeps changing the clock's rate, so that is measured again at each pass.
#[derive(Clone, Copy)]
pub struct Line {
    /// The rate is that from `old` to `new`. `middle` will be the next `old`.
    old: Point,
    middle: Point,
    new: Point,
    /// In units of 2^-56.
    ns_per_tick: i64,
}

impl Line {
    /// A rate over less time would have too much of the points' error.
    const SPAN_NS: u64 = 20_000_000;

    fn extend(&mut self, new: Point) {
        if new.ns - self.middle.ns >= Self::SPAN_NS {
            (self.old, self.middle) = (self.middle, new);
        }
        self.new = new;
        let ticks = new.tsc.saturating_sub(self.old.tsc).max(1);
        self.ns_per_tick = ((u128::from(new.ns - self.old.ns) << 56) / u128::from(ticks)) as i64;
    }
}

fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}

fn tsc() -> u64 {
    // SAFETY: Every x86-64 CPU has these instructions, and they touch no memory. The fence keeps later
    // loads from being done before the counter is read.
    unsafe {
        let tsc = std::arch::x86_64::_rdtsc();
        std::arch::x86_64::_mm_lfence();
        tsc
    }
}

impl Clock {
    /// `now` reads the samples' clock, which runs at `khz`.
    pub fn matching(now: impl Fn() -> u64, khz: u32) -> io::Result<Self> {
        let bracket = |read: &dyn Fn() -> u64| (read(), now(), read());
        let agrees = |clock: Self| {
            let (before, time, after) = bracket(&|| clock.now());
            (before..=after).contains(&time)
        };
        let sources = fs::read_to_string(SOURCES).unwrap_or("tsc".into());
        if sources.contains("tsc") && agrees(Self::Tsc) {
            return Ok(Self::Tsc);
        }
        if fs::read_to_string(SOURCE).is_ok_and(|name| name.contains("jiffies")) {
            return Err(io::Error::other(
                "Linux has no clock finer than its timer tick, which cannot order samples and frees",
            ));
        }
        if agrees(Self::Monotonic) {
            return Ok(Self::Monotonic);
        }
        let brackets = (0..16).map(|_| bracket(&|| nanoseconds(ClockId::MonotonicRaw)));
        let closest = brackets.min_by_key(|&(before, _, after)| after - before);
        let (before, ticks, after) = closest.expect("there are several");
        Ok(Self::Scaled {
            ns: before + (after - before) / 2,
            ticks,
            per_ns: f64::from(khz) / 1e6,
        })
    }

    /// Gives up some tens of nanoseconds of accuracy, which is less than a sample's interrupt takes.
    pub fn cheapened(self) -> Self {
        let is_from_tsc = || fs::read_to_string(SOURCE).is_ok_and(|name| name.trim() == "tsc");
        if !matches!(self, Self::Monotonic) || !is_from_tsc() {
            return self;
        }
        let now = Point::now();
        Self::Interpolated(Line {
            old: now,
            middle: now,
            new: now,
            ns_per_tick: 0,
        })
    }

    /// Call this before the times since the last call are converted.
    pub fn calibrate(&mut self) {
        if let Self::Interpolated(line) = self {
            line.extend(Point::now());
        }
    }

    /// As `clock` in `struct header`.
    pub fn word(self) -> u64 {
        match self {
            Self::Tsc | Self::Interpolated(_) => u64::MAX,
            Self::Monotonic => ClockId::Monotonic as u64,
            Self::Scaled { .. } => ClockId::MonotonicRaw as u64,
        }
    }

    /// The time now, on the samples' clock.
    pub fn now(self) -> u64 {
        self.convert(match self {
            Self::Tsc | Self::Interpolated(_) => tsc(),
            Self::Monotonic => nanoseconds(ClockId::Monotonic),
            Self::Scaled { .. } => nanoseconds(ClockId::MonotonicRaw),
        })
    }

    /// A tracker's time, on the samples' clock.
    #[inline]
    pub fn convert(&self, time: u64) -> u64 {
        match *self {
            Self::Interpolated(ref line) => {
                let ticks = time.wrapping_sub(line.new.tsc) as i64;
                // The upper half of a product needs no shift, and every record passes here.
                let ns = (i128::from(ticks << 8) * i128::from(line.ns_per_tick)) >> 64;
                line.new.ns.wrapping_add_signed(ns as i64)
            }
            Self::Scaled { ns, ticks, per_ns } => {
                ticks.saturating_add((time.saturating_sub(ns) as f64 * per_ns) as u64)
            }
            _ => time,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_follows_a_change_of_rate() {
        let start = Point { tsc: 0, ns: 0 };
        let mut line = Line {
            old: start,
            middle: start,
            new: start,
            ns_per_tick: 0,
        };
        for (tsc, ns) in [(200, 100), (600, 200)].map(|(a, b)| (a * 1_000_000, b * 1_000_000)) {
            line.extend(Point { tsc, ns });
        }
        let times = [400_000_000, 600_000_004].map(|tsc| Clock::Interpolated(line).convert(tsc));
        assert_eq!(times, [150_000_000, 200_000_001]);
    }

    #[test]
    fn a_scaled_time_is_exact_after_a_week() {
        let clock = Clock::Scaled {
            ns: 1000,
            ticks: u64::MAX / 2,
            per_ns: 2.5,
        };
        let week = 7 * 86_400 * 1_000_000_000;
        assert_eq!(clock.convert(1002 + week), u64::MAX / 2 + week * 5 / 2 + 5);
    }
}
