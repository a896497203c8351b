// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes the totals of two traces comparable, and says where they are not.

use std::fmt;

use ibs_trace::{Engine, GapCause, GapTotal, Header};

use super::profile::Profile;
use crate::settings::unit;

pub(super) const SIDES: [&str; 2] = ["the first trace", "the second trace"];

/// A greater part of missing samples, or a greater difference in length, gets a warning.
const TOLERANCE: f64 = 0.05;

/// Why two traces cannot be compared.
#[derive(Debug)]
pub struct Incomparable(pub(super) String);

impl fmt::Display for Incomparable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Incomparable {}

/// The engine whose samples are compared, and what its period counts.
pub(super) fn common_engine(headers: [&Header; 2]) -> Result<(Engine, &'static str), Incomparable> {
    let units = |engine| headers.map(|header| header.stream(engine).map(unit));
    for engine in [Engine::Op, Engine::Pebs, Engine::Perf, Engine::Fetch] {
        match units(engine) {
            [Some(before), Some(after)] if before == after => return Ok((engine, before)),
            _ => {}
        }
    }
    let [before, after] = headers.map(|header| {
        let streams = header.streams.iter();
        let names = streams.map(|s| format!("{} samples by {}", s.engine.name(), unit(s)));
        let names = names.reduce(|all, name| format!("{all} and {name}"));
        names.unwrap_or("no samples".into())
    });
    Err(Incomparable(format!(
        "the first trace has {before} and the second {after}; record both with the same --event \
         and --cycles"
    )))
}

/// The part of the samples that the trace has. The others were lost, or fell in another's turn.
fn coverage(profile: &Profile) -> f64 {
    let sampler = &profile.sampler;
    let sampled = sampler.samples as f64 * sampler.period.unwrap_or(0) as f64;
    if let Some(total) = sampler.estimated_total.filter(|&total| total > 0) {
        return sampled / total as f64;
    }
    let stored = sampler.accounts.filter(|stats| stats.stored > 0);
    let kept = stored.map(|stats| {
        // perf loses samples before they are filtered, and the driver after that.
        let filtered = if profile.through_perf {
            stats.filtered
        } else {
            0
        };
        let read = stats.stored as f64 + filtered as f64;
        read / (read + stats.lost as f64)
    });
    kept.unwrap_or(1.0) * sampler.share.filter(|&share| share > 0.0).unwrap_or(1.0)
}

/// What a trace's sums of periods are multiplied by.
pub(super) fn scale(profile: &Profile, side: usize, per_second: bool) -> Result<f64, Incomparable> {
    let seconds = match profile.seconds() {
        _ if !per_second => 1.0,
        Some(seconds) => seconds,
        None => return Err(Incomparable(format!("{} has no times", SIDES[side]))),
    };
    Ok(1.0 / coverage(profile) / seconds)
}

/// What may make a difference other than the change that was to be measured.
pub(super) fn warnings(profiles: &[Profile; 2], per_second: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for (profile, side) in profiles.iter().zip(SIDES) {
        let mut warn = |text: &str| warnings.push(format!("{side}: {text}"));
        profile.warnings.iter().for_each(|warning| warn(warning));
        let (sampler, missing) = (&profile.sampler, 1.0 - coverage(profile));
        if missing > TOLERANCE {
            warn(&format!(
                "{:.0}% of its samples were lost or fell in another's turn, and are assumed to be \
                 like the rest",
                100.0 * missing
            ));
        }
        let spoils = |gap: &GapTotal| {
            use GapCause::*;
            matches!(gap.cause, Throttled | Evicted | Collision)
                && gap.engine == Some(sampler.engine)
        };
        if profile.recording.gaps.iter().any(spoils) {
            warn("it has gaps that cannot be made up for, so its totals are too low; a report lists them");
        }
        if sampler.hardware_filters {
            warn("the CPU filtered its samples, so its totals are not estimates; record with --software-filters");
        }
        if sampler.period.is_none() {
            warn("its period is not known, so each sample counts as one event");
        }
        for object in &profile.objects {
            let matters = object.samples as f64 > TOLERANCE * sampler.samples as f64;
            if let Some(problem) = object.problem.as_ref().filter(|_| matters) {
                warn(&format!("{} gives no names: {problem}", object.path));
            }
        }
    }

    let mut differ = |what: &str, text: &dyn Fn(&Profile) -> String| {
        let [before, after] = profiles.each_ref().map(text);
        if before != after {
            warnings.push(format!("the {what} differ: {before}, then {after}"));
        }
    };
    let or_none = |text: String| if text.is_empty() { "none".into() } else { text };
    differ("filters", &|p| or_none(p.sampler.filters.join(" and ")));
    differ("CPUs", &|p| {
        p.recording.cpu.clone().unwrap_or("unknown".into())
    });
    differ("rights", &|p| match p.recording.confined {
        true => "the user's own code".into(),
        false => "all code".into(),
    });
    if profiles.iter().all(|p| p.sampler.event.is_some()) {
        differ("events", &|p| p.sampler.event.clone().unwrap_or_default());
    }

    let seconds = profiles
        .each_ref()
        .map(|p| p.seconds().filter(|_| !p.is_of_command));
    if let ([Some(before), Some(after)], false) = (seconds, per_second) {
        if (after - before).abs() > TOLERANCE * before {
            warnings.push(format!(
                "the traces last {before:.2} s and {after:.2} s; --per-second compares rates"
            ));
        }
    }
    warnings
}
