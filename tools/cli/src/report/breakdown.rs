// SPDX-License-Identifier: MIT OR GPL-2.0

//! The tables by thread, CPU, node and time.

use ibs_analysis::{short_name, Activity, Phase, PhaseFunction, Report, Slice, Timeline};
use ibs_record::CpuList;

use super::names;
use super::table::{Cell, Field, Table};
use super::totals::has_only_fetches;

const RANKED: &str = "top by samples, then top by share of latency";

/// A phase names its busiest function, and any others that have this share of it.
const BUSY: f64 = 0.2;

/// The bars of the timeline, and what stands for a slice of another phase or without samples.
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NO_BAR: char = '·';

/// A table whose columns are `before`, the rows' activity, and `after`.
fn table<T>(
    (name, caption): ((&'static str, &'static str), &str),
    report: &Report,
    (rows, activity): (&[T], fn(&T) -> &Activity),
    [before, after]: [&[Field<T>]; 2],
) -> Option<Table> {
    let all = match has_only_fetches(report) {
        true => &report.fetch_totals,
        false => &report.totals,
    };
    let figures: [Field<T>; 8] = [
        ("Share", &|row| {
            Cell::share(activity(row).samples, all.samples)
        }),
        ("Samples", &|row| Cell::samples(activity(row).samples)),
        ("Latency", &|row| {
            Cell::latency(activity(row).cycles, activity(row).timed, all.cycles)
        }),
        ("Mean", &|row| {
            Cell::mean(activity(row).cycles, activity(row).timed)
        }),
        ("L1 miss", &|row| Cell::ratio(activity(row).cache_misses)),
        ("Local DRAM", &|row| Cell::nonzero(activity(row).local_dram)),
        ("Remote DRAM", &|row| {
            Cell::nonzero(activity(row).remote_dram)
        }),
        ("CXL", &|row| Cell::nonzero(activity(row).cxl)),
    ];
    Table::new(name, caption, rows, &[before, &figures, after].concat())
}

/// An id, which is typed into a filter and so has no commas.
fn id(id: u32) -> Cell {
    Cell::figure(id.to_string(), id.into())
}

pub fn threads(report: &Report) -> Option<Table> {
    table(
        (("threads", "Threads"), RANKED),
        report,
        (&report.threads, |thread| &thread.activity),
        [
            &[],
            &[
                ("Process", &|t| names::process(&t.process)),
                ("Thread", &|t| names::task(t.thread.as_deref(), Some(t.tid))),
            ],
        ],
    )
}

pub fn cpus(report: &Report) -> Option<Table> {
    table(
        (("cpus", "CPUs"), RANKED),
        report,
        (&report.cpus, |cpu| &cpu.activity),
        [
            &[],
            &[
                ("Node", &|c| c.node.map(id).unwrap_or_default()),
                ("CPU", &|c| id(c.cpu)),
            ],
        ],
    )
}

pub fn nodes(report: &Report) -> Option<Table> {
    let list = |cpus: &[u32]| CpuList(cpus.iter().copied().collect()).to_string();
    table(
        (("nodes", "NUMA nodes"), "the samples of each node's CPUs"),
        report,
        (&report.nodes, |node| &node.activity),
        [
            &[],
            &[
                ("Node", &|n| id(n.node)),
                ("CPUs", &|n| Cell::text(list(&n.cpus))),
            ],
        ],
    )
}

pub fn timeline(report: &Report) -> Option<Table> {
    let timeline = report.timeline.as_ref()?;
    let has_latency = timeline
        .slices
        .iter()
        .any(|slice| slice.activity.cycles > 0);
    let (what, height): (_, fn(&Slice) -> u64) = match has_latency {
        true => ("latency", |slice| slice.activity.cycles),
        false => ("samples", |slice| slice.activity.samples),
    };
    let slice = time(timeline.slice_ns, timeline.slice_ns);
    let caption = format!("a row is a phase, which --time selects; a bar is the {what} of {slice}");
    let range = |phase: &Phase| {
        let [start, end] = [phase.start_ns, phase.end_ns].map(|at| time(at, timeline.slice_ns));
        Cell::figure(format!("{start}..{end}"), phase.start_ns as f64)
    };
    let mut table = table(
        (("timeline", "Timeline"), &caption),
        report,
        (&timeline.phases, |phase| &phase.activity),
        [
            &[("Time", &range)],
            &[
                ("Over time", &|phase| bars(timeline, phase, height)),
                ("Mostly in", &functions),
            ],
        ],
    )?;
    // A phase without samples is a finding, and not a weak figure.
    let phases = table.weak.iter_mut().zip(&timeline.phases);
    phases.for_each(|(weak, phase)| *weak &= phase.activity.samples > 0);
    Some(table)
}

/// A multiple of `step_ns`, exactly, in a unit that suits that step.
pub fn time(nanoseconds: u64, step_ns: u64) -> String {
    match step_ns {
        50_000_000.. => format!("{}s", nanoseconds as f64 / 1e9),
        _ => format!("{}ms", nanoseconds as f64 / 1e6),
    }
}

fn bars(timeline: &Timeline, phase: &Phase, height: fn(&Slice) -> u64) -> Cell {
    let tallest = timeline.slices.iter().map(height).max().unwrap_or(0).max(1);
    let bar = |slice: &Slice| {
        let is_own = (phase.start_ns..phase.end_ns).contains(&slice.start_ns);
        let level = height(slice) as f64 / tallest as f64 * (BARS.len() - 1) as f64;
        match is_own && slice.activity.samples > 0 {
            true => BARS[level.round() as usize],
            false => NO_BAR,
        }
    };
    Cell {
        is_picture: true,
        ..Cell::text(String::from_iter(timeline.slices.iter().map(bar)))
    }
}

fn functions(phase: &Phase) -> Cell {
    let name = |f: &PhaseFunction| format!("{} {:.0}%", short_name(&f.name), 100.0 * f.share);
    let busy = phase.functions.iter().filter(|f| f.share >= BUSY).count();
    let mut names = phase.functions.iter().take(busy.max(1)).map(name);
    Cell {
        text: names.next().unwrap_or("[no samples]".into()),
        below: names.collect(),
        ..Cell::default()
    }
}
