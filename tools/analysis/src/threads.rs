// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples by thread, by CPU and by NUMA node.

use foldhash::HashMap;
use ibs_symbols::AddressSpaces;
use ibs_trace::{Host, Sample};
use serde::Serialize;

use crate::activity::Activity;
use crate::data::Process;
use crate::rank;
use crate::selection::{comm, thread};

/// A thread, over all the programs that it ran.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Thread {
    /// Its id.
    pub tid: i32,
    /// Its last name.
    pub thread: Option<String>,
    /// Its process.
    #[serde(flatten)]
    pub process: Process,
    /// Its samples.
    #[serde(flatten)]
    pub activity: Activity,
}

/// A CPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cpu {
    /// Its number.
    pub cpu: u32,
    /// Its NUMA node, if the trace says.
    pub node: Option<u32>,
    /// Its samples.
    #[serde(flatten)]
    pub activity: Activity,
}

/// A NUMA node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Node {
    /// Its number.
    pub node: u32,
    /// All of its CPUs.
    pub cpus: Vec<u32>,
    /// The samples of those.
    #[serde(flatten)]
    pub activity: Activity,
}

/// Who ran where.
//
// Each id is kept as one more than it is, so that 0 can stand for none. Plain numbers hash faster.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Task {
    pid_tid: u64,
    cpu: u64,
}

impl Task {
    #[inline(always)]
    pub fn of(sample: &Sample) -> Self {
        let id = |id: Option<u32>| id.map_or(0, |id| u64::from(id) + 1);
        Self {
            pid_tid: id(sample.pid.map(|pid| pid as u32)) << 32
                | id(sample.tid.map(|tid| tid as u32)),
            cpu: id(sample.cpu),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ThreadSums {
    pub activity: Activity,
    /// The time of the last sample.
    pub tsc: Option<u64>,
}

impl ThreadSums {
    fn merge(&mut self, other: &Self) {
        self.activity.merge(&other.activity);
        self.tsc = self.tsc.max(other.tsc);
    }
}

#[derive(Default)]
pub(crate) struct Threads {
    /// By thread and process id.
    threads: HashMap<(i32, Option<i32>), ThreadSums>,
    cpus: HashMap<u32, Activity>,
}

impl Threads {
    pub fn add(&mut self, task: Task, sums: &ThreadSums) {
        let id = |id: u64| (id as u32).checked_sub(1).map(|id| id as i32);
        if let Some(tid) = id(task.pid_tid) {
            self.threads
                .entry((tid, id(task.pid_tid >> 32)))
                .or_default()
                .merge(sums);
        }
        if let Some(cpu) = (task.cpu as u32).checked_sub(1) {
            self.cpus.entry(cpu).or_default().merge(&sums.activity);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, more) in other.threads {
            self.threads.entry(key).or_default().merge(&more);
        }
        for (cpu, more) in other.cpus {
            self.cpus.entry(cpu).or_default().merge(&more);
        }
    }

    pub fn threads(&self, limit: usize, spaces: &AddressSpaces) -> Vec<Thread> {
        let top = rank::top(&self.threads, limit, |sums| weights(&sums.activity));
        let row = |(&(tid, pid), sums): (&(i32, Option<i32>), &ThreadSums)| {
            let mut last = Sample::default();
            (last.tid, last.pid, last.tsc) = (Some(tid), pid, sums.tsc);
            let key = thread(&last, spaces);
            let command = key.and_then(|(space, _)| spaces.process_name(space));
            Thread {
                tid,
                thread: key.and_then(|key| comm(key, spaces)).map(String::from),
                process: Process {
                    pid,
                    command: command.map(String::from),
                },
                activity: sums.activity,
            }
        };
        top.into_iter().map(row).collect()
    }

    pub fn cpus(&self, limit: usize, host: &Host) -> Vec<Cpu> {
        let nodes = host.nodes.iter();
        let pairs = nodes.flat_map(|(&node, cpus)| cpus.iter().map(move |&cpu| (cpu, node)));
        let nodes = HashMap::from_iter(pairs);
        let top = rank::top(&self.cpus, limit, weights).into_iter();
        let row = |(&cpu, &activity)| Cpu {
            cpu,
            node: nodes.get(&cpu).copied(),
            activity,
        };
        top.map(row).collect()
    }

    /// All that have samples, in the order of their numbers.
    pub fn nodes(&self, host: &Host) -> Vec<Node> {
        let nodes = host.nodes.iter().filter_map(|(&node, cpus)| {
            let mut activity = Activity::default();
            let sampled = cpus.iter().filter_map(|cpu| self.cpus.get(cpu));
            sampled.for_each(|more| activity.merge(more));
            (activity.samples > 0).then(|| Node {
                node,
                cpus: cpus.clone(),
                activity,
            })
        });
        nodes.collect()
    }
}

fn weights(activity: &Activity) -> (u64, u64) {
    (activity.samples, activity.cycles)
}
