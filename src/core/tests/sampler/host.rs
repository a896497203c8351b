// SPDX-License-Identifier: MIT OR GPL-2.0

//! One CPU of the emulator's hardware model, as the sampler's host.

use crate::client::Task;
use ibs_core::amd::{msrs::Msrs, registers::Msr};
use ibs_core::device::Unit;
use ibs_core::sampler::{EventState, Host};
use ibs_core::stats::EngineStats;
use ibs_model::rig::{Counter, Machine, Rig, LOAD};
use std::cell::{Cell, RefCell};

pub struct Hardware {
    pub rig: RefCell<Rig>,
    pub unit: Unit,
    pub stats: EngineStats,
    pub event_state: Cell<EventState>,
    /// When the throttle's timer fires, if it has been started.
    pub timer: Cell<Option<u64>>,
}

impl Hardware {
    pub fn new(machine: &'static Machine, unit: Unit) -> Self {
        Self {
            rig: Rig::on(machine, 0).into(),
            unit,
            stats: EngineStats::default(),
            event_state: EventState::Active.into(),
            timer: None.into(),
        }
    }

    /// Runs so many of the things that the engine counts. Every other op of the first 8 is a load.
    pub fn run(&self, count: u32) {
        let mut rig = self.rig.borrow_mut();
        let singly = if self.unit == Unit::Op {
            count.min(8)
        } else {
            count
        };
        for index in 0..singly {
            match index % 2 {
                0 => rig.access(0x10_0000, LOAD),
                _ => rig.run(1),
            }
        }
        rig.run((count - singly).try_into().unwrap());
    }

    pub fn count(&self, counter: Counter) -> u64 {
        self.rig.borrow_mut().count(counter)
    }

    /// The samples that the hardware has taken.
    pub fn samples(&self) -> u64 {
        self.count(Counter::OpSamples) + self.count(Counter::FetchSamples)
    }

    pub fn has_sample(&self) -> bool {
        self.read(self.unit.ctl()) & self.unit.valid_bit() != 0
    }

    /// Lets time pass, with nothing running, until `time`.
    pub fn sleep_until(&self, time: u64) {
        self.rig.borrow().emulator.now_ns.set(time.max(self.tsc()));
    }
}

impl Msrs for &Hardware {
    fn read(self, msr: Msr) -> u64 {
        self.rig.borrow_mut().read(msr as u32)
    }

    fn write(self, msr: Msr, value: u64) {
        self.rig.borrow_mut().write(msr as u32, value);
    }
}

impl Host for &Hardware {
    type Context = Task;
    type Msrs = Self;

    fn context(self) -> Task {
        Task
    }

    fn msrs(self) -> Self {
        self
    }

    fn tsc(self) -> u64 {
        self.rig.borrow().emulator.now_ns.get()
    }

    fn event_state(self) -> EventState {
        self.event_state.get()
    }

    fn stopped_by_perf(self) -> bool {
        false
    }

    fn expect_late_nmi(self, _: u64) {}

    /// The model's clock stands still during a handler.
    fn last_sample_tsc(self) -> u64 {
        self.tsc()
    }

    fn interrupted_ip(self) -> Option<u64> {
        Some(0)
    }

    fn registers_checksum(self) -> u64 {
        self.samples()
    }

    /// The checksum changes with every sample, so the sampler has no reason to ask.
    fn queue_irq_work(self) {
        panic!("the interrupted code has run");
    }

    fn irq_work_runs(self) -> u64 {
        0
    }

    fn unthrottle_after(self, nanoseconds: u64) {
        self.timer.set(Some(self.tsc() + nanoseconds));
    }

    fn stats(&self) -> &EngineStats {
        &self.stats
    }
}
