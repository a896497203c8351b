// SPDX-License-Identifier: MIT OR GPL-2.0

//! The tables that are made from the log of accesses, once the totals have chosen their rows.

use std::io;

use ibs_symbols::{AddressSpaces, Locator, Symbolizer};

use crate::advice::Advisor;
use crate::annotate::SiteData;
use crate::data::TopPages;
use crate::fields::Fields;
use crate::heap::Heap;
use crate::heat::Heat;
use crate::mem_op::MemOp;
use crate::op_log::{self, OpLog, Part};
use crate::pipeline;
use crate::sharing::Contention;
use crate::typing::Typing;

/// Those that need names, or the order of the file.
pub(crate) struct Details {
    pub typing: Typing,
    pub fields: Fields,
    pub contention: Contention,
    pub advisor: Advisor,
    /// Only for annotation.
    pub site_data: Option<SiteData>,
}

impl Details {
    #[inline]
    pub fn add(&mut self, op: &MemOp, symbols: &mut Symbolizer) {
        let field = self.typing.field(op, symbols);
        if let Some(field) = field {
            self.fields.add(op, field);
        }
        self.contention.add(op, field, symbols);
        self.advisor.add(op, field, symbols);
        if let Some(data) = &mut self.site_data {
            let variable = symbols.variable(&op.place).map(|(id, _)| id);
            data.add(op.site, (field, variable));
        }
    }
}

/// Those that any thread can add to.
#[derive(Clone)]
pub(crate) struct Maps {
    pub pages: TopPages,
    pub heat: Heat,
}

#[derive(Default)]
struct Job {
    encoded: Vec<u8>,
    ops: Vec<MemOp>,
}

/// Reads the log back.
pub(crate) struct Replay<'a> {
    pub spaces: &'a AddressSpaces,
    pub heap: &'a Heap,
    pub log: &'a OpLog,
    pub threads: usize,
}

impl Replay<'_> {
    /// Adds the accesses of the `parts` to `maps`, which must be empty. `in_order` gets those of
    /// each part on the caller's thread.
    pub fn run(
        &self,
        parts: Vec<Part>,
        maps: &mut Maps,
        mut in_order: impl FnMut(&[MemOp]),
    ) -> io::Result<()> {
        let mut parts = parts.into_iter();
        let read = |job: &mut Job| match parts.next() {
            Some(part) => self.log.read(part, &mut job.encoded).map(|()| true),
            None => Ok(false),
        };
        let work = |(maps, locator, ops): &mut (Maps, Locator, Vec<MemOp>), job: &mut Job| {
            self.decode(&job.encoded, ops, maps, locator);
            pipeline::hand_over(ops, &mut job.ops);
        };
        let finish = |job: &mut Job| in_order(&job.ops);
        let new_worker = || (maps.clone(), Locator::new(self.spaces), Vec::new());
        for (more, ..) in pipeline::run(self.threads, new_worker, read, work, finish)? {
            maps.pages.merge(more.pages);
            maps.heat.merge(&more.heat);
        }
        Ok(())
    }

    fn decode(&self, encoded: &[u8], ops: &mut Vec<MemOp>, maps: &mut Maps, locator: &mut Locator) {
        for packed in op_log::decode(encoded) {
            let sample = packed.to_sample();
            ops.push(packed.locate(&sample, locator.site(&sample), locator, self.heap));
            let op = &ops[ops.len() - 1];
            maps.pages.add(op);
            maps.heat.add(op);
        }
    }
}
