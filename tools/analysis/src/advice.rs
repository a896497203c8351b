// SPDX-License-Identifier: MIT OR GPL-2.0

//! Changes to a program's data that the samples show would help. `docs/advice.md` has the rules.

mod change;
mod evidence;
mod grouping;
mod huge_pages;
mod node;
mod object;
mod padding;

use std::cmp::Reverse;

use ibs_symbols::{FieldId, Symbolizer, Types};
use ibs_trace::Header;

use self::grouping::FieldMisses;
use self::huge_pages::Walks;
use self::node::Placement;
use self::object::Holder;
use crate::counts::Traffic;
use crate::heap::Heap;
use crate::mem_op::MemOp;
use crate::sharing::ContendedLine;

pub use self::change::{Advice, Change};
pub use self::object::Memory;

/// How many contended lines are judged, however many the report shows.
pub(crate) const JUDGED_LINES: usize = 100;

/// Collects what the report's tables lack, once their totals are known.
pub(crate) struct Advisor {
    all: Traffic,
    has_widths: bool,
    fields: FieldMisses,
    /// These two are `None` if the totals already rule their advice out.
    walks: Option<Walks>,
    placement: Option<Placement>,
}

impl Advisor {
    /// `all` is the sum of the accesses that will be added.
    pub fn new(all: Traffic, header: &Header) -> Self {
        Self {
            all,
            has_widths: false,
            fields: FieldMisses::default(),
            walks: Walks::new(&all),
            placement: Placement::new(&all, header),
        }
    }

    pub fn add(&mut self, op: &MemOp, field: Option<FieldId>, symbols: &mut Symbolizer) {
        self.has_widths |= op.width().is_some();
        if let Some(field) = field {
            self.fields.add(op, field);
        }
        if self.walks.is_none() && self.placement.is_none() {
            return;
        }
        let Some(holder) = Holder::at(&op.place, op.block, symbols) else {
            return;
        };
        if let Some(walks) = &mut self.walks {
            walks.add(op, &holder, symbols);
        }
        if let Some(placement) = &mut self.placement {
            placement.add(op, &holder, symbols);
        }
    }

    /// The advice with the most samples comes first.
    pub fn finish(
        self,
        lines: &[ContendedLine],
        (heap, types): (&Heap, &Types),
        symbols: &mut Symbolizer,
    ) -> Vec<Advice> {
        let (all, lines) = (&self.all, &lines[..lines.len().min(JUDGED_LINES)]);
        let mut advice = padding::advise(lines, self.has_widths, all);
        advice.extend(self.fields.advise(lines, all, types, symbols));
        if let Some(walks) = self.walks {
            advice.extend(walks.advise(all, heap, symbols));
        }
        if let Some(placement) = self.placement {
            advice.extend(placement.advise(all, heap, symbols));
        }
        advice.sort_by_key(|advice| Reverse(advice.samples));
        advice
    }
}
