// SPDX-License-Identifier: MIT OR GPL-2.0

//! The tables of a report.

use ibs_analysis::{
    Access, ContendedLine, Counts, Function, Latency, Level, Line, Report, Sharing, Traffic,
};

use super::names;
use super::stacks::{self, View};
use super::table::{percent, Cell, Field, FunctionId, Table, FEW_SAMPLES};
use super::{breakdown, choice, fields, totals};
use crate::number::grouped;

/// How many contended lines have their users listed, and how many users each.
const EXPLAINED_LINES: usize = 3;
const USERS_OF_A_LINE: usize = 6;

/// The columns that a narrow terminal does without, the least missed first.
const OPTIONAL: &[&str] = &[
    "Est. ops",
    "Est. events",
    "Start",
    "Blocks",
    "L1",
    "L2",
    "L3",
    "Other cache",
    "TLB misses",
    "Taken",
    "Mispredict",
    "TLB miss",
    "Local DRAM",
    "Max",
    "Object",
    "L2 miss",
    "Refill cycles",
    "Walks",
    "Bytes",
    "Type",
    "Mean",
    "L1 miss",
    "Process",
    "Over time",
    "CXL",
    "Remote DRAM",
    "Size",
    "Est. walks",
    "Est. total",
    "Self latency",
    "Samples",
    "Accesses",
];

/// Those that a whole report shows.
pub fn all(report: &Report, view: &View) -> Vec<Table> {
    let mut all = with_rows(report, view);
    all.retain(|table| !choice::is_trivial(table, report));
    all
}

/// Those that have rows, in the order in which they are shown.
pub fn with_rows(report: &Report, view: &View) -> Vec<Table> {
    let mut all = Vec::from_iter(functions(report));
    all.extend(stacks::graphs(report).flat_map(|graph| graph.tables(view)));
    let tables = [
        lines,
        levels,
        tlb_lines,
        fields::table,
        variables,
        super::allocations::table,
        mappings,
        pages,
        contended_lines,
        contenders,
        branches,
        fetches,
        breakdown::threads,
        breakdown::cpus,
        breakdown::nodes,
        breakdown::timeline,
        counters,
    ];
    all.extend(tables.iter().filter_map(|table| table(report)));
    for table in &mut all {
        table.optional = match table.id {
            "contention" => &["Modified", "Samples", "Est. cycles", "Cycles", "Threads"],
            "contenders" => &["Variable", "Allocated at", "Loads", "Stores", "Field"],
            _ => OPTIONAL,
        };
        totals::add(table, report);
    }
    all
}

fn function_name(function: &Function) -> Cell {
    let cell = match (&function.name, function.address) {
        (None, None) => Cell::text(names::NO_SYMBOL),
        _ => Cell::name(&function.label),
    };
    Cell {
        function: Some(FunctionId::of(function)),
        ..cell
    }
}

fn functions(report: &Report) -> Option<Table> {
    let all = &report.totals;
    Table::new(
        ("functions", "Functions"),
        "top by samples, then top by Latency, which is the share of all load latency",
        &report.functions,
        &[
            ("Share", &|f| Cell::share(f.counts.samples, all.samples)),
            ("Samples", &|f| Cell::samples(f.counts.samples)),
            ("Latency", &|f| {
                Cell::latency(f.counts.cycles, f.counts.timed, all.cycles)
            }),
            ("L1 miss", &|f| Cell::ratio(f.counts.cache_misses)),
            ("TLB miss", &|f| Cell::ratio(f.counts.tlb_misses)),
            ("Mispredict", &|f| Cell::ratio(f.counts.mispredicted)),
            ("Object", &|f| Cell::path(&f.object)),
            ("Function", &function_name),
        ],
    )
}

/// A table of source lines, whose last columns say which.
fn line_table(
    name: (&'static str, &'static str),
    caption: String,
    lines: &[Line],
    figures: &[Field<Line>],
) -> Option<Table> {
    let place: [Field<Line>; 2] = [
        ("Line", &|line| names::line(&line.location)),
        ("Function", &|line| names::function(&line.location)),
    ];
    Table::new(name, caption, lines, &[figures, &place].concat())
}

fn lines(report: &Report) -> Option<Table> {
    let all = &report.totals;
    let caption = match all.cycles {
        0 => "by samples",
        _ => "top by Latency, the share of all load latency, then top by samples; Mean is cycles per load",
    };
    line_table(
        ("lines", "Source lines"),
        caption.into(),
        &report.lines,
        &[
            ("Latency", &|l| {
                Cell::latency(l.counts.cycles, l.counts.timed, all.cycles)
            }),
            ("Mean", &|l| Cell::mean(l.counts.cycles, l.counts.timed)),
            ("Share", &|l| Cell::share(l.counts.samples, all.samples)),
            ("Samples", &|l| Cell::samples(l.counts.samples)),
            ("L1 miss", &|l| Cell::ratio(l.counts.cache_misses)),
        ],
    )
}

