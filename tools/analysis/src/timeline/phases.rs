// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds phases: it joins the two most alike neighbours until all that remain clearly differ.

use std::collections::BTreeMap;

use foldhash::HashMap;
use ibs_symbols::{Site, Symbolizer};
use serde::Serialize;

use super::bins::Bin;
use crate::activity::Activity;

/// Neighbours are two phases if this part of their samples is in different functions.
const DISTINCT: f64 = 0.25;

/// So are those whose latency for each sample differs by this factor,
const SLOWER: f64 = 3.0;
/// if the slower has so many timed samples, and the other would have had as many at that rate.
const TIMED: f64 = 64.0;

/// So many empty slices in a row are a phase, if the others have on average `BUSY` samples.
const IDLE_SLICES: usize = 2;
const BUSY: u64 = 10;

const MOST_PHASES: usize = 10;

/// A phase lists at most so many functions, each with at least this share.
const LISTED: usize = 3;
const LISTED_SHARE: f64 = 0.1;

/// A stretch of time in which the program does much the same.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Phase {
    /// When it starts.
    pub start_ns: u64,
    /// When the next does.
    pub end_ns: u64,
    /// Its samples.
    #[serde(flatten)]
    pub activity: Activity,
    /// Its busiest functions.
    pub functions: Vec<PhaseFunction>,
}

/// A function that is busy in a [`Phase`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PhaseFunction {
    /// As [`Location::label`](crate::Location::label).
    pub name: String,
    /// Its part of the phase's samples, from 0 to 1, estimated from up to 256 of each slice.
    pub share: f64,
}

/// Adjacent slices.
#[derive(Default)]
struct Segment {
    start_ns: u64,
    slices: usize,
    is_idle: bool,
    activity: Activity,
    /// The estimated samples of each function.
    functions: BTreeMap<String, f64>,
    /// How many draws that rests on.
    draws: usize,
}

impl Segment {
    fn new(start_ns: u64, bin: Option<&Bin>, mut label: impl FnMut(Site) -> String) -> Self {
        let mut segment = Self {
            start_ns,
            slices: 1,
            ..Self::default()
        };
        if let Some(bin) = bin {
            (segment.activity, segment.draws) = (bin.activity, bin.draws.len());
            let mut sites = Vec::from_iter(bin.draws.iter().map(|draw| draw.site));
            sites.sort_unstable();
            for same in sites.chunk_by(PartialEq::eq) {
                let samples = bin.activity.samples as f64 * same.len() as f64 / sites.len() as f64;
                *segment.functions.entry(label(same[0])).or_default() += samples;
            }
        }
        segment
    }

    fn append(&mut self, next: Self) {
        self.slices += next.slices;
        self.is_idle &= next.is_idle;
        self.draws += next.draws;
        self.activity.merge(&next.activity);
        for (name, samples) in next.functions {
            *self.functions.entry(name).or_default() += samples;
        }
    }

    fn share(&self, function: &str) -> f64 {
        let samples = self.functions.get(function);
        samples.map_or(0.0, |samples| samples / self.activity.samples as f64)
    }

    /// How much two differ, from 0 to 1, and how much of that chance can explain.
    fn difference(&self, other: &Self) -> (f64, f64) {
        if self.draws == 0 || other.draws == 0 {
            return (f64::from(u8::from(self.is_idle != other.is_idle)), 0.0);
        }
        let (own_draws, other_draws) = (self.draws as f64, other.draws as f64);
        let deviation = (1.0 / own_draws + 1.0 / other_draws).sqrt();
        let only_other = other.functions.keys();
        let only_other = only_other.filter(|name| !self.functions.contains_key(*name));
        // The total variation distance. `noise` is its mean between two draws of the same
        // functions, plus three standard deviations.
        let (mut distance, mut noise) = (0.0, deviation);
        for name in self.functions.keys().chain(only_other) {
            let (own, others) = (self.share(name), other.share(name));
            let both = (own * own_draws + others * other_draws) / (own_draws + other_draws);
            distance += (own - others).abs() / 2.0;
            noise += 0.4 * deviation * (both * (1.0 - both)).max(0.0).sqrt();
        }
        let slowdown = slowdown(&self.activity, &other.activity);
        let slowdown = slowdown.max(self::slowdown(&other.activity, &self.activity));
        match slowdown > distance - noise {
            true => (slowdown.max(distance), slowdown.max(distance) - slowdown),
            false => (distance, noise),
        }
    }

