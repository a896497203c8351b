// SPDX-License-Identifier: MIT OR GPL-2.0

//! A recording through perf, as the recorder sees it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use ibs_client::{abi, Engine, Require};
use ibs_core::intel::event::{store_event_period, true_period};
use ibs_trace::Counter;

use super::events::Events;
use super::follow::{Counting, Follower};
use super::plan;
use super::rings::AllRings;
use super::stream::{Sinks, Stream};
use super::support::{Clock, Need, Support};
use super::tasks::Tasks;
use crate::backend::{Backend, Drained, Totals};
use crate::cpus::{CpuList, Cpus};
use crate::error::{Conflict, Error};
use crate::kernel::KernelAddresses;
use crate::machine::Machine;
use crate::options::{Options, Scope};
use crate::output::Output;
use crate::perf_error::PerfError;
use crate::setup::Setup;

const READ: &str = "read a perf event";
const SWITCH: &str = "switch a perf event";

pub struct Perf {
    setups: Vec<Setup>,
    follower: Follower,
    epoll: OwnedFd,
    cpus: Vec<u32>,
    kernel: KernelAddresses,
    keeps_frequency: bool,
}

impl Perf {
    /// Tries the events of `engines` and the counters, and maps the rings.
    pub fn open(
        options: &Options,
        machine: &Machine,
        engines: &[Engine],
        cpus: &Cpus,
    ) -> Result<Self, Error> {
        engines
            .iter()
            .try_for_each(|&engine| plan::check_engine(engine))?;
        if options.lossless {
            return Err(Conflict::LosslessNeedsDriver.into());
        }
        if options.random_mask.is_some_and(|mask| mask != 0) {
            return Err(Conflict::RandomMaskNeedsDriver.into());
        }
        let mut support = Support::probe(Need::of(options, engines[0], machine))?;
        // perf batches PEBS only on its own clock. A batch would come after its blocks have gone. A CPU's
        // batch can also outlast its task, and its samples then have no pid.
        let is_per_cpu = matches!(options.scope, Scope::System | Scope::Cgroup(_));
        if (options.heap || is_per_cpu) && engines.contains(&Engine::Pebs) {
            support.clock = Clock::Monotonic;
        }
        let set_up =
            |&engine: &Engine| plan::setup(options, engine, support.info(engine, machine), cpus);
        let setups = engines.iter().map(set_up).collect::<Result<_, _>>()?;
        Self::with_setups(setups, options, machine, support, &cpus.sampled)
    }

    pub(super) fn with_setups(
        mut setups: Vec<Setup>,
        options: &Options,
        machine: &Machine,
        support: Support,
        cpus: &CpuList,
    ) -> Result<Self, Error> {
        let mut samplers = Vec::new();
        for (index, setup) in setups.iter_mut().enumerate() {
            let more = plan::samplers(setup, options, &support, cpus)?;
            samplers.extend(more.into_iter().map(|sampler| (index, sampler)));
        }
        let counting = |(word, spec)| Counting {
            word,
            spec,
            events: Events::default(),
        };
        let counters = plan::counters(options, &setups[0].info, &support, machine)?;
        let online = CpuList::online().map_err(Error::system("list the CPUs"))?;
        let rings = AllRings::map(&support, options, samplers.len(), [cpus, &online])?;
        let streams = samplers.into_iter().zip(rings.samples);
        let streams = streams
            .map(|((index, sampler), rings)| Stream::new(sampler, &setups[index], &support, rings));
        let has_data =
            (setups.iter()).any(|setup| matches!(setup.engine, Engine::Op | Engine::Pebs));
        Ok(Self {
            follower: Follower {
                support,
                cpus: cpus.clone(),
                streams: streams.collect(),
                counters: counters.into_iter().map(counting).collect(),
                tasks: Tasks::new(&support, rings.tasks, has_data),
                timers: None,
                sentinels: None,
                missed_threads: 0,
            },
            setups,
            epoll: rings.epoll,
            cpus: cpus.iter().collect(),
            kernel: KernelAddresses::default(),
            keeps_frequency: plan::perf_keeps_frequency(options),
        })
    }

    /// Whether it interrupts other tasks too, because its events cannot follow a task.
    pub fn samples_other_tasks(&self) -> bool {
        self.follower.streams[0].sampler.needs_whole_cpus
    }
}