fn levels(report: &Report) -> Option<Table> {
    let all = &report.totals;
    // The head says so if no load has a level.
    report.levels.iter().find(|l| l.level != "unknown")?;
    let latency = |level: &Level, figure: fn(&Latency) -> u64| level.latency.as_ref().map(figure);
    let share = |level: &Level| latency(level, |l| l.cycles).map(|c| Cell::share(c, all.cycles));
    Table::new(
        ("levels", "Memory by level"),
        format!(
            "where {} sampled loads found their data, with latencies in cycles",
            grouped(all.loads)
        ),
        &report.levels,
        &[
            ("Level", &|l| Cell::text(names::level(l))),
            ("Share", &|l| Cell::share(l.loads, all.loads)),
            ("Loads", &|l| Cell::samples(l.loads)),
            ("Latency", &|l| share(l).unwrap_or_default()),
            ("p50", &|l| Cell::maybe(latency(l, |l| l.p50))),
            ("p90", &|l| Cell::maybe(latency(l, |l| l.p90))),
            ("p99", &|l| Cell::maybe(latency(l, |l| l.p99))),
            ("Max", &|l| Cell::maybe(latency(l, |l| l.max))),
        ],
    )
}

fn tlb_summary(all: &Counts, of: &str) -> String {
    let (misses, walks) = (all.tlb_misses, all.tlb_walks);
    format!(
        "{} of {} {of} missed the TLB, and {} walked the page tables",
        percent(misses.count, misses.of),
        grouped(misses.of),
        percent(walks.count, walks.of)
    )
}

fn tlb_lines(report: &Report) -> Option<Table> {
    let all = &report.totals;
    line_table(
        ("tlb", "Data TLB misses"),
        tlb_summary(all, "accesses"),
        &report.tlb_lines,
        &[
            ("Share", &|l| {
                Cell::share(l.counts.tlb_walks.count, all.tlb_walks.count)
            }),
            ("Walks", &|l| Cell {
                is_weak: l.counts.tlb_misses.count < FEW_SAMPLES,
                ..Cell::count(l.counts.tlb_walks.count)
            }),
            ("TLB miss", &|l| Cell::ratio(l.counts.tlb_misses)),
            ("Refill cycles", &|l| {
                Cell::maybe(l.counts.tlb_refill_cycles)
            }),
        ],
    )
}

/// A table of data, whose first columns are its traffic.
fn data_table<T>(
    name: (&'static str, &'static str),
    all: &Traffic,
    rows: &[T],
    traffic: fn(&T) -> &Traffic,
    what: &[Field<T>],
) -> Option<Table> {
    let figures: [Field<T>; 7] = [
        ("Share", &|row| {
            Cell::share(traffic(row).accesses, all.accesses)
        }),
        ("Accesses", &|row| Cell::samples(traffic(row).accesses)),
        ("Latency", &|row| {
            Cell::share(traffic(row).cycles, all.cycles)
        }),
        ("Walks", &|row| Cell::nonzero(traffic(row).tlb_walks)),
        ("Local DRAM", &|row| Cell::nonzero(traffic(row).local_dram)),
        ("Remote DRAM", &|row| {
            Cell::nonzero(traffic(row).remote_dram)
        }),
        ("CXL", &|row| Cell::nonzero(traffic(row).cxl)),
    ];
    let caption = "top by accesses, then top by share of load latency";
    Table::new(name, caption, rows, &[&figures, what].concat())
}

fn variables(report: &Report) -> Option<Table> {
    data_table(
        ("variables", "Hot variables"),
        &report.traffic,
        &report.variables,
        |variable| &variable.traffic,
        &[
            ("Size", &|v| Cell::size(v.size)),
            ("Object", &|v| Cell::path(&v.object)),
            ("Variable", &|v| Cell::name(&v.name)),
        ],
    )
}

fn mappings(report: &Report) -> Option<Table> {
    data_table(
        ("mappings", "Hot mappings"),
        &report.traffic,
        &report.mappings,
        |area| &area.traffic,
        &[
            ("Size", &|a| Cell::size(a.size)),
            ("Start", &|a| Cell::address(a.start)),
            ("Process", &|a| names::process(&a.process)),
            ("Mapping", &|a| Cell::path(&a.name)),
        ],
    )
}

fn pages(report: &Report) -> Option<Table> {
    data_table(
        ("pages", "Hot pages"),
        &report.traffic,
        &report.pages,
        |page| &page.traffic,
        &[
            ("Page", &|p| Cell::address(p.address)),
            ("Process", &|p| names::process(&p.process)),
            ("In", &|p| names::holder(p.variable.as_deref(), &p.mapping)),
        ],
    )
}

