// SPDX-License-Identifier: MIT OR GPL-2.0

//! Lists the instructions of one function, each with its samples.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use ibs_symbols::{Address, Disassembler, Frame, FunctionCode, Site, Symbolizer, Target};
use serde::Serialize;

use super::accesses::{Accesses, FieldAccesses, LevelLoads, VariableAccesses};
use crate::counts::Counts;
use crate::own_code::fold_library_frames;

/// A function with no more instructions than this is listed whole.
const SHORT_FUNCTION: usize = 100;

/// A longer one lists so many instructions before and after each that was sampled.
const CONTEXT: usize = 6;

/// Of a larger function, only the sampled instructions are decoded.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

/// An instruction and its samples.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Instruction {
    /// Of the same kind as [`crate::Location::address`].
    pub address: Address,
    /// As in [`crate::Location`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub branch_after: bool,
    /// Its disassembly, if the code could be read.
    pub text: Option<String>,
    /// The function or variable that it refers to.
    pub target: Option<Target>,
    /// Whether code is left out before it.
    pub gap_before: bool,
    /// Whether it is the last that is listed, and the function goes on.
    pub gap_after: bool,
    /// As in [`crate::Location`].
    pub frames: Vec<Frame>,
    /// Those frames without the inlined functions of libraries, as in the table of source lines.
    #[serde(skip)]
    pub own_frames: Vec<Frame>,
    /// Its samples.
    #[serde(flatten)]
    pub counts: Counts,
    /// Its loads and stores that have an address.
    pub accesses: u64,
    /// Where its loads found their data, the commonest first.
    pub levels: Vec<LevelLoads>,
    /// The fields that it accessed, the commonest first.
    pub fields: Vec<FieldAccesses>,
    /// The variables that it accessed, the commonest first.
    pub variables: Vec<VariableAccesses>,
    #[serde(skip)]
    pub(super) site: Site,
}

/// The samples at each address, and at the branch after it. A binary that was mapped in several
/// ways has several sites for one instruction.
type Rows = BTreeMap<(u64, bool), (Counts, Vec<Site>)>;

pub(super) struct Lister<'a> {
    pub disassembler: Disassembler,
    pub accesses: &'a Accesses<'a>,
    /// The samples are of fetches, which can start in the middle of an instruction.
    pub fetches: bool,
    pub full: bool,
    /// Whether to list any instruction that has no sample.
    pub context: bool,
}

impl Lister<'_> {
    /// The instructions of the function that has `sites`, and why they have no text, if so.
    pub fn list(
        &mut self,
        sites: &[(u64, Site, Counts)],
        symbols: &mut Symbolizer,
    ) -> (Vec<Instruction>, Option<String>) {
        let (first_address, first_site, _) = sites[0];
        let found = FunctionCode::new(symbols, first_site);
        let code = found.as_ref().ok();
        let bounds = code.and_then(FunctionCode::bounds);
        let decoded = bounds
            .clone()
            .filter(|all| all.end - all.start <= MAX_FUNCTION_BYTES);
        let sweep = |rows: &Rows| match code.zip(decoded.clone()) {
            Some((code, bounds)) => starts(code, bounds, rows),
            None => Vec::new(),
        };

        let whole = if self.fetches {
            sweep(&Rows::new())
        } else {
            Vec::new()
        };
        let mut rows = Rows::new();
        for &(address, site, ref counts) in sites {
            let key = if site.is_fused_branch() {
                let branch = code.and_then(|code| code.branch_after(address));
                branch.map_or((address, true), |branch| (branch, false))
            } else {
                let start = whole[..whole.partition_point(|&start| start <= address)].last();
                (start.copied().unwrap_or(address), false)
            };
            let row = rows.entry(key).or_default();
            row.0.merge(counts);
            row.1.push(site);
        }
        if self.context {
            for address in self.unsampled(&sweep(&rows), &rows) {
                rows.entry((address, false)).or_default();
            }
        }

        let mut next = bounds.as_ref().map(|bounds| bounds.start);
        let mut instructions = Vec::with_capacity(rows.len());
        for ((address, branch_after), (counts, sites)) in rows {
            // A JIT compiler can have several copies of a function, and each has sites of its own.
            let site = match code {
                Some(_) => first_site.moved(address.wrapping_sub(first_address)),
                None => sites[0],
            };
            let readable = code.filter(|_| !branch_after);
            let decoded =
                readable.map(|code| self.disassembler.instruction(symbols, code, address));
            let (text, target) = decoded.unzip();
            let mut location = symbols.locate(site);
            let frames = location.frames.clone();
            fold_library_frames(&mut location);
            instructions.push(Instruction {
                address: Address(address),
                branch_after,
                text,
                target: target.flatten(),
                gap_before: next.is_some_and(|next| next < address),
                gap_after: false,
                frames,
                own_frames: location.frames,
                counts,
                accesses: self.accesses.count(&sites),
                levels: self.accesses.levels(&sites),
                fields: self.accesses.fields(&sites),
                variables: self.accesses.variables(&sites, symbols),
                site,
            });
            next = code.map(|code| code.after(address));
        }
        if let Some((last, (next, bounds))) = instructions.last_mut().zip(next.zip(bounds)) {
            last.gap_after = next < bounds.end;
        }
        (instructions, found.err())
    }

    /// Those of the function's instructions that are listed even if they have no sample.
    fn unsampled(&self, starts: &[u64], rows: &Rows) -> Vec<u64> {
        if self.full || starts.len() <= SHORT_FUNCTION {
            return starts.into();
        }
        let is_near = |&index: &usize| {
            let first = starts[index.saturating_sub(CONTEXT)];
            let last = starts[(index + CONTEXT).min(starts.len() - 1)];
            rows.range((first, false)..=(last, true)).next().is_some()
        };
        let near = (0..starts.len()).filter(is_near);
        near.map(|index| starts[index]).collect()
    }
}

/// The address of each instruction within `bounds`.
///
/// Decoding starts again at each sampled address, which is known to have an instruction. Data among
/// the code, or a jump over a `lock` prefix, would otherwise hide it.
fn starts(code: &FunctionCode, bounds: Range<u64>, sampled: &Rows) -> Vec<u64> {
    let next = |&address: &u64| {
        let later = sampled.range((Excluded((address, true)), Unbounded)).next();
        Some((code.after(address)).min(later.map_or(u64::MAX, |(&(at, _), _)| at)))
    };
    let all = std::iter::successors(Some(bounds.start), next);
    all.take_while(|&address| address < bounds.end).collect()
}
