// SPDX-License-Identifier: GPL-2.0

//! The reader's side of a device: its ring, and the way to its sampler.

use crate::channel::Channel;
use crate::driver::Driver;
use crate::os::{cpu, memory::Memory};
use crate::producer::{Host, Links, Producer};
use ibs_core::device::Device;
use ibs_core::ring::{self, Batch, Geometry, Ring};
use ibs_core::sampler::Sampler;
use ibs_core::settings::Settings;
use kernel::{cpu::CpuId, mm::virt::VmaNew, prelude::*, sync::Arc};

const DEFAULT_BUFFER_SIZE: u32 = 1 << 20;
pub(crate) const MAX_BUFFER_SIZE: u32 = 1 << 30;

/// Memory for a buffer of `size` bytes, whichever record it comes to hold.
pub(crate) fn allocate(size: u32, device: Device, cpu: CpuId) -> Result<Arc<Memory>> {
    Memory::new(ring::memory_size(size, device.record_size()), cpu)
}

/// Records that a reader copies with no lock held.
pub(crate) struct Loan {
    pub(crate) memory: Arc<Memory>,
    pub(crate) batch: Batch,
    pub(crate) bytes: usize,
    epoch: u64,
}

pub(crate) struct Queue {
    memory: Arc<Memory>,
    buffer_size: u32,
    geometry: Geometry,
    poll_size: u32,
    /// Changes whenever records are taken away, which voids every [`Loan`].
    epoch: u64,
    has_been_read: bool,
    /// The total of lost samples when `GET_LOST` was last zeroed.
    lost_before: u64,
    /// The sampler, unless it is running on its CPU. That CPU is online while it does.
    parked: Option<Sampler>,
}

impl Queue {
    pub(crate) fn new(driver: &Driver, cpu: CpuId, settings: &Settings) -> Result<Self> {
        let device = settings.device();
        let record_size = match driver.parameters.starts_with_full_records {
            true => device.record_size(),
            false => device.toolkit_record_size(),
        };
        let geometry = Geometry::new(DEFAULT_BUFFER_SIZE, record_size);
        let memory = allocate(DEFAULT_BUFFER_SIZE, device, cpu)?;
        memory.describe(geometry);
        Ok(Self {
            memory,
            buffer_size: DEFAULT_BUFFER_SIZE,
            geometry,
            poll_size: 1,
            epoch: 0,
            has_been_read: false,
            lost_before: 0,
            parked: Some(Sampler::new(settings, geometry, driver.platform.pace)),
        })
    }

    pub(crate) fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    pub(crate) fn buffer_size(&self) -> u32 {
        self.buffer_size
    }

    pub(crate) fn record_size(&self) -> u32 {
        self.geometry.record_size()
    }

    pub(crate) fn poll_size(&self) -> u32 {
        self.poll_size
    }

    fn ring(&self) -> Ring<'_> {
        self.memory.ring(&self.geometry)
    }

    pub(crate) fn queued(&self) -> u32 {
        self.ring().queued()
    }

    /// As many records as fit in `length` bytes, which may be none.
    pub(crate) fn lend(&self, length: usize) -> Result<Loan> {
        let record_size = self.record_size();
        let lengths = record_size..=self.buffer_size.max(record_size);
        let length = u32::try_from(length).ok().filter(|n| lengths.contains(n));
        let batch = self.ring().peek(length.ok_or(EINVAL)? / record_size);
        Ok(Loan {
            memory: self.memory.clone(),
            bytes: (batch.records * record_size) as usize,
            batch,
            epoch: self.epoch,
        })
    }

    /// Consumes the records of `loan`, unless they have been taken away meanwhile.
    pub(crate) fn redeem(&mut self, loan: &Loan) -> bool {
        let is_current = loan.epoch == self.epoch;
        if is_current {
            self.ring().consume(&loan.batch);
            self.epoch += 1;
            self.has_been_read = true;
        }
        is_current
    }

    /// The samples lost since the last call.
    pub(crate) fn take_lost(&mut self, channel: &Channel) -> u64 {
        let total = channel.accounts.lost.get();
        total - core::mem::replace(&mut self.lost_before, total)
    }

    /// Empties the ring.
    pub(crate) fn reset(&mut self, channel: &Channel) {
        self.ring().consume(&self.ring().peek(u32::MAX));
        self.epoch += 1;
        self.take_lost(channel);
        channel.signal.gate.open();
    }

    /// Moves a parked sampler to `memory`, which was allocated for `size`.
    pub(crate) fn resize(&mut self, channel: &Channel, memory: Arc<Memory>, size: u32) -> Result {
        if self.memory.is_mapped() || self.parked.is_none() {
            return Err(EBUSY);
        }
        (self.memory, self.buffer_size) = (memory, size);
        self.take_lost(channel);
        self.divide(channel, self.record_size())
    }

    pub(crate) fn set_poll_size(&mut self, channel: &Channel, records: usize) -> Result {
        let sizes = 1..=self.geometry.capacity();
        let records = u32::try_from(records).ok().filter(|n| sizes.contains(n));
        let (geometry, poll_size) = (self.geometry, records.ok_or(EINVAL)?);
        self.update(channel, |sampler| sampler.set_ring(geometry, poll_size))?;
        self.poll_size = poll_size;
        Ok(())
    }

    /// Says whether [`Self::widen`] has anything to do, or gives its error.
    pub(crate) fn must_widen(&self, channel: &Channel) -> Result<bool> {
        match self.record_size() != channel.device.record_size() {
            true if self.has_been_read => Err(EBUSY),
            is_short => Ok(is_short),
        }
    }

    /// Changes from the toolkit's records to full ones, for good.
    pub(crate) fn widen(&mut self, channel: &Channel) -> Result {
        if self.must_widen(channel)? {
            self.divide(channel, channel.device.record_size())?;
        }
        Ok(())
    }

    /// Empties the ring and divides it anew, with the interrupt kept out.
    fn divide(&mut self, channel: &Channel, record_size: u32) -> Result {
        let geometry = Geometry::new(self.buffer_size, record_size);
        let poll_size = self.poll_size.min(geometry.capacity());
        let memory = self.memory.clone();
        self.update(channel, |sampler| {
            memory.ring(&geometry).rewind();
            sampler.set_ring(geometry, poll_size);
            channel.signal.gate.open();
        })?;
        memory.describe(geometry);
        (self.geometry, self.poll_size) = (geometry, poll_size);
        self.epoch += 1;
        Ok(())
    }

    pub(crate) fn map(&mut self, channel: &Channel, area: &VmaNew) -> Result {
        self.must_widen(channel)?;
        let mapping = self.memory.as_arc_borrow().map(area)?;
        self.widen(channel)?;
        mapping.keep();
        Ok(())
    }
}

