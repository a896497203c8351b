// SPDX-License-Identifier: MIT OR GPL-2.0

//! Accesses by mapping and page.

use crate::counts::Traffic;
use crate::mem_op::MemOp;
use crate::rank;
use foldhash::{HashMap, HashSet};
use ibs_core::decode::is_kernel_address;
use ibs_symbols::{Address, AddressSpaces, Place, RegionId, SpaceId, KERNEL, UNKNOWN};
use serde::Serialize;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

const PAGE_BYTES: u64 = 4096;

/// Addresses without a mapping are grouped by their bits from this one up. That keeps a program,
/// its stack, and the kernel's image, direct map and vmalloc area apart.
const CLUSTER_SHIFT: u32 = 36;

/// A process.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Process {
    /// Its id. The kernel's data belongs to no process.
    pub pid: Option<i32>,
    /// Its name.
    pub command: Option<String>,
}

/// A mapping of one process, or a cluster of addresses that have none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Area {
    /// A path, or a name such as `[heap]`, `[anon]`, `[kernel]` or `[unknown]`.
    pub name: String,
    /// The process that has it.
    #[serde(flatten)]
    pub process: Process,
    /// Its first address.
    pub start: Address,
    /// Its greatest size in bytes.
    pub size: u64,
    /// The accesses to it.
    #[serde(flatten)]
    pub traffic: Traffic,
}

/// An aligned 4 KiB block of one process's memory, even if that is part of a huge page.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// Its virtual address.
    pub address: Address,
    /// As in [`Area::name`].
    pub mapping: String,
    /// The process that has it.
    #[serde(flatten)]
    pub process: Process,
    /// The variable that has most of its accesses.
    pub variable: Option<String>,
    /// How many threads were seen in it.
    pub threads: u64,
    /// The accesses to it.
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Extent {
    Region(RegionId),
    Cluster(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AreaId(SpaceId, Extent);

/// It leaves out what seldom tells two areas apart, so that the key of a page is two words.
impl Hash for AreaId {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.pid.unwrap_or(-1).hash(state);
        match self.1 {
            Extent::Region(id) => id.hash(state),
            Extent::Cluster(high) => high.hash(state),
        }
    }
}

impl AreaId {
    #[inline]
    pub fn of(place: &Place) -> Self {
        let cluster = Extent::Cluster((place.address >> CLUSTER_SHIFT) as u32);
        Self(place.space, place.region.map_or(cluster, Extent::Region))
    }

    pub fn name(self, spaces: &AddressSpaces) -> String {
        match self.1 {
            Extent::Region(id) => &spaces.region(id).name,
            Extent::Cluster(high) if is_kernel_address(u64::from(high) << CLUSTER_SHIFT) => KERNEL,
            Extent::Cluster(_) => UNKNOWN,
        }
        .into()
    }

    pub fn process(self, spaces: &AddressSpaces) -> Process {
        Process {
            pid: self.0.pid,
            command: spaces.process_name(self.0).map(String::from),
        }
    }
}

pub(crate) type PageId = (AreaId, u64);

#[inline]
pub(crate) fn page_of(place: &Place) -> PageId {
    (AreaId::of(place), place.address & !(PAGE_BYTES - 1))
}

pub(crate) fn weights(traffic: &Traffic) -> (u64, u64) {
    (traffic.accesses, traffic.cycles)
}

/// Accesses, with the least and the greatest address that they had.
#[derive(Clone, Copy)]
struct Sampled {
    traffic: Traffic,
    least: u64,
    greatest: u64,
}

impl Default for Sampled {
    fn default() -> Self {
        Self {
            traffic: Traffic::default(),
            least: u64::MAX,
            greatest: 0,
        }
    }
}

impl Sampled {
    fn merge(&mut self, other: &Self) {
        self.traffic.merge(&other.traffic);
        self.least = self.least.min(other.least);
        self.greatest = self.greatest.max(other.greatest);
    }
}

/// Accesses by page.
#[derive(Default)]
pub(crate) struct Pages(HashMap<PageId, Sampled>);

impl Pages {
    #[inline]
    pub fn add(&mut self, op: &MemOp) {
        let page = self.0.entry(page_of(&op.place)).or_default();
        page.traffic.add(op);
        page.least = page.least.min(op.place.address);
        page.greatest = page.greatest.max(op.place.address);
    }

    pub fn merge(&mut self, other: Self) {
        for (id, page) in &other.0 {
            self.0.entry(*id).or_default().merge(page);
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// The pages, and their sums.
pub(crate) struct Data {
    pub totals: Traffic,
    areas: HashMap<AreaId, Sampled>,
    pages: Pages,
}

impl Data {
    pub fn new(pages: Pages) -> Self {
        let (mut totals, mut areas) = (Traffic::default(), HashMap::<_, Sampled>::default());
        for (&(area, _), page) in &pages.0 {
            totals.merge(&page.traffic);
            areas.entry(area).or_default().merge(page);
        }
        Self {
            totals,
            areas,
            pages,
        }
    }

    /// The top areas, each with the addresses that were sampled in it.
    pub fn top_areas(
        &self,
        limit: usize,
    ) -> impl Iterator<Item = (AreaId, Traffic, RangeInclusive<u64>)> + '_ {
        let rows = rank::top(&self.areas, limit, |area| weights(&area.traffic)).into_iter();
        rows.map(|(&id, area)| (id, area.traffic, area.least..=area.greatest))
    }

    pub fn areas(&self, limit: usize, spaces: &AddressSpaces) -> Vec<Area> {
        let rows = self.top_areas(limit).map(|(id, traffic, sampled)| {
            let extent = match id.1 {
                Extent::Region(region) => spaces.region(region).extent.clone(),
                Extent::Cluster(_) => *sampled.start()..sampled.end().saturating_add(1),
            };
            Area {
                name: id.name(spaces),
                process: id.process(spaces),
                start: Address(extent.start),
                size: extent.end - extent.start,
                traffic,
            }
        });
        rows.collect()
    }

    pub fn top_pages(&self, limit: usize) -> TopPages {
        let rows = rank::top(&self.pages.0, limit, |page| weights(&page.traffic)).into_iter();
        let rows = Vec::from_iter(rows.map(|(&id, page)| (id, page.traffic)));
        TopPages {
            indexes: Arc::new(rows.iter().map(|&(id, _)| id).zip(0..).collect()),
            rows: rows.into(),
            threads: HashSet::default(),
        }
    }
}

/// The pages that will be reported, while their threads are counted.
#[derive(Clone)]
pub(crate) struct TopPages {
    rows: Arc<[(PageId, Traffic)]>,
    indexes: Arc<HashMap<PageId, u32>>,
    /// The index of a row, and a thread that was seen in it.
    threads: HashSet<(u32, i32)>,
}

impl TopPages {
    #[inline]
    pub fn add(&mut self, op: &MemOp) {
        if let Some(&index) = self.indexes.get(&page_of(&op.place)) {
            self.threads.extend(op.tid().map(|tid| (index, tid)));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.threads.extend(other.threads);
    }

    /// The rows, as yet without their variables.
    pub fn finish(self, spaces: &AddressSpaces) -> Vec<(PageId, Page)> {
        let row = |&(id @ (area, address), traffic): &(PageId, Traffic)| {
            let page = Page {
                address: Address(address),
                mapping: area.name(spaces),
                process: area.process(spaces),
                variable: None,
                threads: 0,
                traffic,
            };
            (id, page)
        };
        let mut rows = Vec::from_iter(self.rows.iter().map(row));
        for (index, _) in self.threads {
            rows[index as usize].1.threads += 1;
        }
        rows
    }
}
