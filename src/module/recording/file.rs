// SPDX-License-Identifier: GPL-2.0

//! An open `/dev/ibs`, as its ioctls see it.

use super::output::{Output, Readers};
use super::report::Lookups;
use super::session::Session;
use super::setup::Setup;
use super::start::{Opener, Recordings, Request, Running};
use super::thread::update_all_events;
use super::usage::{Charge, Resource, Usage};
use crate::failure::Failure;
use crate::os::task::{OpenerCreds, TaskRef};
use crate::os::{rcu, sync::SetOnce};
use crate::platform::Platform;
use crate::task::Shared;
use core::sync::atomic::Ordering::Relaxed;
use ibs_core::abi::{
    self, ibs_config, ibs_counter, ibs_counters, ibs_recording, ibs_recording_stats,
    ibs_stack_config,
};
use ibs_core::intel::event::store_event_period;
use ibs_core::recording::stacks::StackOptions;
use ibs_core::{device::Device, events::EventMask, settings::Settings, when};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

#[derive(Default)]
struct Control {
    setup: Setup,
    running: Option<Running>,
}

#[pin_data]
pub(crate) struct Recording {
    #[pin]
    control: Mutex<Control>,
    /// That of `running`, for `read`, `poll` and `mmap`, which must do without the lock.
    session: SetOnce<Session>,
    pub(crate) readers: Arc<Readers>,
    recordings: Arc<Recordings>,
    creds: Arc<OpenerCreds>,
    _charge: Charge,
    usage: Shared<u32, Usage>,
}

