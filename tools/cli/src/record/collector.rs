// SPDX-License-Identifier: MIT OR GPL-2.0

//! Moves samples, and what explains them, into the trace.

use ibs_client::{Cpu, Sample};

use super::devices::Devices;
use super::kernel::Addresses;
use super::mappings::{Occasion, SideBand, Watcher};
use super::output::Output;

pub struct Collector {
    pub devices: Devices,
    pub output: Output,
    pub watcher: Watcher,
    pub kernel: Addresses,
    decoder: Cpu,
}

impl Collector {
    pub fn new(devices: Devices, output: Output) -> Self {
        Self {
            decoder: devices.info.decoder(),
            devices,
            output,
            watcher: Watcher::new(),
            kernel: Addresses::default(),
        }
    }

    pub fn collect(&mut self, side_band: Option<&mut SideBand>) {
        self.take_samples();
        // In this order, perf has told of every process that it covers before the watcher looks.
        if let Some(side_band) = side_band {
            side_band.drain(
                self.devices.info.tsc_khz,
                &mut self.watcher,
                &mut self.output,
            );
        }
        self.watcher.look_around(&mut self.output);
    }

    /// Uses the moment for which the tracer holds a thread. Says whether a library is being closed.
    pub fn look(&mut self, pid: i32, tid: i32, occasion: Occasion) -> bool {
        self.take_samples();
        if occasion == Occasion::NewProgram {
            self.watcher.forget(pid);
            return false;
        }
        self.watcher.settle(pid, tid, &mut self.output);
        match occasion {
            Occasion::Unmap { start, end } => self.watcher.unmap(pid, start, end, &mut self.output),
            _ => false,
        }
    }

    pub fn take_samples(&mut self) {
        self.devices.drain(|records| {
            self.output.records(records);
            for sample in records
                .iter()
                .map(|record| Sample::new(&self.decoder, &record))
            {
                self.watcher.note(&sample);
                self.kernel.note(&sample);
            }
        });
    }
}
