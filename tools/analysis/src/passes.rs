// SPDX-License-Identifier: MIT OR GPL-2.0

//! The three passes over a trace.

use crate::advice::{Advisor, JUDGED_LINES};
use crate::code::Sites;
use crate::counts::{cycles, is_access, is_load, Levels};
use crate::data::Data;
use crate::fields::Fields;
use crate::heap::{Allocations, Heap, HeapBuilder};
use crate::heat::Heat;
use crate::latency::Latencies;
use crate::recording::RecordingBuilder;
use crate::report::Report;
use crate::selection::{Selection, Selector};
use crate::sharing::{Candidates, Contention};
use crate::stacks::{CallGraph, CallTree, Choice, Detail, Trees};
use crate::typing::Typing;
use ibs_symbols::{AddressSpaces, Place, SearchPaths, Symbolizer, Unnamed};
use ibs_trace::{Engine, Error, Item, Reader, Sample, Stack};

/// How much to report, and where to look for symbols.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Rows by each ranking. A table with two rankings can have twice as many.
    pub top: usize,
    /// Where the binaries and their debug files are.
    pub search: SearchPaths,
    /// Whether to unwind and sum the stacks, if the trace has any. The default is true.
    pub stacks: bool,
    /// Whether an inlined function has a frame of its own in a stack. The default is true.
    pub inline: bool,
    /// Whether a call graph ranks functions by inclusive samples too. The default is true.
    pub children: bool,
    /// If not empty, a call graph has a row for just the functions with these names.
    pub symbols: Vec<String>,
    /// If not empty, the report lays out the structs with these names, and no others.
    pub types: Vec<String>,
    /// Which samples count. The default is all.
    pub selection: Selection,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            top: 100,
            search: SearchPaths::default(),
            stacks: true,
            inline: true,
            children: true,
            symbols: Vec::new(),
            types: Vec::new(),
            selection: Selection::default(),
        }
    }
}

/// Analyses a trace, and leaves `reader` at its end.
///
/// `open` must give a new reader of the same trace, since the analysis takes three passes.
pub fn analyse<E: From<Error>>(
    reader: &mut Reader,
    mut open: impl FnMut() -> Result<Reader, E>,
    options: &Options,
) -> Result<Report, E> {
    let mut recording = RecordingBuilder::new(reader.header());
    let (spaces, heap) = read_events(&mut open()?, &mut recording)?;
    let symbols = &mut Symbolizer::new(&spaces, &options.search);

    let mut sums = Sums::default();
    let detail = Detail {
        inline: options.inline,
        namesakes: true,
    };
    let has_stacks = reader.header().call_graph.is_some();
    let mut trees = (has_stacks && options.stacks).then(|| Trees::new(detail, true));
    let mut selector = Selector::new(&options.selection, reader.header());
    for_each_sample(reader, |sample, stack| {
        recording.add(sample);
        if !selector.keeps(sample, symbols) {
            return;
        }
        sums.add(sample, &heap, symbols);
        if let Some(trees) = &mut trees {
            trees.add(sample, stack, symbols);
        }
    })?;
    let selection = selector.finish(symbols);
    let choice = Choice {
        top: options.top,
        children: options.children,
        symbols: &options.symbols,
    };
    let trees = trees.map(Trees::finish).unwrap_or_default();
    let [call_graph, fetch_call_graph] = trees.map(|tree| Some(CallGraph::new(tree?, &choice)));

    let top = options.top;
    let mut pages = sums.data.top_pages(top);
    let lines = top.max(JUDGED_LINES);
    let mut contention = Contention::new(sums.candidates, lines, reader.header());
    let mut advisor = Advisor::new(sums.data.totals, reader.header());
    let mut heat = Heat::new(&sums.data, recording.times.clone(), &spaces);
    let (typing, mut fields) = (&mut sums.typing, Fields::default());
    if sums.data.totals.accesses > 0 {
        let mut again = open()?;
        again.want_only_data();
        for_each_sample(&mut again, |sample, _| {
            let place = data_place(sample, &spaces);
            if let Some(place) = place.filter(|_| selector.keeps(sample, symbols)) {
                pages.add(sample, &place, symbols);
                let block = heap.block(sample);
                let field = typing.field(sample, &place, block, symbols);
                field.inspect(|&field| fields.add(sample, field));
                contention.add(sample, &place, (block, field), symbols);
                advisor.add(sample, &place, (block, field), symbols);
                heat.add(sample, &place);
            }
        })?;
    }

    let mut contended_lines = contention.finish(lines, (&heap, typing), symbols);
    let advice = advisor.finish(&contended_lines, (&heap, &typing.types), symbols);
    contended_lines.truncate(top);
    let (layouts, unknown_types) = fields.layouts(&options.types, top, &mut typing.types);
    let ops = sums.ops.by_line(symbols);
    let fetches = sums.fetches.by_line(symbols);
    let objects = symbols.objects(sums.ops.samples().chain(sums.fetches.samples()));
    let unnamed = Unnamed::new(ops.samples().chain(fetches.samples()), &objects);
    recording.add_warnings(reader.warnings());
    Ok(Report {
        version: 1,
        selection,
        recording: recording.finish(reader.header(), &spaces),
        warnings: reader.warnings().iter().map(ToString::to_string).collect(),
        advice,
        totals: ops.totals(),
        functions: ops.top_functions(top, |c| (c.samples, c.cycles)),
        lines: ops.top(top, |c| (c.cycles, c.samples)),
        tlb_lines: ops.top(top, |c| {
            (
                c.tlb_walks.count,
                c.tlb_refill_cycles.unwrap_or(c.tlb_misses.count),
            )
        }),
        branches: ops.top(top, |c| (c.mispredicted.count, 0)),
        levels: sums.levels.finish(),
        traffic: sums.data.totals,
        variables: sums.data.variables(top, symbols),
        heap: heap.stats.clone(),
        allocations: (sums.allocations)
            .finish(top, &heap, symbols, |stack, _| typing.type_of(stack)),
        fields: fields.top(top, &typing.types),
        typed_traffic: fields.totals(),
        types: layouts,
        unknown_types,
        mappings: sums.data.areas(top, &spaces),
        pages: pages.finish(symbols),
        contended_lines,
        heat_map: heat.finish(),
        fetch_totals: fetches.totals(),
        fetch_latency: sums.fetch_latencies.summary(),
        fetch_functions: fetches.top_functions(top, |c| {
            (
                c.cycles.max(c.samples),
                c.tlb_refill_cycles.unwrap_or(c.tlb_misses.count),
            )
        }),
        call_graph,
        fetch_call_graph,
        objects,
        unnamed,
    })
}

