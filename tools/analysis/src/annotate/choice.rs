// SPDX-License-Identifier: MIT OR GPL-2.0

//! Gathers the sampled instructions of each function, and finds the functions that were asked for.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use ibs_symbols::{Address, Site, Symbolizer};

use crate::code::{Function, Sites};
use crate::counts::Counts;
use crate::short_names::is_called;

/// Which functions to annotate.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Annotate {
    /// The one with the most samples.
    #[default]
    Hottest,
    /// The one with this name, with or without its arguments, or else the one that it was inlined
    /// into. `0x` and the address of its first or of a sampled instruction is a name too.
    Named(String),
    /// Those that the report's tables of functions and of lines name.
    InTables,
}

/// A function's object, and its [`ibs_symbols::Location::entry`].
pub(crate) type FunctionKey<'a> = (&'a str, u64);

/// One build of one function.
pub(super) struct Group {
    pub function: Function,
    /// Each with its address, in order.
    pub sites: Vec<(u64, Site, Counts)>,
    /// The name that was asked for is that of a function inlined into it.
    has_inlined: bool,
}

#[derive(Default)]
pub(super) struct Chosen {
    pub groups: Vec<Group>,
    pub ambiguous: Vec<Function>,
    pub others: Vec<Function>,
    pub inlined: bool,
}

pub(super) fn choose(
    sites: &Sites,
    which: &Annotate,
    in_tables: &[FunctionKey],
    symbols: &mut Symbolizer,
) -> Chosen {
    let name = match which {
        Annotate::Named(name) => Some(name.trim()),
        _ => None,
    };
    let mut groups = gather(sites, name, symbols);
    match name {
        Some(name) => return by_name(groups, name),
        None if matches!(which, Annotate::Hottest) => groups.truncate(1),
        None => {
            let named = HashSet::from_iter(in_tables);
            groups.retain(|Group { function, .. }| {
                named.contains(&(&*function.object, function.address.map_or(0, |at| at.0)))
            });
        }
    }
    Chosen {
        groups,
        ..Chosen::default()
    }
}

/// All sampled functions, the one with the most samples first.
fn gather(sites: &Sites, name: Option<&str>, symbols: &mut Symbolizer) -> Vec<Group> {
    let mut groups = HashMap::<_, Group>::default();
    // Whether `name` fits each inlined function. Matching is slow, and the same ones recur.
    let mut fits = HashMap::<String, bool>::default();
    for (site, counts) in sites.iter() {
        let Some(address) = symbols.address(site) else {
            continue;
        };
        let location = symbols.locate(site);
        let key = (location.object.clone(), location.entry, location.label());
        let group = groups.entry((key, symbols.build_key(site)));
        let group = group.or_insert_with(|| Group {
            function: Function {
                name: location.function().map(String::from),
                object: location.object.clone(),
                address: (location.entry != 0).then_some(Address(location.entry)),
                label: location.label(),
                counts: Counts::default(),
            },
            sites: Vec::new(),
            has_inlined: false,
        });
        group.function.counts.merge(counts);
        group.sites.push((address, site, *counts));
        let inlined = location.frames.into_iter().rev().skip(1);
        for (label, name) in inlined.filter_map(|frame| frame.function.zip(name)) {
            let fit = fits.entry(label);
            group.has_inlined |= *fit.or_insert_with_key(|label| is_called(label, name));
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_unstable_by(|a, b| {
        let weight =
            |group: &Group| Reverse((group.function.counts.samples, group.function.counts.cycles));
        (weight(&a.1), &a.0).cmp(&(weight(&b.1), &b.0))
    });
    let mut groups = Vec::from_iter(groups.into_iter().map(|(_, group)| group));
    for group in &mut groups {
        (group.sites).sort_unstable_by_key(|&(address, site, _)| (address, site));
    }
    groups
}

fn by_name(mut groups: Vec<Group>, name: &str) -> Chosen {
    let digits = name.strip_prefix("0x").or(name.strip_prefix("0X"));
    let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    // The first of these that fits any function decides.
    let readings: [&dyn Fn(&Group) -> bool; 5] = [
        &|group| group.function.label == name,
        &|group| address.is_some() && group.function.address == address.map(Address),
        &|group| group.sites.iter().any(|site| Some(site.0) == address),
        &|group| is_called(&group.function.label, name),
        &|group| group.has_inlined,
    ];
    let functions = |groups: Vec<Group>| groups.into_iter().map(|g| g.function).collect();
    let mut chosen = Chosen::default();
    match readings.iter().position(|fits| groups.iter().any(fits)) {
        None => chosen.others = functions(groups),
        Some(reading) => {
            groups.retain(readings[reading]);
            chosen.inlined = reading == readings.len() - 1;
            match groups.len() {
                1 => chosen.groups = groups,
                _ => chosen.ambiguous = functions(groups),
            }
        }
    }
    chosen
}
