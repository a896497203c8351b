// SPDX-License-Identifier: GPL-2.0

//! One open device, as its ioctls, hotplug and sleep see it: its settings, and whether it runs.

use super::client::Writer;
use super::stream::Stream;
use super::target::TargetExit;
use crate::engine::{Counters, Engine};
use crate::failure::Failure;
use crate::os::{task::ExitWatch, time};
use crate::output::End;
use crate::task::TaskFilter;
use ibs_core::abi::{self, ibs_config, ibs_stats};
use ibs_core::{settings::Settings, stats, when};
use kernel::{prelude::*, sync::Arc};

/// A device that has given way keeps its engine for at least this long afterwards.
const MIN_TURN_NS: u64 = 40_000_000;

/// Whether a CPU can sample.
#[derive(Clone, Copy, Default)]
pub(crate) struct CpuStatus {
    /// While this is set and the CPU's lock is held, the CPU cannot go down.
    pub(crate) online: bool,
    /// The machine is going to sleep or waking. Devices stay enabled, but do not run.
    pub(crate) asleep: bool,
}

/// Which family of ioctls chose the filters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Interface {
    Toolkit,
    Fork,
    Config,
}

/// It lives under its CPU's lock.
pub(crate) struct OpenDevice {
    pub(crate) stream: Arc<Stream>,
    engine: Engine<Writer>,
    settings: Settings,
    interface: Interface,
    target_exit: Option<ExitWatch<TargetExit>>,
    /// Those that count the whole CPU.
    pub(crate) counters: Counters,
    enabled: bool,
    was_ever_enabled: bool,
    /// When it gave its engine to a recording, if it has not taken that back.
    gave_way_ns: Option<u64>,
    took_back_ns: u64,
    /// What `IBS_CTL_BACKUP` saved.
    pub(crate) saved_count: u32,
}

