// SPDX-License-Identifier: MIT OR GPL-2.0

//! Accesses by variable.

use foldhash::HashMap;
use ibs_symbols::{Symbolizer, VariableId, VariableInfo};
use serde::Serialize;

use crate::counts::Traffic;
use crate::data::{page_of, weights, Page, PageId, TopPages};
use crate::mem_op::MemOp;
use crate::rank;

/// A global or static variable, over all processes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Variable {
    /// Its demangled name.
    pub name: String,
    /// The binary that has it.
    pub object: String,
    /// Its size in bytes.
    pub size: u64,
    /// The accesses to it.
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Default)]
pub(crate) struct Variables {
    traffic: HashMap<VariableId, Traffic>,
    accesses_by_page: HashMap<(PageId, VariableId), u64>,
}

impl Variables {
    #[inline]
    pub fn add(&mut self, op: &MemOp, symbols: &mut Symbolizer) {
        if let Some((variable, _)) = symbols.variable(&op.place) {
            self.traffic.entry(variable).or_default().add(op);
            let in_page = self.accesses_by_page.entry((page_of(&op.place), variable));
            *in_page.or_default() += 1;
        }
    }

    pub fn top(&self, limit: usize, symbols: &mut Symbolizer) -> Vec<Variable> {
        let rows = rank::top(&self.traffic, limit, weights).into_iter();
        rows.map(|(&id, &traffic)| {
            let VariableInfo {
                name, object, size, ..
            } = symbols.describe(id);
            Variable {
                name,
                object,
                size,
                traffic,
            }
        })
        .collect()
    }

    /// Each page has its busiest variable, unless more of its accesses are to no variable.
    pub fn name_pages(&self, pages: TopPages, symbols: &mut Symbolizer) -> Vec<Page> {
        // For each page: the accesses to all of its variables, and the busiest of those.
        let mut named = HashMap::<PageId, (u64, (u64, Option<VariableId>))>::default();
        for (&(page, variable), &accesses) in &self.accesses_by_page {
            let (all, busiest) = named.entry(page).or_default();
            *all += accesses;
            *busiest = (accesses, Some(variable)).max(*busiest);
        }
        let pages = pages.finish(symbols.spaces());
        let name = |(id, mut page): (PageId, Page)| {
            let (all, busiest) = named.get(&id).copied().unwrap_or_default();
            let (_, variable) = busiest.max((page.traffic.accesses - all, None));
            page.variable = variable.map(|variable| symbols.describe(variable).name);
            page
        };
        pages.into_iter().map(name).collect()
    }
}
