// SPDX-License-Identifier: MIT OR GPL-2.0

//! Programs one IBS engine: its control words, and the order in which they must be written.

use crate::abi;
use crate::cpu::{Cpu, Quirks};
use crate::device::{Device, Unit};
use crate::host::Hardware;
use crate::period::Randomiser;
use crate::registers::{FetchCtl, FetchCtl2, Msr, OpCtl, OpCtl2, LATENCY_STEP, PERIOD_STEP};
use crate::{settings::Settings, when};

/// Dis is bit 0 of both second control registers.
const DIS: u64 = OpCtl2::new().with_dis(true).into_bits();
const _: () = assert!(DIS == FetchCtl2::new().with_dis(true).into_bits());

/// What the engine held when it was stopped.
pub(super) struct Stopped {
    pub(super) count: u32,
    pub(super) had_sample: bool,
}

/// The writes that start an engine.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Start {
    unit: Unit,
    clears_sticky_bits: bool,
    ctl: u64,
    ctl2: Option<u64>,
}

impl Start {
    /// Makes them, with `write`.
    #[inline(always)]
    pub fn run(self, write: impl Fn(Msr, u64)) {
        if self.clears_sticky_bits {
            write(Msr::OpData3, 0);
        }
        write(self.unit.ctl(), self.ctl);
        if let Some(ctl2) = self.ctl2 {
            write(self.unit.ctl2(), ctl2);
        }
    }
}

/// The control word that starts a period.
#[derive(Clone, Copy, Debug)]
pub(super) struct NextPeriod {
    ctl: u64,
    /// The bits of a sample's control word that hardware has made random and the next period keeps.
    jitter: u64,
}

