// SPDX-License-Identifier: GPL-2.0

//! The core performance counters of either vendor.

mod amd;
mod counter;
mod event;
mod intel;
mod pebs;

use self::amd::AmdPmu;
use self::intel::IntelPmu;
use crate::counters::Counters;
use crate::host::{Host, Refusal, Tracing};
use crate::identity::Identity;
use crate::knobs::{Knob, Knobs};
use crate::retired::Retired;

pub enum Pmu {
    Amd(AmdPmu),
    Intel(Box<IntelPmu>),
}

impl Pmu {
    pub fn at_reset(identity: &Identity) -> Self {
        if identity.is_intel() {
            Self::Intel(Box::new(IntelPmu::new()))
        } else {
            Self::Amd(AmdPmu::new(identity))
        }
    }

    pub fn cpuid(&self, leaf: u32, registers: &mut [u32; 4]) {
        if let Self::Intel(_) = self {
            IntelPmu::cpuid(leaf, registers);
        }
    }

    pub fn read_msr(&self, msr: u32) -> Result<u64, Refusal> {
        match self {
            Self::Amd(pmu) => pmu.read_msr(msr),
            Self::Intel(pmu) => pmu.read_msr(msr),
        }
    }

    pub fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Refusal> {
        match self {
            Self::Amd(pmu) => pmu.write_msr(msr, value),
            Self::Intel(pmu) => pmu.write_msr(msr, value),
        }
    }

    pub fn read_pmc(&self, number: u32) -> Option<u64> {
        match self {
            Self::Amd(pmu) => pmu.read_pmc(number),
            Self::Intel(pmu) => pmu.read_pmc(number),
        }
    }

    pub fn tracing(&self) -> Tracing {
        match self {
            Self::Amd(pmu) if pmu.is_counting() => Tracing::Blocks,
            Self::Amd(_) => Tracing::Off,
            Self::Intel(pmu) => pmu.tracing(),
        }
    }

    pub fn retire(
        &mut self,
        host: &dyn Host,
        knobs: &Knobs,
        totals: &mut Counters,
        retired: &Retired,
    ) {
        match self {
            Self::Amd(pmu) => pmu.retire(host, retired, knobs.get(Knob::CyclesPerOp)),
            Self::Intel(pmu) => pmu.retire(host, knobs, totals, retired),
        }
    }
}
