// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the counters of one kind of CPU can do.

use super::catalogue::{self, Generation};
use super::error::Error;
use crate::{abi, Cpu, Info};

/// The counters of one kind of CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pmu {
    /// `None` for Intel.
    amd: Option<Cpu>,
}

impl Pmu {
    /// An AMD CPU. `capabilities` is EAX of CPUID leaf 0x8000001B, or 0 if that is absent.
    pub fn amd(family: u32, model: u32, capabilities: u32) -> Result<Self, Error> {
        if !matches!(family, 0x6 | 0xf..=0x12 | 0x14..) {
            return Err(Error::UnknownCpu);
        }
        Ok(Self {
            amd: Some(Cpu::new(family, model, capabilities)),
        })
    }

    /// An Intel CPU, with its architectural events. It has no [`super::Request`]s.
    pub fn intel() -> Self {
        Self { amd: None }
    }

    /// The CPU of a device.
    pub fn of(info: &Info) -> Result<Self, Error> {
        match info.device {
            abi::IBS_DEVICE_PEBS => Ok(Self::intel()),
            _ => Self::amd(info.family, info.model, info.capabilities),
        }
    }

    /// How many general counters a thread is sure to have.
    pub fn counters(&self) -> u32 {
        match self.amd.map(|cpu| cpu.family) {
            Some(0x15 | 0x17..) => 6,
            _ => 4,
        }
    }

    /// The names that [`super::Event::parse`] knows for this CPU.
    pub fn event_names(&self) -> impl Iterator<Item = &'static str> {
        catalogue::events(self.generation()).map(|event| event.name)
    }

    pub(super) fn amd_cpu(&self) -> Option<Cpu> {
        self.amd
    }

    pub(super) fn generation(&self) -> Generation {
        let Some(cpu) = self.amd else {
            return Generation::Intel;
        };
        match (cpu.family, cpu.model) {
            (..=0xf | 0x11, _) => Generation::K8,
            (..=0x16, _) => Generation::Family10h,
            (..=0x18, _) => Generation::Zen,
            (0x19, 0x00..=0x0f | 0x20..=0x5f) => Generation::Zen3,
            _ if cpu.quirks.fetch_needs_physical() => Generation::Zen6,
            _ => Generation::Zen4,
        }
    }

    /// Whether it has 12-bit event codes, and the guest and host bits.
    pub(super) fn has_high_bits(&self) -> bool {
        !matches!(self.generation(), Generation::K8 | Generation::Intel)
    }

    pub(super) fn max_counter_mask(&self) -> u8 {
        match self.amd.map(|cpu| cpu.family) {
            Some(..=0x11) => 3,
            _ => u8::MAX,
        }
    }

    /// The addresses of counter `index`'s control and count registers.
    pub(super) fn addresses(&self, index: u32) -> (u32, u32) {
        match self.counters() {
            4 => (0xc001_0000 + index, 0xc001_0004 + index),
            _ => (0xc001_0200 + 2 * index, 0xc001_0201 + 2 * index),
        }
    }
}
