// SPDX-License-Identifier: MIT OR GPL-2.0

//! Opens a recording's events on what it follows.

use std::os::fd::{AsFd, OwnedFd};

use foldhash::HashSet;
use rustix::io::Errno;

use super::events::{Events, Spec, Start, Subject};
use super::stream::Stream;
use super::support::Support;
use super::tasks::Tasks;
use crate::cpus::CpuList;
use crate::error::Error;
use crate::options::{Delay, Options, Scope, Task};
use crate::os::perf::Target;
use crate::perf_error::PerfError;
use crate::{procfs, targets};

/// How often the threads are listed again, for those that started before their parent was followed.
const LISTINGS: usize = 8;

/// A core counter.
pub struct Counting {
    /// The event, as in PERF_CTL.
    pub word: u64,
    pub spec: Spec,
    pub events: Events,
}

/// All events of a recording.
pub struct Follower {
    pub support: Support,
    pub cpus: CpuList,
    pub streams: Vec<Stream>,
    pub counters: Vec<Counting>,
    pub tasks: Tasks,
    /// Events that tell how long the followed threads ran on the sampled CPUs. A sampler's own
    /// `time_enabled` includes other CPUs, and can lack the last part of a child's life.
    pub timers: Option<Events>,
    /// If threads are followed: an event for each, which hangs up once it and its heirs have ended.
    pub sentinels: Option<Events>,
    /// The directory of the cgroup that is followed, if one is.
    pub cgroup: Option<OwnedFd>,
    pub is_enabled: bool,
}

impl Follower {
    /// Starts on the scope of `options`. The `command` has yet to call exec.
    pub fn start(&mut self, options: &Options, command: Option<i32>) -> Result<(), Error> {
        let start = |at_once| match options.delay {
            Delay::None => at_once,
            _ => Start::WhenEnabled,
        };
        let need = self.support.need;
        let failed = |errno| Error::from(need.explain(errno));
        let now = start(Start::Now);
        self.is_enabled = now == Start::Now;
        match (&options.scope, command) {
            (Scope::Command, Some(pid)) => {
                self.tasks.followed.inherits = true;
                self.tasks
                    .watch(thread(pid, true, Start::OnExec))
                    .map_err(failed)?;
                self.measure(thread(pid, true, start(Start::OnExec)))
                    .map_err(failed)?;
            }
            (Scope::Processes(pids), _) => self.follow_processes(pids, now)?,
            (Scope::Threads(tids), _) => self.follow_threads(tids, now)?,
            (Scope::Cgroup(path), _) => {
                let folder = targets::open_cgroup(path)?;
                let members = || targets::cgroup_members(folder.as_fd());
                let cgroup = Target::Cgroup(folder.as_fd());
                match self.follow_cpus(cgroup, members, now) {
                    Err(Errno::NOENT) => return Err(PerfError::NoCgroupController.into()),
                    result => result.map_err(failed)?,
                }
                self.cgroup = Some(folder);
            }
            _ => self
                .follow_cpus(Target::All, procfs::pids, now)
                .map_err(failed)?,
        }
        for stream in self
            .streams
            .iter_mut()
            .filter(|s| s.sampler.needs_whole_cpus)
        {
            let all = whole(Target::All, now);
            (stream.events.add(&stream.sampler.spec, all, &stream.rings)).map_err(failed)?;
        }
        Ok(())
    }

    /// Replaces the events that `cpu` has lost by going offline. Those of threads survive that.
    pub fn renew(&mut self, cpu: u32) -> Result<(), Errno> {
        let follows_cpus = self.sentinels.is_none();
        let target = (self.cgroup.as_ref()).map_or(Target::All, |dir| Target::Cgroup(dir.as_fd()));
        let subject = match self.is_enabled {
            true => whole(target, Start::Now),
            false => whole(target, Start::WhenEnabled),
        };
        // Each is tried, so that none keeps a dead event while the CPU is away.
        let mut result = Ok(());
        if follows_cpus {
            result = self.tasks.renew(whole(target, Start::Now), cpu);
        }
        let is_counted = follows_cpus && self.cpus.0.contains(&cpu);
        for counter in self.counters.iter_mut().filter(|_| is_counted) {
            result = result.and(counter.events.renew(&counter.spec, subject, cpu, None));
        }
        for stream in &mut self.streams {
            let is_of_cpus = follows_cpus || stream.sampler.needs_whole_cpus;
            if let Some(ring) = stream.rings.get(&cpu).filter(|_| is_of_cpus) {
                let spec = &stream.sampler.spec;
                result = result.and(stream.events.renew(spec, subject, cpu, Some(ring)));
            }
        }
        result
    }

    fn follow_cpus(
        &mut self,
        target: Target,
        processes: impl Fn() -> Vec<i32>,
        start: Start,
    ) -> Result<(), Errno> {
        self.tasks.watch(whole(target, Start::Now))?;
        // Most processes will never be sampled. The others' data is looked up once they have been.
        for pid in processes() {
            self.tasks.describe_code(pid);
        }
        self.measure(whole(target, start))
    }

