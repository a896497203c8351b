// SPDX-License-Identifier: MIT OR GPL-2.0

//! The many perf events that stand for one thing to measure: one for each target on each CPU.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use perf_event_open_sys::bindings::perf_event_attr;
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::io::{Errno, Result};

use crate::cpus::CpuList;
use crate::os::perf::{Event, Ring, Target, Totals};

/// A ring for each CPU.
pub type Rings = BTreeMap<u32, Ring>;

/// How to open something, on each kind of core.
pub struct Spec(pub Vec<Variant>);

impl Spec {
    pub fn everywhere(attr: perf_event_attr) -> Self {
        Self(vec![Variant::new(attr, None)])
    }

    pub fn on(&self, cpu: u32) -> Option<&Variant> {
        self.0.iter().find(|variant| variant.covers(cpu))
    }
}

/// How to open something on one kind of core.
pub struct Variant {
    pub attr: perf_event_attr,
    /// The event that must lead its group.
    pub leader: Option<perf_event_attr>,
    /// The CPUs of this kind, unless that is all of them.
    cpus: Option<CpuList>,
}

impl Variant {
    pub fn new(attr: perf_event_attr, cpus: Option<CpuList>) -> Self {
        Self {
            attr,
            leader: None,
            cpus,
        }
    }

    pub fn covers(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.0.contains(&cpu))
    }

    /// Gives the event and its leader, each after `adjust` has changed its attributes.
    pub fn open(
        &self,
        target: Target,
        cpu: Option<u32>,
        adjust: impl Fn(&mut perf_event_attr),
    ) -> Result<(Event, Option<Event>)> {
        let open = |mut attr: perf_event_attr, leader: Option<&Event>| {
            adjust(&mut attr);
            Event::open(&attr, target, cpu, leader)
        };
        let leader = self.leader.map(|attr| open(attr, None)).transpose()?;
        Ok((open(self.attr, leader.as_ref())?, leader))
    }
}

/// When a new event starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Now,
    OnExec,
    WhenEnabled,
}

/// What a new event measures, and from when.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub target: Target<'a>,
    /// The threads and processes that the target starts are measured too.
    pub inherit: bool,
    pub start: Start,
}

struct Member {
    event: Event,
    leader: Option<Event>,
    cpu: Option<u32>,
}

/// The events of one [`Spec`].
#[derive(Default)]
pub struct Events {
    /// Those of each thread, which take turns as it migrates; or each whole CPU's one.
    targets: Vec<(Option<i32>, Vec<Member>)>,
    /// The last totals of the events that hotplug has ended, by CPU.
    retired: BTreeMap<u32, Totals>,
}

/// What some events have counted.
#[derive(Default)]
pub struct Sums {
    pub all: Totals,
    /// The lost records of each CPU, and the other figures too if the events are of whole CPUs.
    pub cpus: BTreeMap<u32, Totals>,
    /// By the thread that was given the events. Each includes the threads that have inherited them.
    pub threads: BTreeMap<i32, Totals>,
}

fn add(sum: &mut Totals, more: &Totals) {
    sum.value += more.value;
    sum.enabled_ns += more.enabled_ns;
    sum.running_ns += more.running_ns;
    sum.lost += more.lost;
}

impl Events {
    /// Measures `subject` on each CPU of `rings`, and sends the records there.
    pub fn add(&mut self, spec: &Spec, subject: Subject, rings: &Rings) -> Result<()> {
        let places = (rings.iter()).filter_map(|(&cpu, ring)| Some((spec.on(cpu)?, cpu, ring)));
        let places = places.map(|(variant, cpu, ring)| (variant, Some(cpu), Some(ring)));
        self.open(subject, places)
    }

    /// Counts a thread wherever it runs, and any other subject on `cpus`.
    pub fn add_counter(&mut self, spec: &Spec, subject: Subject, cpus: &CpuList) -> Result<()> {
        match subject.target {
            Target::Thread(_) => self.open(subject, spec.0.iter().map(|kind| (kind, None, None))),
            _ => {
                let place = |cpu| Some((spec.on(cpu)?, Some(cpu), None));
                self.open(subject, cpus.iter().filter_map(place))
            }
        }
    }

    /// Adds one event, for a thread on one CPU.
    pub fn add_one(&mut self, spec: &Spec, subject: Subject, rings: &Rings) -> Result<()> {
        let first = rings.iter().take(1);
        self.open(
            subject,
            first.map(|(&cpu, ring)| (&spec.0[0], Some(cpu), Some(ring))),
        )
    }

