// SPDX-License-Identifier: MIT OR GPL-2.0

//! Accesses by the site that allocated their block.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use ibs_symbols::Symbolizer;
use ibs_trace::HeapKind;
use serde::Serialize;

use crate::counts::Traffic;
use crate::heap::{AllocationSite, Heap, StackId};
use crate::levels::{Level, Levels};
use crate::mem_op::{Flags, MemOp};
use crate::rank;

/// The blocks that one site allocated, over all processes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Allocation {
    /// Where.
    #[serde(flatten)]
    pub site: AllocationSite,
    /// How.
    pub kind: HeapKind,
    /// The type of a block, or of its elements.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// How many it allocated during the recording, sampled or not.
    pub blocks: u64,
    /// The sum of their sizes.
    pub bytes: u64,
    /// How many of them a sample touched.
    pub sampled_blocks: u64,
    /// The accesses to them.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// Accesses that missed the first-level TLB.
    pub tlb_misses: u64,
    /// Loads by where they found their data, the nearest first.
    pub levels: Vec<Level>,
}

#[derive(Default)]
struct Row {
    /// One line can allocate in several ways.
    kind: Option<HeapKind>,
    traffic: Traffic,
    tlb_misses: u64,
    levels: Levels,
    /// The start of each sampled block, and when it was allocated.
    blocks: HashSet<(u64, u64)>,
}

#[derive(Default)]
pub(crate) struct Allocations {
    rows: Vec<Row>,
    sites: HashMap<AllocationSite, usize>,
    /// The row of each sampled stack, and that stack's own part of the traffic.
    stacks: HashMap<StackId, (usize, Traffic)>,
}

impl Allocations {
    #[inline]
    pub fn add(&mut self, op: &MemOp, heap: &Heap, symbols: &mut Symbolizer) {
        let Some(block) = op.block else {
            return;
        };
        let (index, traffic) = self.stacks.entry(block.stack).or_insert_with(|| {
            let site = self.sites.entry(heap.site(block.stack, symbols));
            let index = site.or_insert_with(|| {
                self.rows.push(Row::default());
                self.rows.len() - 1
            });
            (*index, Traffic::default())
        });
        traffic.add(op);
        let row = &mut self.rows[*index];
        row.kind = row.kind.max(Some(block.kind));
        row.traffic.add(op);
        row.tlb_misses += u64::from(op.has(Flags::TLB_MISS));
        row.blocks.insert((block.start, block.allocated));
        if op.has(Flags::LOAD) {
            let cycles = op.has(Flags::HAS_CYCLES).then(|| op.cycles());
            row.levels
                .add((op.source(), op.has(Flags::MAY_BE_L3)), cycles);
        }
    }

    /// The top rows. Each has the type of its slowest stack for which `type_of` knows one.
    pub fn finish(
        &self,
        limit: usize,
        heap: &Heap,
        symbols: &mut Symbolizer,
        mut type_of: impl FnMut(StackId, &mut Symbolizer) -> Option<String>,
    ) -> Vec<Allocation> {
        let totals = self.totals(heap, symbols);
        let mut slowest_first = Vec::from_iter(&self.stacks);
        slowest_first.sort_unstable_by_key(|&(id, (row, own))| (row, Reverse(weights(own)), id));
        let of_row = Vec::from_iter(slowest_first.chunk_by(|a, b| a.1 .0 == b.1 .0));

        let top = rank::top(&self.sites, limit, |&row| weights(&self.rows[row].traffic));
        let describe = |(site, &index): (&AllocationSite, &usize)| {
            let (row, (blocks, bytes)) = (&self.rows[index], totals[index]);
            let sampled_blocks = row.blocks.len() as u64;
            Allocation {
                site: site.clone(),
                kind: row.kind.unwrap_or_default(),
                type_name: (of_row[index].iter()).find_map(|&(&id, _)| type_of(id, symbols)),
                blocks,
                bytes,
                sampled_blocks,
                traffic: row.traffic,
                tlb_misses: row.tlb_misses,
                levels: row.levels.finish(),
            }
        };
        top.into_iter().map(describe).collect()
    }

    /// The blocks and bytes of each row, with those of its stacks that were never sampled.
    fn totals(&self, heap: &Heap, symbols: &mut Symbolizer) -> Vec<(u64, u64)> {
        let mut totals = vec![(0u64, 0u64); self.rows.len()];
        for (&id, stack) in heap.stacks.iter().filter(|_| !self.rows.is_empty()) {
            let sampled = self.stacks.get(&id).map(|(row, _)| row);
            if let Some(&row) = sampled.or_else(|| self.sites.get(&heap.site(id, symbols))) {
                let (blocks, bytes) = &mut totals[row];
                *blocks = blocks.saturating_add(stack.blocks);
                *bytes = bytes.saturating_add(stack.bytes);
            }
        }
        totals
    }
}

fn weights(traffic: &Traffic) -> (u64, u64) {
    (traffic.cycles, traffic.accesses)
}
