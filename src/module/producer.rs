// SPDX-License-Identifier: GPL-2.0

//! The interrupt side of a device: the core's [`Sampler`], tied to this kernel.

use crate::channel::{Channel, Deferred};
use crate::driver::Driver;
use crate::os::cpu::{self, CpuCell, OnCpu};
use crate::os::memory::Memory;
use crate::os::perf::{self, Overflow, Standing};
use crate::os::task::TaskRef;
use crate::os::{deferred::IrqWork, msr, nmi};
use crate::platform::{Platform, SLOTS};
use crate::source::EVENTS_TO_LEAVE_NMI;
use crate::target::Family;
use core::sync::atomic::{AtomicU32, AtomicU8, Ordering::Relaxed};
use ibs_core::accounts::{Accounts, Discarded};
use ibs_core::device::{Device, Unit};
use ibs_core::host::{self, Claim, Event, Registration, SignalGate, Stamp};
use ibs_core::late::LateNmis;
use ibs_core::registers::Msr;
use ibs_core::ring::{Geometry, Ring};
use ibs_core::sampler::Sampler;
use kernel::{cpu::CpuId, prelude::*, sync::Arc};

/// What a running sampler uses. None of it may be dropped in an interrupt.
pub(crate) struct Links {
    pub(crate) channel: Arc<Channel>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) deferred: Arc<IrqWork<Deferred>>,
    pub(crate) standing: Standing<Channel>,
    pub(crate) target: Option<Family>,
    pub(crate) late: Arc<Late>,
}

/// A device that is running on its CPU.
pub(crate) struct Producer {
    pub(crate) sampler: Sampler,
    pub(crate) links: Links,
}

impl Producer {
    /// The sampler, and what to pass to it.
    #[inline(always)]
    pub(crate) fn parts<'a>(&'a mut self, on: OnCpu<'a>) -> (&'a mut Sampler, Host<'a>) {
        let links = &self.links;
        (&mut self.sampler, Host { on, links })
    }
}

/// One CPU's late NMIs, in a cache line of their own.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Late(LateNmis);

/// What one CPU's interrupts work on.
pub(crate) struct Interrupts {
    producers: [CpuCell<Option<Producer>>; SLOTS],
    /// The [`bit`] of each engine that has a producer, so that an NMI opens no empty cell.
    occupied: AtomicU8,
    /// How often perf's handler has found each producer out of reach since it was last changed.
    unreached: [AtomicU32; SLOTS],
    pub(crate) late: Arc<Late>,
    /// One second, in cycles.
    late_window: u64,
    /// The engines that no other driver can be using, even while this one is not.
    unshared: [Option<Device>; SLOTS],
}

/// PEBS has none: perf's handler serves it.
const fn bit(device: Device) -> u8 {
    match device {
        Device::OP => 1,
        Device::FETCH => 2,
        Device::Pebs => 0,
    }
}

/// The one of a CPU's pair that belongs to `device`.
#[inline(always)]
fn of<T>([first, second]: &[T; SLOTS], device: Device) -> &T {
    match device {
        Device::OP | Device::Pebs => first,
        Device::FETCH => second,
    }
}

/// More samples than this within one change of a producer mean that the change is being starved.
const STARVED: u32 = 2;

impl Interrupts {
    pub(crate) fn new(cpu: CpuId, platform: &Platform) -> Result<Self> {
        Ok(Self {
            producers: core::array::from_fn(|_| CpuCell::new(cpu, None)),
            occupied: Default::default(),
            unreached: Default::default(),
            late: Arc::new(Late::default(), GFP_KERNEL)?,
            late_window: u64::from(platform.pace.tsc_khz.get()) * 1000,
            unshared: platform
                .devices
                .map(|device| device.filter(|_| platform.is_alone())),
        })
    }

    #[inline(always)]
    fn cell(&self, device: Device) -> &CpuCell<Option<Producer>> {
        of(&self.producers, device)
    }