/// Settings.
impl OpenDevice {
    pub(crate) fn new(stream: Arc<Stream>, settings: Settings) -> Result<Self> {
        Ok(Self {
            engine: Engine::new(stream.sampler.clone())?,
            stream,
            settings,
            interface: Interface::Toolkit,
            target_exit: None,
            counters: Counters::default(),
            enabled: false,
            was_ever_enabled: false,
            gave_way_ns: None,
            took_back_ns: 0,
            saved_count: 0,
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn uses_fork_interface(&self) -> bool {
        self.interface == Interface::Fork
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Gives `EBUSY` while enabled.
    pub(crate) fn check_disabled(&self) -> Result {
        (!self.enabled).then_some(()).ok_or(EBUSY)
    }

    /// Gives `EINVAL` while disabled.
    pub(crate) fn check_enabled(&self) -> Result {
        self.enabled.then_some(()).ok_or(EINVAL)
    }

    /// Adopts `settings`, which have the same target. The device must be disabled.
    pub(crate) fn set(&mut self, settings: Settings) -> Result {
        self.engine.configure(&settings, None)?;
        self.set_filters(settings)
    }

    /// Adopts what the hardware does not know of. This works while enabled.
    fn set_filters(&mut self, settings: Settings) -> Result {
        self.stream.notifier.signal.configure(settings.config());
        (self.stream.sampler).update(|_, writer| writer.configure(&settings))?;
        self.settings = settings;
        Ok(())
    }

    pub(crate) fn configure(&mut self, config: &ibs_config, cpu: CpuStatus) -> Result<(), Failure> {
        self.check_disabled()?;
        let settings = self.settings.with_config(config)?;
        let (notifier, creds) = (&self.stream.notifier, &self.stream.creds);
        let target = TaskFilter::new(config, creds);
        let target = target.map_err(|error| Failure::of_task("target", error))?;
        let target_exit = (target.as_ref()).map(|filter| TargetExit::watch(filter, notifier));
        let target_exit = target_exit.transpose()?;
        let checked = self.engine.check(&settings, cpu.online)?;
        self.stream.widen()?;

        self.engine.configure(&settings, Some(checked))?;
        (self.stream.sampler).while_stopped(|_, writer| writer.client.target = target)?;
        self.set_filters(settings)?;
        (self.interface, self.target_exit) = (Interface::Config, target_exit);
        self.stream.notifier.forget_target();
        if let Some(watch) = &mut self.target_exit {
            watch.start();
        }
        Ok(())
    }

    /// What any of the fork's ioctls implies. This works while enabled.
    pub(crate) fn adopt_fork_interface(&mut self) -> Result {
        // The filter comes first, or a running engine could leave a full record that fails it.
        self.stream.check_widen()?;
        if self.interface == Interface::Toolkit {
            let mut settings = self.settings;
            settings.imitate_fork();
            self.set_filters(settings)?;
            self.interface = Interface::Fork;
        }
        self.stream.widen()
    }

    pub(crate) fn set_cookie(&mut self, cookie: i32) {
        self.settings.set_cookie(cookie);
        (self.stream.notifier.signal).configure(self.settings.config());
    }

    /// Those `IBS_STATE_*` bits that can change.
    pub(crate) fn state(&self) -> Result<u32> {
        let is_full = (self.stream.sampler).update(|sampler, _| sampler.is_full())?;
        Ok(when(self.enabled, abi::IBS_STATE_ENABLED)
            | when(self.engine.is_paused(), abi::IBS_STATE_PAUSED)
            | when(is_full, abi::IBS_STATE_FULL))
    }

    pub(crate) fn stats(&mut self) -> ibs_stats {
        let pebs = self.engine.pebs_totals();
        let mut totals = ibs_stats {
            events: pebs.events,
            ..self.stream.stats()
        };
        stats::add_dropped(&mut totals, pebs.dropped);
        totals
    }
}

/// Starting and stopping.
impl OpenDevice {
    /// Enables the device, with full records if `widen`.
    pub(crate) fn enable(&mut self, cpu: CpuStatus, widen: bool) -> Result {
        if !self.enabled {
            if !self.settings.can_start() {
                return Err(EINVAL);
            }
            if !cpu.online {
                return Err(ENXIO);
            }
            // Widening cannot be undone, so what is likely to fail comes before it.
            self.engine.prepare(&self.settings)?;
            // The fork's clients disable and enable at every sample, so they were there first.
            if !(self.was_ever_enabled && self.uses_fork_interface()) {
                self.engine.check_rivals()?;
            }
        }
        if widen {
            self.stream.widen()?;
        }
        if !self.enabled {
            self.stream.notifier.signal.pending.clear();
            self.stream.notifier.clear_end(End::Evicted);
            if !cpu.asleep {
                self.start(Engine::start_unless_it_starves)?;
            }
            (self.enabled, self.was_ever_enabled) = (true, true);
            self.stream.notifier.clear_end(End::Disabled);
        }
        Ok(())
    }

    pub(crate) fn disable(&mut self) {
        if self.enabled {
            self.stop();
            self.engine.reset();
            self.enabled = false;
            self.stream.notifier.end(End::Disabled);
        }
    }

    /// Disables a device whose hardware perf has given to another event.
    pub(crate) fn disable_if_evicted(&mut self) {
        if self.engine.is_evicted() {
            self.disable();
        }
    }

    /// Restarts a PEBS event that has stalled.
    pub(crate) fn restart_if_stalled(&mut self) {
        self.engine.restart_if_stalled();
    }

    pub(crate) fn set_paused(&mut self, paused: bool) -> Result {
        self.engine.set_paused(paused)?;
        // Other events may have taken the counter during the pause.
        self.disable_if_evicted();
        self.enabled.then_some(()).ok_or(EBUSY)
    }

    fn start(&mut self, start_engine: fn(&mut Engine<Writer>) -> Result) -> Result {
        self.gave_way_ns = None;
        let started = start_engine(&mut self.engine);
        (started.and_then(|()| self.counters.start(self.stream.sampler.cpu)))
            .inspect_err(|_| self.stop())
    }

    /// Takes the device off its hardware. To its readers it stays enabled.
    pub(crate) fn stop(&mut self) {
        self.engine.stop();
        self.counters.stop();
        self.stream.wakeup.flush();
    }

    /// Undoes the [`Self::stop`] before sleep.
    pub(crate) fn resume(&mut self) {
        if self.enabled && !self.engine.is_started() {
            let prepared = self.engine.prepare(&self.settings);
            if prepared.and_then(|()| self.start(Engine::start)).is_err() {
                self.disable();
            }
        }
    }

    /// Lets go of the perf events of a stopped device: going offline ends them for good.
    pub(crate) fn cpu_goes_offline(&mut self) {
        self.engine.release_event();
        self.counters.cpu_goes_offline();
    }
}

/// Taking turns with recordings. To its readers, the device is throttled meanwhile.
impl OpenDevice {
    /// Lets go of the engine, unless it has hardly had it. [`Self::take_back`] must follow `true`.
    pub(crate) fn give_way(&mut self) -> bool {
        self.disable_if_evicted();
        let now = time::now_ns();
        let gives_way = self.engine.is_started() && now - self.took_back_ns >= MIN_TURN_NS;
        if gives_way {
            self.engine.stop();
            self.stream.sampler.stats.throttles.add(1);
            self.gave_way_ns = Some(now);
        }
        gives_way
    }

    pub(crate) fn take_back(&mut self, cpu: CpuStatus) {
        let Some(since) = self.gave_way_ns.take().filter(|_| self.enabled) else {
            return;
        };
        self.took_back_ns = time::now_ns();
        (self.stream.sampler.stats.throttled_ns).add(self.took_back_ns - since);
        let prepared = self.engine.prepare_event(&self.settings);
        if !cpu.asleep && prepared.and_then(|()| self.engine.start()).is_err() {
            self.disable();
        }
    }
}
