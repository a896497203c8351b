// SPDX-License-Identifier: GPL-2.0

//! This driver's own ioctls.

use super::sized::{self, Output};
use super::Failure;
use crate::counters::Counters;
use crate::file::File;
use crate::os::task;
use crate::queue::MAX_BUFFER_SIZE;
use crate::session::Session;
use core::mem::swap;
use ibs_core::abi::*;
use ibs_core::sampler::Sampler;
use kernel::{
    ioctl::{_IOC_DIR, _IOC_NR},
    prelude::*,
};

/// Whether `command` is `known`, perhaps from a release whose struct has another size.
fn is(command: u32, known: u32) -> bool {
    (_IOC_NR(command), _IOC_DIR(command)) == (_IOC_NR(known), _IOC_DIR(known))
}

pub(super) fn call(file: &File, command: u32, address: UserPtr) -> Result {
    let channel = &file.channel;
    match command {
        // Its number carries the size of the record that the caller expects.
        IBS_ENABLE => file.switch(|session, cpu| session.enable(cpu, true)),
        IBS_PAUSE => when_enabled(file, |session| session.set_paused(true)),
        IBS_RESUME => when_enabled(file, |session| session.set_paused(false)),
        IBS_RESTART => when_enabled(file, |session| session.update(Sampler::restart)),
        IBS_REGISTER_THREAD => widening(file, || file.register_caller()),
        IBS_UNREGISTER_THREAD => widening(file, || {
            channel.driver.registry.remove_caller(&channel.opener)
        }),
        _ if is(command, IBS_GET_INFO) => report(file, address, info),
        _ if is(command, IBS_GET_CONFIG) => {
            report(file, address, |session| Ok(*session.settings().config()))
        }
        _ if is(command, IBS_GET_STATS) => report(file, address, |session| {
            Ok(ibs_stats {
                events: session.events(),
                ..channel.accounts.stats()
            })
        }),
        _ if is(command, IBS_GET_COUNTERS) => Output::new(address)?.write(&counters(file)?),
        _ if is(command, IBS_GET_MESSAGE) => {
            let output = Output::new(address)?;
            channel.take_message(|type_| output.write(&ibs_message { size: 0, type_ }))
        }
        _ if is(command, IBS_SET_CONFIG) => {
            let config = sized::read(address)?;
            let result = file.with_session(|session, cpu| session.configure(&config, cpu));
            explain(result, address)
        }
        _ if is(command, IBS_SET_COUNTERS) => {
            explain(set_counters(file, &sized::read(address)?), address)
        }
        _ if is(command, IBS_SET_WORKAROUNDS) => set_workarounds(file, address),
        _ => Err(ENOTTY),
    }
}

fn when_enabled(file: &File, work: impl FnOnce(&mut Session) -> Result) -> Result {
    file.with_session(|session, _| {
        session.check_enabled()?;
        session.widen()?;
        work(session)
    })
}

/// Changes to full records if, and only if, `work` succeeds.
fn widening(file: &File, work: impl FnOnce() -> Result) -> Result {
    let channel = &file.channel;
    channel.queue.lock().must_widen(channel)?;
    work()?;
    channel.queue.lock().widen(channel)
}

fn report<T: IntoBytes + zerocopy::Immutable>(
    file: &File,
    address: UserPtr,
    describe: impl FnOnce(&Session) -> Result<T>,
) -> Result {
    let output = Output::new(address)?;
    output.write(&file.with_session(|session, _| describe(session))?)
}

/// Tells the caller which field was refused.
fn explain(result: Result<(), Failure>, address: UserPtr) -> Result {
    let Err(failure) = result else { return Ok(()) };
    if let Some(refusal) = failure.refusal {
        // A struct in read-only memory still gets the errno that says what was wrong.
        let _ = sized::write_refusal(address, refusal);
    }
    Err(failure.error)
}

fn info(session: &Session) -> Result<ibs_info> {
    let channel = &session.channel;
    let platform = &channel.driver.platform;
    let (cpu, state) = (&platform.cpu, session.state()?);
    let periods = channel.device.periods(cpu);
    let queue = channel.queue.lock();
    Ok(ibs_info {
        size: 0,
        abi_version: IBS_ABI_VERSION,
        device: channel.device.number(),
        cpu: channel.cpu.into(),
        family: cpu.family,
        model: cpu.model,
        stepping: platform.stepping,
        capabilities: cpu.capabilities.into(),
        errata: cpu.quirks.errata(),
        workarounds: session.settings().workarounds().errata(),
        state,
        record_size: queue.record_size(),
        min_period: periods.min.into(),
        max_period: periods.max.into(),
        max_buffer_size: MAX_BUFFER_SIZE.into(),
        map_size: queue.memory().size() as u64,
        max_sample_rate: platform.pace.max_sample_rate.get(),
        tsc_khz: platform.pace.tsc_khz.get(),
    })
}

fn set_workarounds(file: &File, address: UserPtr) -> Result {
    let is_allowed = task::is_administrator();
    let wanted = sized::read::<ibs_workarounds>(address);
    file.with_session(|session, _| {
        session.check_idle()?;
        is_allowed.then_some(()).ok_or(EPERM)?;
        let wanted = wanted?;
        let settings = session.settings().with_workarounds(wanted.on, wanted.off);
        let settings = settings
            .ok()
            .filter(|_| wanted.reserved == 0)
            .ok_or(EINVAL)?;
        session.widen()?;
        session.set(settings)
    })
}

fn set_counters(file: &File, wanted: &ibs_counters) -> Result<(), Failure> {
    let is_ready = |session: &Session, online: bool| {
        session.check_idle()?;
        online.then_some(()).ok_or(ENXIO)
    };
    file.with_session(|session, cpu| is_ready(session, cpu.online))?;
    let counters = Counters::new(wanted, &file.channel)?;
    let (mut of_thread, mut of_cpu) = (counters, Counters::default());
    if !of_thread.follow_thread() {
        swap(&mut of_thread, &mut of_cpu);
    }
    // Swapping leaves the old counters, or the refused ones, to be dropped with no lock held.
    let mut thread_counters = file.thread_counters.lock();
    file.with_session(|session, cpu| {
        is_ready(session, cpu.online)?;
        session.widen()?;
        swap(&mut session.counters, &mut of_cpu);
        swap(&mut *thread_counters, &mut of_thread);
        Ok(())
    })
}

fn counters(file: &File) -> Result<ibs_counters> {
    let of_thread = file.settled_thread_counters()?;
    if of_thread.follow_thread() {
        return Ok(of_thread.read());
    }
    file.with_session(|session, _| Ok(session.counters.read()))
}
