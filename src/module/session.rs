// SPDX-License-Identifier: GPL-2.0

//! One open device, as its ioctls, hotplug and sleep see it: its settings, and whether it runs.

use crate::channel::{Channel, Deferred, End};
use crate::counters::Counters;
use crate::driver::Availability;
use crate::ioctl::Failure;
use crate::os::{deferred::IrqWork, perf::Standing};
use crate::producer::{self, Links};
use crate::source::{self, Source};
use crate::target::Target;
use crate::watchdog::Pulse;
use ibs_core::abi::{self, ibs_config};
use ibs_core::device::Device;
use ibs_core::events::unsupported_pebs_event;
use ibs_core::host::Claim;
use ibs_core::sampler::Sampler;
use ibs_core::{settings::Settings, when};
use kernel::{prelude::*, sync::Arc};

/// Which interface chose the filters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Toolkit,
    Fork,
    Config,
}

pub(crate) struct Session {
    pub(crate) channel: Arc<Channel>,
    deferred: Arc<IrqWork<Deferred>>,
    settings: Settings,
    dialect: Dialect,
    target: Option<Target>,
    /// Those that count the whole CPU.
    pub(crate) counters: Counters,
    /// Kept from one enable to the next, since the fork's clients toggle at every sample.
    source: Option<Source>,
    /// What earlier sources counted.
    events_before: u64,
    pulse: Pulse,
    enabled: bool,
    paused: bool,
    /// What `IBS_CTL_BACKUP` saved.
    pub(crate) saved_count: u32,
}

