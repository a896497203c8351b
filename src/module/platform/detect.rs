// SPDX-License-Identifier: GPL-2.0

//! What this machine can sample with, and how much of that Linux has set up.

use super::pebs::{self, PebsFormat};
use super::{clock::Clock, parameters::Parameters, zen1};
use crate::os::context::OnCpu;
use crate::os::cpu::{self, CpuId, Processor};
use crate::os::time;
use crate::os::{
    msr,
    node::MINORS_PER_CPU,
    perf::{Counter, OwnPmu, Pmu},
};
use core::num::NonZeroU32;
use ibs_core::cpu::Cpu;
use ibs_core::device::{Device, Unit};
use ibs_core::registers::{Capabilities, IbsCtl, Msr};
use ibs_core::throttle::RateLimit;
use kernel::{prelude::*, sync::Arc};

/// A CPU has at most this many devices. A device's slot is the low bit of its minor number.
pub(crate) const SLOTS: usize = MINORS_PER_CPU as usize;

/// The kernel's checkers make an NMI many times longer.
const SHORT_PERIOD: u32 = if cfg!(any(CONFIG_KASAN, CONFIG_KCSAN, CONFIG_LOCKDEP)) {
    65536
} else {
    4096
};

pub(crate) struct Platform {
    pub(crate) parameters: Parameters,
    pub(crate) cpu: Cpu,
    pub(crate) stepping: u32,
    pub(crate) rate_limit: RateLimit,
    pub(crate) clock: Arc<Clock>,
    pub(crate) devices: [Option<Device>; SLOTS],
    pub(crate) core_pmu: Pmu,
    pmus: [Option<Pmu>; SLOTS],
    own_pmus: [Option<OwnPmu>; SLOTS],
    pub(crate) pebs_format: PebsFormat,
    pub(crate) zen1: Option<Arc<zen1::Cores>>,
    /// Whether routing the interrupt falls to this driver.
    owns_lvt: bool,
}

fn refuse<T>(why: &str) -> Result<T> {
    pr_err!("{why}\n");
    Err(ENODEV)
}

fn why_nothing_to_sample_with(processor: &Processor) -> &'static str {
    match (processor.is_amd, processor.is_intel, processor.is_guest) {
        (true, _, true) => "no IBS: the hypervisor does not offer it to this guest",
        (true, _, false) => "no IBS: it is probably turned off in the firmware's settings",
        (_, true, true) => "no IBS or PEBS: the hypervisor does not offer PEBS to this guest",
        (_, true, false) => "no IBS or PEBS: this Intel CPU lacks PEBS, or firmware turned it off",
        _ => "no IBS or PEBS: this CPU is neither AMD's nor Intel's",
    }
}

/// For a kernel that failed to calibrate it. The throttle needs only a rough figure.
fn measure_tsc_khz() -> Result<NonZeroU32> {
    let cpu = cpu::possible().find(|&cpu| cpu::is_online(cpu));
    let now = || {
        cpu::run_on(cpu.ok_or(ENXIO)?, |irq| {
            (irq.on_cpu().tsc(), time::now_ms())
        })
    };
    let (first_tsc, start) = now()?;
    time::sleep_ms(100);
    let (last_tsc, end) = now()?;
    let khz = last_tsc.wrapping_sub(first_tsc).checked_div(end - start);
    let khz = khz.and_then(|khz| NonZeroU32::new(khz.try_into().ok()?));
    khz.map_or_else(|| refuse("the time-stamp counter does not run"), Ok)
}

impl Platform {
    /// Gives `ENODEV`, and logs one line, if there is nothing to sample with.
    pub(crate) fn detect(parameters: Parameters) -> Result<(Self, Option<zen1::ForceEnable>)> {
        let processor = cpu::processor();
        let tsc_khz = NonZeroU32::new(cpu::tsc_khz()).map_or_else(measure_tsc_khz, Ok)?;
        let mut platform = Self {
            parameters,
            // Families are AMD's unless the platform has no IBS, and then only name PEBS events.
            cpu: Cpu {
                family: processor.family,
                model: processor.model,
                capabilities: Capabilities::new(),
                quirks: Default::default(),
            },
            stepping: processor.stepping,
            rate_limit: RateLimit {
                tsc_khz,
                max_sample_rate: parameters.max_sample_rate,
                max_cpu_percent: parameters.max_cpu_percent,
                short_period: SHORT_PERIOD,
            },
            clock: Arc::new(Clock::new(tsc_khz), GFP_KERNEL)?,
            devices: [Some(Device::Pebs), None],
            core_pmu: Pmu::core()?,
            pmus: [None; SLOTS],
            own_pmus: [None, None],
            pebs_format: PebsFormat(processor.pebs_format),
            zen1: None,
            owns_lvt: false,
        };
        if processor.is_intel && processor.has_pebs {
            return Ok((platform, None));
        }
        if processor.is_intel && platform.pebs_format.is_architectural() {
            return match pebs::try_out(platform.core_pmu) {
                Err(error) if error == EINVAL => {
                    refuse("no PEBS: this CPU has architectural PEBS, which needs a newer kernel")
                }
                result => result.map(|()| (platform, None)),
            };
        }

        let is_zen1 = Cpu::new(processor.family, processor.model, 0).quirks.zen1();
        let forced = if processor.is_amd && processor.has_ibs {
            None
        } else if !processor.is_amd || !is_zen1 {
            return refuse(why_nothing_to_sample_with(&processor));
        } else if parameters.zen1_enable {
            Some(zen1::ForceEnable::new()?)
        } else if processor.is_guest {
            return refuse(
                "no IBS: the hypervisor or Zen 1 firmware hides it; on real hardware, turn it on \
                 in the firmware or load with zen1_enable=1",
            );
        } else {
            return refuse(
                "no IBS: Zen 1 firmware hides it; turn it on there, or load with zen1_enable=1",
            );
        };
        platform.zen1 = forced.as_ref().map(zen1::ForceEnable::cores);
        platform.find_engines()?;
        Ok((platform, forced))
    }

