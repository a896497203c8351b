// SPDX-License-Identifier: MIT OR GPL-2.0

//! Allocates the rings, within what this user may lock into memory.

use std::os::fd::OwnedFd;

use rustix::event::epoll;

use super::events::Rings;
use super::support::{ring_error, Support};
use crate::cpus::CpuList;
use crate::options::Options;
use crate::os::perf::{Event, Ring, Target};
use crate::perf_error::PerfError;
use crate::{defaults, stack_sizes};

/// A record with a path of the greatest length fits three times.
const SMALLEST: usize = 16 << 10;

/// Each ring belongs to an event that does nothing, so that it outlives the followed threads.
pub struct AllRings {
    /// Becomes readable when a ring is a quarter full.
    pub epoll: OwnedFd,
    /// For each sampler, so that each has its own layout of records and its own count of losses.
    pub samples: Vec<Rings>,
    pub tasks: Rings,
}

impl AllRings {
    /// Rings for so many `samplers` on the `sampled` CPUs. Tasks are reported on `all`.
    pub fn map(
        support: &Support,
        options: &Options,
        samplers: usize,
        [sampled, all]: [&CpuList; 2],
    ) -> Result<Self, PerfError> {
        let wanted = options.buffer_size;
        let plain = defaults::ring_size(wanted, sampled.0.len());
        let usual = stack_sizes::ring_size(options.call_graph, plain, wanted.is_some()) as usize;
        // perf takes only powers of two.
        let usual = match wanted {
            Some(_) => usual.next_power_of_two(),
            None => 1 << usual.ilog2(),
        };
        let mut size = usual;
        loop {
            // A few CPUs with large rings must not give all the others large rings too.
            let task_size = (size * sampled.0.len() / all.0.len() / 2)
                .max(SMALLEST)
                .next_power_of_two();
            let map_all = || {
                let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(ring_error)?;
                let samples = (0..samplers).map(|_| map(support, &epoll, size, sampled));
                Ok(Self {
                    samples: samples.collect::<Result<_, _>>()?,
                    tasks: map(support, &epoll, task_size, all)?,
                    epoll,
                })
            };
            match map_all() {
                Err(PerfError::LockedMemory) if wanted.is_none() && size > SMALLEST => size /= 2,
                result => return result,
            }
        }
    }
}

fn map(
    support: &Support,
    epoll: &OwnedFd,
    size: usize,
    cpus: &CpuList,
) -> Result<Rings, PerfError> {
    let mut attr = support.dummy();
    attr.set_watermark(1);
    attr.wakeup_watermark = (size / 4) as u32;
    let map_one = |cpu| {
        let owner = Event::open(&attr, Target::Thread(0), Some(cpu), None);
        let owner = owner.map_err(|errno| support.need.explain(errno))?;
        let ring = Ring::map(owner, size).map_err(ring_error)?;
        epoll::add(
            epoll,
            &ring,
            epoll::EventData::new_u64(0),
            epoll::EventFlags::IN,
        )
        .map_err(ring_error)?;
        Ok((cpu, ring))
    };
    cpus.iter().map(map_one).collect()
}
