// SPDX-License-Identifier: MIT OR GPL-2.0

//! The open devices of a recording.

use ibs_client::{Config, Count, Device, Engine, Info, Records, Ring, State, Target};
use ibs_trace::{Account, Counter, Stream};

use crate::cpus::CpuList;
use crate::error::{CounterError, Error};
use crate::options::Options;
use crate::output::Output;
use crate::plan;

/// One engine on one CPU.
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

/// The driver's statistics, summed over all engines and CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Samples that the hardware delivered.
    pub taken: u64,
    /// Those that found a ring full.
    pub lost: u64,
    /// Those that were another task's, failed a filter, or were not this user's to see.
    pub filtered: u64,
    /// How often the driver throttled an engine for sampling too fast.
    pub throttles: u64,
}

pub struct Devices {
    pub info: Info,
    /// The first one also holds the counters.
    groups: Vec<Group>,
    counting: Counting,
}

impl Devices {
    pub fn open(
        options: &Options,
        engines: &[Engine],
        cpus: &CpuList,
        target: Target,
    ) -> Result<Self, Error> {
        let mut groups = Vec::new();
        for &engine in engines {
            let mut group = Group {
                config: Config::default(),
                members: Vec::new(),
                records: Records::new(engine),
            };
            for cpu in cpus.iter() {
                let device = Device::open(engine, cpu)?;
                group.config = options.config(engine, device.config()?);
                group.config.target = target;
                let member = Member::new(device, &group.config, options.buffer_size);
                let member = member.map_err(|error| group.setup_error(error))?;
                group.members.push(member);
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
    pub fn count(&mut self, names: &[String], thread: Option<i32>) -> Result<(), Error> {
        let words = plan::counter_words(names, &self.info)?;
        if thread.is_none() && self.is_confined() {
            return Err(CounterError::CpuNotPermitted.about(names));
        }
        let members = &self.groups[0].members;
        for member in members {
            let set = member.device.set_counters(&words, thread);
            set.map_err(|error| counter_error(error, names))?;
        }
        self.counting = Counting {
            names: names.iter().map(|name| name.trim().into()).collect(),
            follows_thread: thread.is_some(),
            on_every_cpu: members.len() == online_cpus()?.0.len(),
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
                plan::uses_hardware_filters(engine, &group.config, &self.info),
            )
        };
        self.groups.iter().map(stream).collect()
    }

    pub fn enable(&self) -> Result<(), Error> {
        for group in &self.groups {
            for Member { device, .. } in &group.members {
                device.enable().map_err(|error| group.setup_error(error))?;
            }
        }
        Ok(())
    }

    /// Starts the devices whose CPUs have been offline and are back, and says whether any were.
    pub fn restart_after_hotplug(&self) -> bool {
        let is_disabled =
            |device: &&Device| (device.info()).is_ok_and(|info| !info.is(State::ENABLED));
        // Enabling fails while the CPU is still away.
        let restarted = self.iter().filter(is_disabled).flat_map(Device::enable);
        restarted.count() > 0
    }

    pub fn disable(&self) -> Result<(), Error> {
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

    /// Writes every device's statistics and counters so far.
    pub fn write_stats(&self, output: &mut Output) -> Result<Stats, Error> {
        let mut totals = Stats::default();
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

    fn write_counters(&self, output: &mut Output) -> Result<(), Error> {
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

impl Group {
    fn setup_error(&self, source: ibs_client::Error) -> Error {
        Error::Setup {
            engine: self.records.engine(),
            config: Box::new(self.config.clone()),
            source,
        }
    }
}

pub fn online_cpus() -> Result<CpuList, Error> {
    CpuList::online().map_err(Error::system("list the online CPUs"))
}

/// Names the event that the driver refused, if it refused one.
fn counter_error(error: ibs_client::Error, names: &[String]) -> Error {
    let refused = match &error {
        ibs_client::Error::Refused(refusal) => {
            (0..names.len()).find(|index| refusal.field.starts_with(&format!("counters[{index}]")))
        }
        _ => None,
    };
    match refused {
        Some(index) => CounterError::Refused.about(&names[index..=index]),
        None => CounterError::Device(error).about(names),
    }
}

impl Counting {
    /// One CPU's part of an event's enabled time, so that the parts can be added up.
    ///
    /// perf counts a thread's event as enabled whenever the thread runs, even on another CPU. So
    /// each CPU's event reports the whole time, which is shared out here by running time.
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
