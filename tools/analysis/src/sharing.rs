// SPDX-License-Identifier: MIT OR GPL-2.0

//! Cache lines that several threads contend for.
//!
//! One pass counts the samples that show a line moving between cores. The next collects every
//! access to the lines that moved most, which tells false sharing from true.

use crate::counts::{cycles, is_load, is_store};
use crate::data::{AreaId, Process};
use crate::rank;
use foldhash::HashMap;
use ibs_symbols::{
    Address, AddressSpaces, Location, Place, RegionId, Site, SpaceId, Symbolizer, VariableId,
};
use ibs_trace::{Sample, Source};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const LINE_BYTES: u64 = 64;

/// Unless a load found the line modified, it takes this many transfers to rule out plain misses.
const LEAST_TRANSFERS: u64 = 4;

/// How many more lines are examined than reported, since some turn out to have one thread or no
/// writer.
const SPARE_CANDIDATES: usize = 1024;

/// Whether the threads that contend for a cache line use the same bytes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sharing {
    /// No thread was seen to use a byte that another writes. Padding would help.
    FalseSharing,
    /// One thread writes bytes that another uses.
    TrueSharing,
    /// They read the same bytes, and no store was sampled.
    Unknown,
}

/// A cache line that moves between threads.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ContendedLine {
    /// Its virtual address in `process`.
    pub address: Address,
    /// As in [`crate::Area::name`].
    pub mapping: String,
    /// One of the processes that use it.
    #[serde(flatten)]
    pub process: Process,
    /// Whether padding would help.
    pub sharing: Sharing,
    /// How many threads were seen in it.
    pub threads: u64,
    /// All of its samples.
    pub samples: u64,
    /// Those that show it moving between cores.
    pub transfers: u64,
    /// The transfers that are loads of a line modified in another cache.
    pub hit_modified: u64,
    /// The sum of its loads' latencies.
    pub cycles: u64,
    /// The accesses to it by thread, offset and source line, the most transfers first.
    pub accesses: Vec<Access>,
}

/// What one thread does at one offset of a line, from one source line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Access {
    /// The thread.
    pub tid: i32,
    /// Its name.
    pub thread: Option<String>,
    /// The offset in the line.
    pub offset: u64,
    /// The variable there.
    pub variable: Option<String>,
    /// The offset in that variable.
    pub variable_offset: Option<u64>,
    /// The code.
    #[serde(flatten)]
    pub location: Location,
    /// Sampled loads.
    pub loads: u64,
    /// Sampled stores.
    pub stores: u64,
    /// As in [`ContendedLine::transfers`].
    pub transfers: u64,
}

/// Identifies a cache line, with the same value in all the processes that share it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum LineId {
    Private(SpaceId, u64),
    Shared(RegionId, u64),
}

impl LineId {
    fn of(place: &Place, spaces: &AddressSpaces) -> Self {
        let region = place.region.map(|id| spaces.region(id));
        match region.and_then(|region| Some((region.shared?, region.offset(place.address)))) {
            Some((object, offset)) => Self::Shared(object, offset / LINE_BYTES),
            None => Self::Private(place.space, place.address / LINE_BYTES),
        }
    }
}

fn is_transfer(sample: &Sample) -> bool {
    let from_peer = matches!(sample.source, Some(Source::PeerCache | Source::RemoteCache));
    // Erratum 1293 spoils the L2 flag of a miss that joins another.
    let started_miss = sample.cache_miss == Some(true) && sample.joined_miss != Some(true);
    match sample.hit_modified {
        Some(modified) => modified || (from_peer && is_store(sample)),
        None if is_load(sample) => from_peer,
        // The hardware gives no source for a store, so any that left the core counts.
        None => is_store(sample) && sample.l2_miss.unwrap_or(started_miss),
    }
}

struct Candidate {
    transfers: u32,
    first_thread: i32,
    /// A second thread has had a transfer, or a load has found the line modified.
    involves_others: bool,
}

/// The lines that have had a transfer.
#[derive(Default)]
pub(crate) struct Candidates(HashMap<LineId, Candidate>);

impl Candidates {
    pub fn add(&mut self, sample: &Sample, place: &Place, spaces: &AddressSpaces) {
        let Some(tid) = sample.tid.filter(|_| is_transfer(sample)) else {
            return;
        };
        let line = self
            .0
            .entry(LineId::of(place, spaces))
            .or_insert(Candidate {
                transfers: 0,
                first_thread: tid,
                involves_others: false,
            });
        line.transfers = line.transfers.saturating_add(1);
        line.involves_others |= tid != line.first_thread || sample.hit_modified == Some(true);
    }

    pub fn top(&self, limit: usize) -> Contention {
        // With one writer and one reader, all the transfers can be one thread's.
        let may_be_shared =
            |line: &Candidate| line.involves_others || u64::from(line.transfers) >= LEAST_TRANSFERS;
        let shared = self.0.iter().filter(|(_, line)| may_be_shared(line));
        let limit = limit.saturating_add(SPARE_CANDIDATES);
        let rows = rank::top(shared, limit, |line| {
            let transfers = u64::from(line.transfers);
            (transfers * u64::from(line.involves_others), transfers)
        });
        Contention(
            rows.into_iter()
                .map(|(&id, _)| (id, Uses::default()))
                .collect(),
        )
    }
}

