// SPDX-License-Identifier: GPL-2.0

//! The file operations.

use crate::channel::Channel;
use crate::counters::Counters;
use crate::driver::{Availability, Control, Driver};
use crate::os::chrdev::Operations;
use crate::os::deferred::Routine;
use crate::os::node::MINORS_PER_CPU;
use crate::os::task::Viewer;
use crate::os::wait::{Fasync, WaitQueue};
use crate::session::Session;
use crate::watchdog::Watchdog;
use core::sync::atomic::{AtomicBool, Ordering};
use ibs_core::{device::Device, settings::Settings, when};
use kernel::{
    bindings::{POLLHUP, POLLIN, POLLPRI, POLLRDNORM},
    cpu::CpuId,
    mm::virt::VmaNew,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, MutexGuard},
};

/// An open device. Its [`Session`] lives with its CPU, where hotplug and sleep can reach it.
pub(crate) struct File {
    pub(crate) channel: Arc<Channel>,
    minor: u32,
    has_registered: AtomicBool,
    /// These need perf's lock for a task, which that task can hold for as long as it likes. They
    /// are therefore kept out of the way of hotplug and sleep.
    pub(crate) thread_counters: Pin<KBox<Mutex<Counters>>>,
    watchdog: Option<Routine<Watchdog>>,
}

fn slot(minor: u32) -> usize {
    (minor % MINORS_PER_CPU) as usize
}

/// Gives the error for a device that cannot be opened now.
fn check_vacant(control: &Control, minor: u32) -> Result {
    match (control.availability.online, &control.sessions[slot(minor)]) {
        (false, _) => Err(ENXIO),
        (true, Some(_)) => Err(EBUSY),
        (true, None) => Ok(()),
    }
}

impl File {
    /// Runs `work` with this CPU's control lock held.
    pub(crate) fn with_session<R, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Session, Availability) -> Result<R, E>,
    ) -> Result<R, E> {
        let mut control = self.channel.driver.cpu(self.channel.cpu).control.lock();
        let availability = control.availability;
        let session = control.sessions[slot(self.minor)].as_mut().ok_or(ENXIO)?;
        session.notice_eviction();
        work(session, availability)
    }

    /// The thread counters, stopped if hotplug or perf has disabled the device meanwhile.
    pub(crate) fn settled_thread_counters(&self) -> Result<MutexGuard<'_, Counters>> {
        let mut counters = self.thread_counters.lock();
        let is_enabled = |session: &mut Session, _| Ok::<_, Error>(session.is_enabled());
        if counters.follow_thread() && !self.with_session(is_enabled)? {
            counters.stop();
        }
        Ok(counters)
    }

    /// Runs `work`, which may enable or disable, and makes the thread counters follow.
    pub(crate) fn switch(&self, work: impl FnOnce(&mut Session, Availability) -> Result) -> Result {
        let mut counters = self.settled_thread_counters()?;
        let is_enabled =
            self.with_session(|session, cpu| work(session, cpu).map(|()| session.is_enabled()))?;
        if is_enabled {
            self.watchdog.iter().for_each(Routine::start);
            return counters.start(self.channel.cpu);
        }
        counters.stop();
        Ok(())
    }

    /// Registers the calling thread for signals.
    pub(crate) fn register_caller(&self) -> Result {
        self.has_registered.store(true, Ordering::Relaxed);
        let channel = &self.channel;
        channel
            .driver
            .registry
            .add_caller(&channel.opener, self.minor)
    }
}

impl Operations for File {
    type Driver = Driver;
    type Owner = crate::Ibs;

    fn open(driver: Arc<Driver>, minor: u32) -> Result<Self> {
        let cpu = CpuId::from_u32(minor / MINORS_PER_CPU).ok_or(ENXIO)?;
        let device = driver.platform.devices[slot(minor)].ok_or(ENODEV)?;
        // The ring is allocated with no lock held, and not for a caller who would be refused.
        check_vacant(&driver.cpu(cpu).control.lock(), minor)?;
        let viewer = Viewer::calling()?;
        let settings = Settings::new(device, driver.platform.cpu, viewer.is_confined());
        let channel = Channel::new(driver.clone(), cpu, viewer, &settings)?;
        let session = KBox::new(Session::new(channel.clone(), settings)?, GFP_KERNEL_ACCOUNT)?;
        let thread_counters = KBox::pin_init(new_mutex!(Counters::default()), GFP_KERNEL_ACCOUNT)?;
        let watchdog = (device == Device::Pebs)
            .then(|| Watchdog::routine(channel.clone(), slot(minor)))
            .transpose()?;

        let mut control = driver.cpu(cpu).control.lock();
        check_vacant(&control, minor)?;
        control.sessions[slot(minor)] = Some(session);
        Ok(Self {
            channel,
            minor,
            has_registered: AtomicBool::new(false),
            thread_counters,
            watchdog,
        })
    }

    fn read(&self, buffer: UserPtr, length: usize, may_block: bool) -> Result<usize> {
        let channel = &self.channel;
        loop {
            let has_ended = channel.has_ended();
            let loan = channel.queue.lock().lend(length)?;
            if loan.bytes != 0 {
                // The copy can stall for as long as the caller likes, so it holds no lock.
                let [older, newer] = loan.batch.words.clone();
                let rest = loan.memory.copy_to_user(older, buffer)?;
                loan.memory.copy_to_user(newer, rest)?;
                if channel.queue.lock().redeem(&loan) {
                    return Ok(loan.bytes);
                }
                if current!().signal_pending() {
                    return Err(ERESTARTSYS);
                }
            } else if has_ended {
                return Ok(0);
            } else if may_block {
                drop(loan);
                let is_ready = || channel.has_ended() || channel.queue.lock().queued() != 0;
                channel.readers.wait_until(is_ready)?;
            } else {
                return Err(EAGAIN);
            }
        }
    }

    fn pollers(&self) -> &WaitQueue {
        &self.channel.pollers
    }

    fn poll(&self) -> u32 {
        let (has_ended, has_message) = self.channel.end_and_message();
        let queue = self.channel.queue.lock();
        let threshold = if has_ended { 1 } else { queue.poll_size() };
        when(queue.queued() >= threshold, POLLIN | POLLRDNORM)
            | when(has_ended, POLLHUP)
            | when(has_message, POLLPRI)
    }

    fn fasync(&self) -> &Fasync {
        &self.channel.fasync
    }

    fn ioctl(&self, command: u32, argument: usize) -> Result<isize> {
        crate::ioctl::dispatch(self, command, argument)
    }

    fn mmap(&self, area: &VmaNew) -> Result {
        self.channel.queue.lock().map(&self.channel, area)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // The slot may be another file's as soon as it is empty.
        self.watchdog = None;
        let driver = &self.channel.driver;
        if self.has_registered.load(Ordering::Relaxed) {
            // Without memory for a new list the threads stay registered, which they did ask for.
            let _ = driver.registry.remove_device(self.minor);
        }
        let mut control = driver.cpu(self.channel.cpu).control.lock();
        if let Some(mut session) = control.sessions[slot(self.minor)].take() {
            session.disable();
        }
    }
}
