// SPDX-License-Identifier: MIT OR GPL-2.0

//! Cache lines that several threads contend for.
//!
//! The samples that may show a line moving between cores are counted first. Every access to the
//! lines that had most is then collected. Their order tells whether a line is contended, and their
//! bytes tell false sharing from true.

mod candidates;
mod history;
mod transfer;
mod verdict;

use self::candidates::{Background, LineId, LINE_BYTES};
use self::history::History;
use self::transfer::{Thread, Transfer, LEAST_TRANSFERS};
use self::verdict::Footprints;
use crate::data::{AreaId, Process};
use crate::heap::{AllocationSite, Block, Heap};
use crate::mem_op::{Flags, MemOp};
use crate::rank;
use crate::typing::Typing;
use foldhash::HashMap;
use ibs_core::abi::PEBS_STORE_PERIOD_FACTOR;
use ibs_symbols::{Address, FieldId, Location, Place, Site, SpaceId, Symbolizer, VariableId};
use ibs_trace::{Engine, Header};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(crate) use self::candidates::Candidates;
pub use self::verdict::Sharing;

/// It takes thousands of other misses to push a line out of L2. So a line that has one in this
/// many of all L2 misses is being taken from the core.
const MISSES_PER_EVICTION: u64 = 100;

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
    /// How many threads were seen in it. That is 1 if its writer was not sampled.
    pub threads: u64,
    /// All of its samples.
    pub samples: u64,
    /// Those that show it moving between cores.
    pub transfers: u64,
    /// The transfers that found the line modified outside the core (HitM).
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
    /// The type there, as in [`crate::FieldInfo`].
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// The field of that type.
    pub field: Option<String>,
    /// The offset of that field in the type.
    pub field_offset: Option<u64>,
    /// Its size in bytes.
    pub field_size: Option<u64>,
    /// The block of the heap there, if `ibs record --heap` tracked it.
    pub allocation: Option<HeapObject>,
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

/// One block of the heap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HeapObject {
    /// Where it was allocated.
    #[serde(flatten)]
    pub site: AllocationSite,
    /// As in [`crate::Allocation::type_name`].
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// Its first address.
    pub start: Address,
    /// Its size in bytes.
    pub size: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct User {
    tid: i32,
    space: SpaceId,
    offset: u64,
    variable: Option<(VariableId, u64)>,
    field: Option<FieldId>,
    block: Option<Block>,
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
    history: History,
    footprints: Footprints,
    users: HashMap<(User, Site), Tally>,
}

impl Uses {
    fn is_contended(&self, background: Background) -> bool {
        let misses_show_writes =
            !background.has_stores && self.transfers * MISSES_PER_EVICTION >= background.l2_misses;
        self.history.moves(misses_show_writes) >= LEAST_TRANSFERS
    }

    fn accesses(&self, (heap, typing): (&Heap, &Typing), symbols: &mut Symbolizer) -> Vec<Access> {
        let mut by_line = BTreeMap::<_, Tally>::new();
        for (&(user, site), tally) in &self.users {
            let sum = by_line.entry((user, symbols.locate(site))).or_default();
            *sum = std::array::from_fn(|i| sum[i] + tally[i]);
        }
        let accesses = by_line
            .into_iter()
            .map(|((user, location), [loads, stores, transfers])| {
                let field = user.field.map(|id| typing.types.describe(id));
                Access {
                    tid: user.tid,
                    thread: symbols
                        .spaces()
                        .thread_name(user.space, user.tid)
                        .map(String::from),
                    offset: user.offset,
                    variable: user.variable.map(|(id, _)| symbols.describe(id).name),
                    variable_offset: user.variable.map(|(_, within)| within),
                    allocation: user.block.map(|block| HeapObject {
                        site: heap.site(block.stack, symbols),
                        type_name: typing.type_of(block.stack),
                        start: Address(block.start),
                        size: block.size,
                    }),
                    field_offset: field.as_ref().map(|info| info.offset),
                    field_size: field.as_ref().map(|info| info.size),
                    field: field.as_ref().and_then(|info| info.field.clone()),
                    type_name: field.map(|info| info.type_name),
                    location,
                    loads,
                    stores,
                    transfers,
                }
            });
        let mut accesses: Vec<_> = accesses.collect();
        accesses.sort_by_key(|access| Reverse((access.transfers, access.loads + access.stores)));
        accesses
    }
}

/// Every access to the lines that may be reported.
pub(crate) struct Contention {
    lines: HashMap<LineId, Uses>,
    background: Background,
}

impl Contention {
    /// Prepares for a table of `limit` rows.
    pub fn new(candidates: Candidates, limit: usize, header: &Header) -> Self {
        let lines = candidates.top(limit).map(|id| (id, Uses::default()));
        Self {
            lines: lines.collect(),
            background: Background {
                store_period_factor: match header.stream(Engine::Pebs) {
                    Some(stream) if stream.with_stores => PEBS_STORE_PERIOD_FACTOR.into(),
                    _ => 1,
                },
                ..candidates.background
            },
        }
    }

    pub fn add(&mut self, op: &MemOp, field: Option<FieldId>, symbols: &mut Symbolizer) {
        let place = &op.place;
        let line = self.lines.get_mut(&LineId::of(place, symbols.spaces()));
        let (Some(uses), Some(thread), Some(tid)) = (line, Thread::of(op), op.tid()) else {
            return;
        };
        let transfer = Transfer::of(op);
        uses.first.get_or_insert(*place);
        uses.samples += 1;
        uses.transfers += u64::from(transfer != Transfer::No);
        uses.hit_modified += u64::from(op.has(Flags::MODIFIED));
        uses.cycles += u64::from(op.cycles());
        uses.history.add(thread, op, transfer);
        uses.footprints.add(thread, op);

        let user = User {
            tid,
            space: place.space,
            offset: place.address % LINE_BYTES,
            variable: symbols.variable(place),
            field,
            block: op.block,
        };
        let [loads, stores, transfers] = uses.users.entry((user, op.site)).or_default();
        *loads += u64::from(op.has(Flags::LOAD));
        *stores += u64::from(op.has(Flags::STORE));
        *transfers += u64::from(transfer != Transfer::No);
    }

    pub fn finish(
        &self,
        limit: usize,
        objects: (&Heap, &Typing),
        symbols: &mut Symbolizer,
    ) -> Vec<ContendedLine> {
        let contended = (self.lines.iter()).filter(|(_, uses)| uses.is_contended(self.background));
        let rows = rank::top(contended, limit, |uses| (uses.transfers, 0)).into_iter();
        rows.filter_map(|(_, uses)| {
            let place = uses.first?;
            Some(ContendedLine {
                address: Address(place.address & !(LINE_BYTES - 1)),
                mapping: AreaId::of(&place).name(symbols.spaces()),
                process: AreaId::of(&place).process(symbols.spaces()),
                sharing: uses.footprints.sharing(self.background),
                threads: uses.footprints.threads(),
                samples: uses.samples,
                transfers: uses.transfers,
                hit_modified: uses.hit_modified,
                cycles: uses.cycles,
                accesses: uses.accesses(objects, symbols),
            })
        })
        .collect()
    }
}
