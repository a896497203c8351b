// SPDX-License-Identifier: MIT OR GPL-2.0

//! The scaling of a comparison, and its verdicts on seeded runs of a made-up program.

use crate::trace::*;
use fastrand::Rng;
use ibs_analysis::diff::{compare, Diff, Figures, Options, Verdict};
use ibs_core::abi::{self, ibs_op, pebs_record};
use ibs_trace::{Engine, Header, Reader};
use std::error::Error;
use std::io::Cursor;

const TEXT: u64 = 0xffff_ffff_8100_0000;
const FUNCTIONS: u64 = 40;

pub fn header() -> Header {
    let mut header = zen(4);
    header.streams = vec![with!(Stream { period: 4096 })];
    header
}

fn try_diff(traces: [Trace; 2], options: &Options) -> Result<Diff, Box<dyn Error>> {
    let bytes = traces.map(Trace::into_bytes);
    let open = |side: usize| Reader::new(Cursor::new(bytes[side].clone()), &Default::default());
    compare(|side| Ok(open(side)?), options)
}

pub fn diff(before: Trace, after: Trace) -> Diff {
    try_diff([before, after], &Options::default()).unwrap()
}

/// A trace in which the kernel has the functions `f0`, `f1` and so on.
fn trace(header: &Header) -> Trace {
    let symbol = |index| {
        with!(KernelSymbol {
            start: TEXT + index,
            end: TEXT + index + 1,
            name: format!("f{index}")
        })
    };
    let symbols = (0..FUNCTIONS).map(symbol).collect();
    let mut trace = Trace::new(header);
    trace.event(with!(KernelSymbols { symbols: symbols }));
    trace.event(ibs_trace::End::default());
    trace
}

fn load(function: u64, period: u64, cycles: u64) -> ibs_op {
    ibs_op {
        op_ctl: period / 16,
        op_data3: LOAD | MISS | cycles << 32,
        ..op(TEXT + function)
    }
}

/// So many samples of `f0`, each of 100 cycles.
fn steady(samples: usize, period: u64) -> Trace {
    let mut trace = trace(&header());
    trace.add(samples, load(0, period, 100));
    trace
}

fn function(diff: &Diff, name: &str) -> Figures {
    let mut rows = diff.functions.iter();
    let row = rows.find(|row| row.latest().name.as_deref() == Some(name));
    row.unwrap().figures
}

fn assert_same_totals(diff: &Diff) {
    let Figures {
        events, latency, ..
    } = diff.totals;
    assert_eq!([events.before, events.after], [4_096_000.0; 2]);
    assert_eq!([latency.before, latency.after], [409_600_000.0; 2]);
    assert!(!diff.changed);
}

#[test]
fn totals_are_scaled_by_the_period() {
    let diff = diff(steady(1000, 4096), steady(250, 16384));
    assert_same_totals(&diff);
    assert_eq!((diff.totals.samples, diff.warnings), ([1000, 250], vec![]));
}

#[test]
fn each_sample_has_its_own_period() {
    let (mut fixed, mut steered) = (steady(500, 4096), steady(2000, 1024));
    fixed.add(500, load(1, 4096, 100));
    steered.add(125, load(1, 16384, 100));
    let diff = diff(fixed, steered);
    assert_same_totals(&diff);
    assert_eq!(function(&diff, "f1").events.percent, Some(0.0));
}

#[test]
fn a_pebs_sample_has_the_period_of_its_time() {
    let mut header = Header::default();
    header.confined = true;
    header.streams = vec![with!(Stream {
        engine: Engine::Pebs,
        event_type: abi::PEBS_EVENT_STORES,
        period: 1000
    })];
    let at = |tsc| pebs_record {
        tsc,
        ..Default::default()
    };
    let (mut fixed, mut steered) = (trace(&header), trace(&header));
    fixed.add(500, at(1));
    steered.add(100, at(1)).add(100, at(9)).event(with!(Period {
        tsc: 5,
        engine: Engine::Pebs,
        period: 4000
    }));
    let events = diff(fixed, steered).totals.events;
    assert_eq!([events.before, events.after], [500_000.0; 2]);
}