    /// Replaces the event of a whole `cpu` that has been offline. It fails if that still is.
    pub fn renew(
        &mut self,
        spec: &Spec,
        subject: Subject,
        cpu: u32,
        ring: Option<&Ring>,
    ) -> Result<()> {
        let position = |events: &Self| events.members().position(|old| old.cpu == Some(cpu));
        if let Some(index) = position(self) {
            let totals = self.targets[index].1[0].event.totals()?;
            add(self.retired.entry(cpu).or_default(), &totals);
            self.targets.swap_remove(index);
        }
        let Some(variant) = spec.on(cpu) else {
            return Ok(());
        };
        self.open(subject, [(variant, Some(cpu), ring)].into_iter())?;
        position(self).map(drop).ok_or(Errno::NODEV)
    }

    fn open<'a>(
        &mut self,
        subject: Subject,
        places: impl Iterator<Item = (&'a Variant, Option<u32>, Option<&'a Ring>)>,
    ) -> Result<()> {
        let open = |(variant, cpu, ring): (&Variant, _, Option<&Ring>)| {
            let (event, leader) = variant.open(subject.target, cpu, |attr| {
                attr.set_inherit(subject.inherit.into());
                attr.set_enable_on_exec((subject.start == Start::OnExec).into());
            })?;
            ring.map(|ring| event.set_output(ring)).transpose()?;
            let member = Member { event, leader, cpu };
            if subject.start == Start::Now {
                member.set_enabled(true)?;
            }
            Ok(member)
        };
        let is_offline = |cpu| CpuList::online().is_ok_and(|online| !online.0.contains(&cpu));
        let mut members = Vec::new();
        for place @ (_, cpu, _) in places {
            match open(place) {
                // Only a thread's event can wait for its CPU. Any other comes with `renew`.
                Err(Errno::NODEV) if cpu.is_some_and(is_offline) => {}
                member => members.push(member?),
            }
        }
        match subject.target {
            Target::Thread(tid) => self.targets.push((Some(tid), members)),
            _ => (self.targets).extend(members.into_iter().map(|one| (None, vec![one]))),
        }
        Ok(())
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.targets.iter().flat_map(|(_, members)| members)
    }

    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        self.members()
            .try_for_each(|member| member.set_enabled(enabled))
    }

    pub fn set_period(&self, period: u64) -> Result<()> {
        self.members()
            .try_for_each(|member| member.event.set_period(period))
    }

    pub fn totals(&self) -> Result<Sums> {
        let mut sums = Sums::default();
        sums.cpus.clone_from(&self.retired);
        (self.retired.values()).for_each(|totals| add(&mut sums.all, totals));
        for (tid, members) in &self.targets {
            let (mut sum, mut enabled_ns) = (Totals::default(), None::<u64>);
            for member in members {
                let totals = member.event.totals()?;
                add(&mut sum, &totals);
                // Each of a thread's events is enabled for all of its time, on whichever CPU. They
                // are enabled and read one after the other, which must not look like taking turns.
                enabled_ns = Some(enabled_ns.unwrap_or(u64::MAX).min(totals.enabled_ns));
                match (member.cpu.map(|cpu| sums.cpus.entry(cpu).or_default()), tid) {
                    (Some(of_cpu), None) => add(of_cpu, &totals),
                    (Some(of_cpu), Some(_)) => of_cpu.lost += totals.lost,
                    (None, _) => {}
                }
            }
            sum.enabled_ns = enabled_ns.unwrap_or(0).max(sum.running_ns);
            add(&mut sums.all, &sum);
            sums.threads.extend(tid.map(|tid| (tid, sum)));
        }
        Ok(sums)
    }

    /// Closes the events whose thread has ended with all that inherited from it, until it finds one
    /// that is alive. Says whether it found none.
    pub fn close_ended(&mut self) -> bool {
        let has_ended = |member: &Member| {
            let mut polled = [PollFd::from_borrowed_fd(
                member.event.as_fd(),
                PollFlags::empty(),
            )];
            poll(&mut polled, Some(&Timespec::default())) == Ok(1)
        };
        while self
            .targets
            .last()
            .is_some_and(|(_, last)| last.iter().all(has_ended))
        {
            self.targets.pop();
        }
        self.targets.is_empty()
    }
}

impl Member {
    fn set_enabled(&self, enabled: bool) -> Result<()> {
        // The group starts with its leader, so that comes last.
        let mut both = [&self.event].into_iter().chain(&self.leader);
        both.try_for_each(|event| event.set_enabled(enabled))
    }
}
