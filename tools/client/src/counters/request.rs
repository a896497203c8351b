// SPDX-License-Identifier: MIT OR GPL-2.0

//! A whole request, as the AMD registers that would carry it out.

use ibs_core::registers::{FetchCtl, Msr, OpCtl, PERIOD_STEP};

use super::catalogue::Generation;
use super::error::{within, Error};
use super::event::{Event, Modes};
use super::pmu::Pmu;
use crate::{Config, Cpu, Flags};

const MIN_OP_PERIOD: u64 = 0x90;
const MAX_PERIOD: u64 = 0xf_fff0;
const MAX_EXTENDED_PERIOD: u64 = 0x7ff_fff0;

const FETCH_DATA: [Msr; 3] = [Msr::FetchCtl, Msr::FetchLinAd, Msr::FetchPhysAd];
const OP_DATA: [Msr; 7] = [
    Msr::OpCtl,
    Msr::OpRip,
    Msr::OpData,
    Msr::OpData2,
    Msr::OpData3,
    Msr::DcLinAd,
    Msr::DcPhysAd,
];

/// Events to count, and IBS engines to run beside them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// Each takes the lowest counter that is still free.
    pub events: Vec<Event>,
    /// For the events that have no modes of their own.
    pub default_modes: Modes,
    /// Bit n keeps counter n out of use.
    pub unavailable: u32,
    /// Fetch sampling.
    pub fetch: Option<FetchRequest>,
    /// Op sampling.
    pub op: Option<OpRequest>,
}

/// The parameters of fetch sampling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchRequest {
    /// Fetches between samples.
    pub period: u64,
    /// The low 4 bits of the period are random.
    pub randomize: bool,
}

/// The parameters of op sampling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpRequest {
    /// Cycles or ops between samples.
    pub period: u64,
    /// The period is in ops.
    pub count_ops: bool,
}

/// A register that a request uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Register {
    /// Its number among the control or the data registers: counters, then fetch, then op.
    pub number: u32,
    /// Its MSR address.
    pub address: u32,
    /// What a control register is set to; 0 for a data register.
    pub value: u64,
    /// A counter's index for RDPMC.
    pub rdpmc: Option<u32>,
}

/// The registers of a request. In each list the counters come first, then fetch, then op.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encoding {
    /// The registers to set.
    pub controls: Vec<Register>,
    /// The registers to read.
    pub data: Vec<Register>,
    /// Where in `data` the three fetch registers start.
    pub fetch_base: Option<usize>,
    /// Where in `data` the seven op registers start.
    pub op_base: Option<usize>,
}

impl Request {
    /// Checks the request against `pmu`, and assigns its registers.
    pub fn encode(&self, pmu: &Pmu) -> Result<Encoding, Error> {
        let cpu = pmu.amd_cpu().ok_or(Error::UnknownCpu)?;
        let counters = pmu.counters();
        let wants_ibs = self.fetch.is_some() || self.op.is_some();
        if self.events.is_empty() && !wants_ibs {
            return Err(Error::Empty);
        }
        if self.events.len() > counters as usize {
            return Err(Error::TooMany {
                events: self.events.len(),
                counters,
            });
        }
        if wants_ibs && pmu.generation() == Generation::K8 {
            return Err(Error::Absent("IBS".into()));
        }

        let mut encoding = Encoding::default();
        let mut free = (0..counters).filter(|index| self.unavailable & 1 << index == 0);
        for event in &self.events {
            let value = event.encode(pmu, self.default_modes)?;
            let number = free.next().ok_or(Error::NoCounter(event.code))?;
            let (control, count) = pmu.addresses(number);
            encoding.controls.push(Register {
                number,
                address: control,
                value,
                rdpmc: None,
            });
            encoding.data.push(Register {
                number,
                address: count,
                value: 0,
                rdpmc: Some(number),
            });
        }
        if let Some(fetch) = self.fetch {
            let base = encoding.add_engine(counters, fetch.encode(&cpu)?, counters, &FETCH_DATA);
            encoding.fetch_base = Some(base);
        }
        if let Some(op) = self.op {
            let first = counters + FETCH_DATA.len() as u32;
            encoding.op_base =
                Some(encoding.add_engine(counters + 1, op.encode(&cpu)?, first, &OP_DATA));
        }
        Ok(encoding)
    }
}

impl Encoding {
    /// Adds an IBS engine, the first of whose `data` is its control. Gives their position.
    fn add_engine(&mut self, control: u32, value: u64, first: u32, data: &[Msr]) -> usize {
        let register = |(number, &msr): (u32, &Msr)| Register {
            number,
            address: msr as u32,
            value: 0,
            rdpmc: None,
        };
        self.controls.push(Register {
            value,
            ..register((control, &data[0]))
        });
        let base = self.data.len();
        self.data.extend((first..).zip(data).map(register));
        base
    }
}

impl FetchRequest {
    fn encode(self, cpu: &Cpu) -> Result<u64, Error> {
        if !cpu.capabilities.fetch() {
            return Err(Error::Absent("fetch sampling".into()));
        }
        let step = PERIOD_STEP.into();
        let period = within("the fetch period", self.period, step, MAX_PERIOD, step)? as u32;
        Ok(FetchCtl::new()
            .with_period(period)
            .with_en(true)
            .with_rand_en(self.randomize)
            .into())
    }
}

impl OpRequest {
    fn encode(self, cpu: &Cpu) -> Result<u64, Error> {
        if !cpu.capabilities.op() {
            return Err(Error::Absent("op sampling".into()));
        }
        if self.count_ops && !cpu.capabilities.op_cnt_ctl() {
            return Err(Error::Absent("op counting".into()));
        }
        let max = if cpu.capabilities.op_cnt_ext() {
            MAX_EXTENDED_PERIOD
        } else {
            MAX_PERIOD
        };
        let period = within(
            "the op period",
            self.period,
            MIN_OP_PERIOD,
            max,
            PERIOD_STEP.into(),
        )? as u32;
        Ok(OpCtl::new()
            .with_period(period)
            .with_en(true)
            .with_cnt_ctl(self.count_ops)
            .into())
    }
}

impl From<FetchRequest> for Config {
    fn from(request: FetchRequest) -> Self {
        let mut config = Self::new(request.period);
        config.flags.set(Flags::NO_JITTER, !request.randomize);
        config
    }
}

impl From<OpRequest> for Config {
    fn from(request: OpRequest) -> Self {
        let mut config = Self::new(request.period);
        config.flags.set(Flags::COUNT_CYCLES, !request.count_ops);
        config
    }
}
