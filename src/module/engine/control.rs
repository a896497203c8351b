// SPDX-License-Identifier: GPL-2.0

//! Takes an engine from perf, starts it, and gives it back.

use super::claim::{self, RivalSearch};
use super::handle::SamplerHandle;
use super::host::Subscriber;
use super::pebs::{PebsEvent, PebsTotals};
use crate::failure::Failure;
use crate::os::perf::{EventStateRef, SamplingEvent};
use crate::os::{cpu, timer::Timer};
use ibs_core::device::Device;
use ibs_core::intel;
use ibs_core::sampler::EventState;
use ibs_core::settings::Settings;
use kernel::{prelude::*, sync::Arc};

/// The perf event behind an engine.
enum PerfEvent {
    Claim(Arc<SamplingEvent>),
    Pebs(PebsEvent),
}

impl PerfEvent {
    fn get(&self) -> &Arc<SamplingEvent> {
        match self {
            Self::Claim(event) | Self::Pebs(PebsEvent { event, .. }) => event,
        }
    }
}

/// The event, if any, that was made to check some settings, and can now be used with them.
pub(crate) struct CheckedEvent(Option<PerfEvent>);

/// One subscriber's use of one engine. The caller keeps hotplug and sleep out during each call.
pub(crate) struct Engine<S> {
    sampler: Arc<SamplerHandle<S>>,
    throttle_timer: Arc<Timer>,
    /// Kept from one start to the next, since the fork's clients stop and start at every sample.
    event: Option<PerfEvent>,
    /// What earlier PEBS events have counted.
    pebs_before: PebsTotals,
    rivals: RivalSearch,
    paused: bool,
}

/// Settings and state.
impl<S: Subscriber> Engine<S> {
    pub(crate) fn new(sampler: Arc<SamplerHandle<S>>) -> Result<Self> {
        let throttle_timer = Timer::new(sampler.cpu, sampler.clone())?;
        Ok(Self {
            sampler,
            throttle_timer: Arc::new(throttle_timer, GFP_KERNEL_ACCOUNT)?,
            event: None,
            pebs_before: PebsTotals::default(),
            rivals: RivalSearch::default(),
            paused: false,
        })
    }

    /// Asks perf about a PEBS event, since only perf knows which ones this CPU can sample.
    pub(crate) fn check(
        &self,
        settings: &Settings,
        is_online: bool,
    ) -> Result<CheckedEvent, Failure> {
        Ok(CheckedEvent(match self.sampler.device {
            Device::Ibs(_) => None,
            Device::Pebs if !is_online => return Err(ENXIO.into()),
            Device::Pebs => (self.create_event(settings).map(Some))
                .map_err(|error| Failure::of_event(intel::event::unsupported(settings), error))?,
        }))
    }

    /// Adopts `settings`. The engine must be stopped.
    pub(crate) fn configure(
        &mut self,
        settings: &Settings,
        checked: Option<CheckedEvent>,
    ) -> Result {
        (self.sampler).while_stopped(|sampler, _| sampler.configure(settings))?;
        self.release_event();
        self.event = checked.and_then(|CheckedEvent(event)| event);
        Ok(())
    }

    pub(crate) fn is_started(&self) -> bool {
        self.sampler.is_installed()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.paused
    }

    /// Whether perf has given the hardware to an older pinned event.
    pub(crate) fn is_evicted(&self) -> bool {
        self.event_is(EventState::Error)
    }

    /// What all of a PEBS engine's events have counted.
    pub(crate) fn pebs_totals(&mut self) -> PebsTotals {
        match &mut self.event {
            Some(PerfEvent::Pebs(pebs)) => pebs.totals(self.pebs_before),
            _ => self.pebs_before,
        }
    }

    fn pebs(&self) -> Option<&PebsEvent> {
        match &self.event {
            Some(PerfEvent::Pebs(pebs)) => Some(pebs),
            _ => None,
        }
    }

    fn event_state(&self) -> Option<EventStateRef> {
        (self.event.as_ref()).map(|event| EventStateRef::new(event.get().clone()))
    }

    fn event_is(&self, state: EventState) -> bool {
        self.event_state().is_some_and(|event| event.get() == state)
    }

    fn create_event(&self, settings: &Settings) -> Result<PerfEvent> {
        match self.sampler.device {
            Device::Ibs(unit) => claim::create(&self.sampler, unit, settings).map(PerfEvent::Claim),
            Device::Pebs => PebsEvent::new(&self.sampler, settings).map(PerfEvent::Pebs),
        }
    }

