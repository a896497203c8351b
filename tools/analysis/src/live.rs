// SPDX-License-Identifier: MIT OR GPL-2.0

//! The hot functions, data and cache lines of a recording that is still going on.
//!
//! One thread adds all that arrives to a [`Window`]. Another takes a [`Snapshot`] now and then, and
//! has a [`Viewer`] analyse it.

mod tasks;
mod window;

use std::collections::BTreeMap;

use foldhash::HashMap;
use ibs_symbols::{FieldInfo, Loaded, SearchPaths, Symbolizer};
use ibs_trace::{parse_kallsyms, Header, KernelSymbols, Sample};

use crate::code::{Function, Sites};
use crate::counts::{Counts, Traffic};
use crate::data::{AreaId, Process};
use crate::heap::Heap;
use crate::lines::Lines;
use crate::mem_op::MemOp;
use crate::rank;
use crate::selection::{Selection, Selector};
use crate::sharing::{Candidates, ContendedLine, Contention};
use crate::typing::Typing;

pub use self::window::{Snapshot, Window, MAX_SAMPLES};

/// A viewer closes its binaries after this many views, or when it has met this many more files than
/// its first view had. Otherwise it would keep every program that ever ran.
const VIEWS_PER_LOAD: usize = 300;
const NEW_FILES_PER_LOAD: usize = 1000;

/// The accesses to one field of a variable or a mapping, or to all its bytes of unknown type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Datum {
    /// The variable's name, or else as in [`crate::Area::name`].
    pub name: String,
    /// The process that has the mapping. A variable is summed over all processes.
    pub process: Option<Process>,
    /// The field.
    pub field: Option<FieldInfo>,
    /// The accesses.
    pub traffic: Traffic,
}

/// What a snapshot shows. Its lists are ranked as those of a [`crate::Report`] are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct View {
    /// The samples that arrived within the window. `totals` has those that were kept.
    pub arrived: u64,
    /// The samples that were lost since the start of the recording.
    pub lost: u64,
    /// The part of the window that the selection keeps, from 0 to 1, if there is a selection.
    pub matching: Option<f64>,
    /// The sum of the window's samples.
    pub totals: Counts,
    /// The sum of those that have a data address.
    pub traffic: Traffic,
    /// Functions by samples, and then by load latency.
    pub functions: Vec<Function>,
    /// Data by accesses, and then by load latency.
    pub data: Vec<Datum>,
    /// Cache lines by how often they moved between threads.
    pub contended_lines: Vec<ContendedLine>,
}

#[derive(Default)]
struct Cache {
    loaded: Loaded,
    typing: Typing,
    views: usize,
    first_files: usize,
    has_kernel: bool,
}

/// Analyses the snapshots of a recording on this machine, and keeps its binaries open meanwhile.
pub struct Viewer {
    header: Header,
    search: SearchPaths,
    selection: Selection,
    cache: Cache,
}

impl Viewer {
    /// For the recording that has this `header`.
    pub fn new(header: &Header, search: &SearchPaths, selection: &Selection) -> Self {
        Self {
            header: header.clone(),
            search: search.clone(),
            selection: selection.clone(),
            cache: Cache::default(),
        }
    }

    /// The `top` rows of each list, by each of its rankings.
    pub fn view(&mut self, mut snapshot: Snapshot, top: usize) -> View {
        let cache = &mut self.cache;
        // A trace gets the kernel's symbols only at its end.
        if !cache.has_kernel && snapshot.samples.iter().any(|sample| sample.kernel) {
            let kallsyms = std::fs::read("/proc/kallsyms").unwrap_or_default();
            let mut event = KernelSymbols::default();
            event.symbols = parse_kallsyms(&String::from_utf8_lossy(&kallsyms));
            snapshot.events.push(event.into());
            cache.has_kernel = true;
        }
        let (samples, header, typing) = (&mut snapshot.samples, &self.header, &mut cache.typing);
        let view = (cache.loaded).symbolize(snapshot.events, &self.search, |symbols| {
            let (mut selector, all) = (Selector::new(&self.selection, header), samples.len());
            samples.retain(|sample| selector.keeps(sample, symbols));
            let has_filter = !self.selection.keeps_all();
            View {
                matching: has_filter.then(|| samples.len() as f64 / all.max(1) as f64),
                ..analyse(samples, header, top, typing, symbols)
            }
        });

        cache.views += 1;
        if cache.views == 1 {
            cache.first_files = cache.loaded.files();
        }
        let new_files = cache.loaded.files() - cache.first_files;
        if cache.views >= VIEWS_PER_LOAD || new_files >= NEW_FILES_PER_LOAD {
            *cache = Cache::default();
        }
        View {
            arrived: snapshot.arrived,
            lost: snapshot.lost,
            ..view
        }
    }
}

fn analyse(
    samples: &[Sample],
    header: &Header,
    top: usize,
    typing: &mut Typing,
    symbols: &mut Symbolizer,
) -> View {
    let (spaces, heap) = (symbols.spaces(), Heap::default());
    let accesses = || (samples.iter()).filter_map(|s| MemOp::new(s, spaces.site(s), spaces, &heap));
    let (mut sites, mut candidates) = (Sites::default(), Candidates::default());
    for sample in samples {
        sites.add(spaces.site(sample), sample);
    }
    for op in accesses() {
        typing.learn(&op, &heap, symbols);
        candidates.add(&op, spaces);
    }

    let mut contention = Contention::new(candidates, top, header);
    let (mut traffic, mut by_id) = (Traffic::default(), HashMap::<_, Traffic>::default());
    for op in accesses() {
        let field = typing.field(&op, symbols);
        contention.add(&op, field, symbols);
        let variable = symbols.variable(&op.place).map(|(id, _)| id);
        let holder = variable.ok_or(AreaId::of(&op.place));
        by_id.entry((holder, field)).or_default().add(&op);
        traffic.add(&op);
    }
    // Each byte of a field has its own id.
    let mut data = BTreeMap::<_, Traffic>::new();
    for ((holder, field), sum) in by_id {
        let field = field.map(|id| typing.types.describe(id));
        data.entry((holder, field)).or_default().merge(&sum);
    }
    let data = rank::top(&data, top, |sum| (sum.accesses, sum.cycles)).into_iter();
    let data = data.map(|((holder, field), &traffic)| Datum {
        name: holder.map_or_else(|area| area.name(spaces), |id| symbols.describe(id).name),
        process: holder.err().map(|area| area.process(spaces)),
        field: field.clone(),
        traffic,
    });
    let data = data.collect();

    let lines = Lines::new(&sites, false, symbols);
    View {
        totals: sites.totals(),
        traffic,
        functions: lines.top_functions(top, |counts| (counts.samples, counts.cycles)),
        data,
        contended_lines: contention.finish(top, (&heap, typing), symbols),
        ..View::default()
    }
}
