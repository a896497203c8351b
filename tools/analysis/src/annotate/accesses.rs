// SPDX-License-Identifier: MIT OR GPL-2.0

//! What each instruction accessed, and where it found that.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;
use ibs_symbols::{FieldId, FieldInfo, Site, Symbolizer, Types, VariableId};
use ibs_trace::{Sample, Source};
use serde::Serialize;

use crate::counts::{is_access, is_load, source_name};

/// The loads of one instruction that one level of memory served.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LevelLoads {
    /// As [`crate::Level::level`].
    pub level: &'static str,
    /// As [`crate::Level::may_be_l3`].
    pub may_be_l3: bool,
    /// How many.
    pub loads: u64,
}

/// The accesses of one instruction to one field.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FieldAccesses {
    /// Which it is.
    #[serde(flatten)]
    pub info: FieldInfo,
    /// How many.
    pub accesses: u64,
}

/// The accesses of one instruction to one global or static variable.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VariableAccesses {
    /// Its demangled name.
    pub name: String,
    /// How many.
    pub accesses: u64,
}

/// How often each instruction was seen with each `K`.
pub(crate) struct Tally<K>(HashMap<(Site, K), u64>);

/// Loads by instruction, source, and [`LevelLoads::may_be_l3`].
pub(crate) type SiteLevels = Tally<(Option<Source>, bool)>;

/// Accesses that have an address, by instruction, field and variable.
pub(crate) type SiteData = Tally<(Option<FieldId>, Option<VariableId>)>;

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Copy + Eq + Hash> Tally<K> {
    #[inline]
    pub fn add(&mut self, site: Site, key: K) {
        *self.0.entry((site, key)).or_default() += 1;
    }

    pub fn merge(&mut self, other: Self) {
        for (key, count) in other.0 {
            *self.0.entry(key).or_default() += count;
        }
    }

    fn by_site(&self) -> BySite<K> {
        let mut sorted = Vec::from_iter(self.0.iter().map(|(&(site, key), &n)| (site, key, n)));
        sorted.sort_unstable_by_key(|row| row.0);
        BySite(sorted)
    }
}

impl SiteLevels {
    #[inline(always)]
    pub fn add_sample(&mut self, site: Site, sample: &Sample) {
        if is_access(sample) && is_load(sample) {
            self.add(site, (sample.source, sample.may_be_l3 == Some(true)));
        }
    }
}

struct BySite<K>(Vec<(Site, K, u64)>);

impl<K: Copy> BySite<K> {
    /// The sums over `sites` for each name, the greatest first.
    fn sums<N: Ord>(
        &self,
        sites: &[Site],
        mut name: impl FnMut(K) -> Option<N>,
    ) -> impl Iterator<Item = (N, u64)> {
        let mut sums = BTreeMap::new();
        for &site in sites {
            let from = &self.0[self.0.partition_point(|row| row.0 < site)..];
            for &(_, key, count) in from.iter().take_while(|row| row.0 == site) {
                if let Some(name) = name(key) {
                    *sums.entry(name).or_default() += count;
                }
            }
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|&(_, count)| Reverse(count));
        sums.into_iter()
    }
}

/// Both tallies, ready for looking up the sites of an instruction.
pub(crate) struct Accesses<'a> {
    levels: BySite<(Option<Source>, bool)>,
    data: BySite<(Option<FieldId>, Option<VariableId>)>,
    types: &'a Types,
}

impl<'a> Accesses<'a> {
    pub fn new(levels: &SiteLevels, data: &SiteData, types: &'a Types) -> Self {
        Self {
            levels: levels.by_site(),
            data: data.by_site(),
            types,
        }
    }

    pub fn count(&self, sites: &[Site]) -> u64 {
        self.data.sums(sites, |_| Some(())).map(|all| all.1).sum()
    }

    pub fn levels(&self, sites: &[Site]) -> Vec<LevelLoads> {
        let sums = self.levels.sums(sites, Some);
        sums.map(|((source, may_be_l3), loads)| LevelLoads {
            level: source.map_or("unknown", source_name),
            may_be_l3,
            loads,
        })
        .collect()
    }

    pub fn fields(&self, sites: &[Site]) -> Vec<FieldAccesses> {
        let sums = (self.data).sums(sites, |(field, _)| Some(self.types.describe(field?)));
        Vec::from_iter(sums.map(|(info, accesses)| FieldAccesses { info, accesses }))
    }

    pub fn variables(&self, sites: &[Site], symbols: &mut Symbolizer) -> Vec<VariableAccesses> {
        let sums = (self.data).sums(sites, |(_, id)| Some(symbols.describe(id?).name));
        Vec::from_iter(sums.map(|(name, accesses)| VariableAccesses { name, accesses }))
    }
}
