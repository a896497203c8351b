// SPDX-License-Identifier: GPL-2.0

//! The claim: the perf event that reserves an IBS engine.
//!
//! Linux has no call to reserve IBS, but allows one event on an engine. Holding that keeps perf's
//! users out, and keeps perf's handler from warning about an engine that runs without an event.

use super::handle::SamplerHandle;
use super::host::Subscriber;
use crate::os::perf::{self, Attr, Overflow, SamplingEvent};
use crate::os::{context::InNmi, cpu, time};
use ibs_core::device::Unit;
use ibs_core::sampler::amd::{claim, control};
use ibs_core::settings::Settings;
use kernel::{prelude::*, sync::Arc};

/// Creates the event, disabled.
pub(super) fn create<S: Subscriber>(
    sampler: &Arc<SamplerHandle<S>>,
    unit: Unit,
    settings: &Settings,
) -> Result<Arc<SamplingEvent>> {
    let handler = Arc::new(Handler(sampler.clone()), GFP_KERNEL_ACCOUNT)?;
    let pmu = sampler.platform().pmu(sampler.device)?;
    let attr = Attr::new(pmu, claim::request(unit, settings));
    let event = SamplingEvent::new(&attr, sampler.cpu, handler)?;
    Ok(Arc::new(event, GFP_KERNEL_ACCOUNT)?)
}

/// Gives `EBUSY` if some driver is running `unit`. The pinned claim would push its event out.
pub(super) fn check_free<S: Subscriber>(sampler: &SamplerHandle<S>, unit: Unit) -> Result {
    let kind = &sampler.platform().cpu;
    match cpu::run_on(sampler.cpu, |irq| {
        control::is_busy(unit, kind, irq.on_cpu())
    })? {
        true => Err(EBUSY),
        false => Ok(()),
    }
}

/// Finds the perf events that want an engine but are not running it, because they are throttled or
/// their task or cgroup is off the CPU.
#[derive(Default)]
pub(super) struct RivalSearch {
    /// What the last search of the tasks found. That stands until `next_ns`.
    has_found: bool,
    next_ns: u64,
}

impl RivalSearch {
    /// A search of the tasks stands for a millisecond for each whole multiple of so many threads
    /// and events. That bounds its cost to a program that keeps enabling a device on a large machine.
    const STEPS_PER_MS: u32 = 1000;

    /// Gives `EBUSY` if `claim` would starve one.
    pub(super) fn check(&mut self, claim: &SamplingEvent) -> Result {
        if claim.cpu_has_rival() {
            return Err(EBUSY);
        }
        if time::now_ns() >= self.next_ns {
            let (has_found, steps) = claim.task_has_rival();
            self.has_found = has_found;
            self.next_ns = time::now_ns() + u64::from(steps / Self::STEPS_PER_MS) * 1_000_000;
        }
        (!self.has_found).then_some(()).ok_or(EBUSY)
    }
}

/// Takes the samples that complete between our NMI handler and perf's.
///
/// perf re-arms the engine after each, even while a cross-CPU call is changing the sampler. With a
/// period shorter than an NMI, that call makes no progress until perf throttles the event.
struct Handler<S>(Arc<SamplerHandle<S>>);

impl<S: Subscriber> perf::Handler for Handler<S> {
    fn overflow(&self, nmi: InNmi<'_>, overflow: &Overflow) {
        self.0.overflow(nmi, overflow, |sampler, host, subscriber| {
            sampler.overflow(host, subscriber);
        });
    }
}
