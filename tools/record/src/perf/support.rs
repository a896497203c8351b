// SPDX-License-Identifier: MIT OR GPL-2.0

//! What this kernel's perf can do, and what it lets this user do.

use ibs_client::{abi, Cpu, Engine, Info};
use ibs_core::device::Device;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use rustix::io::Errno;
use rustix::time::ClockId;

use super::pmu::Pmu;
use crate::machine::Machine;
use crate::options::{Options, Scope};
use crate::os::perf::{Event, Ring, Target, TscScale, PAGE};
use crate::perf_error::PerfError;
use crate::procfs::read_value;
use crate::{clock, defaults};

/// The first kernel whose IBS events can follow a task.
const FIRST_TO_FOLLOW: (u32, u32) = (6, 2);
/// What stands in for a time-stamp counter of unknown rate, when periods are chosen.
const USUAL_TSC_KHZ: u32 = 2_000_000;

/// The samples' clock.
#[derive(Clone, Copy)]
pub enum Clock {
    /// The time-stamp counter, as with the driver. PEBS can be batched only on this clock.
    Tsc(TscScale),
    /// `CLOCK_MONOTONIC` in nanoseconds, where perf's own clock cannot be read from user space.
    Monotonic,
}

impl Clock {
    pub fn now(self) -> u64 {
        match self {
            Self::Tsc(_) => clock::tsc(),
            Self::Monotonic => clock::nanoseconds(ClockId::Monotonic) as u64,
        }
    }

    pub fn khz(self) -> u32 {
        match self {
            Self::Tsc(scale) => ((1_000_000 << scale.shift) / scale.multiplier) as u32,
            Self::Monotonic => 1_000_000,
        }
    }

    /// The `time` of one of perf's records, on this clock.
    #[inline]
    pub fn convert(self, time: u64) -> u64 {
        let Self::Tsc(scale) = self else { return time };
        let time = time.wrapping_sub(scale.zero);
        let (whole, rest) = (time / scale.multiplier, time % scale.multiplier);
        (whole << scale.shift).wrapping_add((rest << scale.shift) / scale.multiplier)
    }
}

/// The highest `kernel.perf_event_paranoid` at which an ordinary user may do something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Need(i32, &'static str);

impl Need {
    pub const CPUS_FOR_IBS: Self = Self(0, "IBS before Linux 6.2, which samples whole CPUs,");
    const KERNEL_FOR_IBS: Self = Self(1, "IBS, which on this kernel cannot leave out kernel code,");
    const KERNEL: Self = Self(1, "sampling the kernel");
    const OWN_CODE: Self = Self(2, "sampling your own code");
    const CPUS: Self = Self(0, "sampling whole CPUs or a cgroup");

    pub fn of(options: &Options, engine: Engine, machine: &Machine) -> Self {
        let is_ibs = matches!(engine, Engine::Op | Engine::Fetch);
        let is_old = machine
            .kernel_version()
            .is_some_and(|v| v < FIRST_TO_FOLLOW);
        let can_exclude = || Pmu::ibs(engine).is_some_and(|pmu| pmu.has_format("swfilt"));
        match options.scope {
            Scope::System | Scope::Cgroup(_) => Self::CPUS,
            _ if is_ibs && is_old => Self::CPUS_FOR_IBS,
            _ if options.filters.kernel => Self::KERNEL,
            _ if is_ibs && !can_exclude() => Self::KERNEL_FOR_IBS,
            _ => Self::OWN_CODE,
        }
    }

