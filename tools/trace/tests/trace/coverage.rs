// SPDX-License-Identifier: MIT OR GPL-2.0

//! Gaps, and how they are summed. Traces with these bytes exist, so never change them.

use crate::{chunk, read, trace_of};
use ibs_trace::{Clock, Coverage, Engine, GapCause, GapTotal};

const ACCOUNT: u16 = 23;
const END: u16 = 25;
const TOTALS: u16 = 28;
const GAP: u16 = 60;
const PAUSE: u16 = 61;

/// The clock has 1,000 ticks a second, and the recording starts at 1,000.
fn coverage(events: &[(u16, &str)]) -> (Coverage, Clock) {
    let header = (1, r#"{"clock":{"tsc_khz":1,"tsc":1000}}"#);
    let chunks = [header].into_iter().chain(events.iter().copied());
    let chunks = Vec::from_iter(chunks.map(|(kind, json)| chunk(kind, 0, json.as_bytes())));
    let (trace, mut coverage) = (read(&trace_of(&chunks)), Coverage::default());
    assert_eq!(trace.events.len(), events.len());
    trace.events.iter().for_each(|event| coverage.add(event));
    (coverage, trace.header.clock)
}

fn gaps(events: &[(u16, &str)]) -> Vec<GapTotal> {
    let (coverage, clock) = coverage(events);
    coverage.gaps(&clock)
}

fn causes(events: &[(u16, &str)]) -> Vec<GapCause> {
    gaps(events).iter().map(|gap| gap.cause).collect()
}

#[test]
fn the_statistics_give_the_amount_and_the_gaps_the_place() {
    let gaps = gaps(&[
        (ACCOUNT, r#"{"cpu":1,"stored":10,"lost":5}"#),
        (ACCOUNT, r#"{"cpu":1,"stored":20,"lost":15}"#),
        (ACCOUNT, r#"{"cpu":3,"stored":40,"lost":5}"#),
        (
            GAP,
            r#"{"cause":"lost","engine":"op","cpu":3,"start":4000,"end":5000,"count":5}"#,
        ),
        (
            GAP,
            r#"{"cause":"lost","engine":"op","cpu":1,"start":1500,"end":2500,"count":5}"#,
        ),
    ]);
    let [lost] = &gaps[..] else {
        panic!("{gaps:?}")
    };
    assert_eq!(
        (lost.cause, lost.engine, lost.count, lost.part),
        (GapCause::Lost, Some(Engine::Op), 20, Some(0.25))
    );
    assert_eq!(
        (&lost.cpus, lost.start, lost.end),
        (&[1, 3].into(), Some(0.5), Some(4.0))
    );
}

#[test]
fn every_cause_is_told_even_one_from_a_later_release() {
    use GapCause::*;
    let gaps = gaps(&[
        (GAP, r#"{"cause":"gremlins"}"#),
        (GAP, r#"{"cause":"unscanned","count":1}"#),
        (GAP, r#"{"cause":"stale","count":3}"#),
        (GAP, r#"{"cause":"late","tid":5,"count":1}"#),
        (GAP, r#"{"cause":"late","tid":6,"count":1}"#),
        (GAP, r#"{"cause":"names","detail":"why"}"#),
        (GAP, r#"{"cause":"sleep","missing_ns":9}"#),
        (GAP, r#"{"cause":"offline","cpu":2}"#),
        (GAP, r#"{"cause":"unfollowed","tid":7,"count":1}"#),
        (ACCOUNT, r#"{"throttles":4,"discarded":[0,0,100]}"#),
        (TOTALS, r#"{"missed_threads":2,"lost_task_records":3}"#),
    ]);
    let expected = [
        (Collision, 100),
        (Throttled, 4),
        (Offline, 0),
        (Sleep, 0),
        (Unfollowed, 2),
        (LostTaskRecords, 3),
        (Names, 0),
        (Late, 2),
        (Unscanned, 1),
        (Stale, 3),
        (Other, 0),
    ];
    let found = Vec::from_iter(gaps.iter().map(|gap| (gap.cause, gap.count)));
    assert_eq!(found, expected);
    assert_eq!((gaps[3].missing_ns, &gaps[4].threads), (9, &[7].into()));
    assert_eq!(gaps[6].details, ["why".into()].into());
}

#[test]
fn collisions_of_no_cpu_are_told() {
    let gaps = gaps(&[
        (ACCOUNT, r#"{"engine":"pebs","taken":600,"stored":600}"#),
        (GAP, r#"{"cause":"collision","engine":"pebs","count":80}"#),
        (GAP, r#"{"cause":"collision","engine":"pebs","count":120}"#),
    ]);
    let found = Vec::from_iter(gaps.iter().map(|gap| (gap.cause, gap.count, gap.part)));
    assert_eq!(found, [(GapCause::Collision, 200, Some(0.25))]);
}

#[test]
fn moments_a_few_collisions_and_pauses_are_no_gaps() {
    let (coverage, clock) = coverage(&[
        (PAUSE, r#"{"tsc":1000,"paused":true}"#),
        (PAUSE, r#"{"tsc":1200,"paused":true}"#),
        (PAUSE, r#"{"tsc":1500}"#),
        (PAUSE, r#"{"tsc":1600}"#),
        (
            GAP,
            r#"{"cause":"shared","engine":"op","enabled_ns":9000000,"missing_ns":9000000}"#,
        ),
        (ACCOUNT, r#"{"taken":20000,"discarded":[900,0,199]}"#),
        (TOTALS, r#"{"enabled_ns":80000000,"running_ns":71000000}"#),
        (PAUSE, r#"{"tsc":2000,"paused":true}"#),
        (END, r#"{"tsc":2250}"#),
    ]);
    assert_eq!(coverage.gaps(&clock), []);
    assert_eq!(coverage.paused_seconds(&clock), Some(0.75));
}

#[test]
fn one_cpu_or_thread_of_hundreds_is_not_overlooked() {
    let all = (
        TOTALS,
        r#"{"enabled_ns":768000000000,"running_ns":767000000000}"#,
    );
    let cpu = r#"{"cpu":5,"enabled_ns":1000000000,"running_ns":500000000}"#;
    let thread = r#"{"cause":"shared","engine":"op","tid":7,
        "enabled_ns":300000000,"missing_ns":299000000}"#;
    assert_eq!(causes(&[all]), []);
    assert_eq!(causes(&[all, (ACCOUNT, cpu)]), [GapCause::Shared]);
    assert_eq!(causes(&[all, (GAP, thread)]), [GapCause::Evicted]);
}

#[test]
fn turns_are_told_from_an_eviction() {
    let half = (TOTALS, r#"{"enabled_ns":200000000,"running_ns":100000000}"#);
    let turns = r#"{"cause":"shared","engine":"op","enabled_ns":200000000,"missing_ns":100000000}"#;
    let none = r#"{"cause":"shared","engine":"op","enabled_ns":100000000,"missing_ns":100000000}"#;
    // A short thread can live between two turns.
    let brief = r#"{"cause":"shared","engine":"op","tid":7,
        "enabled_ns":40000000,"missing_ns":40000000}"#;
    assert_eq!(
        causes(&[half, (GAP, turns), (GAP, brief)]),
        [GapCause::Shared]
    );
    assert_eq!(causes(&[half, (GAP, none)]), [GapCause::Evicted]);
    assert_eq!(
        causes(&[(TOTALS, r#"{"enabled_ns":1000}"#)]),
        [GapCause::Evicted]
    );
}