impl Backend for Perf {
    fn name(&self) -> &'static str {
        "perf"
    }

    fn setups(&self) -> &[Setup] {
        &self.setups
    }

    fn is_confined(&self) -> bool {
        self.follower.support.is_confined
    }

    fn now(&self) -> u64 {
        self.follower.support.clock.now()
    }

    fn clock_khz(&self) -> u32 {
        self.follower.support.clock.khz()
    }

    /// perf can follow only a task that exists, so all happens in the second half.
    fn start(&mut self, _: &Options, _: &Cpus) -> Result<(), Error> {
        Ok(())
    }

    fn attach(&mut self, options: &Options, _: &Cpus, command: Option<i32>) -> Result<(), Error> {
        self.follower.start(options, command)
    }

    fn cpus(&self) -> &[u32] {
        &self.cpus
    }

    fn pause(&mut self) -> Result<(), Error> {
        Ok((self.follower.set_enabled(false)).map_err(PerfError::system(SWITCH))?)
    }

    fn resume(&mut self) -> Result<(), Error> {
        Ok((self.follower.set_enabled(true)).map_err(PerfError::system(SWITCH))?)
    }

    fn stop(&mut self) -> Result<(), Error> {
        self.pause()?;
        Ok((self.follower.tasks.stop()).map_err(PerfError::system(SWITCH))?)
    }

    fn has_ended(&mut self, _: bool) -> bool {
        (self.follower.sentinels.as_mut()).is_some_and(Events::close_ended)
    }

    fn drain(&mut self, output: &Output) {
        let Follower { streams, tasks, .. } = &mut self.follower;
        // A thread's fork is reported before it runs, so in this order it is known before its samples.
        streams.iter_mut().for_each(Stream::mark);
        tasks.read();
        let kernel = &mut self.kernel;
        let mut sinks = Sinks {
            output,
            tasks,
            kernel,
        };
        streams
            .iter_mut()
            .for_each(|stream| stream.drain(&mut sinks));
        tasks.write(output);
    }

    fn keeps_frequency(&self) -> bool {
        self.keeps_frequency || self.setups[0].engine == Engine::Perf
    }

    fn set_period(&mut self, engine: Engine, period: u64) -> Result<(), Error> {
        let setup = &self.setups[0];
        let counts_kernel = !setup.config.require.contains(Require::USER);
        for stream in (self.follower.streams.iter_mut()).filter(|s| s.sampler.engine == engine) {
            let period = match stream.sampler.is_for_stores {
                true => store_event_period(period, &setup.info.decoder()),
                false => period,
            };
            let period = true_period(period, counts_kernel && engine == Engine::Pebs);
            (stream.set_period(period)).map_err(PerfError::system("change the period"))?;
        }
        Ok(())
    }

    fn totals(&self, engine: Engine, _: bool) -> Result<Totals, Error> {
        let (follower, failed) = (&self.follower, PerfError::system(READ));
        let mut totals = Totals {
            all: abi::ibs_recording_stats {
                missed_threads: follower.missed_threads,
                lost_task_records: follower.tasks.lost().map_err(&failed)?,
                ..Default::default()
            },
            cpus: vec![abi::ibs_stats::default(); self.cpus.len()],
        };
        let all = &mut totals.all;
        for stream in follower
            .streams
            .iter()
            .filter(|s| s.sampler.engine == engine)
        {
            let mut lost = BTreeMap::<u32, u64>::new();
            let times = stream
                .events
                .totals(|cpu, count| *lost.entry(cpu).or_default() += count);
            let times = times.map_err(&failed)?;
            for (cpu, sum) in self.cpus.iter().zip(&mut totals.cpus) {
                let stats = stream.stats(*cpu, lost.get(cpu).copied().unwrap_or(0));
                ibs_core::stats::add(sum, &stats);
                ibs_core::stats::add(&mut all.samples, &stats);
            }
            if stream.sampler.is_for_stores {
                all.running_ns = all.running_ns.min(times.running_ns);
            } else {
                (all.enabled_ns, all.running_ns) = (times.enabled_ns, times.running_ns);
                all.samples.events = if engine == Engine::Pebs {
                    times.value
                } else {
                    0
                };
            }
        }
        if let Some(timers) = &follower.timers {
            all.enabled_ns = timers.totals(|_, _| {}).map_err(&failed)?.running_ns;
        }
        Ok(totals)
    }

    fn counters(&self) -> Result<Vec<Counter>, Error> {
        let total = |counting: &Counting| {
            let totals = counting.events.totals(|_, _| {});
            let totals = totals.map_err(PerfError::system(READ))?;
            let mut counter = Counter::default();
            (counter.event, counter.value) = (counting.word, totals.value);
            (counter.enabled_ns, counter.running_ns) = (totals.enabled_ns, totals.running_ns);
            Ok(counter)
        };
        self.follower.counters.iter().map(total).collect()
    }

    fn close(self: Box<Self>) -> Drained {
        Drained {
            kernel_addresses: self.kernel,
            used_threads: false,
        }
    }
}

impl AsFd for Perf {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
