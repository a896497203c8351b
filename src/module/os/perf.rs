// SPDX-License-Identifier: GPL-2.0

//! In-kernel perf events.

use super::task::Pid;
use super::{c, cpu::OnCpu};
use core::ptr::{null_mut, NonNull};
use core::sync::atomic::{AtomicI32, Ordering};
use ibs_core::abi::{self, pebs_record};
use ibs_core::events::Request;
use ibs_core::{host::Claim, when};
use kernel::{
    bindings,
    cpu::CpuId,
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
};

/// One of perf's sources of events.
#[derive(Clone, Copy)]
pub(crate) struct Pmu(u32);

impl Pmu {
    /// The core counters.
    pub(crate) const CORE: Self = Self(c::IBS_PERF_TYPE_RAW);

    pub(crate) fn named(name: &CStr) -> Result<Self> {
        // SAFETY: `name` is a C string.
        let number = unsafe { c::ibs_find_pmu(name.as_char_ptr()) };
        to_result(number)?;
        Ok(Self(number.try_into()?))
    }
}

/// What perf has counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub(crate) value: u64,
    pub(crate) enabled_ns: u64,
    pub(crate) running_ns: u64,
}

/// What is wanted of PEBS, beyond the event. The default is no PEBS.
#[derive(Clone, Copy, Default)]
pub(crate) struct Precision {
    /// perf's `precise_ip`.
    pub(crate) level: u32,
    pub(crate) data_source: bool,
}

fn describe(pmu: Pmu, request: &Request, precision: Precision) -> c::ibs_perf_request {
    c::ibs_perf_request {
        config: request.config,
        config1: request.config1,
        period: request.period,
        pmu: pmu.0,
        precise_ip: precision.level,
        exclude_user: request.exclude_user,
        exclude_kernel: request.exclude_kernel,
        exclude_host: request.exclude_host,
        exclude_guest: request.exclude_guest,
        data_source: precision.data_source,
    }
}

/// A perf event. Everything here may sleep.
///
/// # Invariants
///
/// The pointer comes from `perf_event_create_kernel_counter`, and is not yet released.
pub(crate) struct Counter(NonNull<c::perf_event>);

// SAFETY: perf does its own locking, and a kernel event belongs to no thread.
unsafe impl Send for Counter {}
// SAFETY: As for `Send`.
unsafe impl Sync for Counter {}

impl Counter {
    /// Starts counting on `cpu`: everything, or only `thread` and what that later starts.
    ///
    /// With a `thread`, perf takes the CPU hotplug lock.
    pub(crate) fn new(request: &Request, cpu: CpuId, thread: Option<&Pid>) -> Result<Self> {
        let request = describe(Pmu::CORE, request, Precision::default());
        let task = thread.map(|pid| pid.task().ok_or(ESRCH)).transpose()?;
        let task = task.as_ref().map_or(null_mut(), |task| task.as_ptr());
        // SAFETY: The request is valid, and the task is held during the call.
        Self::adopt(unsafe { c::ibs_create_event(&request, cpu.into(), task, None, null_mut()) })
    }

    fn adopt(created: *mut c::perf_event) -> Result<Self> {
        // INVARIANT: Both callers pass what `ibs_create_event` returned.
        Ok(Self(NonNull::new(from_err_ptr(created)?).ok_or(EINVAL)?))
    }

    pub(crate) fn read(&self) -> Reading {
        let (mut enabled_ns, mut running_ns) = (0, 0);
        // SAFETY: By the invariant, and the other pointers are valid for the writes.
        let value =
            unsafe { c::perf_event_read_value(self.0.as_ptr(), &mut enabled_ns, &mut running_ns) };
        Reading {
            value,
            enabled_ns,
            running_ns,
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: By the invariant. This takes the event off its CPU, so no callback outlasts it.
        unsafe { c::perf_event_release_kernel(self.0.as_ptr()) };
    }
}

/// One overflow of a [`Sampling`] event.
///
/// # Invariants
///
/// The members are the arguments of an overflow callback that is running.
pub(crate) struct Overflow {
    event: *mut c::perf_event,
    data: *mut c::perf_sample_data,
    regs: *mut bindings::pt_regs,
}

impl Overflow {
    /// Whether perf has just stopped the event for interrupting too often.
    pub(crate) fn is_throttled(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { c::ibs_event_is_stopped(self.event) }
    }

    /// Decides whether perf throttles the event, should it overflow again before the next tick.
    pub(crate) fn throttle_next(&self, throttle: bool) {
        // SAFETY: By the invariant, this is the event's own interrupt.
        unsafe { c::ibs_event_throttle_next(self.event, throttle) };
    }

    /// Keeps the next overflow at least so many events away, if the event counts kernel mode.
    pub(crate) fn delay_next(&self, events: u32) {
        // SAFETY: By the invariant, this is the event's own interrupt. Reading an event that
        // hardware does not reload takes no lock, and drains no records.
        unsafe { c::ibs_event_delay_next(self.event, events) };
    }

