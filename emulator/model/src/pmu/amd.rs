// SPDX-License-Identifier: GPL-2.0

//! AMD's core counters: four, or six with the core extension.

use super::counter::{CoreCounter, Select};
use super::event::Event;
use crate::host::{Host, Refusal};
use crate::identity::{Identity, Quirk};
use crate::retired::Retired;

const LEGACY_SELECT: u32 = 0xc001_0000;
const LEGACY_VALUE: u32 = 0xc001_0004;
const LEGACY_COUNTERS: usize = 4;
/// Selects and values alternate from here on.
const EXTENDED_BANK: u32 = 0xc001_0200;
const EXTENDED_COUNTERS: usize = 6;

enum Register {
    Select(usize),
    Value(usize),
}

pub struct AmdPmu {
    counters: Vec<CoreCounter>,
}

impl AmdPmu {
    pub fn new(identity: &Identity) -> Self {
        let count = if identity.has(Quirk::SixCoreCounters) {
            EXTENDED_COUNTERS
        } else {
            LEGACY_COUNTERS
        };
        Self {
            counters: (0..count).map(|_| CoreCounter::default()).collect(),
        }
    }

    fn register(&self, msr: u32) -> Result<Register, Refusal> {
        let from = |first: u32| msr.wrapping_sub(first) as usize;
        let extended = from(EXTENDED_BANK);
        if from(LEGACY_SELECT) < LEGACY_COUNTERS {
            Ok(Register::Select(from(LEGACY_SELECT)))
        } else if from(LEGACY_VALUE) < LEGACY_COUNTERS {
            Ok(Register::Value(from(LEGACY_VALUE)))
        } else if extended >= 2 * EXTENDED_COUNTERS {
            Err(Refusal::Unclaimed)
        } else if self.counters.len() < EXTENDED_COUNTERS {
            Err(Refusal::Fault)
        } else if extended & 1 == 0 {
            Ok(Register::Select(extended / 2))
        } else {
            Ok(Register::Value(extended / 2))
        }
    }

    pub fn read_msr(&self, msr: u32) -> Result<u64, Refusal> {
        Ok(match self.register(msr)? {
            Register::Select(index) => self.counters[index].select.into_bits(),
            Register::Value(index) => self.counters[index].value(),
        })
    }

    pub fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Refusal> {
        match self.register(msr)? {
            Register::Select(index) => {
                let select = Select::from_bits(value);
                self.counters[index].select = select;
                self.counters[index].event = Event::amd(select.code());
            }
            Register::Value(index) => self.counters[index].set_value(value),
        }
        Ok(())
    }

    pub fn read_pmc(&self, index: u32) -> Option<u64> {
        self.counters.get(index as usize).map(CoreCounter::value)
    }

    pub fn is_counting(&self) -> bool {
        self.counters.iter().any(CoreCounter::is_enabled)
    }

    pub fn retire(&mut self, host: &dyn Host, retired: &Retired, cycles_per_op: u64) {
        let counts = |counter: &&mut CoreCounter| {
            counter.is_enabled() && counter.counts_in(retired.block.user)
        };
        for counter in self.counters.iter_mut().filter(counts) {
            let amount = (0..retired.len())
                .map(|index| counter.increment(retired, index, cycles_per_op))
                .sum();
            if counter.add(amount) && counter.select.interrupt() {
                host.raise_counter_interrupt();
            }
        }
    }
}