    /// Why an event that has this need could not be opened.
    pub fn explain(self, errno: Errno) -> PerfError {
        let Self(needed, what) = self;
        let level = read_value("/proc/sys/kernel/perf_event_paranoid");
        match (errno, level.and_then(|text| text.parse().ok())) {
            (Errno::ACCESS, Some(level)) if level > needed => PerfError::Paranoid {
                level,
                needed,
                what,
            },
            (Errno::ACCESS | Errno::PERM, _) => PerfError::Forbidden,
            (Errno::NOSYS, _) => PerfError::Absent,
            _ => PerfError::system("open a perf event")(errno),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Support {
    pub clock: Clock,
    /// This user may not sample the kernel.
    pub is_confined: bool,
    /// From Linux 6.0 an event counts its lost records. Earlier, only the next record tells of them.
    counts_lost: bool,
    pub need: Need,
}

impl Support {
    /// Finds out by opening events that do nothing.
    pub fn probe(need: Need) -> Result<Self, PerfError> {
        let mut support = Self {
            clock: Clock::Monotonic,
            is_confined: true,
            counts_lost: false,
            need,
        };
        let mut plain = support.dummy();
        plain.set_use_clockid(0);
        let open = |change: fn(&mut perf_event_attr)| {
            let mut attr = plain;
            change(&mut attr);
            Event::open(&attr, Target::Thread(0), None, None)
        };
        let event = open(|_| {}).map_err(|errno| need.explain(errno))?;
        let page = Ring::map(event, PAGE).map_err(ring_error)?;
        support.clock = page.tsc_scale().map_or(Clock::Monotonic, Clock::Tsc);
        support.counts_lost = open(|attr| attr.read_format = sys::PERF_FORMAT_LOST.into()).is_ok();
        match open(|attr| attr.set_exclude_kernel(0)) {
            Ok(_) => support.is_confined = false,
            Err(errno) if need.0 < Need::OWN_CODE.0 => return Err(need.explain(errno)),
            Err(_) => {}
        }
        if need == Need::CPUS {
            // x86 never takes CPU 0 offline.
            Event::open(&plain, Target::All, Some(0), None).map_err(|errno| need.explain(errno))?;
        }
        Ok(support)
    }

    /// A disabled event of the PMU `number`, on the samples' clock.
    pub fn attr(&self, number: u32, config: u64) -> perf_event_attr {
        let times = sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING;
        let lost = ibs_core::when(self.counts_lost, sys::PERF_FORMAT_LOST);
        let mut attr = perf_event_attr::default();
        (attr.type_, attr.config) = (number, config);
        attr.read_format = (times | lost).into();
        attr.clockid = libc::CLOCK_MONOTONIC;
        attr.set_use_clockid(matches!(self.clock, Clock::Monotonic).into());
        attr.set_disabled(1);
        attr
    }

    /// An event that counts nothing, and that any user of perf may open.
    pub fn dummy(&self) -> perf_event_attr {
        let mut attr = self.attr(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
        attr.set_exclude_kernel(1);
        attr
    }

    /// What the driver would say of `engine`, but with perf's limit on the rate.
    pub fn info(&self, engine: Engine, machine: &Machine) -> Info {
        let device = match engine {
            _ if machine.is_intel() => Device::Pebs,
            Engine::Fetch => Device::FETCH,
            _ => Device::OP,
        };
        let cpu = Cpu::new(machine.family, machine.model, machine.ibs_capabilities());
        let has_ibs = machine.can_sample && !machine.is_intel();
        let periods = device.periods(&cpu);
        Info::from(abi::ibs_info {
            device: device.number(),
            family: machine.family,
            model: machine.model,
            stepping: machine.stepping,
            capabilities: ibs_core::when(has_ibs, cpu.capabilities.into()),
            state: ibs_core::when(self.is_confined, abi::IBS_STATE_CONFINED),
            record_size: engine.record_size() as u32,
            min_period: periods.min.into(),
            max_period: periods.max.into(),
            max_sample_rate: defaults::perf_sample_rate(),
            tsc_khz: match self.clock {
                Clock::Tsc(_) => self.clock.khz(),
                Clock::Monotonic => USUAL_TSC_KHZ,
            },
            ..Default::default()
        })
    }
}

/// Why a ring could not be mapped.
pub fn ring_error(errno: Errno) -> PerfError {
    match errno {
        Errno::PERM => PerfError::LockedMemory,
        _ => PerfError::system("allocate a ring")(errno),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perfs_time_turns_back_into_the_counter_after_a_year() {
        // Linux's scale for 2.5 GHz, on a machine whose counter started before its clock did.
        let scale = TscScale {
            zero: -7_000_000_000_i64 as u64,
            multiplier: 858_993_459,
            shift: 31,
        };
        let clock = Clock::Tsc(scale);
        assert_eq!(clock.khz(), 2_500_000);
        for tsc in [20_000_000_000_u64, 2_500_000_000 * 86_400 * 365] {
            let ns = (u128::from(tsc) * u128::from(scale.multiplier)) >> scale.shift;
            let back = clock.convert(scale.zero.wrapping_add(ns as u64));
            assert!(tsc - back <= 3, "{tsc} came back as {back}");
        }
    }
}