    /// The PEBS record, up to its `tsc`.
    pub(crate) fn pebs_record(&self) -> pebs_record {
        let mut sample = c::ibs_perf_sample::default();
        // SAFETY: By the invariant, and `sample` is valid for the write.
        unsafe { c::ibs_read_sample(self.data, self.regs, &mut sample) };
        // SAFETY: By the invariant.
        let r = unsafe { &*self.regs };
        // Hardware gives 0 for an event that has no address, or no latency.
        let valid = abi::PEBS_VALID_IP
            | abi::PEBS_VALID_REGISTERS
            | when(sample.is_exact, abi::PEBS_VALID_EXACT_IP)
            | when(sample.address != 0, abi::PEBS_VALID_DATA_ADDRESS)
            | when(sample.has_data_source, abi::PEBS_VALID_DATA_SOURCE)
            | when(sample.weight != 0, abi::PEBS_VALID_LATENCY)
            | when(sample.has_transaction, abi::PEBS_VALID_TSX);
        let registers = [
            r.ax, r.bx, r.cx, r.dx, r.si, r.di, r.bp, r.sp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
            r.r14, r.r15,
        ];
        pebs_record {
            flags: r.flags as u64 & !u64::from(c::IBS_EFLAGS_EXACT),
            ip: r.ip as u64,
            registers: registers.map(|value| value as u64),
            valid: valid.into(),
            data_address: sample.address,
            data_source: sample.data_source,
            latency: sample.weight,
            tsx: sample.transaction,
            ..Default::default()
        }
    }
}

pub(crate) trait Handler: Send + Sync + 'static {
    /// Runs in an NMI, so it must not lock, allocate or panic.
    fn overflow(&self, on: OnCpu<'_>, overflow: &Overflow);
}

/// A pinned event with a callback. It starts disabled.
pub(crate) struct Sampling<T: Handler> {
    // The event must go before its handler.
    event: Counter,
    _handler: Arc<T>,
}

impl<T: Handler> Sampling<T> {
    pub(crate) fn new(
        (pmu, cpu): (Pmu, CpuId),
        request: &Request,
        precision: Precision,
        handler: Arc<T>,
    ) -> Result<Self> {
        let request = describe(pmu, request, precision);
        let (callback, context) = (Self::overflow, Arc::as_ptr(&handler).cast_mut().cast());
        // SAFETY: The request is valid, and the context is the `T` that the callback expects and
        // outlives the event.
        let event = Counter::adopt(unsafe {
            c::ibs_create_event(&request, cpu.into(), null_mut(), Some(callback), context)
        })?;
        Ok(Self {
            event,
            _handler: handler,
        })
    }

    /// # Safety
    ///
    /// Only perf may call this, for the event of a `Sampling<T>`.
    unsafe extern "C" fn overflow(
        event: *mut c::perf_event,
        data: *mut c::perf_sample_data,
        regs: *mut bindings::pt_regs,
    ) {
        // SAFETY: `new` made the context a `T` that outlives the event.
        let handler = unsafe { &*c::ibs_event_context(event).cast::<T>() };
        // `regs` describe the sample. What the NMI interrupted was noted by our own handler.
        // SAFETY: That handler comes first in the chain, so the note is null or from this NMI.
        let interrupted = unsafe { c::ibs_interrupted_regs().as_ref() };
        // SAFETY: perf calls with interrupts off.
        let on = unsafe { OnCpu::new(interrupted) };
        // INVARIANT: These are this callback's arguments, and the value does not outlive it.
        handler.overflow(on, &Overflow { event, data, regs });
    }

    pub(crate) fn enable(&self) {
        // SAFETY: By the invariant of `Counter`.
        unsafe { c::perf_event_enable(self.event.0.as_ptr()) };
    }

    pub(crate) fn disable(&self) {
        // SAFETY: By the invariant of `Counter`.
        unsafe { c::perf_event_disable(self.event.0.as_ptr()) };
    }

    /// How often the event has occurred.
    pub(crate) fn count(&self) -> u64 {
        self.event.read().value
    }
}

/// Tells an NMI, in one load, whether an event is on its hardware.
///
/// # Invariants
///
/// `state` is the state of `event`, or [`ALWAYS_ACTIVE`] if there is none.
pub(crate) struct Standing<T: Handler> {
    state: NonNull<AtomicI32>,
    event: Option<Arc<Sampling<T>>>,
}

static ALWAYS_ACTIVE: AtomicI32 = AtomicI32::new(c::IBS_EVENT_STATE_ACTIVE as i32);

// SAFETY: `state` is only read, as an atomic, and `event` is `Send` and `Sync`.
unsafe impl<T: Handler> Send for Standing<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Handler> Sync for Standing<T> {}

impl<T: Handler> Standing<T> {
    /// Without an event, there is nobody to lose the hardware to.
    pub(crate) fn new(event: Option<Arc<Sampling<T>>>) -> Self {
        let state = event.as_ref().and_then(|sampling| {
            // SAFETY: By the invariant of `Counter`.
            NonNull::new(unsafe { c::ibs_event_state(sampling.event.0.as_ptr()) }.cast_mut())
        });
        // INVARIANT: As just chosen.
        let state = state.map_or(NonNull::from(&ALWAYS_ACTIVE), NonNull::cast);
        Self { state, event }
    }

    #[inline(always)]
    pub(crate) fn claim(&self) -> Claim {
        // SAFETY: By the invariant, it is an aligned `int` that lives as long as `self`.
        match unsafe { self.state.as_ref() }.load(Ordering::Relaxed) {
            state if state == c::IBS_EVENT_STATE_ACTIVE as i32 => Claim::Held,
            c::IBS_EVENT_STATE_ERROR => Claim::Lost,
            _ => Claim::Moving,
        }
    }

    /// Sets how much perf expects to be counted before the next overflow.
    pub(crate) fn set_period_left(&self, _: OnCpu<'_>, period: u32) {
        if let Some(sampling) = &self.event {
            // SAFETY: By the invariant of `Counter`. The value only ever decides a period.
            unsafe { c::ibs_event_set_period_left(sampling.event.0.as_ptr(), period) };
        }
    }

    /// Whether perf has stopped the event, though it keeps its place.
    pub(crate) fn is_stopped(&self) -> bool {
        self.event.as_ref().is_some_and(|sampling| {
            // SAFETY: By the invariant of `Counter`.
            unsafe { c::ibs_event_is_stopped(sampling.event.0.as_ptr()) }
        })
    }
}
