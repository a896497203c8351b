// SPDX-License-Identifier: MIT OR GPL-2.0

//! When an engine is throttled, and for how long.

use ibs_core::throttle::{RateLimit, Throttle, Timing};

/// A clock of one cycle a nanosecond, and 100,000 samples a second.
fn throttle(percent: u32) -> Throttle {
    Throttle::new(RateLimit {
        tsc_khz: 1_000_000.try_into().unwrap(),
        max_sample_rate: 100_000.try_into().unwrap(),
        max_cpu_percent: percent.try_into().unwrap(),
        short_period: 4096,
    })
}

/// Samples at even intervals.
#[derive(Clone, Copy)]
struct Burst {
    start: u64,
    samples: u64,
    interval: u64,
    period: u32,
    /// The handler's time and the interrupted registers, by the sample's number.
    handler: fn(u64) -> u64,
    registers: fn(u64) -> u64,
    is_elsewhere: bool,
    /// Whether an `irq_work` that is queued at one sample runs before the next.
    takes_interrupts: bool,
}

const CHEAP: Burst = Burst {
    start: 0,
    samples: 70,
    interval: 20_000,
    period: 65536,
    handler: |_| 200,
    registers: |number| number,
    is_elsewhere: true,
    takes_interrupts: false,
};

impl Burst {
    /// The sample after which `throttle` first stops the engine, if any, and for how long.
    fn run(self, mut throttle: Throttle) -> Option<(u64, u64)> {
        let mut irq_work_runs = 0;
        (1..=self.samples).find_map(|number| {
            irq_work_runs += u64::from(self.takes_interrupts && throttle.seems_stuck());
            let now = self.start + number * self.interval;
            let timing = Timing {
                start: now - (self.handler)(number),
                now,
                registers: (self.registers)(number),
                irq_work_runs,
            };
            let is_timed = throttle.count();
            let delay =
                is_timed.then(|| throttle.time_sample(timing, || self.is_elsewhere, self.period));
            assert_eq!(u64::from(throttle.samples()), number);
            Some((number, delay??))
        })
    }
}

#[test]
fn it_holds_the_rate_and_gives_short_periods_a_duty_cycle() {
    let run = |interval, period| {
        Burst {
            interval,
            period,
            ..CHEAP
        }
        .run(throttle(25))
    };
    assert_eq!(run(10_000, 65536), None);
    assert_eq!(run(1_000, 65536), Some((64, 64 * 9_000)));
    assert_eq!(run(80_000, 4096), None);
    assert_eq!(run(80_000, 4080), Some((64, 3 * 64 * 80_000)));
    assert_eq!(run(1_000_000, 144), Some((64, 100_000_000)));
}

#[test]
fn a_slow_burst_earns_no_long_throttle_under_new_settings() {
    let run = |period| {
        let (mut throttle, start) = (throttle(25), 100_000_000);
        throttle.suspend(90_000_000);
        throttle.limit_elapsed();
        throttle.resume(start);
        Burst {
            start,
            interval: 0,
            period,
            ..CHEAP
        }
        .run(throttle)
    };
    assert_eq!(run(65536), None);
    assert_eq!(run(144), Some((64, 3 * 640_001)));
}

#[test]
fn a_slow_handler_is_held_to_its_share() {
    let run = |handler, percent| Burst { handler, ..CHEAP }.run(throttle(percent));
    assert_eq!(run(|_| 5_000, 25), None);
    assert_eq!(run(|_| 15_000, 25), Some((70, 70 * 40_000)));
    assert_eq!(run(|_| 15_000, 50), Some((70, 70 * 10_000)));
    assert_eq!(run(|_| 20_000, 100), None);
    // Of the five that count, three are slow.
    assert_eq!(
        run(|number| (number % 4).min(1) * 15_000, 25),
        Some((70, 70 * 16_000))
    );
}

#[test]
fn a_few_samples_that_are_held_up_throttle_nothing() {
    let handler = |number| {
        if (63..66).contains(&number) {
            1_000_000
        } else {
            200
        }
    };
    assert_eq!(Burst { handler, ..CHEAP }.run(throttle(25)), None);
}

#[test]
fn the_handlers_share_is_of_the_time_with_absences() {
    let (mut throttle, start) = (throttle(25), 50_000_000);
    throttle.skip_absence(0, start);
    assert_eq!(
        Burst {
            start,
            handler: |_| 15_000,
            ..CHEAP
        }
        .run(throttle),
        None
    );
}

#[test]
fn an_engine_that_samples_only_its_own_nmi_gets_a_duty_cycle() {
    let run = |registers, is_elsewhere| {
        Burst {
            samples: 190,
            registers,
            is_elsewhere,
            ..CHEAP
        }
        .run(throttle(100))
    };
    assert_eq!(run(|_| 7, true), Some((190, 3 * 190 * 20_000)));
    assert_eq!(run(|_| 7, false), None, "a loop that waits");
    assert_eq!(
        run(|number| number / 180, true),
        None,
        "a loop that was in step"
    );
}

#[test]
fn a_loop_that_stays_in_step_with_the_period_is_not_throttled() {
    let in_step = Burst {
        samples: 1000,
        registers: |_| 7,
        takes_interrupts: true,
        ..CHEAP
    };
    assert_eq!(in_step.run(throttle(100)), None);
}
