// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sums the samples of one trace, each weighted by its own period.

use std::collections::BTreeMap;

use foldhash::HashMap;
use ibs_core::intel::event::store_period;
use ibs_symbols::{FieldId, FieldInfo, Location, Object, Site, Symbolizer};
use ibs_trace::{Engine, Error, Item, Reader, Sample};

use super::tally::Tally;
use crate::counts::{cycles, is_access, is_load, is_store};
use crate::heap::{AllocationSite, Heap, StackId};
use crate::mem_op::MemOp;
use crate::own_code::fold_library_frames;
use crate::recording::{Recording, RecordingBuilder, Sampler};
use crate::seen::SeenSamples;
use crate::selection::{Selected, Selection, Selector};
use crate::typing::Typing;

/// What an allocation site allocated, and the accesses to that.
#[derive(Default)]
pub(super) struct Allocated {
    pub type_name: Option<String>,
    pub blocks: u64,
    pub bytes: u64,
    pub tally: Tally,
}

pub(super) struct Profile {
    pub recording: Recording,
    /// The engine that is compared.
    pub sampler: Sampler,
    pub selected: Option<Selected>,
    pub through_perf: bool,
    /// The recording lasted as long as the work did, and not for some chosen time.
    pub is_of_command: bool,
    pub warnings: Vec<String>,
    pub objects: Vec<Object>,
    pub totals: Tally,
    pub code: Vec<(Site, Location, Tally)>,
    /// It has the sites without samples too, which keep the others in their places in the order.
    pub allocations: BTreeMap<AllocationSite, Allocated>,
    pub fields: Vec<(FieldInfo, Tally)>,
}

impl Profile {
    /// There is none if `engine` has no samples.
    pub fn read<E: From<Error>>(
        mut open: impl FnMut() -> Result<Reader, E>,
        (engine, selection): (Engine, &Selection),
        mut recording: RecordingBuilder,
        heap: &Heap,
        symbols: &mut Symbolizer,
    ) -> Result<Option<Self>, E> {
        let (spaces, mut reader) = (symbols.spaces(), open()?);
        let header = reader.header();
        let mut selector = Selector::new(selection, header);
        let with_stores = !header.imported && header.stream(engine).is_some_and(|s| s.with_stores);
        let tally = |sample: &Sample| {
            let period = match recording.period(sample) {
                0 => 1,
                period if with_stores && is_store(sample) && !is_load(sample) => {
                    store_period(period)
                }
                period => period,
            };
            let waits = is_access(sample) || engine == Engine::Fetch;
            Tally::new(period as f64, cycles(sample).filter(|_| waits).unwrap_or(0))
        };

        let (mut totals, mut typing, mut has_data) = (Tally::default(), Typing::default(), false);
        let mut seen = SeenSamples::default();
        let mut sites = HashMap::<Site, Tally>::default();
        let mut stacks = HashMap::<StackId, Tally>::default();
        for_each_sample(&mut reader, |sample| {
            seen.add(sample, recording.period(sample));
            if sample.engine != engine || !selector.keeps(sample, symbols) {
                return;
            }
            let (site, tally) = (spaces.site(sample), tally(sample));
            totals.merge(tally);
            sites.entry(site).or_default().merge(tally);
            if let Some(op) = MemOp::new(sample, site, spaces, heap) {
                has_data = true;
                typing.learn(&op, heap, symbols);
                if let Some(block) = op.block {
                    stacks.entry(block.stack).or_default().merge(tally);
                }
            }
        })?;

        let selected = selector.finish(symbols);
        let mut fields = HashMap::<FieldId, Tally>::default();
        if has_data {
            let mut again = open()?;
            again.want_only_data();
            for_each_sample(&mut again, |sample| {
                let op = MemOp::new(sample, spaces.site(sample), spaces, heap);
                let op = op.filter(|_| sample.engine == engine && selector.keeps(sample, symbols));
                if let Some(field) = op.and_then(|op| typing.field(&op, symbols)) {
                    fields.entry(field).or_default().merge(tally(sample));
                }
            })?;
        }

        let mut allocations = BTreeMap::<_, Allocated>::new();
        for (id, stack) in heap.stacks() {
            let site = allocations.entry(heap.site(id, symbols)).or_default();
            site.type_name = site.type_name.take().max(typing.type_of(id));
            site.blocks = site.blocks.saturating_add(stack.blocks);
            site.bytes = site.bytes.saturating_add(stack.bytes);
            site.tally
                .merge(stacks.get(&id).copied().unwrap_or_default());
        }
        let locate = |(&site, &tally)| {
            let mut location = symbols.locate(site);
            fold_library_frames(&mut location);
            (site, location, tally)
        };
        let code = Vec::from_iter(sites.iter().map(locate));
        let describe = |(field, tally)| (typing.types.describe(field), tally);

        let header = reader.header();
        recording.add_warnings(reader.warnings());
        let recording = recording.finish(&seen, header, spaces);
        let mut samplers = recording.samplers.iter();
        let sampler = samplers.find(|sampler| sampler.engine == engine && sampler.samples > 0);
        Ok(sampler.cloned().map(|sampler| Self {
            sampler,
            selected,
            through_perf: header.backend == "perf",
            is_of_command: !header.command.is_empty()
                && header.tasks == Default::default()
                && (header.target.is_some() || header.imported),
            warnings: reader.warnings().iter().map(ToString::to_string).collect(),
            objects: symbols.objects(code.iter().map(|row| (row.0, row.2.samples))),
            fields: fields.into_iter().map(describe).collect(),
            recording,
            totals,
            code,
            allocations,
        }))
    }

    /// The time for which it was sampling.
    pub fn seconds(&self) -> Option<f64> {
        let seconds = self.recording.seconds? - self.recording.paused_seconds.unwrap_or(0.0);
        (seconds > 0.0).then_some(seconds)
    }

    /// That of the binary at `path`, if only one binary ran from there.
    pub fn build_id(&self, path: &str) -> Option<&str> {
        let mut found = self.objects.iter().filter(|object| object.path == path);
        let first = found.next().filter(|_| found.next().is_none());
        first?.build_id.as_deref()
    }
}

fn for_each_sample(reader: &mut Reader, mut visit: impl FnMut(&Sample)) -> Result<(), Error> {
    while let Some(item) = reader.next_item()? {
        if let Item::Batch(batch) = item {
            batch.for_each_sample(&mut visit);
        }
    }
    Ok(())
}
