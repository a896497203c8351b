// SPDX-License-Identifier: MIT OR GPL-2.0

//! A trace's blocks, and the call stacks that allocated them.

use foldhash::HashMap;
use ibs_symbols::{Site, Symbolizer};
use ibs_trace::{Event, HeapStack, HeapStats, Sample};

use super::blocks::{Block, Blocks, StackId};
use super::site::AllocationSite;

#[derive(Default)]
pub(crate) struct HeapBuilder(Heap);

impl HeapBuilder {
    /// Gives the event back if it is of no use here.
    pub fn add(&mut self, event: Event) -> Option<Event> {
        let heap = &mut self.0;
        match event {
            Event::HeapBlocks(more) => more.blocks.iter().for_each(|block| heap.blocks.add(block)),
            Event::HeapStack(stack) => drop(heap.stacks.insert(StackId(stack.id), stack)),
            Event::HeapStats(stats) => heap.stats = Some(stats),
            other => return Some(other),
        }
        None
    }

    pub fn finish(mut self) -> Heap {
        self.0.blocks.sort();
        self.0
    }
}

/// It is empty if the trace was recorded without `--heap`.
#[derive(Default)]
pub(crate) struct Heap {
    blocks: Blocks,
    pub stacks: HashMap<StackId, HeapStack>,
    pub stats: Option<HeapStats>,
}

impl Heap {
    /// The block that held the sample's data address at the sample's time.
    #[inline(always)]
    pub fn block(&self, sample: &Sample) -> Option<Block> {
        if self.stacks.is_empty() || sample.guest {
            return None;
        }
        let block = (self.blocks).find(sample.pid?, sample.data_address?, sample.tsc?);
        // Damage to the file can have taken the stack away.
        block
            .filter(|block| self.stacks.contains_key(&block.stack))
            .copied()
    }

    pub fn stacks(&self) -> impl Iterator<Item = (StackId, &HeapStack)> {
        self.stacks.iter().map(|(&id, stack)| (id, stack))
    }

    /// The calls that led to the allocation, the innermost first, with those of standard libraries.
    pub fn calls(&self, stack: StackId, symbols: &Symbolizer) -> Vec<Site> {
        let frames = self.stacks[&stack].frames.iter();
        frames.map(|&frame| symbols.heap_call(frame)).collect()
    }

    /// What a pool called the blocks.
    pub fn name(&self, stack: StackId) -> Option<&str> {
        Some(&*self.stacks[&stack].name).filter(|name| !name.is_empty())
    }

    /// Looks up the names of the stack's frames, each time that it is called.
    pub fn site(&self, stack: StackId, symbols: &mut Symbolizer) -> AllocationSite {
        let calls = self.calls(stack, symbols).into_iter();
        AllocationSite::new(calls.map(|call| symbols.locate(call)), self.name(stack))
    }
}
