// SPDX-License-Identifier: GPL-2.0

//! perf's sources of events.

use crate::os::{c, context::InIrq};
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering};
use ibs_core::device::Unit;
use kernel::{error::to_result, prelude::*};

#[derive(Clone, Copy)]
pub(crate) struct Pmu {
    pub(super) number: u32,
    /// For the core counters of a hybrid CPU, `number` has only the P-cores, and these the others.
    pub(super) e_cores: [Option<u32>; 2],
    /// Whether it is an [`OwnPmu`].
    pub(super) is_own: bool,
}

impl Pmu {
    /// The core counters, of every kind of core.
    pub(crate) fn core() -> Result<Self> {
        let find = |name| match Self::named(name) {
            Err(error) if error == ENODEV => Ok(None),
            found => found.map(|pmu| Some(pmu.number)),
        };
        Ok(Self {
            number: c::IBS_PERF_TYPE_RAW,
            e_cores: [find(c"cpu_atom")?, find(c"cpu_lowpower")?],
            is_own: false,
        })
    }

    /// How many events a thread needs on it: one for each kind of core.
    pub(crate) fn kinds_of_core(&self) -> usize {
        1 + self.e_cores.iter().flatten().count()
    }

    pub(crate) fn named(name: &CStr) -> Result<Self> {
        // SAFETY: `name` is a C string.
        Self::from_status(unsafe { c::ibs_find_pmu(c::string(name)) }, false)
    }

    fn from_status(status: i32, is_own: bool) -> Result<Self> {
        to_result(status)?;
        let number = status.try_into()?;
        Ok(Self {
            number,
            e_cores: [None; 2],
            is_own,
        })
    }
}

static IS_REGISTERED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// A PMU that this module provides for an engine, because Linux has none. It decides which event has
/// the engine, and leaves the registers to that event's owner.
///
/// # Invariants
///
/// The PMU of `unit` is registered.
pub(crate) struct OwnPmu {
    unit: Unit,
    pub(crate) pmu: Pmu,
}

impl OwnPmu {
    /// Gives `EBUSY` if `unit` has had one.
    pub(crate) fn new(unit: Unit) -> Result<Self> {
        if IS_REGISTERED[unit as usize].swap(true, Ordering::Relaxed) {
            return Err(EBUSY);
        }
        // SAFETY: It has never been registered.
        let pmu = Pmu::from_status(
            unsafe { c::ibs_register_own_pmu(unit == Unit::Fetch) },
            true,
        )?;
        // INVARIANT: It was just registered.
        Ok(Self { unit, pmu })
    }

    /// Says whether the events of both PMUs may run this CPU's engines, and starts or stops them.
    pub(crate) fn allow_engines(_: InIrq<'_>, allowed: bool) {
        // SAFETY: Interrupts are off, so perf is not switching this CPU's events.
        unsafe { c::ibs_allow_own_engines(allowed) };
    }
}

impl Drop for OwnPmu {
    fn drop(&mut self) {
        // SAFETY: `new` registered it. It lives until the module goes, which each of its events prevents.
        unsafe { c::ibs_unregister_own_pmu(self.unit == Unit::Fetch) };
    }
}