    fn find_engines(&mut self) -> Result {
        let (processor, builtin) = (cpu::processor(), cpu::builtin_ibs_capabilities());
        let reported = Capabilities::from(processor.ibs_capabilities);
        if self.zen1.is_some() && !(processor.has_ibs && reported.valid()) {
            return refuse("no IBS: zen1_enable did not bring it back");
        }
        self.cpu = Cpu::new(processor.family, processor.model, reported.into());
        (self.cpu.quirks).set_perf_ignores_dis(!processor.perf_knows_dis);
        self.owns_lvt = builtin == 0;

        let has = self.cpu.capabilities;
        let engines = [
            (Unit::Op, has.op(), c"ibs_op"),
            (Unit::Fetch, has.fetch(), c"ibs_fetch"),
        ];
        for (slot, (unit, exists, name)) in engines.into_iter().enumerate() {
            self.devices[slot] = exists.then_some(Device::Ibs(unit));
            self.own_pmus[slot] = (exists && builtin == 0)
                .then(|| OwnPmu::new(unit))
                .transpose()?;
            let own = self.own_pmus[slot].as_ref().map(|own| Ok(own.pmu));
            self.pmus[slot] = (own.or_else(|| exists.then(|| Pmu::named(name))).transpose())
                .inspect_err(|error| pr_err!("cannot find perf's {name:?}: {error:?}\n"))?;
        }
        if self.devices == [None; SLOTS] {
            return refuse("no IBS: CPUID reports neither of its engines");
        }
        Ok(())
    }

    /// The PMU of an IBS `device`. That is the module's own if Linux did not find IBS at boot.
    pub(crate) fn pmu(&self, device: Device) -> Result<Pmu> {
        self.pmus[self.slot(device)?].ok_or(ENODEV)
    }

    /// The index of `device` in `devices`. Gives `ENODEV` if this machine lacks it.
    pub(crate) fn slot(&self, device: Device) -> Result<usize> {
        (self.devices.iter().position(|&known| known == Some(device))).ok_or(ENODEV)
    }

    pub(crate) fn has_ibs(&self) -> bool {
        self.devices[0] != Some(Device::Pebs)
    }

    /// Whether no other IBS driver is running, so that a stopped engine is ours to clear.
    pub(crate) fn is_alone(&self) -> bool {
        self.owns_lvt
    }

    pub(crate) fn log_summary(&self) {
        let (family, model) = (self.cpu.family, self.cpu.model);
        if self.has_ibs() {
            let (has, errata) = (u32::from(self.cpu.capabilities), self.cpu.quirks.errata());
            pr_info!(
                "IBS on family {family:#x} model {model:#x}: capabilities {has:#x}, errata {errata:#x}\n"
            );
        } else {
            pr_info!("PEBS on family {family:#x} model {model:#x}\n");
        }
    }

    /// Routes the interrupt of `cpu`, where Linux has not.
    pub(crate) fn attach(&self, cpu: CpuId) -> Result {
        if !self.owns_lvt {
            return Ok(());
        }
        cpu::run_on(cpu, |irq| route(irq.on_cpu(), true))?.inspect_err(|&error| {
            let why = match error == ENODEV {
                true => "firmware has assigned IBS no LVT entry",
                false => "the LVT entry for IBS is in use",
            };
            pr_err!("CPU {}: {why}\n", cpu.as_u32());
        })
    }

    /// Must run before `cpu` samples, after hotplug or sleep. perf has PEBS buffers for all CPUs while
    /// the result exists, so keeping it makes the next call quick.
    pub(crate) fn prepare_pebs(&self, cpu: CpuId) -> Option<Counter> {
        let is_needed = self.pebs_format.is_adaptive();
        // If perf cannot create this event, it will refuse the user's too.
        (is_needed.then(|| pebs::reset_record_size(self.core_pmu, cpu)))?.ok()
    }

    /// Undoes [`Self::attach`].
    pub(crate) fn detach(&self, cpu: CpuId) {
        if self.owns_lvt {
            // It can fail only if something else has taken the entry, which then stays as it is.
            let _ = cpu::run_on(cpu, |irq| route(irq.on_cpu(), false));
        }
    }

    /// Sets again what sleep has reset. The other CPUs come back through hotplug.
    pub(crate) fn resume_boot_cpu(&self, on: OnCpu<'_>) -> Result {
        if self.zen1.is_some() {
            zen1::resume_boot_cpu(on)?;
        }
        if self.owns_lvt {
            route(on, true)?;
        }
        Ok(())
    }
}

fn route(on: OnCpu<'_>, to_nmi: bool) -> Result {
    let control = msr::try_read(on, Msr::IbsCtl).map(IbsCtl::from);
    let control = control.ok().filter(IbsCtl::lvt_offset_valid);
    on.route_extended_lvt(control.ok_or(ENODEV)?.lvt_offset(), to_nmi)
}