    /// Serves one engine, and says whether the NMI may be its.
    #[inline(always)]
    fn serve(&self, unit: Unit, on: OnCpu<'_>) -> bool {
        let served = self.cell(Device::Ibs(unit)).try_with(
            on,
            #[inline(always)]
            |producer| {
                let Some(producer) = producer else {
                    return false;
                };
                let (sampler, host) = producer.parts(on);
                sampler.interrupt(unit, host)
            },
        );
        // Otherwise this NMI has interrupted `change`, which will serve the engine.
        served.unwrap_or(true)
    }

    /// The CPU merges NMIs, so one may stand for both engines.
    #[inline(never)]
    fn serve_each(&self, engines: u8, on: OnCpu<'_>) -> bool {
        let op = engines & bit(Device::OP) != 0 && self.serve(Unit::Op, on);
        let fetch = engines & bit(Device::FETCH) != 0 && self.serve(Unit::Fetch, on);
        op || fetch
    }

    /// Runs `work` on the producer of `device`, outside an NMI. Gives `None` on another CPU.
    pub(crate) fn change<R>(
        &self,
        device: Device,
        on: OnCpu<'_>,
        work: impl FnOnce(&mut Option<Producer>) -> R,
    ) -> Option<R> {
        of(&self.unreached, device).store(0, Relaxed);
        let (result, start) = self.cell(device).try_with(on, |producer| {
            let result = work(producer);
            match producer {
                Some(_) => self.occupied.fetch_or(bit(device), Relaxed),
                None => self.occupied.fetch_and(!bit(device), Relaxed),
            };
            let sampler = producer.as_mut().map(|producer| &mut producer.sampler);
            (result, sampler.and_then(Sampler::take_start))
        })?;
        self.catch_up(device, on);
        if let Some(start) = start {
            start.run(|register, value| msr::write(on, register, value));
        }
        Some(result)
    }

    /// Does the work of the NMIs that found the producer in use.
    #[inline(never)]
    fn catch_up(&self, device: Device, on: OnCpu<'_>) {
        while self.cell(device).take_missed() {
            self.serve_each(bit(device), on);
        }
    }

    /// Says whether to claim an NMI that found no sample.
    #[cold]
    #[inline(never)]
    fn claim_late(&self, on: OnCpu<'_>) -> bool {
        let is_ours = self.late.0.claim(on.tsc(), self.late_window);
        for &device in self.unshared.iter().flatten().filter(|_| is_ours) {
            self.wipe_late_sample(device, on);
        }
        is_ours
    }

    /// An item that was tagged before a stop can set Val after it.
    fn wipe_late_sample(&self, device: Device, on: OnCpu<'_>) {
        let Device::Ibs(unit) = device else { return };
        self.cell(device).try_with(on, |producer| {
            if producer.is_none() && msr::read(on, unit.ctl()) & unit.valid_bit() != 0 {
                msr::write(on, unit.ctl(), 0);
            }
        });
    }
}

impl nmi::Handler for Driver {
    type State = Interrupts;

    fn state(&self, cpu: CpuId) -> &Interrupts {
        &self.cpu(cpu).interrupts
    }

    #[inline(always)]
    fn nmi(interrupts: &Interrupts, on: OnCpu<'_>) -> bool {
        let served = match interrupts.occupied.load(Relaxed) {
            occupied if occupied == bit(Device::OP) => interrupts.serve(Unit::Op, on),
            occupied => interrupts.serve_each(occupied, on),
        };
        served || interrupts.claim_late(on)
    }
}

/// Every PEBS sample comes this way, and an IBS sample that perf's handler saw before ours did.
impl perf::Handler for Channel {
    fn overflow(&self, on: OnCpu<'_>, overflow: &Overflow) {
        let Some(cpu) = self.driver.cpus.get(on.id() as usize) else {
            return;
        };
        let taken = cpu.interrupts.cell(self.device).try_with(on, |producer| {
            let (sampler, host) = producer.as_mut()?.parts(on);
            match self.device {
                Device::Ibs(_) => sampler.overflow(host),
                Device::Pebs => sampler.pebs(&overflow.pebs_record(), host),
            }
            Some(())
        });
        match taken {
            Some(Some(())) => {}
            Some(None) => self.accounts.discard(Discarded::Stopped),
            None => self.accounts.discard(Discarded::Collision),
        }
        match self.device {
            Device::Pebs => {
                self.accounts.throttles.add(overflow.is_throttled().into());
                overflow.delay_next(EVENTS_TO_LEAVE_NMI);
            }
            // The sampler throttles the engine itself, when it can be reached. When not, perf could
            // re-arm a short period for ever, and keep it from being reached.
            Device::Ibs(_) => overflow.throttle_next(
                taken != Some(Some(()))
                    && of(&cpu.interrupts.unreached, self.device).fetch_add(1, Relaxed) >= STARVED,
            ),
        }
    }
}

