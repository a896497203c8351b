// SPDX-License-Identifier: GPL-2.0

//! Starting and stopping a recording.

use super::events::Template;
use super::follow::{follow_existing, look_up_targets, Targets};
use super::output::{Output, Readers, Rings};
use super::report::Lookups;
use super::session::{Census, Session, SessionCpu, Source, Starter};
use super::setup::Setup;
use super::sleep::{Sleeper, Sleepers};
use super::thread::Farewell;
use super::tick::Tick;
use super::turns::Calendars;
use super::usage::{Charge, Resource, Usage};
use crate::driver::{Driver, EnginesInUse};
use crate::failure::Failure;
use crate::os::cgroup::{Cgroup, MemoryCgroup};
use crate::os::cpu;
use crate::os::sync::{SetOnce, Spare};
use crate::os::task::{self, Hooks, OpenerCreds, Pid, Scope, Task};
use crate::os::{node::Node, perf::LastEvents, rcu::Rcu};
use crate::os::{uaccess::UserPtr, workqueue::DelayedWork};
use crate::task::Registry;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use ibs_core::abi::ibs_recording;
use ibs_core::recording::plan::{Follow, Plan};
use ibs_core::refusal::Refusal;
use kernel::{prelude::*, sync::Arc};

/// What all recordings share.
pub(crate) struct Recordings {
    pub(crate) driver: Arc<Driver>,
    pub(crate) last_events: Arc<LastEvents<Source>>,
    pub(crate) sleepers: Arc<Sleepers>,
    /// By real user id.
    pub(super) users: Arc<Registry<u32, Usage>>,
    calendars: Arc<Calendars>,
    node: SetOnce<Node>,
}

impl Recordings {
    pub(crate) fn new(driver: Arc<Driver>) -> Result<Arc<Self>> {
        let recordings = Self {
            sleepers: Sleepers::new(driver.clone())?,
            last_events: LastEvents::new(driver.platform().has_ibs())?,
            driver,
            users: Registry::new()?,
            calendars: Calendars::new()?,
            node: SetOnce::new(),
        };
        Ok(Arc::new(recordings, GFP_KERNEL)?)
    }

    /// Creates `/dev/ibs`.
    pub(crate) fn publish(&self) {
        let node = Node::shared(&self.driver.class, c"ibs");
        match node.and_then(|node| Ok(Arc::new(node, GFP_KERNEL)?)) {
            Ok(node) => _ = self.node.populate(node),
            Err(error) => {
                pr_warn!("cannot create /dev/ibs: {error:?}; reload the module to try again\n")
            }
        }
    }
}

/// A `struct ibs_recording` that has been checked, with what it points to.
pub(super) struct Request {
    pub(super) plan: Plan,
    targets: Targets,
    cgroup: Option<Cgroup>,
    /// By CPU number.
    is_sampled: KVVec<bool>,
}

/// Copies in an array of `count` numbers.
fn read_numbers(address: u64, count: u32) -> Result<KVVec<i32>> {
    let mut numbers = KVVec::with_capacity(count as usize, GFP_KERNEL_ACCOUNT)?;
    for index in 0..count as usize {
        let mut bytes = [0; size_of::<i32>()];
        let from = UserPtr::from_addr(address as usize).wrapping_byte_add(index * bytes.len());
        from.read(&mut bytes)?;
        numbers.push(i32::from_ne_bytes(bytes), GFP_KERNEL_ACCOUNT)?;
    }
    Ok(numbers)
}

impl Request {
    pub(super) fn new(wanted: &ibs_recording, creds: &OpenerCreds) -> Result<Self, Failure> {
        let plan = Plan::new(wanted, creds.is_confined(), cpu::nr_cpu_ids())?;
        let listed = read_numbers(wanted.cpus, wanted.cpu_count)?;
        let mut is_sampled = KVVec::new();
        for cpu in cpu::possible() {
            let is_default = listed.is_empty() && cpu::is_present(cpu);
            is_sampled
                .push(is_default, GFP_KERNEL_ACCOUNT)
                .map_err(Error::from)?;
        }
        for &number in listed.iter() {
            Refusal::unless_at_most("cpus", number as u32, cpu::nr_cpu_ids() - 1)?;
            is_sampled[number as usize] = true;
        }
        let numbers = read_numbers(wanted.targets, wanted.target_count)?;
        let (targets, cgroup) = match plan.follow {
            Follow::Threads => (look_up_targets(&numbers, Scope::Thread, creds)?, None),
            Follow::Processes => (look_up_targets(&numbers, Scope::Process, creds)?, None),
            Follow::Cgroup => (Targets::new(), Some(Cgroup::from_descriptor(numbers[0])?)),
            Follow::Children | Follow::Cpus => (Targets::new(), None),
        };
        Ok(Self {
            plan,
            targets,
            cgroup,
            is_sampled,
        })
    }

    fn ring_bytes(&self) -> u64 {
        let cpus = self
            .is_sampled
            .iter()
            .filter(|&&is_sampled| is_sampled)
            .count();
        cpus as u64 * u64::from(self.plan.ring_size) + u64::from(self.plan.task_ring_size)
    }
}

