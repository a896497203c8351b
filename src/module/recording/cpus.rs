// SPDX-License-Identifier: GPL-2.0

//! A recording's state for each CPU, and the events of one that samples whole CPUs.

use super::events::{Events, Template};
use super::interrupt::Unthrottle;
use super::output::{Readers, WakeReaders};
use super::session::{CpuEngine, Session, SessionCpu, Source};
use super::setup::EngineSetup;
use crate::driver::Driver;
use crate::os::cpu::CpuId;
use crate::os::stack::StackWalker;
use crate::os::time;
use crate::os::{cpu_cell::CpuCell, irq_work::IrqWork, perf::Place, timer::Timer};
use crate::os::{ring_buffer::RingBuffer, task::OpenerCreds};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ibs_core::recording::plan::{Follow, Plan};
use ibs_core::sampler::Sampler;
use ibs_core::writer::Filter;
use kernel::{new_mutex, prelude::*, sync::Arc};

impl CpuEngine {
    fn new(
        (id, slot): (CpuId, usize),
        template: &Template<Source>,
        has_cgroup: bool,
        driver: &Driver,
    ) -> Result<Self> {
        let config = (template.setup.engines[slot].as_ref()).map(|setup| setup.settings.config());
        let last_events = template.last_events.of(id);
        let unthrottled_at = Arc::new(AtomicU64::new(0), GFP_KERNEL_ACCOUNT)?;
        let timer = config.map(|_| {
            let unthrottle = Unthrottle {
                last_events: last_events.clone(),
                slot,
                unthrottled_at: unthrottled_at.clone(),
            };
            let unthrottle: Arc<Unthrottle> = Arc::new(unthrottle, GFP_KERNEL_ACCOUNT)?;
            Timer::new(id, unthrottle)
        });
        Ok(Self {
            slot,
            filter: config.map_or_else(Filter::default, |config| Filter::new(config, has_cgroup)),
            signals: config.is_some_and(|config| config.signal != 0),
            stats: Default::default(),
            engine_stats: Default::default(),
            late: driver.engines.of(id).late.clone(),
            last_events,
            throttle_timer: timer.transpose()?,
            unthrottled_at,
            is_starved: false.into(),
            is_borrowed: false.into(),
        })
    }
}

impl SessionCpu {
    pub(super) fn new(
        (id, ring): (CpuId, Option<Arc<RingBuffer>>),
        (plan, template): (&Plan, &Template<Source>),
        creds: &OpenerCreds,
        readers: &Arc<Readers>,
        driver: &Driver,
    ) -> Result<Pin<KBox<Self>>> {
        let setups = &template.setup.engines;
        let limit = driver.platform().rate_limit;
        let sampler = |setup: &EngineSetup| match ring {
            Some(_) => Sampler::started_by_perf(&setup.settings, limit, time::tsc()),
            None => Sampler::new(&setup.settings, limit),
        };
        let samplers =
            (setups.each_ref()).map(|setup| Some((sampler(setup.as_ref()?), Default::default())));
        let samplers = CpuCell::new(id, samplers);
        let has_cgroup = plan.follow == Follow::Cgroup;
        let engine = |slot| CpuEngine::new((id, slot), template, has_cgroup, driver);
        let engines = [engine(0)?, engine(1)?];
        let is_simple = |engine: &CpuEngine| !engine.filter.needs_all_steps() && !engine.signals;
        let may_go_short = engines.iter().all(is_simple) && !has_cgroup && creds.has_global_ids();
        let stacks =
            (template.setup.stacks).map(|options| StackWalker::new(options, !creds.is_confined()));
        let wakeup = IrqWork::new(id, WakeReaders(readers.clone()))?;
        let cpu = pin_init!(Self {
            id,
            samplers,
            may_go_short,
            is_confined: creds.is_confined(),
            stacks,
            // CAST: `StackOptions` keeps that count in 16 bits.
            stack_words: stacks.map_or(0, |walker| walker.words() as u16),
            budgets: Default::default(),
            last_named: Default::default(),
            engines,
            ring,
            watermark: plan.watermark_of(plan.ring_size),
            wakeup,
            pending_signal: Default::default(),
            events <- new_mutex!((None, 0)),
            totals: Default::default(),
        });
        KBox::pin_init(cpu, GFP_KERNEL_ACCOUNT)
    }

    /// Gives it events, if it has none or has lost them to hotplug or sleep.
    pub(super) fn renew_events(&self, session: &Arc<Session>, driver: &Driver) -> Result {
        let (generation, is_online) = {
            let state = driver.lock_cpu(self.id);
            (
                state.generation,
                state.status.online && !state.status.asleep,
            )
        };
        let (events, made_in) = &mut *self.events.lock();
        if !is_online || *made_in != generation {
            events
                .take()
                .iter_mut()
                .for_each(|old| old.collect(&self.totals));
        }
        if is_online && events.is_none() {
            let source = |slot| Source::new(session, None, slot);
            let new = events.insert(Events::new(&session.template, Place::Cpu(self.id), source)?);
            new.update(&session.template, Place::Cpu(self.id), source);
            *made_in = generation;
        }
        Ok(())
    }

    /// Runs `change` on its events, if it has any, and makes them as the template says.
    pub(super) fn update_events(
        &self,
        session: &Arc<Session>,
        change: impl FnOnce(&mut Events<Source>),
    ) {
        if let Some(events) = &mut self.events.lock().0 {
            change(events);
            let source = |slot| Source::new(session, None, slot);
            events.update(&session.template, Place::Cpu(self.id), source);
        }
    }

    pub(super) fn close_events(&self) {
        let mut events = self.events.lock().0.take();
        events
            .iter_mut()
            .for_each(|events| events.collect(&self.totals));
    }

    /// Has a per-CPU device give way if it `is_due`, or take back an engine that it has given.
    pub(super) fn take_turns_with_device(&self, driver: &Driver, slot: usize, is_due: bool) {
        let is_borrowed = &self.engines[slot].is_borrowed;
        let was_borrowed = is_borrowed.swap(false, Relaxed);
        if !(was_borrowed || is_due) {
            return;
        }
        let mut state = driver.lock_cpu(self.id);
        let status = state.status;
        // PEBS's loads and stores both compete with the one PEBS device.
        let device_slot = if driver.platform().has_ibs() { slot } else { 0 };
        match &mut state.open[device_slot] {
            Some(device) if was_borrowed => device.take_back(status),
            Some(device) => is_borrowed.store(device.give_way(), Relaxed),
            None => {}
        }
    }
}