/// Whether some driver is running `unit` on `cpu`.
pub(crate) fn is_busy(driver: &Driver, cpu: CpuId, unit: Unit) -> Result<bool> {
    let kind = &driver.platform.cpu;
    cpu::run_on(cpu, |on| {
        ibs_core::sampler::is_busy(unit, kind, |register| msr::read(on, register))
    })
}

/// This CPU, its task and one device, as the sampler sees them. Two words travel in registers.
#[derive(Clone, Copy)]
pub(crate) struct Host<'a> {
    on: OnCpu<'a>,
    links: &'a Links,
}

impl<'a> Host<'a> {
    #[inline(always)]
    fn task(&self) -> TaskRef<'a> {
        TaskRef::interrupted(self.on)
    }
}

impl host::Hardware for Host<'_> {
    #[inline(always)]
    fn read(&self, register: Msr) -> u64 {
        msr::read(self.on, register)
    }

    #[inline(always)]
    fn write(&self, register: Msr, value: u64) {
        msr::write(self.on, register, value);
    }

    #[inline(always)]
    fn tsc(&self) -> u64 {
        self.on.tsc()
    }

    #[inline(always)]
    fn claim(&self) -> Claim {
        self.links.standing.claim()
    }

    fn stopped_by_perf(&self) -> bool {
        self.links.standing.is_stopped()
    }

    fn announce_period(&self, period: u32) {
        self.links.standing.set_period_left(self.on, period);
    }

    #[inline(always)]
    fn expect_late_nmi(&self, now: u64) {
        self.links.late.0.expect(now);
    }
}

impl host::Task for Host<'_> {
    #[inline(always)]
    fn global_ids(&self) -> u64 {
        self.task().global_ids()
    }

    fn ids(&self) -> u64 {
        self.links.channel.viewer.ids(self.task())
    }

    fn ids_are_global(&self) -> bool {
        self.links.channel.viewer.has_global_ids()
    }

    #[inline(always)]
    fn cpu(&self) -> u32 {
        self.on.id()
    }

    #[inline(always)]
    fn cr3(&self) -> u64 {
        self.on.cr3()
    }

    #[inline(always)]
    fn in_kernel(&self) -> bool {
        self.on.interrupted_kernel()
    }

    fn stamp(&self) -> Option<Stamp> {
        // The scheduler counts a switch a little before it makes it.
        (!self.on.interrupted_with_irqs_off()).then(|| self.task().stamp())
    }

    fn is_visible(&self) -> bool {
        self.links.channel.viewer.may_see(self.task())
    }

    fn is_idle(&self) -> bool {
        self.task().is_idle()
    }

    fn is_target(&self) -> bool {
        let target = self.links.target.as_ref();
        target.is_some_and(|family| family.includes(self.task()))
    }

    fn registration(&self) -> Registration {
        let channel = &self.links.channel;
        channel
            .driver
            .registry
            .look_up(&channel.opener, self.task())
    }
}

impl host::Reader for Host<'_> {
    #[inline(always)]
    fn ring<'a>(&'a self, geometry: &'a Geometry) -> Ring<'a> {
        self.links.memory.ring(geometry)
    }

    #[inline(always)]
    fn accounts(&self) -> &Accounts {
        &self.links.channel.accounts
    }

    fn signal_gate(&self) -> &SignalGate {
        &self.links.channel.signal.gate
    }

    fn notify(&self, event: Event) {
        if self.links.channel.post(event, self.task()) {
            self.links.deferred.queue(self.on);
        }
    }
}
