// SPDX-License-Identifier: MIT OR GPL-2.0

//! Advice to move memory to the NUMA node that uses it.
//!
//! An object is judged whole, and failing that in slices. The slices find an array that one thread
//! has filled, and that threads on several nodes have then divided among themselves.

use std::collections::BTreeMap;

use foldhash::HashMap;
use ibs_symbols::Symbolizer;
use ibs_trace::Header;

use super::change::{Advice, Change};
use super::evidence::{is_costly, reaches, LEAST_SAMPLES};
use super::object::{Backing, Holder, Memory, Objects};
use crate::counts::Traffic;
use crate::heap::Heap;
use crate::mem_op::{Flags, MemOp};

const SLICES: u64 = 16;

/// Each slice then has a page.
const LEAST_BYTES: u64 = SLICES * 4096;

/// A slice with fewer loads from memory is not judged. If half of all loads are remote, 90% of so
/// many are for one slice in 100,000.
const LEAST_LOADS: u64 = 25;

/// Where a thread ran. In a trace that lacks the nodes, each CPU may be one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum User {
    Node(u32),
    Cpu(u32),
}

#[derive(Default)]
struct Slice {
    local: u64,
    remote: u64,
    remote_cycles: u64,
    /// Loads and stores that missed L1, by CPU.
    misses: BTreeMap<u32, u64>,
}

impl Slice {
    fn merge(&mut self, other: &Self) {
        self.local += other.local;
        self.remote += other.remote;
        self.remote_cycles += other.remote_cycles;
        for (&cpu, misses) in &other.misses {
            *self.misses.entry(cpu).or_default() += misses;
        }
    }

    /// The one node that uses this memory, if the memory is on another.
    fn belongs_to(&self, nodes: &HashMap<u32, u32>) -> Option<User> {
        let mut users = BTreeMap::<User, u64>::new();
        for (&cpu, misses) in &self.misses {
            let user = nodes.get(&cpu).map_or(User::Cpu(cpu), |&n| User::Node(n));
            *users.entry(user).or_default() += misses;
        }
        let (loads, misses) = (self.local + self.remote, users.values().sum());
        let is_remote = loads >= LEAST_LOADS && reaches(self.remote, 90, loads);
        let user = users.into_iter().find(|&(_, own)| reaches(own, 90, misses));
        user.filter(|_| is_remote).map(|(user, _)| user)
    }
}

/// Who misses in each object, and where the data then comes from.
pub(super) struct Placement {
    objects: Objects<BTreeMap<u64, Slice>, LEAST_BYTES>,
    /// Each CPU's node.
    nodes: HashMap<u32, u32>,
}

impl Placement {
    pub fn new(all: &Traffic, header: &Header) -> Option<Self> {
        let nodes = &header.host.nodes;
        let of_cpus = nodes.iter();
        let of_cpus = of_cpus.flat_map(|(&node, cpus)| cpus.iter().map(move |&cpu| (cpu, node)));
        // Firmware can hide the nodes. Loads are still remote then, but Linux cannot help it.
        (all.remote_dram >= LEAST_SAMPLES && nodes.len() != 1).then(|| Self {
            objects: Objects::default(),
            nodes: of_cpus.collect(),
        })
    }

    pub fn add(&mut self, op: &MemOp, holder: &Holder, symbols: &mut Symbolizer) {
        // Processes that were not recorded may be using shared memory on its own node.
        let counts = holder.backing != Backing::Shared && !op.has(Flags::L1_HIT);
        let Some(cpu) = op.cpu().filter(|_| counts) else {
            return;
        };
        let Some((slices, extent)) = self.objects.find(holder, symbols) else {
            return;
        };
        let offset = holder.place.address.saturating_sub(extent.start);
        let slice_bytes = (extent.end - extent.start).div_ceil(SLICES);
        let slice = slices.entry(offset / slice_bytes).or_default();
        let mut own = Traffic::default();
        own.add(op);
        slice.local += own.local_dram;
        slice.remote += own.remote_dram;
        slice.remote_cycles += own.remote_dram * own.cycles;
        *slice.misses.entry(cpu).or_default() += 1;
    }

    pub fn advise(self, all: &Traffic, heap: &Heap, symbols: &mut Symbolizer) -> Vec<Advice> {
        let objects = self.objects.named(heap, symbols);
        let mut misplaced = BTreeMap::<(&Memory, User), Slice>::new();
        let mut loads = BTreeMap::<&Memory, u64>::new();
        for (memory, slices) in &objects {
            let mut whole = Slice::default();
            slices.values().for_each(|slice| whole.merge(slice));
            *loads.entry(memory).or_default() += whole.local + whole.remote;
            let parts = match whole.belongs_to(&self.nodes) {
                Some(_) => vec![&whole],
                None => slices.values().collect(),
            };
            for part in parts {
                if let Some(user) = part.belongs_to(&self.nodes) {
                    misplaced.entry((memory, user)).or_default().merge(part);
                }
            }
        }
        misplaced.retain(|_, sum| is_costly(sum.remote, sum.remote_cycles, all));
        let advise = |((memory, user), sum): ((&Memory, User), Slice)| {
            let (&cpu, _) = sum.misses.iter().max_by_key(|&(_, misses)| misses)?;
            Some(Advice {
                change: Change::MoveToNode {
                    memory: memory.clone(),
                    node: match user {
                        User::Node(node) => Some(node),
                        User::Cpu(_) => None,
                    },
                    cpu,
                    partly: sum.local + sum.remote < loads[memory],
                    local_dram: sum.local,
                },
                samples: sum.remote,
                cycles: sum.remote_cycles,
            })
        };
        misplaced.into_iter().filter_map(advise).collect()
    }
}
