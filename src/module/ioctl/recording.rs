// SPDX-License-Identifier: GPL-2.0

//! The ioctls of `/dev/ibs`.

use super::info;
use super::sized::{self, explain, is, Output};
use crate::os::uaccess::UserPtr;
use crate::recording::Recording;
use ibs_core::abi::*;
use ibs_core::device::Device;
use kernel::prelude::*;

pub(crate) fn call(recording: &Recording, command: u32, address: UserPtr) -> Result {
    let sample = |device| {
        explain(
            recording.set_engine(device, &sized::read(address)?),
            address,
        )
    };
    match command {
        IBS_DISABLE => recording.disable(),
        IBS_PAUSE => recording.set_paused(true),
        IBS_RESUME => recording.set_paused(false),
        IBS_REGISTER_THREAD => recording.set_caller_registered(true),
        IBS_UNREGISTER_THREAD => recording.set_caller_registered(false),
        _ if is(command, IBS_SAMPLE_OP) => sample(Device::OP),
        _ if is(command, IBS_SAMPLE_FETCH) => sample(Device::FETCH),
        _ if is(command, IBS_SAMPLE_PEBS) => sample(Device::Pebs),
        _ if is(command, IBS_SET_COUNTERS) => {
            explain(recording.set_counters(&sized::read(address)?), address)
        }
        _ if is(command, IBS_SET_STACKS) => {
            explain(recording.set_stacks(&sized::read(address)?), address)
        }
        _ if is(command, IBS_START) => explain(recording.start(&sized::read(address)?), address),
        _ if is(command, IBS_SET_PERIOD) => {
            let wanted: ibs_period = sized::read(address)?;
            explain(
                recording.set_period(device(wanted.device)?, wanted.period),
                address,
            )
        }
        _ if is(command, IBS_GET_COUNTERS) => Output::new(address)?.write(&recording.counters()),
        _ if is(command, IBS_GET_RECORDING_STATS) => {
            let (output, wanted): (_, ibs_recording_stats) = Output::with_input(address)?;
            output.write(&recording.stats(device(wanted.device)?, wanted.cpu)?)
        }
        _ if is(command, IBS_GET_TIME) => Output::new(address)?.write(&ibs_time {
            tsc: recording.platform().clock.now(),
            ..Default::default()
        }),
        _ if is(command, IBS_GET_INFO) => {
            let (output, wanted): (_, ibs_info) = Output::with_input(address)?;
            output.write(&describe(recording, device(wanted.device)?)?)
        }
        _ => Err(ENOTTY),
    }
}

fn device(number: u32) -> Result<Device> {
    Device::from_number(number).ok_or(EINVAL)
}

fn describe(recording: &Recording, device: Device) -> Result<ibs_info> {
    let settings = recording.default_settings(device)?;
    Ok(ibs_info {
        record_size: device.record_size(),
        max_buffer_size: IBS_MAX_RING_SIZE.into(),
        ..info::of_engine(recording.platform(), &settings, recording.state())
    })
}
