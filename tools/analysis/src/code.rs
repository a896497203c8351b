// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples by function and source line.

use crate::counts::{is_access, Counts};
use crate::rank;
use foldhash::HashMap;
use ibs_symbols::{Address, Location, Site, Symbolizer};
use ibs_trace::Sample;
use serde::Serialize;

/// A function, including the code inlined into it. All of an object's code that has neither a
/// symbol nor call frame information counts as one function without a name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name.
    pub name: Option<String>,
    /// As in [`Location::object`].
    pub object: String,
    /// As [`Location::entry`], if that is known.
    pub address: Option<Address>,
    /// As [`Location::label`].
    #[serde(skip)]
    pub label: String,
    /// Its samples.
    #[serde(flatten)]
    pub counts: Counts,
}

/// A source line, or an instruction that has no line. A line of an inlined function gets one of
/// these for each place where it was inlined.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// Where it is.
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
    /// A fused branch has its compare's `site`. Only the compare's access to memory belongs there.
    pub fn add(&mut self, site: Site, sample: &Sample) {
        if sample.fused != Some(true) {
            self.at(site).add(sample);
        } else if is_access(sample) {
            let mut compare = *sample;
            self.at(site.fused_branch())
                .add_branch(compare.branch.take());
            self.at(site).add(&compare);
        } else {
            self.at(site.fused_branch()).add(sample);
        }
    }

    fn at(&mut self, site: Site) -> &mut Counts {
        self.0.entry(site).or_default()
    }

    pub fn samples(&self) -> impl Iterator<Item = (Site, u64)> + '_ {
        self.0.iter().map(|(&site, counts)| (site, counts.samples))
    }

    pub fn by_line(&self, symbols: &mut Symbolizer) -> Lines {
        let mut lines = HashMap::<Location, Counts>::default();
        for (&site, counts) in &self.0 {
            lines.entry(symbols.locate(site)).or_default().merge(counts);
        }
        Lines(lines)
    }
}

/// Samples by line.
pub(crate) struct Lines(HashMap<Location, Counts>);

/// The two rankings of a table, as for [`rank::top`].
type Weights = fn(&Counts) -> (u64, u64);

impl Lines {
    pub fn samples(&self) -> impl Iterator<Item = (&Location, u64)> {
        self.0.iter().map(|(line, counts)| (line, counts.samples))
    }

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
        let mut functions = HashMap::<_, (&Location, Counts)>::default();
        for (location, counts) in &self.0 {
            let key = (&location.object, location.function(), location.entry);
            let function = functions.entry(key);
            function
                .or_insert((location, Counts::default()))
                .1
                .merge(counts);
        }
        let rows = rank::top(&functions, limit, |(_, counts)| weights(counts)).into_iter();
        rows.map(|(&(object, name, entry), &(location, counts))| Function {
            address: (entry != 0).then_some(Address(entry)),
            label: location.label(),
            name: name.map(String::from),
            object: object.clone(),
            counts,
        })
        .collect()
    }
}
