// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples by function and source line.

use crate::symbols::{Location, Site, Symbols};
use crate::{rank, Counts};
use foldhash::HashMap;
use ibs_trace::Sample;
use serde::Serialize;

/// A function with all that was inlined into it, or all the code of an object that has no name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name.
    pub name: Option<String>,
    /// As in [`Location::object`].
    pub object: String,
    /// Its samples.
    #[serde(flatten)]
    pub counts: Counts,
}

/// A source line by one path of inlining, or an instruction that has no line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// Which.
    #[serde(flatten)]
    pub location: Location,
    /// Its samples.
    #[serde(flatten)]
    pub counts: Counts,
}

/// Samples by instruction.
#[derive(Default)]
pub(crate) struct Sites(HashMap<Site, Counts>);

impl Sites {
    pub fn add(&mut self, site: Site, sample: &Sample) {
        self.0.entry(site).or_default().add(sample);
    }

    pub fn samples(&self) -> impl Iterator<Item = (Site, u64)> + '_ {
        self.0.iter().map(|(&site, counts)| (site, counts.samples))
    }

    pub fn by_line(&self, symbols: &mut Symbols) -> Lines {
        let mut lines = HashMap::<Location, Counts>::default();
        for (&site, counts) in &self.0 {
            lines.entry(symbols.locate(site)).or_default().merge(counts);
        }
        Lines(lines)
    }
}

/// Samples by line.
pub(crate) struct Lines(HashMap<Location, Counts>);

/// The two weights by which rows are chosen. A row without either is left out.
type Weights = fn(&Counts) -> (u64, u64);

impl Lines {
    pub fn totals(&self) -> Counts {
        let mut totals = Counts::default();
        self.0.values().for_each(|counts| totals.merge(counts));
        totals
    }

    pub fn top(&self, limit: usize, weights: Weights) -> Vec<Line> {
        let rows = rank::top(&self.0, limit, weights).into_iter();
        rows.map(|(location, &counts)| Line {
            location: location.clone(),
            counts,
        })
        .collect()
    }

    pub fn top_functions(&self, limit: usize, weights: Weights) -> Vec<Function> {
        let mut functions = HashMap::<_, Counts>::default();
        for (location, counts) in &self.0 {
            let key = (&location.object, location.function(), location.entry);
            functions.entry(key).or_default().merge(counts);
        }
        let rows = rank::top(&functions, limit, weights).into_iter();
        rows.map(|(&(object, name, _), &counts)| Function {
            name: name.map(String::from),
            object: object.clone(),
            counts,
        })
        .collect()
    }
}
