// SPDX-License-Identifier: MIT OR GPL-2.0

//! The pages that are busy now, for a stream of samples that has no end.

use crate::counts::{cycles, is_access, is_store, source_name};
use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_symbols::Address;
use ibs_trace::{Event, Sample, Source};
use serde::Serialize;
use std::collections::BTreeMap;

const SMALL_PAGE_BYTES: u64 = 4096;

/// A page whose accesses have decayed below this is forgotten.
const NEGLIGIBLE: f64 = 1.0 / 64.0;

/// What makes a page hot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Heat {
    /// Loads and stores.
    Accesses,
    /// The sum of the loads' latencies.
    Latency,
    /// Loads from another node's memory, or from CXL memory.
    Remote,
}

/// One page of one process. Its counts are of samples, and decay.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HotPage {
    /// The process.
    pub pid: i32,
    /// The page's first address.
    pub address: Address,
    /// Its bytes; 4,096 where the samples do not say.
    pub size: u64,
    /// Loads and stores.
    pub accesses: f64,
    /// The stores among them.
    pub stores: f64,
    /// The sum of the loads' latencies.
    pub cycles: f64,
    /// The level that served the most loads, named as in [`crate::Level`].
    pub level: Option<&'static str>,
    /// Loads by level.
    pub levels: BTreeMap<&'static str, f64>,
    /// The node whose CPUs made the most accesses.
    pub cpu_node: Option<u32>,
    /// Accesses by the node of the CPU.
    pub cpu_nodes: BTreeMap<u32, f64>,
}

/// Decaying counts for a few keys. A map would take several times the memory.
struct Tally<K>(Vec<(K, f64)>);

impl<K: Copy + Ord> Tally<K> {
    fn add(&mut self, key: K) {
        match self.0.iter_mut().find(|(other, _)| *other == key) {
            Some((_, count)) => *count += 1.0,
            None => self.0.push((key, 1.0)),
        }
    }

    fn decay(&mut self, factor: f64) {
        self.0.retain_mut(|(_, count)| {
            *count *= factor;
            *count >= NEGLIGIBLE
        });
    }

    fn most(&self) -> Option<K> {
        let most = self.0.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        most.map(|&(key, _)| key)
    }

    fn by_name<N: Ord>(&self, name: impl Fn(K) -> N) -> BTreeMap<N, f64> {
        let named = |&(key, count)| (name(key), rounded(count));
        self.0.iter().map(named).collect()
    }
}

struct Counts {
    size: u64,
    accesses: f64,
    stores: f64,
    cycles: f64,
    levels: Tally<Source>,
    cpu_nodes: Tally<u32>,
}

impl Counts {
    const NONE: Self = Self {
        size: SMALL_PAGE_BYTES,
        accesses: 0.0,
        stores: 0.0,
        cycles: 0.0,
        levels: Tally(Vec::new()),
        cpu_nodes: Tally(Vec::new()),
    };

    fn heat(&self, heat: Heat) -> f64 {
        let is_remote = |source| matches!(source, Source::RemoteDram | Source::Cxl);
        match heat {
            Heat::Accesses => self.accesses,
            Heat::Latency => self.cycles,
            Heat::Remote => (self.levels.0.iter())
                .filter_map(|&(source, loads)| is_remote(source).then_some(loads))
                .sum(),
        }
    }
}

fn rounded(count: f64) -> f64 {
    (count * 100.0).round() / 100.0
}

/// Counts the user-mode accesses to at most [`Self::MOST_PAGES`] pages.
pub struct HotPages {
    heat: Heat,
    /// By process, so that one's exit does not take a search of all pages.
    processes: HashMap<i32, HashMap<u64, Counts>>,
    pages: usize,
}

impl HotPages {
    /// When it has this many pages, it forgets the colder half.
    pub const MOST_PAGES: usize = 100_000;

    /// One that ranks pages by `heat`.
    pub fn new(heat: Heat) -> Self {
        Self {
            heat,
            processes: HashMap::default(),
            pages: 0,
        }
    }

    /// Counts a sample whose CPU is in `cpu_node`, if it has a user address.
    pub fn add(&mut self, sample: &Sample, cpu_node: Option<u32>) {
        let (Some(pid), Some(address)) = (sample.pid, sample.data_address) else {
            return;
        };
        if !is_access(sample) || sample.guest || is_kernel_address(address) {
            return;
        }
        if self.pages == Self::MOST_PAGES {
            self.forget_colder_half();
        }
        let size = sample.page_size.unwrap_or(0).max(SMALL_PAGE_BYTES);
        let pages = self.processes.entry(pid).or_default();
        let counts = pages.entry(address / size * size).or_insert_with(|| {
            self.pages += 1;
            Counts::NONE
        });
        counts.size = size;
        counts.accesses += 1.0;
        counts.stores += f64::from(is_store(sample));
        counts.cycles += f64::from(cycles(sample).unwrap_or(0));
        if let Some(source) = sample.source {
            counts.levels.add(source);
        }
        if let Some(node) = cpu_node {
            counts.cpu_nodes.add(node);
        }
    }