/// What a recording has from the moment that it is opened.
pub(super) struct Opener<'a> {
    pub(super) recordings: &'a Recordings,
    pub(super) creds: &'a Arc<OpenerCreds>,
    pub(super) usage: &'a Arc<Usage>,
    pub(super) readers: &'a Arc<Readers>,
}

fn create_session(
    opener: &Opener<'_>,
    setup: &Setup,
    request: &mut Request,
) -> Result<Arc<Session>> {
    let (plan, cgroup) = (request.plan, request.cgroup.take());
    let template = Template {
        setup: *setup,
        last_events: opener.recordings.last_events.clone(),
        periods: (setup.engines.each_ref())
            .map(|engine| engine.map_or(0, |engine| engine.attr.request.period).into()),
        is_paused: plan.starts_paused.into(),
        is_asleep: false.into(),
        is_pinned: Default::default(),
    };
    let charge = || {
        Charge::new(
            opener.usage,
            Resource::ConfinedRingBytes,
            request.ring_bytes(),
        )
    };
    let rings_charge = opener.creds.is_confined().then(charge).transpose()?;
    let rings = Rings::new(&plan, &request.is_sampled)?;
    let mut cpus = KVVec::new();
    for (id, ring) in cpu::possible().zip(rings.cpus.iter()) {
        let driver = &opener.recordings.driver;
        let cpu = SessionCpu::new(
            (id, ring.clone()),
            (&plan, &template),
            opener.creds,
            opener.readers,
            driver,
        )?;
        cpus.push(cpu, GFP_KERNEL_ACCOUNT)?;
    }
    let starter = Starter {
        task: Task::calling(),
        process: Pid::calling(Scope::Process)?,
        may_stop_any_task: plan.is_lossless
            && !opener.creds.is_confined()
            && task::may_stop_any_task(),
        memory: MemoryCgroup::of_caller(),
        usage: opener.usage.clone(),
        _rings: rings_charge,
    };
    let processes = Registry::new()?;
    let session = pin_init!(Session {
        plan,
        creds: opener.creds.clone(),
        clock: opener.recordings.driver.platform().clock.clone(),
        template,
        cgroup,
        starter,
        output <- Output::new(opener.readers.clone(), request.plan, setup.stacks, rings),
        cpus,
        threads <- Rcu::new(),
        is_stopped: AtomicBool::new(false),
        has_started: AtomicBool::new(false),
        has_new_workers: AtomicBool::new(false),
        newcomer: Spare::new(),
        processes,
        census: Census {
            holders: AtomicU32::new(1),
            ..Default::default()
        },
        totals: Default::default(),
    });
    Arc::pin_init(session, GFP_KERNEL_ACCOUNT)
}

/// Keeps a recording going. Dropping it stops that, and may sleep.
pub(super) struct Running {
    pub(super) session: Arc<Session>,
    tick: Option<DelayedWork<Tick>>,
    hooks: Option<Hooks<Session>>,
    engines: Option<EnginesInUse>,
    _sleeper: Sleeper,
}

impl Running {
    pub(super) fn start(opener: &Opener<'_>, setup: &Setup, mut request: Request) -> Result<Self> {
        let driver = &opener.recordings.driver;
        let session = create_session(opener, setup, &mut request)?;
        let calendars = opener.recordings.calendars.clone();
        let tick = DelayedWork::new(Tick::new(session.clone(), driver.clone(), calendars)?)?;
        let running = Self {
            _sleeper: Sleeper::new(&opener.recordings.sleepers, &session)?,
            hooks: Some(Hooks::new(session.clone())?),
            session,
            tick: Some(tick),
            engines: Some(EnginesInUse::new(
                driver.clone(),
                setup.engines.map(|engine| engine.is_some()),
            )),
        };
        let session = &running.session;
        session.prepare_for_exec()?;
        follow_existing(session, &request.targets)?;
        session.has_started.store(true, Relaxed);
        if session.plan.is_per_cpu {
            for cpu in session.cpus() {
                let renewed = cpu.renew_events(session, driver);
                // perf gives this for a CPU that has just gone offline.
                renewed.or_else(|error| (error == EINVAL).then_some(()).ok_or(error))?;
            }
        }
        if !session.plan.follow.searches() {
            session.release();
        }
        running.tick.iter().for_each(DelayedWork::start);
        Ok(running)
    }

    /// Ends the recording. No sample is stored after this returns.
    pub(super) fn stop(&mut self, lookups: Lookups) {
        let session = &self.session;
        let threads = session.threads.lock();
        session.is_stopped.store(true, Relaxed);
        // The threads' last records must come before the end.
        session.census.holders.fetch_add(1, Relaxed);
        drop(threads);
        self.tick = None;
        session.cpus().for_each(SessionCpu::close_events);
        session.for_each_thread(|thread| thread.close_events());
        session.for_each_thread(|thread| thread.detach(Farewell::Stopped(lookups)));
        session.output.end();
        self.engines = None;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop(Lookups::Forbidden);
        self.hooks = None;
        // The threads refer to the session, whose last reference must not go in a softirq.
        self.session.threads.lock().clear();
    }
}
