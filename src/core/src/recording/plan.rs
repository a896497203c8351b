// SPDX-License-Identifier: MIT OR GPL-2.0

//! Checks what `IBS_START` and the ioctls before it ask for.

use crate::abi::{self, ibs_config, ibs_recording};
use crate::refusal::Refusal;
use crate::ring::WORD;
use crate::settings::Settings;
use crate::when;

const PAGE: u32 = 4096;
/// Any record fits twice, so it fits an empty ring wherever that starts.
const MIN_TASK_RING_SIZE: u32 = 2 * abi::IBS_MAX_RECORD_SIZE;

/// What a recording follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "see IBS_FOLLOW_*")]
pub enum Follow {
    Threads,
    Processes,
    Children,
    Cgroup,
    Cpus,
}

impl Follow {
    /// Whether tasks can join it at any time, so that the driver must search for them.
    pub fn searches(self) -> bool {
        matches!(self, Self::Cgroup | Self::Cpus)
    }
}

/// A `struct ibs_recording` that has been checked, with its defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "see the struct")]
pub struct Plan {
    pub follow: Follow,
    /// Whether it has an event for each CPU, and not for each thread.
    pub is_per_cpu: bool,
    pub starts_paused: bool,
    pub is_lossless: bool,
    pub ring_size: u32,
    pub task_ring_size: u32,
    pub watermark: u32,
}

impl Plan {
    /// Checks `wanted`, for an opener who may be `confined`, on a machine with so many `cpus`.
    pub fn new(wanted: &ibs_recording, confined: bool, cpus: u32) -> Result<Self, Refusal> {
        let follows = (abi::IBS_FOLLOW_THREADS.into(), abi::IBS_FOLLOW_CPUS.into());
        Refusal::unless_within("follow", wanted.follow.into(), follows, 1)?;
        let (follow, targets) = match wanted.follow {
            abi::IBS_FOLLOW_THREADS => (Follow::Threads, (1, abi::IBS_MAX_TARGETS.into())),
            abi::IBS_FOLLOW_PROCESSES => (Follow::Processes, (1, abi::IBS_MAX_TARGETS.into())),
            abi::IBS_FOLLOW_CHILDREN => (Follow::Children, (0, 0)),
            abi::IBS_FOLLOW_CGROUP => (Follow::Cgroup, (1, 1)),
            _ => (Follow::Cpus, (0, 0)),
        };
        let is_per_cpu = follow == Follow::Cpus && !confined;
        let flags = abi::IBS_START_PAUSED | when(!is_per_cpu, abi::IBS_LOSSLESS);
        Refusal::unless_bits("flags", wanted.flags.into(), flags.into())?;
        Refusal::unless_within("target_count", wanted.target_count.into(), targets, 1)?;
        Refusal::unless_at_most("reserved", wanted.reserved, 0)?;
        Refusal::unless_at_most("cpu_count", wanted.cpu_count, cpus)?;
        let ring_size = check_size("ring_size", wanted.ring_size, PAGE)?;
        let task_ring_size =
            check_size("task_ring_size", wanted.task_ring_size, MIN_TASK_RING_SIZE)?;
        // Above that, a lossless thread would wait for a reader that is never woken.
        Refusal::unless_at_most("watermark", wanted.watermark, ring_size / 2)?;
        Refusal::unless_at_most("reserved2", wanted.reserved2, 0)?;
        Ok(Self {
            follow,
            is_per_cpu,
            starts_paused: wanted.flags & abi::IBS_START_PAUSED != 0,
            is_lossless: wanted.flags & abi::IBS_LOSSLESS != 0,
            ring_size,
            task_ring_size,
            watermark: wanted.watermark,
        })
    }

    /// The words that wake the reader, in a ring of `size` bytes.
    pub fn watermark_of(&self, size: u32) -> u32 {
        let bytes = match self.watermark {
            0 => size / 4,
            watermark => watermark.min(size / 2),
        };
        bytes.div_ceil(WORD)
    }
}

fn check_size(field: &'static str, size: u32, min: u32) -> Result<u32, Refusal> {
    let size = if size == 0 {
        abi::IBS_DEFAULT_RING_SIZE
    } else {
        size
    };
    let sizes = (min.into(), abi::IBS_MAX_RING_SIZE.into());
    Refusal::unless_within(field, size.into(), sizes, PAGE.into()).map(|()| size)
}

/// `defaults` with `config`, which may not have what only a per-CPU device can do.
pub fn engine_settings(defaults: Settings, config: &ibs_config) -> Result<Settings, Refusal> {
    Refusal::unless_at_most("target_type", config.target_type, abi::IBS_TARGET_NONE)?;
    Refusal::unless_within("restart_period", config.restart_period, (0, 0), 1)?;
    let allowed = defaults.allowed_flags() & !abi::IBS_STOP_WHEN_FULL;
    Refusal::unless_bits("flags", config.flags.into(), allowed.into())?;
    defaults.with_config(config)
}
