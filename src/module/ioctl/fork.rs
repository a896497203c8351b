// SPDX-License-Identifier: GPL-2.0

//! The ParCoreLab fork's ioctls.

use crate::file::File;
use ibs_core::abi;
use ibs_core::device::Device;
use kernel::prelude::*;

/// The fork encodes the size of a pointer in this number.
const REG_CURRENT_PROCESS_32: u32 = 0x4004_6161;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Backup,
    Reload,
    AssignCookie,
    Register,
}

impl Command {
    pub(super) fn new(number: u32) -> Option<Self> {
        match number {
            abi::IBS_CTL_BACKUP => Some(Self::Backup),
            abi::IBS_CTL_RELOAD => Some(Self::Reload),
            abi::ASSIGN_FD => Some(Self::AssignCookie),
            abi::REG_CURRENT_PROCESS | REG_CURRENT_PROCESS_32 => Some(Self::Register),
            _ => None,
        }
    }
}

pub(super) fn call(file: &File, command: Command, argument: usize) -> Result {
    let stream = &file.stream;
    if command == Command::Register {
        // Registering first keeps other threads' samples out of a ring that is already filling.
        stream.check_widen()?;
        file.register_caller()?;
    }
    file.with_device(|device, _| {
        device.adopt_fork_interface()?;
        let saved_count = device.saved_count;
        match (command, stream.sampler.device) {
            (Command::Backup, Device::OP) => {
                device.saved_count = stream.sampler.count()?;
            }
            (Command::Reload, Device::OP) => stream
                .sampler
                .update(|sampler, _| sampler.reload(saved_count))?,
            (Command::AssignCookie, _) => {
                // CAST: The caller passed an `int`.
                device.set_cookie(argument as i32);
                stream.sampler.update(|_, writer| writer.zero_counts())?;
            }
            _ => {}
        }
        Ok(())
    })
}
