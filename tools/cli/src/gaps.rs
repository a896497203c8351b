// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a recording has missed, in the words of both `ibs record` and the head of a report.

use std::collections::BTreeSet;
use std::fmt::Display;

use ibs_record::CpuList;
use ibs_trace::{GapCause, GapTotal};

use crate::number::{self, duration, grouped};

/// More threads or details than this are only counted.
const NAMED: usize = 5;

/// What is missing, and where and when. It starts in lower case, and has no full stop.
pub fn describe(gap: &GapTotal) -> String {
    let (mut text, place) = (what(gap), place(gap));
    if !place.is_empty() {
        text += &format!(" ({})", place.join(", "));
    }
    if !gap.details.is_empty() {
        text += &format!("; {}", list(&gap.details, "; "));
    }
    text
}

/// What the gap means for an estimated total, unless that is nothing.
pub fn effect(gap: &GapTotal, has_estimate: bool) -> Option<&'static str> {
    Some(match gap.cause {
        GapCause::Collision | GapCause::Throttled | GapCause::Evicted => "no total is estimated",
        _ if !has_estimate => return None,
        GapCause::Lost | GapCause::Shared => "only estimates allow for that",
        GapCause::Offline | GapCause::Unfollowed | GapCause::Late | GapCause::Truncated => {
            "estimates leave that out"
        }
        _ => return None,
    })
}

fn what(gap: &GapTotal) -> String {
    let (engine, count) = (gap.engine.map_or("", |e| e.name()), grouped(gap.count));
    let part = gap.part.unwrap_or(0.0);
    let (missing, had) = (percent(part), percent(1.0 - part));
    let length = match gap.missing_ns {
        0 => String::new(),
        nanoseconds => format!(" for {}", duration(nanoseconds as f64 / 1e9)),
    };
    match gap.cause {
        GapCause::Lost => format!(
            "{missing} of the {engine} samples were lost to full rings, so bursts of activity are \
             under-counted"
        ),
        GapCause::Collision => {
            format!("{missing} of the {engine} samples collided with others, and were discarded")
        }
        GapCause::Throttled => {
            format!("the {engine} engine was throttled{length}, so busy phases are under-counted")
        }
        GapCause::Shared => format!(
            "the recording took turns at the {engine} engine with perf or another program, and had \
             it for {had} of the time"
        ),
        GapCause::Evicted => format!(
            "perf or another program kept the {engine} engine to itself, so the recording had it \
             for {had} of the time"
        ),
        GapCause::Offline => {
            "a CPU was not sampled while it was offline, or just after it came online".into()
        }
        GapCause::Sleep => format!("the machine was asleep{length}"),
        GapCause::Unfollowed => format!(
            "threads that gained privileges, or could not be followed, are left out: {count}"
        ),
        GapCause::Late => format!(
            "tasks that joined the recording while it ran may lack their first samples: {count}"
        ),
        GapCause::Unscanned => format!(
            "processes that ended before their mappings were read may lack some names: {count}"
        ),
        GapCause::Stale => format!(
            "mappings that perf did not report, as after mremap, may at first have the name of \
             what was there before: {count}"
        ),
        GapCause::LostTaskRecords => format!(
            "{count} records of mappings and tasks were lost, so some names may be missing or wrong"
        ),
        GapCause::Names => "some generated code has no names".into(),
        GapCause::Truncated => "the trace ends early, and lacks whatever came later".into(),
        GapCause::Damaged => {
            format!("{count} bytes of the file are damaged, and their samples or names are missing")
        }
        _ => "something is missing, for a cause that only a newer ibs can tell".into(),
    }
}

fn place(gap: &GapTotal) -> Vec<String> {
    let plural = |count| if count > 1 { "s" } else { "" };
    let mut words = Vec::new();
    if let count @ 1.. = gap.cpus.len() {
        words.push(format!(
            "CPU{} {}",
            plural(count),
            CpuList(gap.cpus.clone())
        ));
    }
    if let count @ 1.. = gap.threads.len() {
        words.push(format!(
            "thread{} {}",
            plural(count),
            list(&gap.threads, ",")
        ));
    }
    words.extend(match (gap.start, gap.end) {
        (Some(start), Some(end)) => Some(format!("between {start:.2} s and {end:.2} s")),
        (Some(start), None) => Some(format!("after {start:.2} s")),
        (None, end) => end.map(|end| format!("before {end:.2} s")),
    });
    words
}

fn list(items: &BTreeSet<impl Display>, separator: &str) -> String {
    let named = Vec::from_iter(items.iter().take(NAMED).map(ToString::to_string));
    match items.len() - named.len() {
        0 => named.join(separator),
        more => format!("{} and {more} more", named.join(separator)),
    }
}

/// A `part` from 0 to 1. A little is never shown as nothing, nor nearly all as all.
fn percent(part: f64) -> String {
    const WHOLE: u64 = 1 << 40;
    number::percent((part * WHOLE as f64) as u64, WHOLE)
}
