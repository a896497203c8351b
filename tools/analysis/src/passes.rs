// SPDX-License-Identifier: MIT OR GPL-2.0

//! The stages of an analysis: the events, the samples, and the details of the rows on top.

use std::num::NonZero;
use std::thread::available_parallelism;

use ibs_symbols::Symbolizer;
use ibs_trace::{Engine, Error, Item, Reader};

use crate::advice::{Advisor, JUDGED_LINES};
use crate::annotate::{Accesses, Annotations, Context, Sampled, SiteData};
use crate::context::read_events;
use crate::counts::Counts;
use crate::data::Data;
use crate::details::{Details, Maps, Replay};
use crate::estimates::{apportion, sample_weight};
use crate::fields::Fields;
use crate::heat::Heat;
use crate::lines::{unnamed, Lines};
use crate::objects::Objects;
use crate::op_log::OpLog;
use crate::options::Options;
use crate::own_code::fold_library_frames;
use crate::progress::{self, Progress};
use crate::recording::RecordingBuilder;
use crate::report::Report;
use crate::scan::Scanner;
use crate::selection::Selector;
use crate::sharing::Contention;
use crate::stacks::{CallGraph, CallTree, Choice, Detail, Trees};
use crate::timeline::Timeline;

/// A thread is not worth starting for less of a file than this.
const BYTES_PER_THREAD: u64 = 1 << 20;

fn threads(options: &Options, file_bytes: u64) -> usize {
    let cpus = || available_parallelism().map_or(1, NonZero::get) as u64;
    match options.threads {
        0 => (file_bytes / BYTES_PER_THREAD).min(cpus()) as usize,
        asked => asked,
    }
}

/// Analyses a trace, and leaves `reader` at its end.
///
/// `open` must give a new reader of the same trace, whose events are read before its samples.
pub fn analyse<E: From<Error>>(
    reader: &mut Reader,
    mut open: impl FnMut() -> Result<Reader, E>,
    options: &Options,
) -> Result<Report, E> {
    Ok(report(reader, open()?, options)?)
}

