// SPDX-License-Identifier: MIT OR GPL-2.0

//! A device that calls its sampler in the order in which the module does.

use crate::client::Reader;
use crate::host::Hardware;
use crate::perf::Perf;
use ibs_core::abi::ibs_stats;
use ibs_core::device::Unit;
use ibs_core::sampler::{EventState, Sampler};
use ibs_core::settings::Settings;
use ibs_core::throttle::RateLimit;
use ibs_core::writer::RecordWriter;
use ibs_model::rig::Machine;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// So many ops or fetches, during which any NMI is held up.
    Run(u32),
    /// An NMI, which may be the engine's or not. So much runs between our handler and perf's.
    Nmi(u32),
    /// So many samples, each with its NMI on time.
    Sample(u32),
    /// So much runs between perf's start of the engine and ours.
    Enable(u32),
    Disable,
    Pause(bool),
    Restart,
    Reload(u32),
    /// perf takes the claim off the engine and puts it back.
    Reschedule,
    Unthrottle,
    Read(u32),
}

pub struct OpenDevice {
    pub hardware: Hardware,
    pub sampler: Sampler,
    pub writer: RecordWriter<Reader>,
    pub perf: Option<Perf>,
    pub records: Vec<Vec<u64>>,
    pub enabled: bool,
    pub paused: bool,
}

impl OpenDevice {
    pub fn new(
        machine: &'static Machine,
        unit: Unit,
        settings: &Settings,
        capacity: u32,
        has_perf: bool,
    ) -> Self {
        let limit = RateLimit {
            tsc_khz: 1_000_000.try_into().unwrap(),
            max_sample_rate: 100_000.try_into().unwrap(),
            max_cpu_percent: 25.try_into().unwrap(),
            short_period: 4096,
        };
        let reader = Reader::new(capacity, settings.device().record_size());
        let (geometry, hardware) = (reader.geometry, Hardware::new(machine, unit));
        if has_perf {
            hardware.event_state.set(EventState::Inactive);
        }
        Self {
            hardware,
            sampler: Sampler::new(settings, limit),
            writer: RecordWriter::new(reader, settings, geometry, true),
            perf: has_perf.then(|| Perf::new(unit, settings)),
            records: Vec::new(),
            enabled: false,
            paused: false,
        }
    }

    pub fn stats(&self) -> ibs_stats {
        ibs_core::stats::combine(&self.hardware.stats, &self.writer.client.stats)
    }

    pub fn take(&mut self, step: Step) {
        let Self {
            hardware,
            sampler,
            writer,
            ..
        } = self;
        let hardware = &*hardware;
        match step {
            Step::Run(count) => hardware.run(count),
            Step::Nmi(gap) => {
                sampler.interrupt(hardware.unit, hardware, writer);
                if let Some(perf) = &mut self.perf {
                    hardware.run(gap);
                    perf.nmi(hardware, || sampler.overflow(hardware, writer));
                }
            }
            Step::Sample(count) => {
                for _ in 0..count {
                    if !self.run_until_sample() {
                        break;
                    }
                    self.take(Step::Nmi(0));
                }
            }
            Step::Read(limit) => self.records.extend(writer.client.read(limit)),
            Step::Enable(gap) if !self.enabled => {
                sampler.switch_on(hardware, writer);
                if let Some(perf) = &mut self.perf {
                    perf.start(hardware);
                    hardware.run(gap);
                }
                sampler.take_over(hardware, writer);
                self.enabled = true;
            }
            _ if !self.enabled => {}
            Step::Enable(_) => {}
            Step::Disable => {
                sampler.switch_off(hardware, writer);
                sampler.reset();
                self.perf.iter_mut().for_each(|perf| perf.stop(hardware));
                hardware.timer.set(None);
                (self.enabled, self.paused) = (false, false);
            }
            Step::Pause(paused) => {
                sampler.set_paused(paused);
                sampler.apply(hardware, writer);
                self.paused = paused;
            }
            Step::Restart => {
                sampler.restart();
                sampler.apply(hardware, writer);
            }
            Step::Reload(count) => {
                sampler.reload(count);
                sampler.apply(hardware, writer);
            }
            Step::Reschedule => {
                if let Some(perf) = &mut self.perf {
                    perf.stop(hardware);
                    perf.start(hardware);
                }
            }
            Step::Unthrottle => {
                if let Some(time) = hardware.timer.take() {
                    hardware.sleep_until(time);
                    sampler.unthrottle(hardware, writer);
                }
            }
        }
        if let Some(start) = self.sampler.take_start() {
            start.run(&self.hardware);
        }
    }

    /// Runs for longer than any period of these tests, or until there is a sample.
    pub fn run_until_sample(&self) -> bool {
        let (stride, strides) = match self.hardware.unit {
            Unit::Op => (64, 128),
            Unit::Fetch => (8, 64),
        };
        (0..strides).any(|_| {
            self.hardware.run(stride);
            self.hardware.has_sample()
        })
    }
}