    fn follow_processes(&mut self, pids: &[i32], start: Start) -> Result<(), Error> {
        self.tasks.followed.inherits = true;
        let (mut tried, mut followed) = (HashSet::default(), Vec::new());
        for listing in 0..=LISTINGS {
            let threads_of = |pid| procfs::threads(pid).into_iter().map(move |tid| (pid, tid));
            let family = procfs::with_descendants(pids).into_iter();
            let mut new: Vec<_> = family.flat_map(threads_of).collect();
            // A thread whose fork has been reported has inherited its events.
            self.tasks.read();
            new.retain(|&(_, tid)| !self.tasks.followed.was_seen(tid) && tried.insert(tid));
            if new.is_empty() {
                break;
            }
            for (pid, tid) in new {
                if listing == LISTINGS {
                    self.tasks.miss(tid, 0);
                    continue;
                }
                // The fork must be reported only once there is everything to inherit.
                let opened = self.measure(thread(tid, true, start));
                match opened.and_then(|()| self.tasks.watch(thread(tid, true, Start::Now))) {
                    Ok(()) => {
                        self.tasks.followed.add(tid, 0);
                        followed.push((pid, tid));
                    }
                    Err(Errno::SRCH) => {}
                    Err(Errno::ACCESS) if !pids.contains(&pid) => self.tasks.miss(tid, 0),
                    Err(errno) => return Err(self.refusal(Task::Process(pid), errno)),
                }
            }
        }
        let alive = HashSet::from_iter(followed.iter().map(|&(pid, _)| pid));
        if let Some(&pid) = pids.iter().find(|pid| !alive.contains(pid)) {
            return Err(Error::NoTask(Task::Process(pid)));
        }
        for (pid, tid) in followed {
            self.tasks.describe(pid, tid);
        }
        Ok(())
    }

    fn follow_threads(&mut self, tids: &[i32], start: Start) -> Result<(), Error> {
        let mut processes = HashSet::default();
        for &tid in tids {
            let pid = procfs::process_of(tid).unwrap_or(tid);
            // perf reports a mapping to the thread that makes it, which can be any of the process.
            let mut siblings = procfs::threads(pid);
            siblings.retain(|_| !processes.contains(&pid));
            processes.insert(pid);
            let watch = |sibling| match self.tasks.watch(thread(sibling, true, Start::Now)) {
                Err(Errno::SRCH) => Ok(()),
                result => result,
            };
            let watched = siblings.into_iter().try_for_each(watch);
            self.tasks.describe(pid, tid);
            self.tasks.followed.add(tid, 0);
            let opened = watched.and_then(|()| self.measure(thread(tid, false, start)));
            opened.map_err(|errno| self.refusal(Task::Thread(tid), errno))?;
        }
        Ok(())
    }

    fn refusal(&self, task: Task, errno: Errno) -> Error {
        match errno {
            Errno::SRCH => Error::NoTask(task),
            // The same events have been tried on this thread, so perf's settings are not the cause.
            Errno::ACCESS => Error::ForeignTask(task),
            _ => self.support.need.explain(errno).into(),
        }
    }

    /// Samples and counts `subject`.
    fn measure(&mut self, subject: Subject) -> Result<(), Errno> {
        let dummy = Spec::everywhere(self.support.dummy());
        if let Target::Thread(_) = subject.target {
            let (sentinels, start) = (self.sentinels.get_or_insert_default(), Start::WhenEnabled);
            sentinels.add_one(&dummy, Subject { start, ..subject }, &self.tasks.rings)?;
            let first = &self.streams[0];
            if !first.sampler.needs_whole_cpus {
                let timers = self.timers.get_or_insert_default();
                match first.rings.len() < self.tasks.rings.len() {
                    true => timers.add(&dummy, subject, &first.rings)?,
                    false => timers.add_counter(&dummy, subject, &self.cpus)?,
                }
            }
        }
        for counter in &mut self.counters {
            counter
                .events
                .add_counter(&counter.spec, subject, &self.cpus)?;
        }
        for stream in self
            .streams
            .iter_mut()
            .filter(|s| !s.sampler.needs_whole_cpus)
        {
            stream
                .events
                .add(&stream.sampler.spec, subject, &stream.rings)?;
        }
        Ok(())
    }

    /// Switches sampling and counting.
    pub fn set_enabled(&mut self, enabled: bool) -> Result<(), Errno> {
        self.is_enabled = enabled;
        let counters = self.counters.iter().map(|counter| &counter.events);
        let samplers = self.streams.iter().map(|stream| &stream.events);
        let mut all = counters.chain(&self.timers).chain(samplers);
        all.try_for_each(|events| events.set_enabled(enabled))
    }
}

fn thread(tid: i32, inherit: bool, start: Start) -> Subject<'static> {
    Subject {
        target: Target::Thread(tid),
        inherit,
        start,
    }
}

fn whole(target: Target, start: Start) -> Subject {
    Subject {
        target,
        inherit: false,
        start,
    }
}
