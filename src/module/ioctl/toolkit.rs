// SPDX-License-Identifier: GPL-2.0

//! The AMD IBS Toolkit's ioctls.
//!
//! The argument is a value. Its programs leave it out where none is needed, so it may be rubbish.

use crate::device::OpenDevice;
use crate::file::File;
use crate::output::{self, MAX_BUFFER_SIZE};
use ibs_core::abi::*;
use ibs_core::device::Device;
use ibs_core::refusal::Refusal;
use ibs_core::registers::PERIOD_STEP;
use ibs_core::settings::Settings;
use kernel::prelude::*;

const FIONREAD: u32 = 0x541b;

pub(super) fn call(file: &File, command: u32, argument: usize) -> Result<u64> {
    let stream = &file.stream;
    let value = argument as u64;
    let done = |result: Result| result.map(|()| 0);
    match command {
        IBS_ENABLE_V1 => done(file.switch(|device, cpu| device.enable(cpu, false))),
        IBS_DISABLE => done(file.switch(|device, _| {
            device.disable();
            Ok(())
        })),

        SET_CNT => set(file, |settings| refused(settings.with_start_steps(value))),
        GET_CNT | GET_CUR_CNT => file.with_device(|device, _| count(device)),
        SET_MAX_CNT => set(file, |settings| refused(settings.with_period_steps(value))),
        GET_MAX_CNT => get(file, |settings| Ok(settings.period() / PERIOD_STEP)),
        SET_CNT_CTL => set(file, |settings| COUNTS_OPS.set(settings, value)),
        GET_CNT_CTL => get(file, |settings| COUNTS_OPS.get(settings)),
        SET_RAND_EN => set(file, |settings| RANDOMISES.set(settings, value)),
        GET_RAND_EN => get(file, |settings| RANDOMISES.get(settings)),

        SET_POLL_SIZE => when_disabled(file, |_| stream.set_poll_size(argument)),
        GET_POLL_SIZE => Ok(stream.reader.lock().poll_size.into()),
        SET_BUFFER_SIZE => resize(file, argument),
        GET_BUFFER_SIZE => Ok(stream.reader.lock().buffer_size().into()),
        RESET_BUFFER => when_disabled(file, |_| {
            stream.reset();
            Ok(())
        }),
        GET_LOST => Ok(stream.take_lost()),
        FIONREAD => Ok(stream.reader.lock().queued().into()),
        DEBUG_BUFFER => {
            log_ring(file);
            Ok(0)
        }
        _ => Err(ENOTTY),
    }
}

fn refused(result: Result<Settings, Refusal>) -> Result<Settings> {
    result.map_err(|_| EINVAL)
}

fn when_disabled(file: &File, work: impl FnOnce(&mut OpenDevice) -> Result) -> Result<u64> {
    file.with_device(|device, _| {
        device.check_disabled()?;
        work(device).map(|()| 0)
    })
}

fn set(file: &File, change: impl FnOnce(Settings) -> Result<Settings>) -> Result<u64> {
    when_disabled(file, |device| device.set(change(*device.settings())?))
}

fn get(file: &File, field: impl FnOnce(&Settings) -> Result<u32>) -> Result<u64> {
    file.with_device(|device, _| field(device.settings()).map(u64::from))
}

/// A setting of one kind of device that is 1 while a flag is clear.
struct Switch {
    device: Device,
    opposite: u32,
}

const COUNTS_OPS: Switch = Switch {
    device: Device::OP,
    opposite: IBS_COUNT_CYCLES,
};
const RANDOMISES: Switch = Switch {
    device: Device::FETCH,
    opposite: IBS_NO_JITTER,
};

impl Switch {
    fn get(&self, settings: &Settings) -> Result<u32> {
        if settings.device() != self.device {
            return Err(EINVAL);
        }
        Ok((!settings.has_flag(self.opposite)).into())
    }

    fn set(&self, settings: Settings, value: u64) -> Result<Settings> {
        if settings.device() != self.device || value > 1 {
            return Err(EINVAL);
        }
        refused(settings.with_flag(self.opposite, value == 0))
    }
}

fn count(device: &OpenDevice) -> Result<u64> {
    let stream = &device.stream;
    // The live count is of all users' ops.
    let is_live = device.uses_fork_interface() && !device.settings().is_confined();
    let count = if is_live && stream.sampler.device == Device::OP {
        stream.sampler.count()?
    } else {
        device.settings().start_count()
    };
    Ok((count / PERIOD_STEP).into())
}

fn resize(file: &File, size: usize) -> Result<u64> {
    let stream = &file.stream;
    when_disabled(file, |_| Ok(()))?;
    if size < stream.reader.lock().record_size() as usize {
        return Err(EINVAL);
    }
    let size = u32::try_from(size).ok().filter(|&n| n <= MAX_BUFFER_SIZE);
    let size = size.ok_or(ENOMEM)?;
    // A large ring takes a while, so hold no lock, and check again afterwards.
    let buffer = output::allocate(size, stream.sampler.device, stream.sampler.cpu)?;
    when_disabled(file, |_| stream.resize(buffer, size))
}

fn log_ring(file: &File) {
    let (stream, reader) = (&file.stream, file.stream.reader.lock());
    if crate::os::log::may_log() {
        pr_info!(
            "CPU {} {:?}: {} records of {} bytes queued in a buffer of {}, {} lost since open\n",
            stream.sampler.cpu.as_u32(),
            stream.sampler.device,
            reader.queued(),
            reader.record_size(),
            reader.buffer_size(),
            stream.notifier.stats.lost.get(),
        );
    }
}