#[test]
fn lost_samples_and_turns_are_made_up_for() {
    let mut partial = steady(400, 4096);
    partial.event(with!(Account {
        stored: 400,
        lost: 100
    }));
    partial.event(with!(RecordingStats {
        enabled_ns: 2_000_000_000,
        running_ns: 1_000_000_000
    }));
    let diff = diff(steady(1000, 4096), partial);
    assert_same_totals(&diff);
    assert!(diff.warnings[0].starts_with("the second trace: 60% of"));
}

#[test]
fn recordings_of_different_lengths_can_be_compared_by_rate() {
    let traces = || {
        [1, 3].map(|seconds| {
            let mut trace = steady(1000 * seconds - 1, 4096);
            let tsc = 1000 + 1000 * seconds as u64;
            trace.add(
                1,
                ibs_op {
                    tsc,
                    ..load(0, 4096, 100)
                },
            );
            trace
        })
    };
    let mut options = Options::default();
    let plain = try_diff(traces(), &options).unwrap();
    assert!(plain.changed && plain.warnings[0].contains("1.00 s and 3.00 s"));
    options.per_second = true;
    assert_same_totals(&try_diff(traces(), &options).unwrap());
}

#[test]
fn unlike_or_empty_traces_are_refused() {
    let refusal = |after| {
        let outcome = try_diff([steady(9, 4096), after], &Options::default());
        outcome.unwrap_err().to_string()
    };
    let mut cycles = header();
    cycles.streams[0].flags = abi::IBS_COUNT_CYCLES;
    assert!(refusal(trace(&cycles)).contains("by ops and the second op samples by cycles"));
    assert_eq!(refusal(trace(&header())), "the second trace has no samples");
}

#[test]
fn a_few_very_slow_loads_are_no_change() {
    let mut unlucky = steady(1000, 4096);
    unlucky.add(5, load(0, 4096, 60_000));
    let diff = diff(steady(1000, 4096), unlucky);
    assert!(diff.totals.latency.percent > Some(299.0) && !diff.changed);
}

/// One run of about 2,000 samples at a period of 4,096. Function N has a share in proportion to
/// 1 / (N + 1), and is `slower` times as slow if it is `f1`. The latencies have Pareto's
/// distribution with this `shape`, whose variance is infinite up to 2.
fn run(rng: &mut Rng, period: u64, shape: f64, slower: f64) -> Trace {
    let (mut records, mut ops) = (Vec::new(), 0.0);
    loop {
        ops -= (1.0 - rng.f64()).ln() * period as f64;
        if ops > 2000.0 * 4096.0 {
            break;
        }
        let function = (FUNCTIONS as f64 + 1.0).powf(rng.f64()) as u64 - 1;
        let scale = if function == 1 { slower } else { 1.0 };
        let cycles = 20.0 * scale * (1.0 - rng.f64()).powf(-1.0 / shape);
        records.push(load(function, period, cycles.min(65535.0) as u64));
    }
    let mut trace = trace(&header());
    trace.add_all(&records);
    trace
}

/// In how many of 40 comparisons `holds` is true.
fn tries(period: u64, shape: f64, slower: f64, holds: fn(&Diff) -> bool) -> usize {
    let rng = &mut Rng::with_seed(period);
    let pair = |_| diff(run(rng, 4096, shape, 1.0), run(rng, period, shape, slower));
    (0..40).map(pair).filter(holds).count()
}

#[test]
fn two_runs_of_one_program_show_no_change_in_19_of_20_tries() {
    for (period, shape) in [(4096, 1.1), (4096, 3.0), (65536, 1.1), (65536, 3.0)] {
        let alarms = tries(period, shape, 1.0, |diff| diff.changed);
        assert!(alarms <= 2, "{alarms} of 40 with {period} and {shape}");
    }
}

#[test]
fn a_function_whose_loads_take_twice_as_long_is_found_and_no_other() {
    let is_found = |diff: &Diff| {
        let changed = diff.functions.iter().filter(|row| row.figures.changed());
        changed.count() == 1 && function(diff, "f1").latency.verdict == Verdict::Rose
    };
    let found = tries(4096, 3.0, 2.0, is_found);
    assert!(found >= 36, "{found} of 40");
}