    /// Lets go of the event of a stopped engine. A CPU that goes offline ends its events for good.
    pub(crate) fn release_event(&mut self) {
        self.pebs_before = self.pebs_totals();
        self.event = None;
    }
}

/// Starting and stopping.
impl<S: Subscriber> Engine<S> {
    /// Takes those steps towards [`Self::start`] that are likely to fail.
    pub(crate) fn prepare(&mut self, settings: &Settings) -> Result {
        if let Device::Ibs(unit) = self.sampler.device {
            claim::check_free(&self.sampler, unit)?;
        }
        self.prepare_event(settings)
    }

    /// [`Self::prepare`], for a start that may push another perf event off the engine.
    pub(crate) fn prepare_event(&mut self, settings: &Settings) -> Result {
        if self.event.is_none() {
            self.event = Some(self.create_event(settings)?);
        }
        Ok(())
    }

    /// Gives `EBUSY` if starting a prepared IBS engine would starve a perf event that is not on it now.
    pub(crate) fn check_rivals(&mut self) -> Result {
        match &self.event {
            Some(PerfEvent::Claim(claim)) => self.rivals.check(claim),
            _ => Ok(()),
        }
    }

    /// [`Self::start`], but gives `EBUSY` if a PEBS event leaves no room for the events that were on
    /// the counters. Only perf knows what fits there together, so this has to try.
    pub(crate) fn start_unless_it_starves(&mut self) -> Result {
        let were_blocked = self.are_counters_blocked();
        self.start()?;
        if !were_blocked && self.are_counters_blocked() {
            self.stop();
            return Err(EBUSY);
        }
        Ok(())
    }

    fn are_counters_blocked(&self) -> bool {
        self.pebs().is_some_and(|PebsEvent { event, .. }| {
            cpu::run_on(self.sampler.cpu, |irq| event.pmu_is_blocked(irq)) == Ok(true)
        })
    }

    /// Starts a stopped engine, just after [`Self::prepare`].
    pub(crate) fn start(&mut self) -> Result {
        let (cpu, zen1) = (self.sampler.cpu, self.sampler.platform().zen1.as_ref());
        let event = self.event_state().ok_or(EINVAL)?;
        zen1.map_or(Ok(()), |cores| cores.engine_starts(cpu))?;
        let installed = (self.sampler).install(event, self.throttle_timer.clone());
        if let (Err(_), Some(cores)) = (installed, zen1) {
            cores.engine_stopped(cpu);
        }
        installed?;
        self.take_hardware().inspect_err(|_| self.stop())
    }

    fn take_hardware(&self) -> Result {
        let is_paused_pebs = self.paused && self.pebs().is_some();
        if let Some(event) = self.event.as_ref().filter(|_| !is_paused_pebs) {
            event.get().enable();
            // perf does not report that a pinned event found no place.
            if self.is_evicted() {
                return Err(EBUSY);
            }
        }
        self.sampler.take_over()
    }

    /// Gives the hardware back, and keeps the count and any pause for the next start.
    pub(crate) fn stop(&mut self) {
        if !self.is_started() {
            return;
        }
        self.sampler.uninstall();
        // An event that was evicted would look so to the next start too.
        if self.is_evicted() {
            self.release_event();
        } else if let Some(pebs) = self.pebs() {
            pebs.disable();
        } else if let Some(event) = &self.event {
            event.get().disable();
        }
        self.throttle_timer.cancel();
        if let Some(cores) = &self.sampler.platform().zen1 {
            cores.engine_stopped(self.sampler.cpu);
        }
    }

    /// Forgets the count and any pause of a stopped engine.
    pub(crate) fn reset(&mut self) {
        if (self.sampler.while_stopped(|sampler, _| sampler.reset())).is_ok() {
            self.paused = false;
        }
    }

    pub(crate) fn set_paused(&mut self, paused: bool) -> Result {
        // A PEBS counter is perf's, which keeps its count over a disable.
        let pebs = self.pebs().filter(|_| self.is_started());
        if let Some(pebs) = pebs.filter(|_| paused) {
            pebs.disable();
        }
        (self.sampler).update(|sampler, _| sampler.set_paused(paused))?;
        if let Some(pebs) = pebs.filter(|_| !paused) {
            pebs.event.enable();
        }
        self.paused = paused;
        Ok(())
    }

    /// Restarts a PEBS event that counts but gives no samples.
    pub(crate) fn restart_if_stalled(&mut self) {
        let is_counting = self.event_is(EventState::Active) && self.is_started();
        if let (Some(PerfEvent::Pebs(pebs)), true) = (&mut self.event, is_counting) {
            pebs.restart_if_stalled(&self.sampler.stats);
        }
    }
}