    /// Forgets the pages of a process that has ended or replaced its program.
    pub fn add_event(&mut self, event: &Event) {
        let pid = match event {
            Event::Exec(exec) => exec.pid,
            Event::Exit(exit) if exit.pid == exit.tid => exit.pid,
            _ => return,
        };
        self.pages -= self.processes.remove(&pid).map_or(0, |pages| pages.len());
    }

    /// Multiplies every count by `factor`, which is from 0 to 1.
    pub fn decay(&mut self, factor: f64) {
        self.retain(|counts| {
            counts.accesses *= factor;
            counts.stores *= factor;
            counts.cycles *= factor;
            counts.levels.decay(factor);
            counts.cpu_nodes.decay(factor);
            counts.accesses >= NEGLIGIBLE
        });
    }

    /// The pages that have any heat, the hottest first.
    pub fn ranked(&self) -> impl Iterator<Item = HotPage> + '_ {
        let hot = self.order().into_iter().filter(|&(heat, ..)| heat > 0.0);
        hot.map(|(_, pid, address)| {
            let counts = &self.processes[&pid][&address];
            HotPage {
                pid,
                address: Address(address),
                size: counts.size,
                accesses: rounded(counts.accesses),
                stores: rounded(counts.stores),
                cycles: counts.cycles.round(),
                level: counts.levels.most().map(source_name),
                levels: counts.levels.by_name(source_name),
                cpu_node: counts.cpu_nodes.most(),
                cpu_nodes: counts.cpu_nodes.by_name(|node| node),
            }
        })
    }

    /// Each page's heat, process and address, the hottest first.
    fn order(&self) -> Vec<(f64, i32, u64)> {
        let mut order = Vec::with_capacity(self.pages);
        for (&pid, pages) in &self.processes {
            let row = |(&address, counts): (&u64, &Counts)| (counts.heat(self.heat), pid, address);
            order.extend(pages.iter().map(row));
        }
        order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2))));
        order
    }

    fn forget_colder_half(&mut self) {
        let heat = self.heat;
        let (least, ..) = self.order()[Self::MOST_PAGES / 2];
        // Pages that tie with the median all go, so that none is preferred for its address.
        self.retain(|counts| counts.heat(heat) > least);
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut Counts) -> bool) {
        self.processes.retain(|_, pages| {
            pages.retain(|_, counts| keep(counts));
            pages.shrink_to(2 * pages.len());
            !pages.is_empty()
        });
        self.pages = self.processes.values().map(HashMap::len).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(pid: i32, address: u64, source: Source) -> Sample {
        let mut sample = Sample::default();
        (sample.pid, sample.data_address) = (Some(pid), Some(address));
        (sample.load, sample.source) = (Some(true), Some(source));
        sample
    }

    fn addresses(pages: &HotPages) -> Vec<u64> {
        pages.ranked().map(|page| page.address.0).collect()
    }

    #[test]
    fn new_accesses_outweigh_old_ones() {
        let mut pages = HotPages::new(Heat::Accesses);
        (0..8).for_each(|_| pages.add(&load(1, 0x1008, Source::RemoteDram), Some(1)));
        pages.decay(0.25);
        (0..3).for_each(|_| pages.add(&load(1, 0x1ff8, Source::LocalDram), Some(0)));
        (0..6).for_each(|_| pages.add(&load(1, 0x2000, Source::L1), None));
        assert_eq!(addresses(&pages), [0x2000, 0x1000]);
        let page = pages.ranked().nth(1).unwrap();
        assert_eq!((page.accesses, page.level), (5.0, Some("local_dram")));
        assert_eq!(page.levels["remote_dram"], 2.0);
        assert_eq!((page.cpu_node, page.cpu_nodes[&1]), (Some(0), 2.0));
        pages.decay(0.001);
        assert!(addresses(&pages).is_empty());
    }

    #[test]
    fn only_remote_pages_have_remote_heat() {
        let mut pages = HotPages::new(Heat::Remote);
        let mut huge = load(1, 0x2f_f000, Source::Cxl);
        huge.page_size = Some(2 << 20);
        let kernel = load(1, 0xffff_8880_0000_0000, Source::RemoteDram);
        for sample in [load(1, 0x1000, Source::LocalDram), huge, kernel] {
            pages.add(&sample, None);
        }
        assert_eq!(addresses(&pages), [0x20_0000]);

        let mut exec = ibs_trace::Exec::default();
        exec.pid = 1;
        pages.add_event(&exec.into());
        assert_eq!((addresses(&pages), pages.pages), (vec![], 0));
    }

    #[test]
    fn a_hot_page_is_found_among_ten_times_the_limit() {
        let mut pages = HotPages::new(Heat::Accesses);
        for index in 1..=10 * HotPages::MOST_PAGES as u64 {
            pages.add(&load(1, index << 12, Source::L1), None);
            if index % 1000 == 0 {
                pages.add(&load(2, 0x5000, Source::L1), None);
            }
            assert!(pages.pages <= HotPages::MOST_PAGES);
        }
        let hottest = pages.ranked().next().unwrap();
        assert_eq!((hottest.pid, hottest.accesses), (2, 1000.0));
    }
}
