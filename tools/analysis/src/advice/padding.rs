// SPDX-License-Identifier: MIT OR GPL-2.0

//! Advice to pad falsely shared data apart.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Advice, Change};
use super::evidence::{is_costly, reaches, LEAST_SAMPLES};
use crate::counts::Traffic;
use crate::sharing::{Access, ContendedLine, Sharing};

/// Lines that hold the same data, as those of an array of structs do, get one piece of advice.
pub(super) fn advise(lines: &[ContendedLine], has_widths: bool, all: &Traffic) -> Vec<Advice> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for line in lines {
        let accesses = line.accesses.iter().filter(|a| is_busy(samples(a), line));
        let names = accesses.map(|access| {
            let site = access.allocation.as_ref().map(|block| &block.site);
            let name = (&access.variable, &access.type_name, &access.field, site);
            let is_nameless = matches!(name, (None, _, None, None));
            (name, is_nameless.then_some(&access.location))
        });
        if line.sharing == Sharing::FalseSharing {
            let names = BTreeSet::from_iter(names);
            alike.entry(names).or_default().push(line);
        }
    }
    let advise = |lines: Vec<&ContendedLine>| {
        let transfers = lines.iter().map(|line| line.transfers).sum();
        let cycles = lines.iter().map(|line| line.cycles).sum();
        // Stores have no latency, so a line that is only written must show in its transfers.
        let is_frequent = transfers >= LEAST_SAMPLES && reaches(transfers, 1, all.accesses);
        let (data, apart_from) = sides(lines[0])?;
        let is_certain = has_widths || cannot_overlap(&data, &apart_from);
        let is_worth_it = is_frequent || is_costly(transfers, cycles, all);
        (is_certain && is_worth_it).then_some(Advice {
            change: Change::Pad {
                data,
                apart_from,
                lines: lines.len() as u64,
            },
            samples: transfers,
            cycles,
        })
    };
    alike.into_values().filter_map(advise).collect()
}

fn samples(access: &Access) -> u64 {
    access.loads.max(access.stores)
}

/// Stray accesses, such as those that set the data up, are left out.
fn is_busy(samples: u64, line: &ContendedLine) -> bool {
    reaches(samples, 1, line.samples)
}

/// Splits a line into the data of its busiest writer, and what the other threads use.
fn sides(line: &ContendedLine) -> Option<(Vec<Access>, Vec<Access>)> {
    let mut threads = BTreeMap::<i32, (u64, u64)>::new();
    for access in &line.accesses {
        let (stores, all) = threads.entry(access.tid).or_default();
        *stores += access.stores;
        *all += samples(access);
    }
    let (&writer, _) = threads.iter().max_by_key(|&(_, counts)| counts)?;

    // At each offset: the writer's samples, everyone's, and whether the writer stores there.
    let mut offsets = BTreeMap::<u64, (u64, u64, bool)>::new();
    for access in &line.accesses {
        let (own, all, is_written) = offsets.entry(access.offset).or_default();
        *all += samples(access);
        if access.tid == writer {
            *own += samples(access);
            *is_written |= access.stores > 0;
        }
    }
    let belongs = |access: &&Access| {
        let (own, all, is_written) = offsets[&access.offset];
        let is_writers = reaches(own, if is_written { 50 } else { 90 }, all);
        is_busy(all, line) && is_writers == (access.tid == writer)
    };
    let accesses = line.accesses.iter().filter(belongs).cloned();
    let (data, others): (Vec<_>, Vec<_>) = accesses.partition(|access| access.tid == writer);
    (!data.is_empty() && !others.is_empty()).then_some((data, others))
}

/// Without widths, a wide store and a load from its middle look like false sharing. That is ruled
/// out if the two sides lie in different objects, or if each writes its own data.
fn cannot_overlap(data: &[Access], others: &[Access]) -> bool {
    let is_elsewhere = |other: &Access| {
        let start = |access: &Access| access.allocation.as_ref().map(|block| block.start);
        (data.iter()).all(|own| own.variable != other.variable || start(own) != start(other))
    };
    others.iter().all(is_elsewhere) || others.iter().any(|access| access.stores > 0)
}
