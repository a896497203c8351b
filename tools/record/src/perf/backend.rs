// SPDX-License-Identifier: MIT OR GPL-2.0

//! A recording through perf, as the recorder sees it.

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
use crate::backend::{Backend, ThreadTime, Totals};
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
        Self::with_setups(setups, options, machine, support, cpus)
    }

    pub(super) fn with_setups(
        mut setups: Vec<Setup>,
        options: &Options,
        machine: &Machine,
        support: Support,
        cpus: &Cpus,
    ) -> Result<Self, Error> {
        // An inherited event cannot be added later, so a CPU that may come online gets its own now.
        let all = CpuList::worth_events().map_err(Error::system("list the CPUs"))?;
        let (online, cpus) = (&cpus.sampled, &CpuList(&cpus.with_ring.0 & &all.0));
        let mut samplers = Vec::new();
        for (index, setup) in setups.iter_mut().enumerate() {
            let more = plan::samplers(setup, options, &support, online)?;
            samplers.extend(more.into_iter().map(|sampler| (index, sampler)));
        }
        let counting = |(word, spec)| Counting {
            word,
            spec,
            events: Events::default(),
        };
        let counters = plan::counters(options, &setups[0].info, &support, machine)?;
        // On a hybrid CPU, Linux does not say which kind of core an offline one is.
        let is_known = |cpu: &u32| samplers[0].1.spec.on(*cpu).is_some() || online.0.contains(cpu);
        let known = cpus.iter().filter(is_known).collect();
        let rings = AllRings::map(&support, options, samplers.len(), [cpus, &all])?;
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
                cgroup: None,
                is_enabled: false,
            },
            setups,
            epoll: rings.epoll,
            cpus: known,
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
    fn is_perf(&self) -> bool {
        true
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

    fn samples_whole_cpus(&self, scope: &Scope) -> bool {
        matches!(scope, Scope::System | Scope::Cgroup(_)) || self.samples_other_tasks()
    }

    fn renew_cpu(&mut self, cpu: u32) -> bool {
        self.follower.renew(cpu).is_ok()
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
        tasks.write(output);
        let kernel = &mut self.kernel;
        let mut sinks = Sinks {
            output,
            tasks,
            kernel,
        };
        streams
            .iter_mut()
            .for_each(|stream| stream.drain(&mut sinks));
        tasks.scan_sampled();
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
        // What runs between two readings must not look like missing time, so the timers come first.
        let timers = follower.timers.as_ref().map(Events::totals).transpose();
        let timers = timers.map_err(&failed)?;
        let mut totals = Totals {
            all: abi::ibs_recording_stats {
                missed_threads: follower.tasks.missed_threads,
                lost_task_records: follower.tasks.lost().map_err(&failed)?,
                ..Default::default()
            },
            cpus: vec![abi::ibs_recording_stats::default(); self.cpus.len()],
            threads: Vec::new(),
        };
        let all = &mut totals.all;
        for stream in (follower.streams.iter()).filter(|s| s.sampler.engine == engine) {
            let sums = stream.events.totals().map_err(&failed)?;
            // Of PEBS's loads and stores, the one with the shorter running time counts.
            let set_times =
                |stats: &mut abi::ibs_recording_stats, enabled_ns, running_ns| match stream
                    .sampler
                    .is_for_stores
                {
                    true => stats.running_ns = stats.running_ns.min(running_ns),
                    false => (stats.enabled_ns, stats.running_ns) = (enabled_ns, running_ns),
                };
            for (cpu, sum) in self.cpus.iter().zip(&mut totals.cpus) {
                let own = sums.cpus.get(cpu).copied().unwrap_or_default();
                let stats = stream.stats(*cpu, own.lost);
                ibs_core::stats::add(&mut sum.samples, &stats);
                ibs_core::stats::add(&mut all.samples, &stats);
                set_times(sum, own.enabled_ns, own.running_ns);
            }
            set_times(all, sums.all.enabled_ns, sums.all.running_ns);
            if stream.sampler.is_for_stores {
                continue;
            }
            if engine == Engine::Pebs {
                all.samples.events = sums.all.value;
            }
            // A single target's times are those of the whole recording.
            let timed = timers.iter().filter(|timers| timers.threads.len() > 1);
            for (&tid, timer) in timed.flat_map(|timers| &timers.threads) {
                totals
                    .threads
                    .extend(sums.threads.get(&tid).map(|own| ThreadTime {
                        tid,
                        enabled_ns: timer.running_ns,
                        running_ns: own.running_ns,
                    }));
            }
        }
        if let Some(timers) = timers {
            all.enabled_ns = timers.all.running_ns;
        }
        Ok(totals)
    }

    fn counters(&self) -> Result<Vec<Counter>, Error> {
        let total = |counting: &Counting| {
            let totals = counting.events.totals();
            let totals = totals.map_err(PerfError::system(READ))?.all;
            let mut counter = Counter::default();
            (counter.event, counter.value) = (counting.word, totals.value);
            (counter.enabled_ns, counter.running_ns) = (totals.enabled_ns, totals.running_ns);
            Ok(counter)
        };
        self.follower.counters.iter().map(total).collect()
    }

    fn has_used_threads(&self) -> bool {
        false
    }
}

impl AsFd for Perf {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
