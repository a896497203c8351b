// SPDX-License-Identifier: GPL-2.0

//! Intel's architectural performance monitoring, version 2, with PEBS.

use super::counter::{CoreCounter, Select};
use super::event::Event;
use super::pebs::{self, Record};
use crate::counters::{Counter, Counters};
use crate::host::{Host, Refusal, Tracing};
use crate::knobs::{Knob, Knobs};
use crate::retired::Retired;

const GENERAL: usize = 4;
const FIXED_EVENTS: [Event; 3] = [Event::Instructions, Event::Cycles, Event::Cycles];
const ALL: usize = GENERAL + FIXED_EVENTS.len();

const FIRST_VALUE: u32 = 0xc1;
const FIRST_SELECT: u32 = 0x186;
const MISC_ENABLE: u32 = 0x1a0;
const FIRST_FIXED_VALUE: u32 = 0x309;
const CAPABILITIES: u32 = 0x345;
const FIXED_CONTROL: u32 = 0x38d;
const GLOBAL_STATUS: u32 = 0x38e;
const GLOBAL_CONTROL: u32 = 0x38f;
const GLOBAL_STATUS_CLEAR: u32 = 0x390;
const PEBS_ENABLE: u32 = 0x3f1;
const LATENCY_THRESHOLD: u32 = 0x3f6;
const FIRST_WIDE_VALUE: u32 = 0x4c1;
const DS_AREA: u32 = 0x600;

/// Monitoring is present, and the branch trace store is not.
const MISC_READ_ONLY: u64 = (1 << 7) | (1 << 11);
const MISC_FAST_STRINGS: u64 = 1;
/// Format 3, trap-like, with registers; counters take full-width writes.
const CAPABILITIES_VALUE: u64 = 0x23c0;
const STATUS_PEBS_THRESHOLD: u64 = 1 << 62;
const RDPMC_FIXED: u32 = 1 << 30;

#[derive(Default)]
pub struct IntelPmu {
    /// The general counters, and then the fixed ones.
    counters: [CoreCounter; ALL],
    /// By general counter: it has wrapped, so its next event makes a record.
    armed: [bool; GENERAL],
    misc_enable: u64,
    fixed_control: u64,
    global_status: u64,
    global_control: u64,
    pebs_enable: u64,
    latency_threshold: u16,
    ds_area: u64,
}

/// A counter's bit in the global registers.
fn global_bit(index: usize) -> u64 {
    if index < GENERAL {
        1 << index
    } else {
        1 << (32 + index - GENERAL)
    }
}

fn index_in(msr: u32, first: u32, count: usize) -> Option<usize> {
    Some(msr.wrapping_sub(first) as usize).filter(|&index| index < count)
}

/// The counter whose value an MSR holds.
fn value_index(msr: u32) -> Option<usize> {
    (index_in(msr, FIRST_VALUE, GENERAL).or(index_in(msr, FIRST_WIDE_VALUE, GENERAL))).or(index_in(
        msr,
        FIRST_FIXED_VALUE,
        FIXED_EVENTS.len(),
    )
    .map(|fixed| GENERAL + fixed))
}

impl IntelPmu {
    pub fn new() -> Self {
        Self {
            misc_enable: MISC_FAST_STRINGS,
            global_control: (1 << GENERAL) - 1,
            ..Self::default()
        }
    }

    pub fn cpuid(leaf: u32, registers: &mut [u32; 4]) {
        const DS_64_BIT: u32 = 1 << 2;
        const HAS_CAPABILITIES: u32 = 1 << 15;
        const DEBUG_STORE: u32 = 1 << 21;
        match leaf {
            1 => {
                registers[2] |= DS_64_BIT | HAS_CAPABILITIES;
                registers[3] |= DEBUG_STORE;
            }
            // Version 2; four general and three fixed counters of 48 bits; seven known events.
            0xa => *registers = [0x0730_0402, 0, 0, 0x603],
            _ => {}
        }
    }

    pub fn read_msr(&self, msr: u32) -> Result<u64, Refusal> {
        if let Some(index) = value_index(msr) {
            return Ok(self.counters[index].value());
        }
        if let Some(index) = index_in(msr, FIRST_SELECT, GENERAL) {
            return Ok(self.counters[index].select.into_bits());
        }
        Ok(match msr {
            MISC_ENABLE => self.misc_enable | MISC_READ_ONLY,
            CAPABILITIES => CAPABILITIES_VALUE,
            FIXED_CONTROL => self.fixed_control,
            GLOBAL_STATUS => self.global_status,
            GLOBAL_CONTROL => self.global_control,
            GLOBAL_STATUS_CLEAR => 0,
            PEBS_ENABLE => self.pebs_enable,
            LATENCY_THRESHOLD => self.latency_threshold.into(),
            DS_AREA => self.ds_area,
            _ => return Err(Refusal::Unclaimed),
        })
    }

