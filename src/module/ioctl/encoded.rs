// SPDX-License-Identifier: GPL-2.0

//! This driver's own ioctls.

use super::info;
use super::sized::{self, explain, is, Output};
use crate::device::{CpuStatus, OpenDevice};
use crate::engine::Counters;
use crate::failure::Failure;
use crate::file::File;
use crate::os::task;
use crate::os::uaccess::{Plain, UserPtr};
use crate::output::MAX_BUFFER_SIZE;
use core::mem::swap;
use ibs_core::abi::*;
use ibs_core::sized::Extensible;
use kernel::prelude::*;

pub(super) fn call(file: &File, command: u32, address: UserPtr) -> Result {
    let stream = &file.stream;
    match command {
        // Its number carries the size of the record that the caller expects.
        IBS_ENABLE => file.switch(|device, cpu| device.enable(cpu, true)),
        IBS_PAUSE => when_enabled(file, |device| device.set_paused(true)),
        IBS_RESUME => when_enabled(file, |device| device.set_paused(false)),
        IBS_RESTART => when_enabled(file, |_| {
            stream.sampler.update(|sampler, _| sampler.restart())
        }),
        IBS_REGISTER_THREAD => widening(file, || file.register_caller()),
        IBS_UNREGISTER_THREAD => widening(file, || {
            stream.notifier.signal.threads.remove_caller();
            Ok(())
        }),
        _ if is(command, IBS_GET_INFO) => report(file, address, |device| describe(device)),
        _ if is(command, IBS_GET_CONFIG) => {
            report(file, address, |device| Ok(*device.settings().config()))
        }
        _ if is(command, IBS_GET_STATS) => report(file, address, |device| Ok(device.stats())),
        _ if is(command, IBS_GET_COUNTERS) => Output::new(address)?.write(&counters(file)?),
        _ if is(command, IBS_GET_MESSAGE) => {
            let output = Output::new(address)?;
            stream
                .notifier
                .take_message(|type_| output.write(&ibs_message { size: 0, type_ }))
        }
        _ if is(command, IBS_SET_CONFIG) => {
            let config = sized::read(address)?;
            let result = file.with_device(|device, cpu| device.configure(&config, cpu));
            explain(result, address)
        }
        _ if is(command, IBS_SET_COUNTERS) => {
            explain(set_counters(file, &sized::read(address)?), address)
        }
        _ if is(command, IBS_SET_WORKAROUNDS) => set_workarounds(file, address),
        _ => Err(ENOTTY),
    }
}

fn when_enabled(file: &File, work: impl FnOnce(&mut OpenDevice) -> Result) -> Result {
    file.with_device(|device, _| {
        device.check_enabled()?;
        device.stream.widen()?;
        work(device)
    })
}

/// Changes to full records if, and only if, `work` succeeds.
fn widening(file: &File, work: impl FnOnce() -> Result) -> Result {
    let stream = &file.stream;
    stream.check_widen()?;
    work()?;
    stream.widen()
}

fn report<T: Extensible + Plain>(
    file: &File,
    address: UserPtr,
    describe: impl FnOnce(&mut OpenDevice) -> Result<T>,
) -> Result {
    let output = Output::new(address)?;
    output.write(&file.with_device(|device, _| describe(device))?)
}

fn describe(device: &OpenDevice) -> Result<ibs_info> {
    let (stream, state) = (&device.stream, device.state()?);
    let reader = stream.reader.lock();
    let info = info::of_engine(stream.sampler.platform(), device.settings(), state);
    Ok(ibs_info {
        cpu: stream.sampler.cpu.into(),
        record_size: reader.record_size(),
        max_buffer_size: MAX_BUFFER_SIZE.into(),
        map_size: reader.buffer().size() as u64,
        ..info
    })
}

fn set_workarounds(file: &File, address: UserPtr) -> Result {
    let is_allowed = task::is_administrator();
    let wanted = sized::read::<ibs_workarounds>(address);
    file.with_device(|device, _| {
        device.check_disabled()?;
        is_allowed.then_some(()).ok_or(EPERM)?;
        let wanted = wanted?;
        let settings = device.settings().with_workarounds(wanted.on, wanted.off);
        let settings = settings
            .ok()
            .filter(|_| wanted.reserved == 0)
            .ok_or(EINVAL)?;
        device.stream.widen()?;
        device.set(settings)
    })
}

fn set_counters(file: &File, wanted: &ibs_counters) -> Result<(), Failure> {
    let check_ready = |device: &mut OpenDevice, cpu: CpuStatus| {
        device.check_disabled()?;
        cpu.online.then_some(()).ok_or(ENXIO)
    };
    let (sampler, creds) = (&file.stream.sampler, &file.stream.creds);
    let create = || Counters::new(wanted, sampler.cpu, sampler.platform(), creds);
    let (mut of_thread, mut of_cpu) = (Counters::default(), Counters::default());
    if wanted.thread != 0 {
        file.with_device(check_ready)?;
        of_thread = create()?;
    }
    // Swapping leaves the old counters, or the refused ones, to be dropped with no lock held.
    let mut thread_counters = file.thread_counters.lock();
    file.with_device(|device, cpu| {
        check_ready(device, cpu)?;
        // If the CPU could go offline and return between here and the swap, these would stay dead.
        if wanted.thread == 0 {
            of_cpu = create()?;
        }
        device.stream.widen()?;
        swap(&mut device.counters, &mut of_cpu);
        swap(&mut *thread_counters, &mut of_thread);
        Ok(())
    })
}

fn counters(file: &File) -> Result<ibs_counters> {
    let of_thread = file.lock_thread_counters()?;
    if of_thread.follow_thread() {
        return Ok(of_thread.read());
    }
    file.with_device(|device, _| Ok(device.counters.read()))
}