impl NextPeriod {
    #[inline(always)]
    pub(super) fn after(self, sample: u64) -> u64 {
        self.ctl | sample & self.jitter
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Engine {
    pub(super) unit: Unit,
    pub(super) workarounds: Quirks,
    next: NextPeriod,
    /// The second control word, on CPUs that have one.
    ctl2: Option<u64>,
    /// Whether writing `next` is all that a new period takes.
    rearms_at_once: bool,
    has_dis: bool,
    has_counter: bool,
    period: u32,
    restart_period: u32,
    randomiser: Randomiser,
}

/// The filters that hardware may apply: `IBS_REQUIRE_*`, `IBS_KIND_*` and the least latency.
fn hardware_filters(settings: &Settings) -> (impl Fn(u32) -> bool, u32, u32) {
    let config = settings.config();
    let (require, kinds, latency) = match settings.hardware_may_filter() {
        true => (config.require, config.kinds, config.min_latency),
        false => (0, 0, 0),
    };
    (move |bit| require & bit != 0, kinds, latency)
}

fn op_words(settings: &Settings) -> (u64, u64) {
    let (requires, kinds, min_latency) = hardware_filters(settings);
    let (has, quirks) = (settings.cpu().capabilities, settings.cpu().quirks);
    let mut ctl = OpCtl::new()
        .with_cnt_ctl(!settings.has_flag(abi::IBS_COUNT_CYCLES))
        .with_l3_miss_only(has.zen4() && requires(abi::IBS_REQUIRE_L3_MISS));
    // The threshold must lie below the least latency wanted, in case hardware compares strictly.
    let steps = (min_latency.saturating_sub(1) / LATENCY_STEP).min(16);
    if has.load_latency() && steps > 0 {
        ctl.set_ld_lat_en(true);
        ctl.set_ld_lat_thrsh(steps as u8 - 1);
        ctl.set_l3_miss_only(ctl.l3_miss_only() || quirks.latency_needs_l3_miss());
    }
    let ctl2 = OpCtl2::new()
        .with_exclude_kernel(has.bit63_filter() && requires(abi::IBS_REQUIRE_USER))
        .with_exclude_user(has.bit63_filter() && requires(abi::IBS_REQUIRE_KERNEL))
        .with_strm_st_only(kinds == abi::IBS_KIND_STREAMING_STORE);
    (ctl.into(), ctl2.into())
}

fn fetch_words(settings: &Settings) -> (u64, u64) {
    let (requires, _, min_latency) = hardware_filters(settings);
    let has = settings.cpu().capabilities;
    let ctl = FetchCtl::new()
        .with_rand_en(!settings.has_flag(abi::IBS_NO_JITTER))
        .with_l3_miss_only(requires(abi::IBS_REQUIRE_L3_MISS));
    let steps = (min_latency / LATENCY_STEP).min(15) as u8;
    let ctl2 = FetchCtl2::new()
        .with_lat_thrsh(if has.fetch_latency() { steps } else { 0 })
        .with_exclude_kernel(has.bit63_filter() && requires(abi::IBS_REQUIRE_USER))
        .with_exclude_user(has.bit63_filter() && requires(abi::IBS_REQUIRE_KERNEL));
    (ctl.into(), ctl2.into())
}

/// The two control words, without period, count or En.
fn words(unit: Unit, settings: &Settings) -> (u64, u64) {
    match unit {
        Unit::Op => op_words(settings),
        Unit::Fetch => fetch_words(settings),
    }
}

/// The bits of the control word that say how to count, for the perf event that claims `unit`.
pub fn counting_mode(unit: Unit, settings: &Settings) -> u64 {
    let mode = match unit {
        Unit::Op => OpCtl::new().with_cnt_ctl(true).into_bits(),
        Unit::Fetch => FetchCtl::new().with_rand_en(true).into_bits(),
    };
    words(unit, settings).0 & mode
}

/// Whether hardware rejects some samples, so that samples times period is no longer a total.
pub fn uses_hardware_filters(unit: Unit, settings: &Settings) -> bool {
    words(unit, settings) != (counting_mode(unit, settings), 0)
}

/// Whether some driver is running `unit`, so that this one must keep off it.
pub fn is_busy(unit: Unit, cpu: &Cpu, read: impl Fn(Msr) -> u64) -> bool {
    read(unit.ctl()) & unit.enable_bit() != 0
        && !(cpu.capabilities.dis() && read(unit.ctl2()) & DIS != 0)
}

impl Engine {
    pub(super) fn new(unit: Unit, settings: &Settings) -> Self {
        let (config, period) = (settings.config(), settings.period());
        let (ctl, ctl2) = words(unit, settings);
        // A counter that starts at the period might run all the way round.
        let start = settings.start_count().min(period - PERIOD_STEP);
        let ctl = unit.with_count(unit.with_period(ctl, period), start) | unit.enable_bit();

        let has_dis = settings.cpu().capabilities.dis();
        let has_counter = Device::Ibs(unit).has_counter(settings.cpu());
        let ctl2 = (has_dis || ctl2 != 0).then_some(ctl2);
        let jitters = unit == Unit::Op && has_counter && !settings.has_flag(abi::IBS_NO_JITTER);
        // Hardware offers 7 random bits. They all help, where they shorten the period by under 1%.
        let jitter = if start == 0 && period >= 8192 {
            0x7f
        } else {
            0xf
        };
        let randomiser = Randomiser::new(config.random_seed, config.random_mask);
        let workarounds = settings.workarounds();
        Self {
            unit,
            workarounds,
            next: NextPeriod {
                ctl,
                jitter: unit.with_count(0, when(jitters, jitter)),
            },
            ctl2,
            rearms_at_once: ctl2.is_none()
                && !randomiser.is_active()
                && settings.restart_period() == period
                && !workarounds.erratum_718()
                && !workarounds.fetch_reset(),
            has_dis,
            has_counter,
            period,
            restart_period: settings.restart_period(),
            randomiser,
        }
    }

    /// How much is counted between two samples.
    pub(super) fn interval(&self) -> u32 {
        self.period.saturating_sub(self.unit.count(self.next.ctl))
    }

    /// Chooses the length of the period after this one.
    pub(super) fn next_period(&mut self) {
        self.set_period(self.period);
    }

    /// Chooses the length of the first period after a restart.
    pub(super) fn restart_period(&mut self) {
        self.set_period(self.restart_period);
    }

    fn set_period(&mut self, base: u32) {
        let period = self.randomiser.lengthen(base);
        self.next.ctl = self.unit.with_period(self.next.ctl, period);
    }

    /// Whether an engine whose control word is `ctl` was counting until it took its sample.
    ///
    /// If not, perf is in the middle of stopping it. Starting it then would raise erratum 420, or
    /// a warning from perf's handler.
    #[inline(always)]
    pub(super) fn was_counting(&self, unit: Unit, ctl: u64, hardware: &impl Hardware) -> bool {
        ctl & unit.enable_bit() != 0
            && ctl & unit.with_period(0, u32::MAX) != 0
            && !(self.has_dis && hardware.read(unit.ctl2()) & DIS != 0)
    }

    /// The control word of a sample, with the bits that perf has cleared if it is throttling.
    pub(super) fn as_sampled(&self, ctl: u64) -> u64 {
        let unit = self.unit;
        let ctl = ctl | unit.enable_bit() | unit.valid_bit();
        match unit.period(ctl) {
            0 => unit.with_period(ctl, self.period),
            _ => ctl,
        }
    }

    /// How to start the next period, if that takes one write and no erratum is in the way.
    pub(super) fn shortcut(&self) -> Option<NextPeriod> {
        let is_simple = self.rearms_at_once && self.workarounds == Quirks::new();
        is_simple.then_some(self.next)
    }

    /// Starts the next period, after the sample whose control word is `sample`.
    #[inline(always)]
    pub(super) fn rearm(&mut self, unit: Unit, sample: u64, hardware: impl Hardware) {
        if self.rearms_at_once {
            return hardware.write(unit.ctl(), self.next.after(sample));
        }
        self.next_period();
        self.announce_period(&hardware);
        // Nothing says that a lone write re-arms an engine that has Dis, so do as Linux does.
        if self.has_dis {
            hardware.write(unit.ctl2(), DIS);
        }
        if self.workarounds.fetch_reset() {
            hardware.write(unit.ctl(), 0);
        }
        let start = self.start_with(self.next.after(sample));
        start.run(|msr, value| hardware.write(msr, value));
    }

    pub(super) fn announce_period(&self, hardware: &impl Hardware) {
        hardware.announce_period(self.unit.period(self.next.ctl));
    }

    /// How to start a stopped engine, at `count` or else at the start count.
    pub(super) fn start(&self, count: Option<u32>) -> Start {
        let last = self.unit.period(self.next.ctl).saturating_sub(1);
        self.start_with(match count.filter(|_| self.has_counter) {
            Some(count) => self.unit.with_count(self.next.ctl, count.min(last)),
            None => self.next.ctl,
        })
    }

    #[inline(always)]
    fn start_with(&self, ctl: u64) -> Start {
        Start {
            unit: self.unit,
            clears_sticky_bits: self.workarounds.erratum_718(),
            ctl,
            ctl2: self.ctl2,
        }
    }

    pub(super) fn clear_sticky_bits(&self, hardware: &impl Hardware) {
        if self.workarounds.erratum_718() {
            hardware.write(Msr::OpData3, 0);
        }
    }

    /// Stops the engine, and wipes any sample that it holds.
    pub(super) fn stop(&self, hardware: &impl Hardware) -> Stopped {
        let unit = self.unit;
        if self.ctl2.is_some() {
            hardware.write(unit.ctl2(), if self.has_dis { DIS } else { 0 });
        }
        let ctl = hardware.read(unit.ctl());
        if self.workarounds.erratum_420() && ctl & unit.enable_bit() != 0 {
            hardware.write(unit.ctl(), unit.enable_bit());
        }
        hardware.write(unit.ctl(), 0);
        hardware.expect_late_nmi(hardware.tsc());
        Stopped {
            count: self.count_in(ctl),
            had_sample: ctl & unit.valid_bit() != 0,
        }
    }

    /// How far the running engine has counted.
    pub(super) fn count(&self, hardware: &impl Hardware) -> u32 {
        self.count_in(hardware.read(self.unit.ctl()))
    }

    fn count_in(&self, ctl: u64) -> u32 {
        if self.has_counter && ctl & self.unit.valid_bit() == 0 {
            self.unit.count(ctl)
        } else {
            0
        }
    }
}
