// SPDX-License-Identifier: MIT OR GPL-2.0

//! Accesses by variable, mapping and page.

use crate::counts::Traffic;
use crate::rank;
use foldhash::{HashMap, HashSet};
use ibs_core::decode::is_kernel_address;
use ibs_symbols::{
    Address, AddressSpaces, Place, RegionId, SpaceId, Symbolizer, VariableId, VariableInfo, KERNEL,
    UNKNOWN,
};
use ibs_trace::Sample;
use serde::Serialize;
use std::ops::RangeInclusive;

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

/// A global or static variable, over all processes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Variable {
    /// Its demangled name.
    pub name: String,
    /// The binary that has it.
    pub object: String,
    /// Its size in bytes.
    pub size: u64,
    /// The accesses to it.
    #[serde(flatten)]
    pub traffic: Traffic,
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Extent {
    Region(RegionId),
    Cluster(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AreaId(SpaceId, Extent);

impl AreaId {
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

type PageId = (AreaId, u64);

fn page_of(place: &Place) -> PageId {
    (AreaId::of(place), place.address & !(PAGE_BYTES - 1))
}

fn weights(traffic: &Traffic) -> (u64, u64) {
    (traffic.accesses, traffic.cycles)
}

#[derive(Default)]
pub(crate) struct Data {
    pub totals: Traffic,
    variables: HashMap<VariableId, Traffic>,
    /// With the least and the greatest address that was sampled.
    areas: HashMap<AreaId, (Traffic, u64, u64)>,
    pages: HashMap<PageId, Traffic>,
}

impl Data {
    pub fn add(&mut self, sample: &Sample, place: &Place, symbols: &mut Symbolizer) {
        self.totals.add(sample);
        if let Some((variable, _)) = symbols.variable(place) {
            self.variables.entry(variable).or_default().add(sample);
        }
        let area = self.areas.entry(AreaId::of(place));
        let (traffic, least, greatest) = area.or_insert((Traffic::default(), u64::MAX, 0));
        traffic.add(sample);
        *least = place.address.min(*least);
        *greatest = place.address.max(*greatest);
        self.pages.entry(page_of(place)).or_default().add(sample);
    }

    pub fn variables(&self, limit: usize, symbols: &mut Symbolizer) -> Vec<Variable> {
        let rows = rank::top(&self.variables, limit, weights).into_iter();
        rows.map(|(&id, &traffic)| {
            let VariableInfo {
                name, object, size, ..
            } = symbols.describe(id);
            Variable {
                name,
                object,
                size,
                traffic,
            }
        })
        .collect()
    }

    /// The top areas, each with the addresses that were sampled in it.
    pub fn top_areas(
        &self,
        limit: usize,
    ) -> impl Iterator<Item = (AreaId, Traffic, RangeInclusive<u64>)> + '_ {
        let rows = rank::top(&self.areas, limit, |area| weights(&area.0)).into_iter();
        rows.map(|(&id, &(traffic, least, greatest))| (id, traffic, least..=greatest))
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
        let rows = rank::top(&self.pages, limit, weights).into_iter();
        let rows: Vec<_> = rows.map(|(&id, &traffic)| (id, traffic)).collect();
        let users = rows.iter().map(|&(id, _)| (id, Users::default())).collect();
        TopPages { rows, users }
    }
}

#[derive(Default)]
struct Users {
    threads: HashSet<i32>,
    variables: HashMap<Option<VariableId>, u64>,
}

/// The pages that will be reported, while the last pass finds out who uses them.
pub(crate) struct TopPages {
    rows: Vec<(PageId, Traffic)>,
    users: HashMap<PageId, Users>,
}

impl TopPages {
    pub fn add(&mut self, sample: &Sample, place: &Place, symbols: &mut Symbolizer) {
        if let Some(users) = self.users.get_mut(&page_of(place)) {
            users.threads.extend(sample.tid);
            let variable = symbols.variable(place).map(|(id, _)| id);
            *users.variables.entry(variable).or_default() += 1;
        }
    }

    pub fn finish(self, symbols: &mut Symbolizer) -> Vec<Page> {
        let rows = self
            .rows
            .into_iter()
            .map(|(id @ (area, address), traffic)| {
                let users = &self.users[&id];
                let busiest = users
                    .variables
                    .iter()
                    .max_by_key(|&(id, count)| (count, id));
                Page {
                    address: Address(address),
                    mapping: area.name(symbols.spaces()),
                    process: area.process(symbols.spaces()),
                    variable: busiest.and_then(|(&id, _)| Some(symbols.describe(id?).name)),
                    threads: users.threads.len() as u64,
                    traffic,
                }
            });
        rows.collect()
    }
}