/// Sums the stacks of `engine`'s samples by the names of their functions, and leaves `reader` at
/// its end. Without an engine it takes all samples but fetches, or the fetches if there are no
/// others. In a trace without stacks, a sample's stack is its own function.
///
/// `events` must be a second reader of the same trace.
pub fn call_tree(
    reader: &mut Reader,
    mut events: Reader,
    engine: Option<Engine>,
    options: &Options,
) -> Result<CallTree, Error> {
    let (spaces, _) = read_events(&mut events, &mut RecordingBuilder::new(reader.header()))?;
    let symbols = &mut Symbolizer::new(&spaces, &options.search);
    let detail = Detail {
        inline: options.inline,
        namesakes: false,
    };
    let mut trees = Trees::new(detail, reader.header().call_graph.is_some());
    for_each_sample(reader, |sample, stack| {
        if engine.is_none_or(|engine| engine == sample.engine) {
            trees.add(sample, stack, symbols);
        }
    })?;
    let [others, fetches] = trees.finish();
    Ok(others.or(fetches).unwrap_or_default())
}

/// The first pass: gives the driver's totals to `recording`, and replays the other events.
fn read_events(
    reader: &mut Reader,
    recording: &mut RecordingBuilder,
) -> Result<(AddressSpaces, Heap), Error> {
    let (mut events, mut heap) = (Vec::new(), HeapBuilder::default());
    while let Some(event) = reader.next_event()? {
        events.extend(recording.add_event(event).and_then(|other| heap.add(other)));
    }
    Ok((AddressSpaces::new(events), heap.finish()))
}

/// What the second pass finds.
#[derive(Default)]
struct Sums {
    ops: Sites,
    fetches: Sites,
    fetch_latencies: Latencies,
    levels: Levels,
    data: Data,
    allocations: Allocations,
    candidates: Candidates,
    typing: Typing,
}

impl Sums {
    fn add(&mut self, sample: &Sample, heap: &Heap, symbols: &mut Symbolizer) {
        if sample.engine == Engine::Fetch {
            self.fetches.add(symbols.site(sample), sample);
            self.fetch_latencies.extend(cycles(sample));
            return;
        }
        self.ops.add(symbols.site(sample), sample);
        if is_access(sample) && is_load(sample) {
            self.levels.add(sample);
        }
        if let Some(place) = data_place(sample, symbols.spaces()) {
            self.data.add(sample, &place, symbols);
            self.allocations.add(sample, heap, symbols);
            self.typing.learn(sample, &place, heap, symbols);
            self.candidates.add(sample, &place, symbols.spaces());
        }
    }
}

/// A guest's address is none: nothing says which of its processes that is in.
fn data_place(sample: &Sample, spaces: &AddressSpaces) -> Option<Place> {
    if sample.guest {
        return None;
    }
    let address = sample.data_address.filter(|_| is_access(sample))?;
    Some(spaces.place(sample, address))
}

fn for_each_sample(
    reader: &mut Reader,
    mut visit: impl FnMut(&Sample, Option<Stack>),
) -> Result<(), Error> {
    while let Some(item) = reader.next_item()? {
        if let Item::Batch(batch) = item {
            let mut stacks = batch.stacks();
            batch.for_each_sample(|sample| visit(sample, stacks.next().flatten()));
        }
    }
    Ok(())
}