/// Settings.
impl Session {
    pub(crate) fn new(channel: Arc<Channel>, settings: Settings) -> Result<Self> {
        Ok(Self {
            deferred: Deferred::new(channel.clone())?,
            channel,
            settings,
            dialect: Dialect::Toolkit,
            target: None,
            counters: Counters::default(),
            source: None,
            events_before: 0,
            pulse: Pulse::default(),
            enabled: false,
            paused: false,
            saved_count: 0,
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn speaks_fork(&self) -> bool {
        self.dialect == Dialect::Fork
    }

    /// Runs `change` on the sampler, and makes its engine follow.
    pub(crate) fn update<R: Send>(
        &self,
        change: impl FnOnce(&mut Sampler) -> R + Send,
    ) -> Result<R> {
        self.channel.queue.lock().update(&self.channel, change)
    }

    /// See [`crate::queue::Queue::widen`].
    pub(crate) fn widen(&self) -> Result {
        self.channel.queue.lock().widen(&self.channel)
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Gives `EBUSY` while enabled.
    pub(crate) fn check_idle(&self) -> Result {
        (!self.enabled).then_some(()).ok_or(EBUSY)
    }

    /// Adopts `settings`. The device must be disabled.
    pub(crate) fn set(&mut self, settings: Settings) -> Result {
        self.update(|sampler| sampler.configure(&settings))?;
        self.channel.signal.configure(settings.config());
        self.release_source();
        self.settings = settings;
        Ok(())
    }

    pub(crate) fn configure(
        &mut self,
        config: &ibs_config,
        cpu: Availability,
    ) -> Result<(), Failure> {
        self.check_idle()?;
        let settings = self.settings.with_config(config)?;
        let target = Target::new(config, &self.channel);
        let target = target.map_err(|error| Failure::of_task("target", error))?;
        // Only perf knows which events this CPU can sample.
        let source = match self.channel.device {
            Device::Pebs if !cpu.online => return Err(ENXIO.into()),
            Device::Pebs => source::create(&self.channel, &settings)
                .map_err(|error| Failure::of_event(unsupported_pebs_event(&settings), error))?,
            Device::Ibs(_) => None,
        };
        self.widen()?;

        self.set(settings)?;
        (self.dialect, self.source, self.target) = (Dialect::Config, source, target);
        self.channel.forget_target();
        if let Some(target) = &mut self.target {
            target.watch();
        }
        Ok(())
    }

    /// What any of the fork's ioctls implies. It works while enabled.
    pub(crate) fn adopt_fork(&mut self) -> Result {
        // The filter comes first, or a running engine could leave a full record that fails it.
        self.channel.queue.lock().must_widen(&self.channel)?;
        if self.dialect == Dialect::Toolkit {
            let mut settings = self.settings;
            settings.imitate_fork();
            self.channel.signal.configure(settings.config());
            self.update(|sampler| sampler.set_filters(&settings))?;
            (self.settings, self.dialect) = (settings, Dialect::Fork);
        }
        self.widen()
    }

    pub(crate) fn set_cookie(&mut self, cookie: i32) {
        self.settings.set_cookie(cookie);
        self.channel.signal.configure(self.settings.config());
    }

    /// The `IBS_STATE_*` bits.
    pub(crate) fn state(&self) -> Result<u32> {
        let is_ibs = self.channel.device != Device::Pebs;
        let claims_pmu = is_ibs && source::pmu(&self.channel).is_some();
        let unhidden = self.channel.driver.platform.zen1.is_some();
        let is_full = self.update(|sampler| sampler.is_full())?;
        Ok(when(self.enabled, abi::IBS_STATE_ENABLED)
            | when(self.paused, abi::IBS_STATE_PAUSED)
            | when(is_full, abi::IBS_STATE_FULL)
            | when(self.settings.is_confined(), abi::IBS_STATE_CONFINED)
            | when(claims_pmu, abi::IBS_STATE_CLAIMS_PMU)
            | when(unhidden, abi::IBS_STATE_ZEN1_ENABLED))
    }

    /// How often a PEBS device's event has occurred.
    pub(crate) fn events(&self) -> u64 {
        self.events_before + self.events_of_source()
    }

    fn events_of_source(&self) -> u64 {
        let events = self.pebs_event().map_or(0, |event| event.count());
        // The count is of all users' work. A confined opener learns no more than its samples tell.
        let part = events.checked_rem(self.settings.period().into());
        events - part.filter(|_| self.settings.is_confined()).unwrap_or(0)
    }

    fn pebs_event(&self) -> Option<&Source> {
        let is_pebs = self.channel.device == Device::Pebs;
        self.source.as_ref().filter(|_| is_pebs)
    }

    fn release_source(&mut self) {
        self.events_before += self.events_of_source();
        (self.source, self.pulse) = (None, Pulse::default());
    }
}

/// Starting and stopping.
impl Session {
    /// Enables the device, with full records if `widen`.
    pub(crate) fn enable(&mut self, cpu: Availability, widen: bool) -> Result {
        if !self.enabled {
            if !self.settings.can_start() {
                return Err(EINVAL);
            }
            if !cpu.online {
                return Err(ENXIO);
            }
            // Widening cannot be undone, so what is likely to fail comes before it.
            self.check_engine_free()?;
            self.create_source()?;
        }
        if widen {
            self.widen()?;
        }
        if !self.enabled {
            self.channel.signal.gate.open();
            self.channel.resume(End::Evicted);
            if !cpu.asleep {
                self.start()?;
            }
            self.enabled = true;
            self.channel.resume(End::Disabled);
        }
        Ok(())
    }

    pub(crate) fn disable(&mut self) {
        if !self.enabled {
            return;
        }
        self.stop();
        // This cannot fail for a sampler that is parked.
        let _ = self.update(Sampler::forget);
        (self.enabled, self.paused) = (false, false);
        self.channel.end(End::Disabled);
    }

    /// Disables a device that perf has pushed off its hardware.
    pub(crate) fn notice_eviction(&mut self) {
        if self.claim() == Claim::Lost {
            self.disable();
        }
    }

    /// Restarts a PEBS event that has stalled.
    pub(crate) fn check_pulse(&mut self) {
        let is_counting = self.claim() == Claim::Held && self.channel.queue.lock().is_running();
        if let Some(event) = self.source.as_ref().filter(|_| is_counting) {
            (self.pulse).check(&self.channel, event, self.settings.period());
        }
    }

    fn claim(&self) -> Claim {
        Standing::new(self.source.clone()).claim()
    }

    /// Gives `EINVAL` while disabled.
    pub(crate) fn check_enabled(&self) -> Result {
        self.enabled.then_some(()).ok_or(EINVAL)
    }

    pub(crate) fn set_paused(&mut self, paused: bool) -> Result {
        let runs = self.channel.queue.lock().is_running();
        // A PEBS counter is perf's, which keeps its count over a disable.
        let event = self.pebs_event().filter(|_| runs);
        if let Some(event) = event.filter(|_| paused) {
            event.disable();
        }
        self.update(|sampler| sampler.set_paused(paused))?;
        if let Some(event) = event.filter(|_| !paused) {
            event.enable();
        }
        self.paused = paused;
        // Other events may have taken the counter during the pause.
        self.notice_eviction();
        self.enabled.then_some(()).ok_or(EBUSY)
    }

    /// A pinned event would push out an unpinned one, so look at the engine first.
    fn check_engine_free(&self) -> Result {
        match self.channel.device {
            Device::Ibs(unit)
                if producer::is_busy(&self.channel.driver, self.channel.cpu, unit)? =>
            {
                Err(EBUSY)
            }
            _ => Ok(()),
        }
    }

    fn create_source(&mut self) -> Result {
        if self.source.is_none() {
            self.source = source::create(&self.channel, &self.settings)?;
        }
        Ok(())
    }

    fn start(&mut self) -> Result {
        self.create_source()?;
        let channel = &self.channel;
        let zen1 = channel.driver.platform.zen1.as_ref();
        zen1.map_or(Ok(()), |cores| cores.engine_starts(channel.cpu))?;

        let mut queue = channel.queue.lock();
        let links = Links {
            channel: channel.clone(),
            memory: queue.memory().clone(),
            deferred: self.deferred.clone(),
            standing: Standing::new(self.source.clone()),
            target: self.target.as_ref().map(Target::family),
            late: channel.interrupts().late.clone(),
        };
        let launched = queue.launch(channel, links);
        drop(queue);
        if let (Err(_), Some(cores)) = (launched, zen1) {
            cores.engine_stopped(channel.cpu);
        }
        launched?;
        self.take_hardware().inspect_err(|_| self.stop())
    }

    fn take_hardware(&mut self) -> Result {
        let is_paused_pebs = self.paused && self.pebs_event().is_some();
        if let Some(event) = self.source.as_ref().filter(|_| !is_paused_pebs) {
            event.enable();
            // perf does not report that a pinned event found no place.
            if self.claim() == Claim::Lost {
                return Err(EBUSY);
            }
        }
        let channel = &self.channel;
        let take_over = |sampler: &mut Sampler, host: producer::Host<'_>| sampler.take_over(host);
        channel.queue.lock().visit(channel, take_over)?;
        self.counters.start(channel.cpu)
    }

    /// Takes the device off its hardware. To its readers it stays enabled.
    pub(crate) fn stop(&mut self) {
        let channel = self.channel.clone();
        let mut queue = channel.queue.lock();
        if !queue.is_running() {
            return;
        }
        let links = queue.park(&channel);
        drop(queue);
        drop(links);

        // An event that was pushed out would look so to the next start too.
        if self.claim() == Claim::Lost {
            self.release_source();
        } else if let Some(event) = &self.source {
            event.disable();
        }
        self.counters.stop();
        Deferred::settle(&self.deferred);
        if let Some(cores) = &channel.driver.platform.zen1 {
            cores.engine_stopped(channel.cpu);
        }
    }

    /// Undoes the [`Self::stop`] before sleep.
    pub(crate) fn wake(&mut self) {
        let is_stopped = self.enabled && !self.channel.queue.lock().is_running();
        if is_stopped
            && self
                .check_engine_free()
                .and_then(|()| self.start())
                .is_err()
        {
            self.disable();
        }
    }

    /// Lets go of the perf events of a stopped device: going offline ends them for good.
    pub(crate) fn leave_cpu(&mut self) {
        self.release_source();
        self.counters.leave_cpu();
    }
}