/// Before the start.
impl Recording {
    pub(crate) fn new(recordings: Arc<Recordings>) -> Result<Pin<KBox<Self>>> {
        let creds = Arc::new(OpenerCreds::calling()?, GFP_KERNEL_ACCOUNT)?;
        let create = || Ok(Arc::new(Usage::default(), GFP_KERNEL)?);
        let usage = Shared::new(&recordings.users, creds.user(), create)?;
        let charge = Charge::new(&usage, Resource::Recordings, 1)?;
        let readers = Readers::new()?;
        let recording = pin_init!(Self {
            control <- new_mutex!(Control::default()),
            session: SetOnce::new(),
            readers,
            recordings,
            creds,
            _charge: charge,
            usage,
        });
        KBox::pin_init(recording, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn platform(&self) -> &Platform {
        self.recordings.driver.platform()
    }

    /// Gives `ENODEV` if this machine lacks `device`.
    pub(crate) fn default_settings(&self, device: Device) -> Result<Settings> {
        self.platform().slot(device)?;
        Ok(Settings::new(
            device,
            self.platform().cpu,
            self.creds.is_confined(),
        ))
    }

    /// Runs `work` with the lock held. Gives `EBUSY` once the recording has started.
    fn before_start(
        &self,
        work: impl FnOnce(&mut Control) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut control = self.control.lock();
        match control.running {
            Some(_) => Err(EBUSY.into()),
            None => work(&mut control),
        }
    }

    pub(crate) fn set_engine(&self, device: Device, config: &ibs_config) -> Result<(), Failure> {
        self.before_start(|control| {
            (control.setup).set_engine(self.platform(), self.default_settings(device)?, config)
        })
    }

    pub(crate) fn set_counters(&self, wanted: &ibs_counters) -> Result<(), Failure> {
        let mask = EventMask::new(self.platform().has_ibs(), self.creds.is_confined());
        self.before_start(|control| control.setup.set_counters(self.platform(), wanted, mask))
    }

    pub(crate) fn set_stacks(&self, wanted: &ibs_stack_config) -> Result<(), Failure> {
        self.before_start(|control| {
            control.setup.stacks = Some(StackOptions::new(wanted)?);
            Ok(())
        })
    }

    pub(crate) fn start(&self, wanted: &ibs_recording) -> Result<(), Failure> {
        // This copies from user space, so it comes before the lock.
        let request = Request::new(wanted, &self.creds);
        self.before_start(|control| {
            let request = request?;
            (control.setup.engines.iter().flatten().next()).ok_or(EINVAL)?;
            if let Some(stacks) = &control.setup.stacks {
                stacks.check_rings(&request.plan)?;
            }
            let opener = Opener {
                recordings: &self.recordings,
                creds: &self.creds,
                usage: &self.usage,
                readers: &self.readers,
            };
            let running = Running::start(&opener, &control.setup, request)?;
            self.session.populate(running.session.clone());
            control.running = Some(running);
            // A poller has found nothing so far, whatever was written meanwhile.
            self.readers.queue.wake_all();
            Ok(())
        })
    }
}

/// After the start. Until then, most of these give `EINVAL`.
impl Recording {
    fn session(&self) -> Result<Arc<Session>> {
        self.session.get().map(Arc::from).ok_or(EINVAL)
    }

    pub(crate) fn output(&self) -> Result<&Output> {
        self.session
            .as_ref()
            .map(|session| &session.output)
            .ok_or(EINVAL)
    }

    /// Those `IBS_STATE_*` bits that can change.
    pub(crate) fn state(&self) -> u32 {
        let session = self
            .session
            .as_ref()
            .filter(|session| !session.is_stopped.load(Relaxed));
        session.map_or(0, |session| {
            abi::IBS_STATE_ENABLED
                | when(
                    session.template.is_paused.load(Relaxed),
                    abi::IBS_STATE_PAUSED,
                )
        })
    }

    pub(crate) fn disable(&self) -> Result {
        let mut control = self.control.lock();
        control
            .running
            .as_mut()
            .ok_or(EINVAL)?
            .stop(Lookups::Allowed);
        Ok(())
    }

    /// Lets `change` alter the template, and makes every event follow.
    fn change<E: From<Error>>(
        &self,
        change: impl FnOnce(&Session) -> Result<(), E>,
    ) -> Result<(), E> {
        let session = self.session()?;
        if session.is_stopped.load(Relaxed) {
            return Err(EINVAL.into());
        }
        change(&session)?;
        update_all_events(&session);
        Ok(())
    }

    pub(crate) fn set_paused(&self, paused: bool) -> Result {
        self.change(|session| {
            session.template.is_paused.store(paused, Relaxed);
            Ok(())
        })
    }

    pub(crate) fn set_period(&self, device: Device, period: u64) -> Result<(), Failure> {
        self.change(|session| {
            let template = &session.template;
            let mut engines = template.setup.engines_of(device);
            let (slot, engine) = engines.next().ok_or(ENODEV)?;
            template.periods[slot].store(engine.event_period(period)?, Relaxed);
            if let Some((slot, stores)) = engines.next() {
                let period = store_event_period(period, &self.platform().cpu);
                template.periods[slot].store(stores.event_period(period)?, Relaxed);
            }
            Ok(())
        })
    }

    /// Gives `ESRCH` unless the recording follows the caller.
    pub(crate) fn set_caller_registered(&self, wanted: bool) -> Result {
        let (session, guard) = (self.session.as_ref().ok_or(EINVAL)?, rcu::read_lock());
        let thread = session.thread(TaskRef::calling(&guard), &guard);
        let thread = thread.filter(|thread| thread.is_sampled());
        thread.ok_or(ESRCH)?.set_registered(wanted);
        Ok(())
    }

    pub(crate) fn stats(&self, device: Device, cpu: i32) -> Result<ibs_recording_stats> {
        let session = self.session()?;
        (session.template.setup.engines_of(device).next()).ok_or(ENODEV)?;
        let only = (cpu != abi::IBS_ALL_CPUS).then(|| {
            session
                .cpu(cpu as u32)
                .filter(|cpu| cpu.ring.is_some())
                .ok_or(ENXIO)
        });
        Ok(session.stats(device, only.transpose()?))
    }

    pub(crate) fn counters(&self) -> ibs_counters {
        let (setups, session) = (self.control.lock().setup.counters, self.session.as_ref());
        session.inspect(|session| session.collect(None));
        let mut out = ibs_counters::default();
        for (index, setup) in setups.iter().flatten().enumerate() {
            let reading = session
                .map(|session| session.counter(index))
                .unwrap_or_default();
            out.count += 1;
            out.counters[index] = ibs_counter {
                event: setup.event,
                value: reading.value,
                enabled_ns: reading.enabled_ns,
                running_ns: reading.running_ns,
            };
        }
        out
    }
}
