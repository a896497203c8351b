// SPDX-License-Identifier: MIT OR GPL-2.0

//! The memory that advice on pages is about: a variable, the blocks of a site, or a mapping.

use std::ops::Range;

use foldhash::HashMap;
use ibs_symbols::{Address, Place, Symbolizer, VariableId};
use ibs_trace::HeapKind;
use serde::Serialize;

use crate::heap::{AllocationSite, Block, Heap, StackId};

/// A variable, all blocks of one allocation site, or else an anonymous mapping.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Memory {
    /// The variable's name.
    pub variable: Option<String>,
    /// Where the blocks were allocated.
    pub allocation: Option<AllocationSite>,
    /// The blocks are too small to have pages of their own.
    pub small_blocks: bool,
    /// The mapping's name, if the memory is neither a variable nor a site's.
    pub mapping: Option<String>,
    /// That mapping's first address.
    pub start: Option<Address>,
    /// The first process that was seen in that mapping.
    pub pid: Option<i32>,
    /// Its name.
    pub command: Option<String>,
}

/// What is behind a mapping. A file's pages are the page cache's, and get no advice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Backing {
    Private,
    Shared,
    PrivateHuge,
}

impl Backing {
    fn of(name: &str, is_shared: bool) -> Option<Self> {
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match is_shared {
            true => is(&["/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"]).then_some(Self::Shared),
            false if is(&["/anon_hugepage"]) => Some(Self::PrivateHuge),
            false => is(&["[anon", "[heap]"]).then_some(Self::Private),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Variable(VariableId),
    Blocks(StackId),
    SmallBlocks(StackId),
    Mapping,
}

/// A variable, block or mapping. It has no process, since a forked child uses its parent's pages.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ObjectId {
    owner: Owner,
    /// For small blocks, that of their mapping.
    start: u64,
}

/// All that holds one address.
pub(super) struct Holder {
    pub place: Place,
    pub backing: Backing,
    mapping: Range<u64>,
    block: Option<Block>,
    variable: Option<(VariableId, u64)>,
}

impl Holder {
    pub fn at(place: &Place, block: Option<Block>, symbols: &mut Symbolizer) -> Option<Self> {
        let region = symbols.spaces().region(place.region?);
        Some(Self {
            place: *place,
            backing: Backing::of(&region.name, region.shared.is_some())?,
            mapping: region.extent.clone(),
            block,
            variable: symbols.variable(place),
        })
    }
}

/// A tally for each object that has at least `LEAST_BYTES`.
#[derive(Default)]
pub(super) struct Objects<T, const LEAST_BYTES: u64> {
    tallies: HashMap<ObjectId, (Place, T)>,
    variable_sizes: HashMap<VariableId, u64>,
}

impl<T: Default, const LEAST_BYTES: u64> Objects<T, LEAST_BYTES> {
    /// The tally of the object that `holder` has, and the object's addresses.
    pub fn find(
        &mut self,
        holder: &Holder,
        symbols: &mut Symbolizer,
    ) -> Option<(&mut T, Range<u64>)> {
        let from = |start: u64, size| start..start.saturating_add(size);
        let (owner, extent) = match (holder.variable, holder.block) {
            (Some((id, offset)), _) => {
                let size = self.variable_sizes.entry(id);
                let size = *size.or_insert_with(|| symbols.describe(id).size);
                let start = holder.place.address.checked_sub(offset)?;
                (Owner::Variable(id), from(start, size))
            }
            (_, Some(block)) if block.size >= LEAST_BYTES || block.kind == HeapKind::Mmap => {
                (Owner::Blocks(block.stack), from(block.start, block.size))
            }
            (_, Some(block)) => (Owner::SmallBlocks(block.stack), holder.mapping.clone()),
            (None, None) => (Owner::Mapping, holder.mapping.clone()),
        };
        let start = extent.start;
        (extent.end - start >= LEAST_BYTES).then(|| {
            let entry = self.tallies.entry(ObjectId { owner, start });
            let (_, tally) = entry.or_insert_with(|| (holder.place, T::default()));
            (tally, extent)
        })
    }

    /// Each object's tally and name, in a fixed order. Several objects can have one name.
    pub fn named(self, heap: &Heap, symbols: &mut Symbolizer) -> Vec<(Memory, T)> {
        let mut tallies = Vec::from_iter(self.tallies);
        tallies.sort_unstable_by_key(|&(id, _)| id);
        let mut sites = HashMap::default();
        let name = |(id, (place, tally)): (ObjectId, (Place, T))| {
            let mut memory = Memory {
                variable: None,
                allocation: None,
                small_blocks: matches!(id.owner, Owner::SmallBlocks(_)),
                mapping: None,
                start: None,
                pid: None,
                command: None,
            };
            match id.owner {
                Owner::Variable(id) => memory.variable = Some(symbols.describe(id).name),
                Owner::Blocks(stack) | Owner::SmallBlocks(stack) => {
                    let site = sites.entry(stack);
                    let site = site.or_insert_with(|| heap.site(stack, symbols));
                    memory.allocation = Some(site.clone());
                }
                Owner::Mapping => {
                    let region = place.region.map(|id| symbols.spaces().region(id));
                    memory.mapping = region.map(|region| region.name.clone());
                    memory.start = Some(Address(id.start));
                    memory.pid = place.space.pid;
                    memory.command = symbols.spaces().process_name(place.space).map(String::from);
                }
            }
            (memory, tally)
        };
        tallies.into_iter().map(name).collect()
    }
}