/// The bytes of a line that one thread has used and written, a bit for each.
#[derive(Clone, Copy, Default)]
struct Bytes {
    used: u64,
    written: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct User {
    tid: i32,
    space: SpaceId,
    offset: u64,
    variable: Option<(VariableId, u64)>,
}

/// Loads, stores and transfers.
type Tally = [u64; 3];

#[derive(Default)]
struct Uses {
    first: Option<Place>,
    samples: u64,
    transfers: u64,
    hit_modified: u64,
    cycles: u64,
    threads: HashMap<i32, Bytes>,
    users: BTreeMap<(User, Site), Tally>,
}

impl Uses {
    fn is_contended(&self) -> bool {
        let is_written = self.threads.values().any(|bytes| bytes.written != 0);
        let has_moved = self.hit_modified > 0 || (is_written && self.transfers >= LEAST_TRANSFERS);
        self.threads.len() > 1 && has_moved
    }

    fn sharing(&self) -> Sharing {
        let (mut used, mut used_twice, mut written) = (0, 0, 0);
        for bytes in self.threads.values() {
            used_twice |= used & bytes.used;
            used |= bytes.used;
            written |= bytes.written;
        }
        match (used_twice, written) {
            (1.., 0) => Sharing::Unknown,
            _ if used_twice & written != 0 => Sharing::TrueSharing,
            _ => Sharing::FalseSharing,
        }
    }

    fn accesses(&self, symbols: &mut Symbolizer) -> Vec<Access> {
        let mut by_line = BTreeMap::<_, Tally>::new();
        for (&(user, site), tally) in &self.users {
            let sum = by_line.entry((user, symbols.locate(site))).or_default();
            *sum = std::array::from_fn(|i| sum[i] + tally[i]);
        }
        let accesses = by_line
            .into_iter()
            .map(|((user, location), [loads, stores, transfers])| Access {
                tid: user.tid,
                thread: symbols
                    .spaces()
                    .thread_name(user.space, user.tid)
                    .map(String::from),
                offset: user.offset,
                variable: user.variable.map(|(id, _)| symbols.describe(id).name),
                variable_offset: user.variable.map(|(_, within)| within),
                location,
                loads,
                stores,
                transfers,
            });
        let mut accesses: Vec<_> = accesses.collect();
        accesses.sort_by_key(|access| Reverse((access.transfers, access.loads + access.stores)));
        accesses
    }
}

/// Every access to the lines that may be reported.
pub(crate) struct Contention(HashMap<LineId, Uses>);

impl Contention {
    pub fn add(&mut self, sample: &Sample, place: &Place, symbols: &mut Symbolizer) {
        let line = self.0.get_mut(&LineId::of(place, symbols.spaces()));
        let Some((uses, tid)) = line.zip(sample.tid) else {
            return;
        };
        uses.first.get_or_insert(*place);
        uses.samples += 1;
        uses.transfers += u64::from(is_transfer(sample));
        uses.hit_modified += u64::from(sample.hit_modified == Some(true));
        uses.cycles += u64::from(cycles(sample).unwrap_or(0));

        let offset = place.address % LINE_BYTES;
        let width = sample.width.unwrap_or(1).clamp(1, u64::BITS);
        let touched = u64::MAX >> (u64::BITS - width) << offset;
        let bytes = uses.threads.entry(tid).or_default();
        bytes.used |= touched;
        bytes.written |= if is_store(sample) { touched } else { 0 };

        let user = User {
            tid,
            space: place.space,
            offset,
            variable: symbols.variable(place),
        };
        let [loads, stores, transfers] =
            uses.users.entry((user, symbols.site(sample))).or_default();
        *loads += u64::from(is_load(sample));
        *stores += u64::from(is_store(sample));
        *transfers += u64::from(is_transfer(sample));
    }

    pub fn finish(&self, limit: usize, symbols: &mut Symbolizer) -> Vec<ContendedLine> {
        let contended = self.0.iter().filter(|(_, uses)| uses.is_contended());
        let rows = rank::top(contended, limit, |uses| (uses.transfers, 0)).into_iter();
        rows.filter_map(|(_, uses)| {
            let place = uses.first?;
            Some(ContendedLine {
                address: Address(place.address & !(LINE_BYTES - 1)),
                mapping: AreaId::of(&place).name(symbols.spaces()),
                process: AreaId::of(&place).process(symbols.spaces()),
                sharing: uses.sharing(),
                threads: uses.threads.len() as u64,
                samples: uses.samples,
                transfers: uses.transfers,
                hit_modified: uses.hit_modified,
                cycles: uses.cycles,
                accesses: uses.accesses(symbols),
            })
        })
        .collect()
    }
}
