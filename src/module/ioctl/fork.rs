// SPDX-License-Identifier: GPL-2.0

//! The ParCoreLab fork's ioctls.

use crate::file::File;
use ibs_core::abi;
use ibs_core::device::Device;
use ibs_core::sampler::Sampler;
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
    let channel = &file.channel;
    if command == Command::Register {
        // Registering first keeps other threads' samples out of a ring that is already filling.
        channel.queue.lock().must_widen(channel)?;
        file.register_caller()?;
    }
    file.with_session(|session, _| {
        session.adopt_fork()?;
        let saved_count = session.saved_count;
        match (command, channel.device) {
            (Command::Backup, Device::OP) => {
                session.saved_count = channel.queue.lock().count(channel)?;
            }
            (Command::Reload, Device::OP) => {
                session.update(|sampler| sampler.reload(saved_count))?
            }
            (Command::AssignCookie, _) => {
                // CAST: The caller passed an `int`.
                session.set_cookie(argument as i32);
                session.update(Sampler::zero_counts)?;
            }
            _ => {}
        }
        Ok(())
    })
}