fn contended_lines(report: &Report) -> Option<Table> {
    let mut caption = String::from(
        "Transfers are samples of a line moving between cores; Modified are those that found it dirty outside the core",
    );
    let is_unknown = |line: &ContendedLine| line.sharing == Sharing::Unknown;
    if report.totals.stores == 0 && report.contended_lines.iter().any(is_unknown) {
        caption += "; record stores too, to tell false sharing from true";
    }
    Table::new(
        ("contention", "Contended cache lines"),
        caption,
        &report.contended_lines,
        &[
            ("Transfers", &|l| Cell::samples(l.transfers)),
            ("Modified", &|l| Cell::nonzero(l.hit_modified)),
            ("Samples", &|l| Cell::count(l.samples)),
            ("Latency", &|l| Cell::share(l.cycles, report.traffic.cycles)),
            ("Threads", &|l| Cell::count(l.threads)),
            ("Cache line", &|l| Cell::address(l.address)),
            ("Kind", &|l| Cell::text(names::sharing(l.sharing))),
            ("In", &names::contents),
        ],
    )
}

fn contenders(report: &Report) -> Option<Table> {
    let lines = report.contended_lines.iter().take(EXPLAINED_LINES);
    let users = lines.flat_map(|line| {
        let accesses = line.accesses.iter().take(USERS_OF_A_LINE);
        accesses.map(move |access| (line, access))
    });
    let count = |kind, count| {
        let mut samplers = report.recording.samplers.iter();
        let is_measured = !samplers.any(|sampler| sampler.unmeasured.contains(&kind));
        Cell::maybe(is_measured.then_some(count))
    };
    Table::new::<(&ContendedLine, &Access)>(
        ("contenders", "Who contends"),
        "the threads and code that use the top cache lines most",
        &users.collect::<Vec<_>>(),
        &[
            ("Cache line", &|(line, _)| Cell::address(line.address)),
            ("Offset", &|(_, a)| Cell::count(a.offset)),
            ("Loads", &|(_, a)| Cell {
                is_weak: a.loads + a.stores < FEW_SAMPLES,
                ..count("loads", a.loads)
            }),
            ("Stores", &|(_, a)| count("stores", a.stores)),
            ("Thread", &|(_, a)| {
                names::task(a.thread.as_deref(), Some(a.tid))
            }),
            ("Variable", &|(_, a)| names::variable(a)),
            ("Field", &|(_, a)| {
                fields::of_access(a).map(Cell::text).unwrap_or_default()
            }),
            ("Allocated at", &|(_, a)| {
                names::block(a).map(Cell::text).unwrap_or_default()
            }),
            ("Line", &|(_, a)| names::line(&a.location)),
            ("Function", &|(_, a)| names::function(&a.location)),
        ],
    )
}

fn branches(report: &Report) -> Option<Table> {
    let all = report.totals.mispredicted;
    line_table(
        ("branches", "Mispredicted branches"),
        format!(
            "{} of {} sampled branches",
            percent(all.count, all.of),
            grouped(all.of)
        ),
        &report.branches,
        &[
            ("Share", &|l| {
                Cell::share(l.counts.mispredicted.count, all.count)
            }),
            ("Mispredicted", &|l| {
                Cell::samples(l.counts.mispredicted.count)
            }),
            ("Rate", &|l| Cell::ratio(l.counts.mispredicted)),
            ("Taken", &|l| Cell::ratio(l.counts.taken)),
        ],
    )
}

fn fetches(report: &Report) -> Option<Table> {
    let all = &report.fetch_totals;
    let latency = report.fetch_latency.iter();
    let mut caption: Vec<_> = latency
        .map(|l| format!("p50 {} and p99 {} cycles", l.p50, l.p99))
        .collect();
    caption.extend((all.tlb_misses.of > 0).then(|| tlb_summary(all, "fetches")));
    Table::new(
        ("fetches", "Instruction fetch"),
        caption.join("; "),
        &report.fetch_functions,
        &[
            ("Latency", &|f| {
                Cell::latency(f.counts.cycles, f.counts.timed, all.cycles)
            }),
            ("Mean", &|f| Cell::mean(f.counts.cycles, f.counts.timed)),
            ("Samples", &|f| Cell::samples(f.counts.samples)),
            ("L1 miss", &|f| Cell::ratio(f.counts.cache_misses)),
            ("L2 miss", &|f| Cell::ratio(f.counts.l2_misses)),
            ("iTLB miss", &|f| Cell::ratio(f.counts.tlb_misses)),
            ("Refill cycles", &|f| {
                Cell::maybe(f.counts.tlb_refill_cycles)
            }),
            ("Object", &|f| Cell::path(&f.object)),
            ("Function", &function_name),
        ],
    )
}

fn counters(report: &Report) -> Option<Table> {
    Table::new(
        ("counters", "Counters"),
        "a counter that ran for part of the time is scaled to the whole",
        &report.recording.counters,
        &[
            ("Event", &|c| Cell::text(&c.name)),
            ("Total", &|c| Cell::maybe(c.scaled)),
            ("Ran", &|c| Cell::rate(c.running_ns, c.enabled_ns)),
        ],
    )
}