    fn finish(self, slice_ns: u64) -> Phase {
        let functions = self.functions.keys().map(|name| PhaseFunction {
            name: name.clone(),
            share: (self.share(name) * 1000.0).round() / 1000.0,
        });
        let mut functions = Vec::from_iter(functions);
        functions.sort_by(|a, b| b.share.total_cmp(&a.share));
        let busy = functions.iter().filter(|f| f.share >= LISTED_SHARE).count();
        functions.truncate(busy.clamp(1, LISTED));
        Phase {
            start_ns: self.start_ns,
            end_ns: self.start_ns + self.slices as u64 * slice_ns,
            activity: self.activity,
            functions,
        }
    }
}

/// How much slower `slow` is than `fast`, on the scale on which [`SLOWER`] is [`DISTINCT`].
fn slowdown(slow: &Activity, fast: &Activity) -> f64 {
    let rate = |activity: &Activity| activity.cycles as f64 / activity.samples as f64;
    let fewer = slow.samples.min(fast.samples) as f64 / slow.samples as f64;
    match slow.timed as f64 * fewer >= TIMED && rate(slow) > rate(fast) {
        true => (1.0 - rate(fast) / rate(slow)) * DISTINCT / (1.0 - 1.0 / SLOWER),
        false => 0.0,
    }
}

/// `slices` has the start and the samples of each.
pub(super) fn find(
    slices: &[(u64, Option<&Bin>)],
    slice_ns: u64,
    symbols: &mut Symbolizer,
) -> Vec<Phase> {
    let mut labels = HashMap::default();
    let mut label = |site| {
        String::clone(
            labels
                .entry(site)
                .or_insert_with(|| symbols.locate(site).label()),
        )
    };
    let segment = |&(start_ns, bin): &(u64, Option<&Bin>)| Segment::new(start_ns, bin, &mut label);
    let mut segments = Vec::from_iter(slices.iter().map(segment));
    let samples: u64 = segments.iter().map(|each| each.activity.samples).sum();
    if samples >= BUSY * segments.iter().filter(|each| each.draws > 0).count() as u64 {
        let runs = segments.chunk_by_mut(|a, b| a.draws == 0 && b.draws == 0);
        let idle = runs.filter(|run| run.len() >= IDLE_SLICES).flatten();
        idle.for_each(|each| each.is_idle = true);
    }
    while let Some(index) = most_alike(&segments).or_else(|| transition(&segments)) {
        let next = segments.remove(index + 1);
        segments[index].append(next);
    }
    let segments = segments.into_iter();
    segments.map(|each| each.finish(slice_ns)).collect()
}

/// The first of the two neighbours to join next, unless all differ clearly.
fn most_alike(segments: &[Segment]) -> Option<usize> {
    let pairs = segments.windows(2).map(|two| two[0].difference(&two[1]));
    let is_alike = |&(_, (distance, noise)): &(usize, (f64, f64))| {
        distance - noise < DISTINCT || segments.len() > MOST_PHASES
    };
    let alike = pairs.enumerate().filter(is_alike);
    Some(alike.min_by(|a, b| a.1 .0.total_cmp(&b.1 .0))?.0)
}

/// The slice in which one phase gives way to the next is a mix of both. This finds such a slice,
/// and gives the first of the pair that it makes with the nearer of its neighbours.
fn transition(segments: &[Segment]) -> Option<usize> {
    segments.windows(3).enumerate().find_map(|(index, three)| {
        let distance = |a: usize, b: usize| three[a].difference(&three[b]).0;
        let (before, after) = (distance(0, 1), distance(1, 2));
        let is_mix = three[1].slices == 1 && before + after < distance(0, 2) + DISTINCT;
        is_mix.then_some(index + usize::from(after < before))
    })
}
