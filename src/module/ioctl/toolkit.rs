// SPDX-License-Identifier: GPL-2.0

//! The AMD IBS Toolkit's ioctls.
//!
//! The argument is a value. Its programs leave it out where none is needed, so it may be rubbish.

use crate::file::File;
use crate::queue::{self, MAX_BUFFER_SIZE};
use crate::session::Session;
use ibs_core::abi::*;
use ibs_core::device::Device;
use ibs_core::refusal::Refusal;
use ibs_core::registers::PERIOD_STEP;
use ibs_core::settings::Settings;
use kernel::prelude::*;

const FIONREAD: u32 = 0x541b;

pub(super) fn call(file: &File, command: u32, argument: usize) -> Result<u64> {
    let channel = &file.channel;
    let value = argument as u64;
    let done = |result: Result| result.map(|()| 0);
    match command {
        IBS_ENABLE_V1 => done(file.switch(|session, cpu| session.enable(cpu, false))),
        IBS_DISABLE => done(file.switch(|session, _| {
            session.disable();
            Ok(())
        })),

        SET_CNT => set(file, |settings| refused(settings.with_start_steps(value))),
        GET_CNT | GET_CUR_CNT => file.with_session(|session, _| count(session)),
        SET_MAX_CNT => set(file, |settings| refused(settings.with_period_steps(value))),
        GET_MAX_CNT => get(file, |settings| Ok(settings.period() / PERIOD_STEP)),
        SET_CNT_CTL => set(file, |settings| COUNTS_OPS.set(settings, value)),
        GET_CNT_CTL => get(file, |settings| COUNTS_OPS.get(settings)),
        SET_RAND_EN => set(file, |settings| RANDOMISES.set(settings, value)),
        GET_RAND_EN => get(file, |settings| RANDOMISES.get(settings)),

        SET_POLL_SIZE => when_idle(file, |_| {
            channel.queue.lock().set_poll_size(channel, argument)
        }),
        GET_POLL_SIZE => Ok(channel.queue.lock().poll_size().into()),
        SET_BUFFER_SIZE => resize(file, argument),
        GET_BUFFER_SIZE => Ok(channel.queue.lock().buffer_size().into()),
        RESET_BUFFER => when_idle(file, |_| {
            channel.queue.lock().reset(channel);
            Ok(())
        }),
        GET_LOST => Ok(channel.queue.lock().take_lost(channel)),
        FIONREAD => Ok(channel.queue.lock().queued().into()),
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

fn when_idle(file: &File, work: impl FnOnce(&mut Session) -> Result) -> Result<u64> {
    file.with_session(|session, _| {
        session.check_idle()?;
        work(session).map(|()| 0)
    })
}

fn set(file: &File, change: impl FnOnce(Settings) -> Result<Settings>) -> Result<u64> {
    when_idle(file, |session| session.set(change(*session.settings())?))
}

fn get(file: &File, field: impl FnOnce(&Settings) -> Result<u32>) -> Result<u64> {
    file.with_session(|session, _| field(session.settings()).map(u64::from))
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

fn count(session: &Session) -> Result<u64> {
    let channel = &session.channel;
    // The live count is of all users' ops.
    let is_live = session.speaks_fork() && !session.settings().is_confined();
    let count = if is_live && channel.device == Device::OP {
        channel.queue.lock().count(channel)?
    } else {
        session.settings().start_count()
    };
    Ok((count / PERIOD_STEP).into())
}

fn resize(file: &File, size: usize) -> Result<u64> {
    let channel = &file.channel;
    when_idle(file, |_| Ok(()))?;
    if size < channel.queue.lock().record_size() as usize {
        return Err(EINVAL);
    }
    let size = u32::try_from(size).ok().filter(|&n| n <= MAX_BUFFER_SIZE);
    let size = size.ok_or(ENOMEM)?;
    // A large ring takes a while, so hold no lock, and look again afterwards.
    let memory = queue::allocate(size, channel.device, channel.cpu)?;
    when_idle(file, |_| channel.queue.lock().resize(channel, memory, size))
}

fn log_ring(file: &File) {
    let (channel, queue) = (&file.channel, file.channel.queue.lock());
    if crate::os::log::may_log() {
        pr_info!(
            "CPU {} {:?}: {} records of {} bytes queued in a buffer of {}, {} lost since open\n",
            channel.cpu.as_u32(),
            channel.device,
            queue.queued(),
            queue.record_size(),
            queue.buffer_size(),
            channel.accounts.lost.get(),
        );
    }
}
