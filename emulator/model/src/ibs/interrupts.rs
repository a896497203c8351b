// SPDX-License-Identifier: GPL-2.0

//! The extended LVT, and NMIs on their way to the CPU.
//!
//! The CPU's own thread polls the deadlines. A host timer would fire late whenever the host is
//! busy, while the guest ran on.

use super::engine::Context;
use crate::counters::{Counter, Violation};
use crate::host::{Host, Refusal};
use crate::identity::Identity;
use crate::knobs::Knob;

const ENTRIES: usize = 4;
const MASKED: u32 = 1 << 16;
const DELIVERY_MODE: u32 = 0x700;
const DELIVER_NMI: u32 = 0x400;
const VECTOR: u32 = 0xff;

const APIC_EXTENDED_FEATURES: u32 = 0x40;
const APIC_FIRST_ENTRY: u32 = 0x50;

const STORM_INTERVAL_NS: u64 = 100_000;

struct Storm {
    raised: u64,
    next_ns: u64,
}

pub struct Interrupts {
    lvt: [u32; ENTRIES],
    /// The entry that IBS uses. It may lie beyond the table.
    offset: usize,
    deadlines_ns: Vec<u64>,
    storm: Option<Storm>,
}

impl Interrupts {
    pub fn new(identity: &Identity) -> Self {
        let offset = (identity.ibs_ctl & 0xf) as usize;
        let lvt = std::array::from_fn(|entry| {
            if entry == offset {
                identity.lvt
            } else {
                MASKED
            }
        });
        Self {
            lvt,
            offset,
            deadlines_ns: Vec::new(),
            storm: None,
        }
    }

    pub fn ibs_entry(&self) -> u32 {
        self.lvt.get(self.offset).copied().unwrap_or(MASKED)
    }

    fn entry(&mut self, register: u32) -> Result<&mut u32, Refusal> {
        let entry = register.wrapping_sub(APIC_FIRST_ENTRY) as usize;
        self.lvt.get_mut(entry).ok_or(Refusal::Unclaimed)
    }

    pub fn read_apic(&mut self, register: u32) -> Result<u32, Refusal> {
        match register {
            APIC_EXTENDED_FEATURES => Ok((ENTRIES as u32) << 16),
            _ => self.entry(register).copied(),
        }
    }

    pub fn write_apic(&mut self, register: u32, value: u32) -> Result<(), Refusal> {
        *self.entry(register)? = value & (MASKED | DELIVERY_MODE | VECTOR);
        Ok(())
    }

    /// Sends an interrupt from an engine through the LVT.
    pub fn signal(&mut self, context: &mut Context, host: &dyn Host, delay_ns: u64) {
        if self.ibs_entry() & (MASKED | DELIVERY_MODE) == DELIVER_NMI {
            context.counters.add(Counter::Nmis, 1);
            self.raise(host, delay_ns);
        } else {
            context.counters.flag(Violation::NoInterrupt);
        }
    }

    pub fn raise(&mut self, host: &dyn Host, delay_ns: u64) {
        match delay_ns {
            0 => host.raise_nmi(),
            _ => self
                .deadlines_ns
                .push(host.now_ns().saturating_add(delay_ns)),
        }
    }

    pub fn start_storm(&mut self, context: &mut Context) {
        context.counters.add(Counter::Storms, 1);
        self.storm = Some(Storm {
            raised: 0,
            next_ns: 0,
        });
    }

    pub fn are_pending(&self) -> bool {
        !self.deadlines_ns.is_empty() || self.storm.is_some()
    }

    /// Raises what is due.
    pub fn poll(&mut self, context: &mut Context, host: &dyn Host) {
        let now_ns = host.now_ns();
        // One at a time: a stall of the host must not merge NMIs that were to come apart.
        if let Some(due) = self
            .deadlines_ns
            .iter()
            .position(|&deadline| deadline <= now_ns)
        {
            self.deadlines_ns.swap_remove(due);
            host.raise_nmi();
        }
        self.storm
            .take_if(|storm| storm.raised >= context.knobs().get(Knob::StormNmis));
        if let Some(storm) = self.storm.as_mut().filter(|storm| storm.next_ns <= now_ns) {
            storm.raised += 1;
            storm.next_ns = now_ns + STORM_INTERVAL_NS;
            self.signal(context, host, 0);
        }
    }
}