/// Runs `work` on the place where the producer of `channel` runs.
fn on_cpu<R: Send>(
    channel: &Channel,
    work: impl FnOnce(&mut Option<Producer>, cpu::OnCpu<'_>) -> R + Send,
) -> Result<R> {
    let (interrupts, device) = (channel.interrupts(), channel.device);
    let change = |on: cpu::OnCpu<'_>| interrupts.change(device, on, |place| work(place, on));
    cpu::run_on(channel.cpu, change)?.ok_or(ENXIO)
}

/// The way to the sampler.
impl Queue {
    pub(crate) fn is_running(&self) -> bool {
        self.parked.is_none()
    }

    /// Runs `work` on a sampler that is running. Gives `ENXIO` for a parked one.
    pub(crate) fn visit<R: Send>(
        &mut self,
        channel: &Channel,
        work: impl FnOnce(&mut Sampler, Host<'_>) -> R + Send,
    ) -> Result<R> {
        let result = on_cpu(channel, |place, on| {
            let (sampler, host) = place.as_mut()?.parts(on);
            Some(work(sampler, host))
        });
        result?.ok_or(ENXIO)
    }

    /// Runs `change` on the sampler, wherever that is, and makes its engine follow.
    pub(crate) fn update<R: Send>(
        &mut self,
        channel: &Channel,
        change: impl FnOnce(&mut Sampler) -> R + Send,
    ) -> Result<R> {
        match &mut self.parked {
            Some(sampler) => Ok(change(sampler)),
            None => self.visit(channel, |sampler, host| {
                let result = change(sampler);
                sampler.apply(host);
                result
            }),
        }
    }

    /// How far the engine has counted.
    pub(crate) fn count(&mut self, channel: &Channel) -> Result<u32> {
        match &self.parked {
            Some(sampler) => Ok(sampler.last_count()),
            None => self.visit(channel, |sampler, host| sampler.count(&host)),
        }
    }

    /// Hands a parked sampler to its CPU, which must stay online until [`Self::park`].
    pub(crate) fn launch(&mut self, channel: &Channel, links: Links) -> Result {
        let sampler = self.parked.ok_or(EBUSY)?;
        // Whatever the place held comes back here, to be dropped outside the interrupt.
        let mut producer = Some(Producer { sampler, links });
        on_cpu(channel, |place, on| {
            core::mem::swap(place, &mut producer);
            if let Some(producer) = place {
                let (sampler, host) = producer.parts(on);
                sampler.prepare(host);
            }
        })?;
        self.parked = None;
        Ok(())
    }

    /// Stops a running sampler and takes it back. Nothing is stored after this returns.
    ///
    /// The links may hold the last reference to a perf event, so drop them after this lock.
    pub(crate) fn park(&mut self, channel: &Channel) -> Option<Links> {
        let producer = on_cpu(channel, |place, on| {
            let (sampler, host) = place.as_mut()?.parts(on);
            sampler.switch_off(host);
            place.take()
        });
        let Producer { sampler, links } = producer.ok()??;
        self.parked = Some(sampler);
        Some(links)
    }
}
