// SPDX-License-Identifier: MIT OR GPL-2.0

//! What Linux's IBS driver does with the claim, as `arch/x86/events/amd/ibs.c` has it in 7.3.

use crate::host::Hardware;
use ibs_core::amd::msrs::Msrs;
use ibs_core::cpu::Cpu;
use ibs_core::device::{Device, Unit};
use ibs_core::sampler::{amd::claim, EventState};
use ibs_core::settings::Settings;

const DIS: u64 = 1;

pub struct Perf {
    cpu: Cpu,
    unit: Unit,
    config: u64,
    sample_period: i64,
    period_left: i64,
    /// Samples that were in flight when the engine was stopped, and that it has overwritten.
    pub wiped: u64,
    /// Samples that its handler took and did not pass on, because it expected a longer period.
    pub dropped: u64,
}

impl Perf {
    pub fn new(unit: Unit, settings: &Settings) -> Self {
        let request = claim::request(unit, settings);
        Self {
            cpu: *settings.cpu(),
            unit,
            config: request.config,
            sample_period: request.period as i64,
            period_left: request.period as i64,
            wiped: 0,
            dropped: 0,
        }
    }

    /// Works out the next period, and says whether the last one is complete.
    fn complete_period(&mut self) -> bool {
        let min = Device::Ibs(self.unit).periods(&self.cpu).min.into();
        let is_complete = self.period_left < min;
        if self.period_left <= -self.sample_period {
            self.period_left = self.sample_period;
        } else if is_complete {
            self.period_left += self.sample_period;
        }
        is_complete
    }

    fn arm(&self, hardware: &Hardware) {
        let ctl = self.unit.with_period(self.config, self.period_left as u32);
        if self.unit == Unit::Fetch && self.cpu.quirks.fetch_reset() {
            hardware.write(self.unit.ctl(), ctl);
        }
        hardware.write(self.unit.ctl(), ctl | self.unit.enable_bit());
        if self.cpu.capabilities.dis() {
            hardware.write(self.unit.ctl2(), 0);
        }
    }

    pub fn start(&mut self, hardware: &Hardware) {
        self.wiped += u64::from(hardware.has_sample());
        self.complete_period();
        self.arm(hardware);
        hardware.event_state.set(EventState::Active);
    }

    pub fn stop(&mut self, hardware: &Hardware) {
        let unit = self.unit;
        let ctl = hardware.read(unit.ctl());
        if Device::Ibs(unit).has_counter(&self.cpu) {
            self.period_left -= i64::from(unit.count(ctl));
        }
        if self.cpu.capabilities.dis() {
            hardware.write(unit.ctl2(), DIS);
        } else {
            let ctl = unit.with_period(ctl, 0);
            hardware.write(unit.ctl(), ctl);
            hardware.write(unit.ctl(), ctl & !unit.enable_bit());
        }
        hardware.event_state.set(EventState::Inactive);
    }

    /// Its NMI handler, which runs after the driver's.
    pub fn nmi(&mut self, hardware: &Hardware, overflow: impl FnOnce()) {
        let is_disabled = self.cpu.capabilities.dis() && hardware.read(self.unit.ctl2()) & DIS != 0;
        if hardware.event_state.get() != EventState::Active || is_disabled || !hardware.has_sample()
        {
            return;
        }
        let period = self.unit.period(hardware.read(self.unit.ctl()));
        self.period_left -= i64::from(period);
        match self.complete_period() {
            true => overflow(),
            // It completed after the driver had stopped the engine.
            false if period == 0 => self.wiped += 1,
            false => self.dropped += 1,
        }
        self.arm(hardware);
    }
}
