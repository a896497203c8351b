// SPDX-License-Identifier: GPL-2.0

//! Creating, switching and reading an event.

use super::pmu::Pmu;
use crate::os::task::{Pid, Task};
use crate::os::{c, cpu::CpuId};
use core::ptr::{null_mut, NonNull};
use ibs_core::events::Request;
use ibs_core::pebs_events::LOADS_AUXILIARY;
use kernel::error::{from_err_ptr, to_result};
use kernel::ffi::{c_int, c_void};
use kernel::{bindings, prelude::*};

/// Older `kernel` crates cannot name every error.
fn is_errno(error: Error, number: u32) -> bool {
    error.to_errno() == -(number as c_int)
}

/// What perf has counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub(crate) value: u64,
    pub(crate) enabled_ns: u64,
    pub(crate) running_ns: u64,
}

impl Reading {
    /// The total with the same thread's event for another kind of core.
    fn beside(self, other: Self) -> Self {
        let running_ns = self.running_ns + other.running_ns;
        Self {
            // perf can add a PEBS counter's whole range by mistake, any number of times.
            value: self.value.wrapping_add(other.value),
            // They are enabled and read one after the other, which must not look like multiplexing.
            enabled_ns: self.enabled_ns.min(other.enabled_ns).max(running_ns),
            running_ns,
        }
    }
}

/// What an event counts or samples.
#[derive(Clone, Copy)]
pub(crate) struct Attr {
    pub(crate) pmu: Pmu,
    pub(crate) request: Request,
    /// What takes the place of `request.config` on the E-cores of a hybrid CPU.
    pub(crate) e_core_config: u64,
    /// 0 for no PEBS.
    pub(crate) precise_ip: u32,
}

impl Attr {
    /// An event without PEBS.
    pub(crate) fn new(pmu: Pmu, request: Request) -> Self {
        Self {
            pmu,
            request,
            e_core_config: request.config,
            precise_ip: 0,
        }
    }

    /// It as an event that starts disabled.
    pub(super) fn describe(&self, pinned: bool) -> c::ibs_perf_request {
        let request = &self.request;
        c::ibs_perf_request {
            config: request.config,
            config1: request.config1,
            period: request.period,
            pmu: self.pmu.number,
            precise_ip: self.precise_ip,
            auxiliary: null_mut(),
            exclude_user: request.exclude_user,
            exclude_kernel: request.exclude_kernel,
            exclude_host: request.exclude_host,
            exclude_guest: request.exclude_guest,
            pinned,
            disabled: true,
            inherit: false,
            has_switch_hook: false,
        }
    }
}

