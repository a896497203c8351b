// SPDX-License-Identifier: GPL-2.0

//! One CPU's Instruction-Based Sampling: two engines, their registers and their interrupt.

mod engine;
mod fetch;
mod interrupts;
mod op;
mod op_sample;
mod registers;
pub mod zen1;

pub use self::engine::Context;
use self::fetch::FetchEngine;
use self::interrupts::Interrupts;
use self::op::OpEngine;
pub use self::registers::Msr;
use self::registers::{FetchCtl2, OpCtl, OpCtl2};
use self::zen1::Switches;
use crate::counters::{Counter, Violation};
use crate::host::{Host, Refusal};
use crate::knobs::Knob;
use crate::machine::Machine;
use crate::memory::Memory;
use crate::retired::Retired;

pub struct Ibs {
    op: OpEngine,
    fetch: FetchEngine,
    pub interrupts: Interrupts,
    /// Present where firmware has hidden IBS.
    pub switches: Option<Switches>,
    was_halted: bool,
}

impl Ibs {
    pub fn at_reset(machine: &'static Machine, cpu: usize) -> Self {
        Self {
            op: OpEngine::default(),
            fetch: FetchEngine::default(),
            interrupts: Interrupts::new(&machine.identity),
            switches: machine
                .identity
                .hidden
                .then(|| Switches::at_reset(machine, cpu)),
            was_halted: false,
        }
    }

    /// INIT resets the local APIC, and leaves the MSRs.
    pub fn init(&mut self, context: &mut Context) {
        if self.op.is_on() || self.fetch.is_on() {
            context.counters.flag(Violation::ResetRunning);
        }
        self.interrupts = Interrupts::new(&context.machine.identity);
    }

    pub fn needs_trace(&self) -> bool {
        self.op.needs_trace() || self.fetch.needs_trace() || self.interrupts.are_pending()
    }

    /// Returns false if the CPU must go on running, so that time passes for what is in flight.
    pub fn halt(&mut self) -> bool {
        let in_flight = self.interrupts.are_pending()
            || (self.op.needs_trace() && !self.op.is_counting())
            || (self.fetch.needs_trace() && !self.fetch.is_counting());
        self.was_halted = !in_flight && self.fetch.is_counting();
        !in_flight
    }

    pub fn retire(
        &mut self,
        context: &mut Context,
        host: &dyn Host,
        memory: &mut Memory,
        retired: &Retired,
    ) {
        if self.interrupts.are_pending() {
            self.interrupts.poll(context, host);
        }
        if let Some(switches) = &self.switches {
            if self.op.is_counting() || self.fetch.is_counting() {
                switches.check_running(&mut context.counters);
                if !switches.allow_samples() {
                    return;
                }
            }
        }
        let knobs = context.knobs();
        if self.op.retire(context, retired) {
            self.interrupts
                .signal(context, host, knobs.get(Knob::NmiDelayNs));
        }
        let woke = std::mem::take(&mut self.was_halted);
        if (woke && self.fetch.wake(context)) || self.fetch.retire(context, memory, retired) {
            let delay_ns = knobs.get(Knob::NmiDelayNs) + knobs.get(Knob::FetchNmiSkewNs);
            self.interrupts.signal(context, host, delay_ns);
        }
    }

    fn exists(context: &Context, msr: Msr) -> bool {
        context.machine.identity.ibs && msr.exists(context.caps)
    }

    /// Reads a register without counting the access.
    pub fn peek(&self, context: &Context, msr: Msr) -> Option<u64> {
        let sample = &self.op.sample;
        Self::exists(context, msr).then(|| match msr {
            Msr::FetchCtl => self.fetch.ctl(context),
            Msr::FetchLinAd => self.fetch.linear,
            Msr::FetchPhysAd => self.fetch.physical,
            Msr::OpCtl => self.op.ctl(context).into_bits(),
            Msr::OpRip => sample.rip,
            Msr::OpData => sample.data,
            Msr::OpData2 => sample.data2,
            Msr::OpData3 => sample.data3,
            Msr::DcLinAd => sample.linear,
            Msr::DcPhysAd => sample.physical,
            Msr::IbsCtl => context.machine.identity.ibs_ctl,
            Msr::BrTarget => sample.branch_target,
            Msr::FetchCtlExtd => self.fetch.extended,
            Msr::OpData4 => sample.data4,
            Msr::OpCtl2 => self.op.ctl2.into_bits(),
            Msr::FetchCtl2 => self.fetch.ctl2.into_bits(),
        })
    }

    pub fn read(&self, context: &mut Context, msr: Msr) -> Result<u64, Refusal> {
        context.counters.add(Counter::MsrReads, 1);
        self.peek(context, msr)
            .ok_or_else(|| fault(context, Violation::AbsentMsr))
    }

    pub fn write(&mut self, context: &mut Context, msr: Msr, value: u64) -> Result<(), Refusal> {
        context.counters.add(Counter::MsrWrites, 1);
        if !Self::exists(context, msr) {
            return Err(fault(context, Violation::AbsentMsr));
        }
        let defined = match msr {
            Msr::FetchCtl => FetchEngine::defined_ctl(context),
            Msr::FetchCtl2 => FetchCtl2::defined(context.caps),
            Msr::OpCtl => OpCtl::defined(context.caps),
            Msr::OpCtl2 => OpCtl2::defined(context.caps),
            _ => u64::MAX,
        };
        if value & !defined != 0 {
            return Err(fault(context, Violation::ReservedBit));
        }
        let sample = &mut self.op.sample;
        match msr {
            Msr::FetchCtl => self.fetch.write_ctl(context, value.into()),
            Msr::FetchLinAd => self.fetch.linear = value,
            Msr::FetchPhysAd => self.fetch.physical = value,
            Msr::OpCtl => {
                if self.op.write_ctl(context, value.into()) {
                    self.interrupts.start_storm(context);
                }
            }
            Msr::OpRip => sample.rip = value,
            Msr::OpData => sample.data = value,
            Msr::OpData2 => sample.data2 = value,
            Msr::OpData3 => sample.data3 = value,
            Msr::DcLinAd => sample.linear = value,
            Msr::DcPhysAd => sample.physical = value,
            Msr::IbsCtl => return Err(fault(context, Violation::ReservedBit)),
            Msr::BrTarget => sample.branch_target = value,
            Msr::FetchCtlExtd => self.fetch.extended = value,
            Msr::OpData4 => sample.data4 = value,
            Msr::OpCtl2 => self.op.write_ctl2(context, value.into()),
            Msr::FetchCtl2 => self.fetch.write_ctl2(context, value.into()),
        }
        Ok(())
    }
}

fn fault(context: &mut Context, violation: Violation) -> Refusal {
    context.counters.flag(violation);
    Refusal::Fault
}
