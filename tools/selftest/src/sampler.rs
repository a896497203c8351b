// SPDX-License-Identifier: MIT OR GPL-2.0

//! Where the samples of a loop come from: a per-CPU device, or perf.

use std::ops::Range;

use ibs_client::{Config, Device, Engine, Info, Records, Sample, Stats, Target};
use ibs_record::{tsc, Machine, PerfProbe};

/// What sampling some work has given.
pub struct Taken {
    pub samples: Vec<Sample>,
    pub stats: Stats,
    pub tsc: Range<u64>,
    pub hardware_filters: bool,
}

/// One engine of one CPU.
pub trait Sampler {
    type Error;

    /// Samples `work` in the calling thread, into a ring for about `room` records.
    fn sample(
        &self,
        config: &Config,
        room: usize,
        work: impl FnOnce(),
    ) -> Result<Taken, Self::Error>;

    /// Whether `error` only says that this CPU or engine lacks a setting.
    fn is_refusal(error: &Self::Error) -> bool;

    /// Whether it is right that a ring for `room` records, which was too small, ended like this.
    fn overflows_so(room: usize, kept: usize, lost: u64) -> bool;
}

pub struct PerCpuDevice {
    pub engine: Engine,
    pub info: Info,
}

impl Sampler for PerCpuDevice {
    type Error = ibs_client::Error;

    /// Each run has its own open, so that its statistics start from zero.
    fn sample(
        &self,
        config: &Config,
        room: usize,
        work: impl FnOnce(),
    ) -> Result<Taken, Self::Error> {
        let mut config = config.clone();
        config.target = Target::Thread(rustix::thread::gettid().as_raw_nonzero().get());
        let device = Device::open(self.engine, self.info.cpu)?;
        device.configure(&config)?;
        device.set_buffer_size((room + 1) * self.engine.record_size())?;
        let mut ring = device.map()?;

        let start = tsc();
        device.enable()?;
        work();
        device.disable()?;
        let tsc = start..tsc();

        let (mut records, decoder) = (Records::new(self.engine), self.info.decoder());
        ring.drain(&mut records);
        Ok(Taken {
            samples: Vec::from_iter(records.iter().map(|record| Sample::new(&decoder, &record))),
            stats: device.stats()?,
            tsc,
            hardware_filters: ibs_record::uses_hardware_filters(self.engine, &config, &self.info),
        })
    }

    fn is_refusal(error: &Self::Error) -> bool {
        matches!(error, ibs_client::Error::Refused(_))
    }

    fn overflows_so(room: usize, kept: usize, lost: u64) -> bool {
        kept == room && lost > 0
    }
}

impl Sampler for PerfProbe {
    type Error = ibs_record::Error;

    fn sample(
        &self,
        config: &Config,
        room: usize,
        work: impl FnOnce(),
    ) -> Result<Taken, Self::Error> {
        // The room is generous, and an ordinary user may lock only a few megabytes.
        let bytes = room * self.info().record_size as usize / 4;
        let probed = self.run(config, bytes, work)?;
        Ok(Taken {
            samples: probed.samples,
            stats: probed.stats,
            tsc: probed.time,
            hardware_filters: probed.hardware_filters,
        })
    }

    fn is_refusal(error: &Self::Error) -> bool {
        matches!(error, ibs_record::Error::Setup { source, .. } if PerCpuDevice::is_refusal(source))
    }

    /// perf's smallest ring is a page. Before Linux 6.0 it tells of a loss only when it has room again.
    fn overflows_so(_: usize, kept: usize, lost: u64) -> bool {
        kept > 0 && (lost > 0 || Machine::this().kernel_version() < Some((6, 0)))
    }
}
