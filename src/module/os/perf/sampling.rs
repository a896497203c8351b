// SPDX-License-Identifier: GPL-2.0

//! Events with a callback.

use super::counter::{Attr, Counter, Place};
use crate::os::context::{InIrq, InNmi, KERNEL_REGS};
use crate::os::{c, cpu::CpuId};
use core::ops::Deref;
use ibs_core::sampler::EventState;
use kernel::{bindings, ffi::c_int, prelude::*, sync::Arc};

/// One overflow of an event.
///
/// # Invariants
///
/// The members are the arguments of an overflow callback that is running.
pub(crate) struct Overflow {
    pub(super) event: *mut c::perf_event,
    data: *mut c::perf_sample_data,
    regs: *mut bindings::pt_regs,
}

impl Overflow {
    /// Whether perf has just stopped the event for interrupting too often.
    pub(crate) fn is_throttled(&self) -> bool {
        // SAFETY: perf holds the event during its callback.
        unsafe { c::ibs_event_is_stopped(self.event) }
    }

    /// What perf has made of the sample.
    pub(crate) fn data(&self) -> c::ibs_perf_sample {
        let mut sample = c::ibs_perf_sample::default();
        // SAFETY: The callback's arguments are valid while it runs, and `sample` is for the write.
        // A `Counter` releases an auxiliary event only after the event that points to it.
        unsafe { c::ibs_read_sample(self.event, self.data, self.regs, &mut sample) };
        sample
    }

    /// The registers that belong to the sample. These are not those that the NMI interrupted.
    pub(crate) fn regs(&self) -> &bindings::pt_regs {
        // SAFETY: The callback's arguments are valid, and unchanged, while it runs.
        unsafe { &*self.regs }
    }
}

pub(crate) trait Handler: Send + Sync + 'static {
    /// Runs in an NMI, so it must not lock, allocate or panic.
    fn overflow(&self, nmi: InNmi<'_>, overflow: &Overflow);
}

/// The callback of an event whose context is a `T`.
///
/// # Safety
///
/// Only perf may call this, for an event whose context is a `T` that outlives it.
pub(super) unsafe extern "C" fn overflow<T: Handler>(
    event: *mut c::perf_event,
    data: *mut c::perf_sample_data,
    regs: *mut bindings::pt_regs,
) {
    // SAFETY: The context is a live `T`.
    let handler = unsafe { &*c::ibs_event_context(event).cast::<T>() };
    // `regs` describe the sample. Our own NMI handler has saved those that it interrupted.
    // SAFETY: That handler comes first in the chain, so they are null or this NMI's.
    let interrupted = unsafe { c::ibs_interrupted_regs().as_ref() };
    // SAFETY: perf calls with interrupts off.
    let nmi = unsafe { InNmi::new(interrupted.unwrap_or(&KERNEL_REGS)) };
    // INVARIANT: These are this callback's arguments, and the value does not outlive it.
    handler.overflow(nmi, &Overflow { event, data, regs });
}

/// A CPU's pinned event with a callback. It starts disabled.
pub(crate) struct SamplingEvent {
    // The event must be dropped before its handler.
    event: Counter,
    _handler: Arc<dyn Handler>,
}

impl SamplingEvent {
    pub(crate) fn new<T: Handler>(attr: &Attr, cpu: CpuId, handler: Arc<T>) -> Result<Self> {
        let (request, place) = (attr.describe(true), Place::Cpu(cpu));
        let context = core::ptr::from_ref::<T>(&handler).cast_mut().cast();
        // SAFETY: The context is the `T` that the callback expects, and outlives the event.
        let event =
            unsafe { Counter::create(attr, &request, place, Some(overflow::<T>), context) }?;
        Ok(Self {
            event,
            _handler: handler,
        })
    }

    /// Whether a perf user wants this PMU for the whole CPU, or for a cgroup on it.
    pub(crate) fn cpu_has_rival(&self) -> bool {
        // SAFETY: `new` made it a CPU's event, and it is released only when `self` is dropped.
        unsafe { c::ibs_cpu_has_rival(self.as_ptr()) }
    }

    /// Whether a perf user wants this PMU for a task that may run on the CPU, and the number of
    /// threads and events that were searched.
    pub(crate) fn task_has_rival(&self) -> (bool, u32) {
        let mut steps = 0;
        // SAFETY: `new` made it a CPU's event, and it is released only when `self` is dropped.
        // `steps` is valid for the writes.
        let found = unsafe { c::ibs_task_has_rival(self.as_ptr(), &mut steps) };
        (found, steps)
    }

    /// Whether the pinned events leave no room for any of the others that want this PMU now.
    /// On another CPU than the event's, this is `false`.
    pub(crate) fn pmu_is_blocked(&self, _: InIrq<'_>) -> bool {
        // SAFETY: `new` made it a CPU's event, and it is released only when `self` is dropped.
        // Interrupts are off, so perf is not switching this CPU's events.
        unsafe { c::ibs_pmu_is_blocked(self.as_ptr()) }
    }
}

impl Deref for SamplingEvent {
    type Target = Counter;

    fn deref(&self) -> &Counter {
        &self.event
    }
}

/// Tells an NMI, in one load, whether an event is on its hardware.
///
/// # Invariants
///
/// `state` is the state of `event`.
pub(crate) struct EventStateRef {
    state: *const c_int,
    event: Arc<SamplingEvent>,
}

// SAFETY: `state` is only read, with `READ_ONCE()`, and `event` is `Send`.
unsafe impl Send for EventStateRef {}
// SAFETY: `state` is only read, with `READ_ONCE()`, and `event` is `Sync`.
unsafe impl Sync for EventStateRef {}

impl EventStateRef {
    pub(crate) fn new(event: Arc<SamplingEvent>) -> Self {
        // SAFETY: The event is released only when its `Counter` is dropped.
        let state = unsafe { c::ibs_event_state(event.as_ptr()) };
        // INVARIANT: As just asked.
        Self { state, event }
    }

    #[inline]
    pub(crate) fn get(&self) -> EventState {
        // SAFETY: It is an aligned `int`, in the event that `self` holds.
        match unsafe { self.state.read_volatile() } {
            state if state == c::IBS_EVENT_STATE_ACTIVE as c_int => EventState::Active,
            c::IBS_EVENT_STATE_ERROR => EventState::Error,
            _ => EventState::Inactive,
        }
    }

    /// Whether perf has stopped the event, though it keeps its place.
    pub(crate) fn is_stopped(&self) -> bool {
        // SAFETY: The event is released only when its `Counter` is dropped.
        unsafe { c::ibs_event_is_stopped(self.event.as_ptr()) }
    }
}