fn report(reader: &mut Reader, mut events: Reader, options: &Options) -> Result<Report, Error> {
    let mut progress = Progress::new(options.progress);
    let mut recording = RecordingBuilder::new(reader.header());
    let (spaces, heap) = &read_events(&mut events, &mut recording)?;
    let file_bytes = events.length().unwrap_or(events.position());
    drop(events);
    let symbols = &mut Symbolizer::new(spaces, &options.search);
    let (top, threads, log) = (options.top, threads(options, file_bytes), &OpLog::default());

    let detail = Detail {
        inline: options.inline,
        namesakes: true,
    };
    let has_stacks = reader.header().call_graph.is_some();
    let mut trees = (has_stacks && options.stacks).then(|| Trees::new(detail, true));
    let mut objects = Objects::default();
    let scanner = Scanner {
        spaces,
        heap,
        clock: reader.header().clock,
        recording: &recording,
        options,
        log,
        threads,
    };
    let (sums, parts, mut selection) = scanner.run(reader, |job| {
        job.ops.iter().for_each(|op| objects.add(op, heap, symbols));
        if let Some(trees) = &mut trees {
            job.for_each_stack(|sample, stack| trees.add(sample, stack, symbols));
        }
        progress.set(progress::SAMPLES, job.position, file_bytes);
    })?;
    let choice = Choice {
        top,
        children: options.children,
        symbols: &options.symbols,
    };
    let trees = trees.map(Trees::finish).unwrap_or_default();
    let [call_graph, fetch_call_graph] = trees.map(|tree| Some(CallGraph::new(tree?, &choice)));

    let (data, lines) = (Data::new(sums.pages), top.max(JUDGED_LINES));
    let mut maps = Maps {
        pages: data.top_pages(top),
        heat: Heat::new(&data, sums.seen.times(), spaces),
    };
    let mut details = Details {
        typing: objects.typing,
        fields: Fields::default(),
        contention: Contention::new(objects.candidates, lines, reader.header()),
        advisor: Advisor::new(data.totals, reader.header()),
        site_data: options.annotate.as_ref().map(|_| SiteData::default()),
    };
    let replay = Replay {
        spaces,
        heap,
        log,
        threads,
    };
    let mut replayed = 0;
    replay.run(parts, &mut maps, |ops| {
        ops.iter().for_each(|op| details.add(op, symbols));
        replayed += ops.len() as u64;
        progress.set(progress::DETAILS, replayed, data.totals.accesses);
    })?;

    let (typing, fields) = (&mut details.typing, &details.fields);
    let mut contended_lines = details.contention.finish(lines, (heap, typing), symbols);
    if !options.library_lines {
        let accesses = contended_lines
            .iter_mut()
            .flat_map(|line| &mut line.accesses);
        accesses.for_each(|access| fold_library_frames(&mut access.location));
    }
    let mut advice = (details.advisor).finish(&contended_lines, (heap, &typing.types), symbols);
    // Advice to move or pad data is wrong if it overlooks some of the data's users.
    advice.retain(|_| selection.as_ref().is_none_or(|kept| !kept.hides_accesses));
    contended_lines.truncate(top);
    let (layouts, unknown_types) = fields.layouts(&options.types, top, &mut typing.types);
    let ops = Lines::new(&sums.ops, options.library_lines, symbols);
    let fetches = Lines::new(&sums.fetches, options.library_lines, symbols);
    let binaries = symbols.objects(sums.ops.samples().chain(sums.fetches.samples()));
    let refills = |c: &Counts| c.tlb_refill_cycles.unwrap_or(c.tlb_misses.count);
    recording.add_warnings(reader.warnings());
    let (by_thread, by_time) = match sums.ops.len() {
        0 => sums.fetch_breakdown.finish(),
        _ => sums.breakdown.finish(),
    };
    let timeline = Timeline::new(by_time, symbols);
    let recording = recording.finish(&sums.seen, reader.header(), spaces);
    selection
        .iter_mut()
        .for_each(|kept| apportion(kept, &recording));
    let mut report = Report {
        version: 1,
        sample_weight: sample_weight(&recording, selection.as_ref(), false),
        fetch_sample_weight: sample_weight(&recording, selection.as_ref(), true),
        selection,
        recording,
        warnings: reader.warnings().iter().map(ToString::to_string).collect(),
        advice,
        totals: sums.ops.totals(),
        functions: ops.top_functions(top, |c| (c.samples, c.cycles)),
        lines: ops.top(top, |c| (c.cycles, c.samples)),
        tlb_lines: ops.top(top, |c| (c.tlb_walks.count, refills(c))),
        branches: ops.top(top, |c| (c.mispredicted.count, 0)),
        levels: sums.levels.finish(),
        traffic: data.totals,
        variables: objects.variables.top(top, symbols),
        heap: heap.stats.clone(),
        allocations: (objects.allocations)
            .finish(top, heap, symbols, |stack, _| typing.type_of(stack)),
        fields: fields.top(top, &typing.types),
        typed_traffic: fields.totals(),
        types: layouts,
        unknown_types,
        mappings: data.areas(top, spaces),
        pages: objects.variables.name_pages(maps.pages, symbols),
        contended_lines,
        heat_map: maps.heat.finish(),
        fetch_totals: sums.fetches.totals(),
        fetch_latency: sums.fetch_latencies.summary(),
        fetch_functions: fetches.top_functions(top, |c| (c.cycles.max(c.samples), refills(c))),
        threads: by_thread.threads(top, spaces),
        cpus: by_thread.cpus(top, &reader.header().host),
        nodes: by_thread.nodes(&reader.header().host),
        timeline,
        call_graph,
        fetch_call_graph,
        unnamed: unnamed([&ops, &fetches], &binaries),
        objects: binaries,
        annotations: Annotations::default(),
    };
    if let Some((annotate, data)) = options.annotate.as_ref().zip(details.site_data) {
        let sampled = Sampled {
            ops: &sums.ops,
            fetches: &sums.fetches,
            accesses: Accesses::new(&sums.site_levels, &data, &details.typing.types),
        };
        let context = Context {
            options: annotate,
            symfs: options.search.symfs.as_deref(),
            recorded_ns: reader.header().clock.unix_ns,
            in_tables: report.named_functions(),
        };
        report.annotations = Annotations::new(&sampled, &context, symbols);
    }
    progress.set(progress::NAMES, 1, 1);
    Ok(report)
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
    let mut selector = Selector::new(&options.selection, reader.header());
    while let Some(item) = reader.next_item()? {
        let Item::Batch(batch) = item else { continue };
        let mut stacks = batch.stacks();
        batch.for_each_sample(|sample| {
            let stack = stacks.next().flatten();
            if engine.is_none_or(|engine| engine == sample.engine)
                && selector.keeps(sample, symbols)
            {
                trees.add(sample, stack, symbols);
            }
        });
    }
    let [others, fetches] = trees.finish();
    Ok(CallTree {
        selection: selector.finish(symbols),
        ..others.or(fetches).unwrap_or_default()
    })
}
