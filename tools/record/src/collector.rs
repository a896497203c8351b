// SPDX-License-Identifier: MIT OR GPL-2.0

//! Moves samples from the rings into the trace, with the mappings that they need.

use ibs_client::Cpu;

use crate::addresses;
use crate::devices::Devices;
use crate::kernel::KernelAddresses;
use crate::mappings::{ScanPoint, Scanner};
use crate::output::Output;

pub struct Collector {
    pub devices: Devices,
    pub output: Output,
    pub scanner: Scanner,
    pub kernel: KernelAddresses,
    decoder: Cpu,
}

impl Collector {
    pub fn new(devices: Devices, output: Output) -> Self {
        Self {
            decoder: devices.info.decoder(),
            devices,
            output,
            scanner: Scanner::new(),
            kernel: KernelAddresses::default(),
        }
    }

    /// Copies the queued records to the trace, and notes which processes and kernel symbols they
    /// refer to.
    pub fn take_samples(&mut self) {
        self.devices.drain(|records| {
            self.output.records(records);
            addresses::for_each(&self.decoder, records, |sample| {
                self.scanner.note(sample);
                self.kernel.note(sample);
            });
        });
    }

    /// Scans a process while ptrace has stopped its thread `tid`. Returns whether the thread is
    /// about to unmap a library's code.
    pub fn scan_stopped(&mut self, pid: i32, tid: i32, point: ScanPoint) -> bool {
        self.take_samples();
        if point == ScanPoint::AfterExec {
            self.scanner.forget(pid);
            return false;
        }
        self.scanner.scan_stopped(pid, tid, &mut self.output);
        match point {
            ScanPoint::BeforeMunmap { start, end } => {
                self.scanner.unmap(pid, start, end, &mut self.output)
            }
            _ => false,
        }
    }
}
