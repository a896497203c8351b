// SPDX-License-Identifier: MIT OR GPL-2.0

//! The open devices of a recording.

use anyhow::{bail, ensure, Result};
use ibs_client::{Config, Count, Device, Engine, Info, Records, Ring, State, Target};
use ibs_trace::{Account, Counter, Stream};

use super::args::Args;
use super::output::Output;
use super::plan;
use crate::cpus::CpuList;
use crate::doctor;

struct Member {
    device: Device,
    ring: Ring,
}

/// One engine, on every chosen CPU.
struct Group {
    config: Config,
    members: Vec<Member>,
    records: Records,
}

#[derive(Default)]
struct Counting {
    names: Vec<String>,
    follows_thread: bool,
    on_every_cpu: bool,
}

/// What became of the samples that were not stored.
#[derive(Default)]
pub struct Totals {
    pub taken: u64,
    pub lost: u64,
    pub filtered: u64,
    pub throttles: u64,
}

pub struct Devices {
    pub info: Info,
    /// The first one also holds the counters.
    groups: Vec<Group>,
    counting: Counting,
}

impl Devices {
    pub fn open(args: &Args, engines: &[Engine], cpus: &CpuList, target: Target) -> Result<Self> {
        let mut groups = Vec::new();
        for &engine in engines {
            let mut group = Group {
                config: Config::default(),
                members: Vec::new(),
                records: Records::new(engine),
            };
            for cpu in cpus.iter() {
                let device = Device::open(engine, cpu).map_err(doctor::explain)?;
                group.config = plan::config(args, engine, device.config()?);
                group.config.target = target;
                let member = Member::new(device, &group.config, args.buffer);
                group
                    .members
                    .push(member.map_err(|error| plan::blame(error, engine, &group.config))?);
            }
            groups.push(group);
        }
        let info = groups[0].members[0].device.info()?;
        Ok(Self {
            info,
            groups,
            counting: Counting::default(),
        })
    }

    pub fn is_confined(&self) -> bool {
        self.info.is(State::CONFINED)
    }

    /// Counts events in `thread` and what it later starts, or else on the whole of each CPU.
    pub fn count(&mut self, names: &[String], thread: Option<i32>) -> Result<()> {
        let words = plan::counter_words(names, &self.info)?;
        ensure!(
            thread.is_some() || !self.is_confined(),
            "--count for whole CPUs needs CAP_PERFMON"
        );
        let members = &self.groups[0].members;
        for member in members {
            let set = member.device.set_counters(&words, thread);
            set.map_err(|error| plan::blame_counter(error, names))?;
        }
        self.counting = Counting {
            names: names.iter().map(|name| name.trim().into()).collect(),
            follows_thread: thread.is_some(),
            on_every_cpu: members.len() == CpuList::online()?.0.len(),
        };
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Device> {
        self.groups
            .iter()
            .flat_map(|group| &group.members)
            .map(|member| &member.device)
    }

    pub fn streams(&self) -> Vec<Stream> {
        let stream = |group: &Group| {
            let engine = group.records.engine();
            Stream::new(
                engine,
                &group.config.to_abi(),
                plan::hardware_filters(engine, &group.config, &self.info),
            )
        };
        self.groups.iter().map(stream).collect()
    }

    pub fn enable(&self) -> Result<()> {
        for group in &self.groups {
            for Member { device, .. } in &group.members {
                if let Err(error) = device.enable() {
                    bail!(plan::blame(error, device.engine(), &group.config));
                }
            }
        }
        Ok(())
    }

    /// Starts the devices whose CPUs have been offline and are back, and says whether any were.
    pub fn revive(&self) -> bool {
        let is_disabled =
            |device: &&Device| (device.info()).is_ok_and(|info| !info.is(State::ENABLED));
        // Enabling fails while the CPU is still away.
        let revived = self.iter().filter(is_disabled).flat_map(Device::enable);
        revived.count() > 0
    }

    pub fn disable(&self) -> Result<()> {
        Ok(self.iter().try_for_each(Device::disable)?)
    }

    /// Hands over everything that is queued, in batches.
    pub fn drain(&mut self, mut take: impl FnMut(&Records)) {
        const BATCH: usize = 4096;
        for Group {
            members, records, ..
        } in &mut self.groups
        {
            let last = members.len() - 1;
            for (index, member) in members.iter_mut().enumerate() {
                member.ring.drain(records);
                if records.len() >= BATCH || index == last && !records.is_empty() {
                    take(records);
                    records.clear();
                }
            }
        }
    }

    /// Writes every device's accounts and counters so far.
    pub fn write_accounts(&self, output: &mut Output) -> Result<Totals> {
        let mut totals = Totals::default();
        for device in self.iter() {
            let stats = device.stats()?;
            totals.taken += stats.taken;
            totals.lost += stats.lost;
            totals.filtered += stats.all_filtered();
            totals.throttles += stats.throttles;
            output.event(Account::new(device.engine(), device.cpu(), &stats));
        }
        if !self.counting.names.is_empty() {
            self.write_counters(output)?;
        }
        Ok(totals)
    }

    fn write_counters(&self, output: &mut Output) -> Result<()> {
        let members = &self.groups[0].members;
        let by_cpu = members
            .iter()
            .map(|member| member.device.counters())
            .collect::<Result<Vec<_>, _>>()?;
        for (index, name) in self.counting.names.iter().enumerate() {
            let counts: Vec<_> = by_cpu
                .iter()
                .filter_map(|counts| counts.get(index))
                .collect();
            for (member, count) in members.iter().zip(&counts) {
                let mut counter = Counter::default();
                counter.name = name.clone();
                counter.event = count.event;
                counter.cpu = member.device.cpu();
                counter.value = count.value;
                counter.enabled_ns = self.counting.enabled_ns(count, &counts);
                counter.running_ns = count.running_ns;
                output.event(counter);
            }
        }
        Ok(())
    }
}

impl Counting {
    /// One CPU's part of an event's enabled time, so that the parts can be added up.
    ///
    /// perf takes a thread's counter for enabled whenever the thread runs, also on other CPUs.
    fn enabled_ns(&self, count: &Count, all: &[&Count]) -> u64 {
        if !self.follows_thread {
            return count.enabled_ns;
        }
        if !self.on_every_cpu {
            return count.running_ns;
        }
        let running: u128 = all.iter().map(|count| u128::from(count.running_ns)).sum();
        let share =
            (u128::from(count.enabled_ns) * u128::from(count.running_ns)).checked_div(running);
        share.map_or(count.enabled_ns / all.len() as u64, |share| {
            (share as u64).max(count.running_ns)
        })
    }
}

impl Member {
    fn new(device: Device, config: &Config, buffer: usize) -> Result<Self, ibs_client::Error> {
        device.configure(config)?;
        device.set_buffer_size(buffer)?;
        let ring = device.map()?;
        device.set_poll_size(ring.capacity().div_ceil(4))?;
        Ok(Self { device, ring })
    }
}