    pub fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Refusal> {
        if let Some(index) = value_index(msr) {
            // CAST: The older alias takes 32 bits and extends their sign.
            let narrow = index_in(msr, FIRST_VALUE, GENERAL).map(|_| value as i32 as u64);
            self.counters[index].set_value(narrow.unwrap_or(value));
            if let Some(armed) = self.armed.get_mut(index) {
                *armed = false;
            }
            return Ok(());
        }
        match (msr, index_in(msr, FIRST_SELECT, GENERAL)) {
            (_, Some(index)) => self.counters[index].select = value.into(),
            (MISC_ENABLE, _) => self.misc_enable = value,
            (CAPABILITIES | GLOBAL_STATUS, _) => return Err(Refusal::Fault),
            (FIXED_CONTROL, _) => self.fixed_control = value,
            (GLOBAL_CONTROL, _) => self.global_control = value,
            (GLOBAL_STATUS_CLEAR, _) => self.global_status &= !value,
            (PEBS_ENABLE, _) => self.pebs_enable = value,
            (LATENCY_THRESHOLD, _) => {
                self.latency_threshold = value.try_into().map_err(|_| Refusal::Fault)?
            }
            (DS_AREA, _) => self.ds_area = value,
            _ => return Err(Refusal::Unclaimed),
        }
        self.choose_events();
        Ok(())
    }

    fn choose_events(&mut self) {
        let (general, fixed) = self.counters.split_at_mut(GENERAL);
        for counter in general {
            counter.event = Event::intel(
                counter.select.code(),
                counter.select.unit_mask(),
                self.latency_threshold,
            );
        }
        for (index, counter) in fixed.iter_mut().enumerate() {
            let control = self.fixed_control >> (4 * index);
            counter.event = FIXED_EVENTS[index];
            counter.select = Select::new()
                .with_kernel(control & 1 != 0)
                .with_user(control & 2 != 0)
                .with_enable(control & 3 != 0)
                .with_interrupt(control & 8 != 0);
        }
    }

    pub fn read_pmc(&self, number: u32) -> Option<u64> {
        let fixed = index_in(number, RDPMC_FIXED, FIXED_EVENTS.len()).map(|fixed| GENERAL + fixed);
        Some(self.counters[index_in(number, 0, GENERAL).or(fixed)?].value())
    }

    fn is_running(&self, index: usize) -> bool {
        self.global_control & global_bit(index) != 0 && self.counters[index].is_enabled()
    }

    fn is_precise(&self, index: usize) -> bool {
        index < GENERAL && self.pebs_enable & global_bit(index) != 0
    }

    pub fn tracing(&self) -> Tracing {
        let needs = |index| {
            if self.is_precise(index) {
                Tracing::Steps
            } else {
                Tracing::Blocks
            }
        };
        (0..ALL)
            .filter(|&index| self.is_running(index))
            .map(needs)
            .max()
            .unwrap_or(Tracing::Off)
    }

    pub fn retire(
        &mut self,
        host: &dyn Host,
        knobs: &Knobs,
        totals: &mut Counters,
        retired: &Retired,
    ) {
        let cycles_per_op = knobs.get(Knob::CyclesPerOp);
        for index in 0..ALL {
            if !self.is_running(index) || !self.counters[index].counts_in(retired.block.user) {
                continue;
            }
            for op in 0..retired.len() {
                let counter = &mut self.counters[index];
                let amount = counter.increment(retired, op, cycles_per_op);
                if counter.add(amount) {
                    self.wrap(host, index);
                } else if amount != 0 && self.is_precise(index) && self.armed[index] {
                    let event = self.counters[index].event;
                    let record = Record::new(
                        host,
                        knobs,
                        &retired.op(op),
                        retired.block.next_pc,
                        index,
                        event,
                    );
                    totals.add(
                        Counter::PebsRecords,
                        self.store(host, index, &record).into(),
                    );
                }
            }
        }
    }

    fn wrap(&mut self, host: &dyn Host, index: usize) {
        self.global_status |= global_bit(index);
        if self.is_precise(index) {
            self.armed[index] = true;
        } else if self.counters[index].select.interrupt() {
            host.raise_counter_interrupt();
        }
    }

    /// Returns true if the buffer took the record.
    fn store(&mut self, host: &dyn Host, index: usize, record: &Record) -> bool {
        self.armed[index] = false;
        let Some(stored) = pebs::store(host, self.ds_area, index, record) else {
            return false;
        };
        self.counters[index].set_value(stored.reload);
        self.global_status &= !global_bit(index);
        if stored.reached_threshold {
            self.global_status |= STATUS_PEBS_THRESHOLD;
            host.raise_counter_interrupt();
        }
        true
    }
}
