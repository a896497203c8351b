// SPDX-License-Identifier: MIT OR GPL-2.0

//! The three passes over a trace.

use crate::code::Sites;
use crate::counts::{cycles, is_access, is_load, Levels};
use crate::data::Data;
use crate::heat::Heat;
use crate::latency::Latencies;
use crate::recording::Ledger;
use crate::sharing::Candidates;
use crate::spaces::{Place, Spaces};
use crate::symbols::Symbols;
use crate::{Options, Report};
use ibs_trace::{Engine, Error, Event, Item, KernelSymbol, Reader, Sample};

/// Analyses a trace, and leaves `reader` at its end. Each call of `open` must start it afresh.
pub fn analyse<E: From<Error>>(
    reader: &mut Reader,
    mut open: impl FnMut() -> Result<Reader, E>,
    options: &Options,
) -> Result<Report, E> {
    let mut ledger = Ledger::new();
    let context = Context::read(&mut open()?, &mut ledger)?;
    let spaces = Spaces::new(context.events);
    let symbols = &mut Symbols::new(&spaces, options, context.kernel_symbols, context.boot_id);

    let mut sums = Sums::default();
    for_each_sample(reader, |sample| {
        ledger.add(sample);
        sums.add(sample, symbols);
    })?;

    let top = options.top;
    let mut pages = sums.data.top_pages(top);
    let mut contention = sums.candidates.top(top);
    let mut heat = Heat::new(&sums.data, ledger.times.clone(), &spaces);
    if sums.data.totals.accesses > 0 {
        for_each_sample(&mut open()?, |sample| {
            if let Some(place) = data_place(sample, &spaces) {
                pages.add(sample, &place, symbols);
                contention.add(sample, &place, symbols);
                heat.add(sample, &place);
            }
        })?;
    }

    let ops = sums.ops.by_line(symbols);
    let fetches = sums.fetches.by_line(symbols);
    Ok(Report {
        version: 1,
        recording: ledger.finish(reader.header()),
        warnings: reader.warnings().iter().map(ToString::to_string).collect(),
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
        mappings: sums.data.areas(top, &spaces),
        pages: pages.finish(symbols),
        contended_lines: contention.finish(top, symbols),
        heat_map: heat.finish(),
        fetch_totals: fetches.totals(),
        fetch_latency: sums.fetch_latencies.summary(),
        fetch_functions: fetches.top_functions(top, |c| {
            (
                c.cycles.max(c.samples),
                c.tlb_refill_cycles.unwrap_or(c.tlb_misses.count),
            )
        }),
        objects: symbols.objects(sums.ops.samples().chain(sums.fetches.samples())),
    })
}

/// What the first pass finds, beside the ledger's part.
#[derive(Default)]
struct Context {
    events: Vec<Event>,
    kernel_symbols: Vec<KernelSymbol>,
    boot_id: Option<String>,
}

impl Context {
    fn read(reader: &mut Reader, ledger: &mut Ledger) -> Result<Self, Error> {
        let mut context = Self::default();
        while let Some(event) = reader.next_event()? {
            match event {
                Event::Account(account) => ledger.account(account),
                Event::Counter(counter) => ledger.counter(counter),
                Event::Kernel(kernel) => context.boot_id = Some(kernel.boot_id),
                Event::KernelSymbols(more) => context.kernel_symbols.extend(more.symbols),
                event => context.events.push(event),
            }
        }
        Ok(context)
    }
}

/// What the second pass finds.
#[derive(Default)]
struct Sums {
    ops: Sites,
    fetches: Sites,
    fetch_latencies: Latencies,
    levels: Levels,
    data: Data,
    candidates: Candidates,
}

impl Sums {
    fn add(&mut self, sample: &Sample, symbols: &mut Symbols) {
        if sample.engine == Engine::Fetch {
            self.fetches.add(symbols.site(sample), sample);
            self.fetch_latencies.extend(cycles(sample));
            return;
        }
        self.ops.add(symbols.site(sample), sample);
        if is_access(sample) && is_load(sample) {
            self.levels.add(sample);
        }
        if let Some(place) = data_place(sample, symbols.spaces) {
            self.data.add(sample, &place, symbols);
            self.candidates.add(sample, &place, symbols.spaces);
        }
    }
}

fn data_place(sample: &Sample, spaces: &Spaces) -> Option<Place> {
    let address = sample.data_address.filter(|_| is_access(sample))?;
    Some(spaces.place(sample, address))
}

fn for_each_sample(reader: &mut Reader, mut visit: impl FnMut(&Sample)) -> Result<(), Error> {
    while let Some(item) = reader.next_item()? {
        if let Item::Batch(batch) = item {
            batch.samples().for_each(|sample| visit(&sample));
        }
    }
    Ok(())
}