/// Where an event counts. For a thread's, perf takes the CPU hotplug lock.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Cpu(CpuId),
    Thread(&'a Task),
    ThreadOn(&'a Task, CpuId),
}

/// A perf event, or on a hybrid CPU one for each kind of core. Everything here may sleep.
///
/// # Invariants
///
/// `event` comes from `perf_event_create_kernel_counter`, and is not yet released.
pub(crate) struct Counter {
    event: NonNull<c::perf_event>,
    /// What must count meanwhile, for the samples of `event` to have a data source.
    auxiliary: Option<KBox<Counter>>,
    /// The same for another kind of core. A thread's events take turns as it migrates.
    next: Option<KBox<Counter>>,
}

// SAFETY: perf does its own locking, and a kernel event belongs to no thread.
unsafe impl Send for Counter {}
// SAFETY: Every function that is called with the pointer takes perf's locks, or only reads.
unsafe impl Sync for Counter {}

impl Counter {
    /// Starts counting on `cpu`: everything, or only `thread` and what that later starts.
    pub(crate) fn new(attr: &Attr, cpu: CpuId, thread: Option<&Pid>) -> Result<Self> {
        let task = thread.map(|pid| pid.task().ok_or(ESRCH)).transpose()?;
        let place = (task.as_ref()).map_or(Place::Cpu(cpu), |task| Place::ThreadOn(task, cpu));
        let request = c::ibs_perf_request {
            disabled: false,
            inherit: task.is_some(),
            ..attr.describe(false)
        };
        // SAFETY: There is no callback.
        unsafe { Self::create(attr, &request, place, None, null_mut()) }
    }

    /// One that is disabled, and that no child inherits.
    pub(crate) fn disabled(attr: &Attr, place: Place<'_>) -> Result<Self> {
        // SAFETY: There is no callback.
        unsafe { Self::create(attr, &attr.describe(false), place, None, null_mut()) }
    }

    /// Creates `request`, which describes `attr`, on each PMU of `attr` that `place` can reach.
    /// Makes `EINVAL` of perf's several ways to say that it does not know an event.
    ///
    /// # Safety
    ///
    /// `context` must be what `overflow` expects, until the result is dropped.
    pub(super) unsafe fn create(
        attr: &Attr,
        request: &c::ibs_perf_request,
        place: Place<'_>,
        overflow: c::ibs_overflow_t,
        context: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: The caller vouches for the context. `with_auxiliary` keeps any auxiliary event
        // until the one that points to it has been released.
        let create = |request: &_| unsafe { Self::create_one(request, place, overflow, context) };
        let mut all = Self::with_auxiliary(request, place, create);
        for pmu in attr.pmu.e_cores.into_iter().flatten() {
            let request = c::ibs_perf_request {
                pmu,
                config: attr.e_core_config,
                ..*request
            };
            // perf gives ENOENT for a CPU of another kind, and ENOMEM if all of this kind are offline.
            let is_absent = |error| error == ENOENT || error == ENOMEM;
            all = match (all, create(&request)) {
                (Ok(others), Ok(mut new)) => {
                    new.next = Some(KBox::new(others, GFP_KERNEL_ACCOUNT)?);
                    Ok(new)
                }
                (others, Err(error)) if is_absent(error) => others,
                (Err(error), new) if is_absent(error) => new,
                (Err(error), _) | (_, Err(error)) => Err(error),
            };
        }
        let is_unknown = |error| {
            [ENOENT, ENXIO, ENODEV].contains(&error) || is_errno(error, bindings::EOPNOTSUPP)
        };
        all.map_err(|error| if is_unknown(error) { EINVAL } else { error })
    }

    /// Has `create` make the event, after its auxiliary event if perf says that it needs one.
    fn with_auxiliary(
        request: &c::ibs_perf_request,
        place: Place<'_>,
        create: impl Fn(&c::ibs_perf_request) -> Result<Self>,
    ) -> Result<Self> {
        match create(request) {
            Err(error) if is_errno(error, bindings::ENODATA) => {}
            result => return result,
        }
        let counting = c::ibs_perf_request {
            config: LOADS_AUXILIARY,
            config1: 0,
            period: 0,
            precise_ip: 0,
            ..*request
        };
        // SAFETY: There is no callback, and `request` has no auxiliary event.
        let auxiliary = unsafe { Self::create_one(&counting, place, None, null_mut()) }?;
        let auxiliary = KBox::new(auxiliary, GFP_KERNEL_ACCOUNT)?;
        let mut loads = create(&c::ibs_perf_request {
            auxiliary: auxiliary.as_ptr(),
            ..*request
        })?;
        loads.auxiliary = Some(auxiliary);
        Ok(loads)
    }

    /// # Safety
    ///
    /// `context` must be what `overflow` expects, and `request.auxiliary` must be null or valid,
    /// until the result is dropped.
    unsafe fn create_one(
        request: &c::ibs_perf_request,
        place: Place<'_>,
        overflow: c::ibs_overflow_t,
        context: *mut c_void,
    ) -> Result<Self> {
        let (cpu, task) = match place {
            Place::Cpu(cpu) => (cpu.into(), null_mut()),
            Place::Thread(task) => (-1, task.as_ptr()),
            Place::ThreadOn(task, cpu) => (cpu.into(), task.as_ptr()),
        };
        // SAFETY: The request is valid, any task is held, and the caller vouches for the rest.
        let event =
            from_err_ptr(unsafe { c::ibs_create_event(request, cpu, task, overflow, context) });
        // INVARIANT: It was just created.
        Ok(Self {
            event: NonNull::new(event?).ok_or(EINVAL)?,
            auxiliary: None,
            next: None,
        })
    }

    /// Its first event, which is the only one if it is an IBS event or a CPU's.
    pub(super) fn as_ptr(&self) -> *mut c::perf_event {
        self.event.as_ptr()
    }

    fn others(&self) -> impl Iterator<Item = &Self> {
        [self.auxiliary.as_deref(), self.next.as_deref()]
            .into_iter()
            .flatten()
    }

    pub(crate) fn enable(&self) {
        self.others().for_each(Self::enable);
        // SAFETY: The event is released only by `drop`.
        unsafe { c::perf_event_enable(self.as_ptr()) };
    }

    /// Takes it off its hardware, and waits for that.
    pub(crate) fn disable(&self) {
        // SAFETY: The event is released only by `drop`.
        unsafe { c::perf_event_disable(self.as_ptr()) };
        self.others().for_each(Self::disable);
    }

    /// Starts a new period of that length.
    pub(crate) fn set_period(&self, period: u64) -> Result {
        // SAFETY: The event is released only by `drop`. perf checks the period.
        to_result(unsafe { c::perf_event_period(self.as_ptr(), period) })?;
        (self.next.iter()).try_for_each(|next| next.set_period(period))
    }

    fn state(&self) -> c_int {
        // SAFETY: The event is released only by `drop`.
        let state = unsafe { c::ibs_event_state(self.as_ptr()) };
        // SAFETY: That is an aligned `int` in the event, and this is `READ_ONCE()` of it.
        unsafe { state.read_volatile() }
    }

    /// Whether perf has taken it from its thread, as it does at the exec of a set-id program.
    pub(crate) fn is_detached(&self) -> bool {
        self.state() < c::IBS_EVENT_STATE_ERROR
    }

    /// Whether it is on its hardware.
    pub(crate) fn is_active(&self) -> bool {
        self.state() == c::IBS_EVENT_STATE_ACTIVE as c_int
            || self.next.as_ref().is_some_and(|next| next.is_active())
    }

    /// For a CPU's event, a number that changes when any event finds no room on that CPU's PMU.
    pub(crate) fn last_contended(&self) -> i64 {
        // SAFETY: The event is released only by `drop`, and holds its PMU's context.
        unsafe { c::ibs_event_last_contended(self.as_ptr()) }
    }

    pub(crate) fn read(&self) -> Reading {
        let (mut enabled_ns, mut running_ns) = (0, 0);
        // SAFETY: The event is not yet released, and the other pointers are valid for the writes.
        let value =
            unsafe { c::perf_event_read_value(self.as_ptr(), &mut enabled_ns, &mut running_ns) };
        let own = Reading {
            value,
            enabled_ns,
            running_ns,
        };
        (self.next.as_ref()).map_or(own, |next| own.beside(next.read()))
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: Only this releases the event. It takes the event off its CPU, so no callback outlasts it.
        unsafe { c::perf_event_release_kernel(self.as_ptr()) };
    }
}
