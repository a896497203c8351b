// SPDX-License-Identifier: MIT OR GPL-2.0

//! pprof's profile: the sums of the samples that have the same stack and the same labels.

mod proto;
mod tables;

use std::io::{self, Write};

use flate2::{write::GzEncoder, Compression};
use foldhash::HashMap;
use ibs_analysis::{TextId, Weight, Weights};
use ibs_trace::{printable, Batch, Header};
use prost::Message;

use crate::columns::source_label;
use crate::sink::{Context, Output, Sink};
use crate::stacks::Stacks;
use proto::{Label, Profile, Sample, ValueType};
use tables::Tables;

/// The values of each sample, with their names and units.
const VALUES: [(Weight, &str, &str); 3] = [
    (Weight::Samples, "samples", "count"),
    (Weight::Latency, "latency", "cycles"),
    (Weight::Misses, "misses", "count"),
];
const DATA_LABELS: [&str; 5] = ["mapping", "variable", "allocation", "type", "field"];

/// What the samples of one sum have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    stack: u32,
    pid: Option<i32>,
    tid: Option<i32>,
    comm: Option<usize>,
    source: Option<&'static str>,
    data: [Option<TextId>; DATA_LABELS.len()],
}

pub struct Pprof<'a> {
    out: Output<'a>,
    start_ns: i64,
    weight: Weight,
    stacks: Stacks,
    sums: HashMap<Key, Weights>,
}

impl<'a> Pprof<'a> {
    /// `weight` is the value that pprof shows first.
    pub fn new(out: Output<'a>, header: &Header, weight: Weight) -> Self {
        Self {
            out,
            start_ns: header.clock.unix_ns,
            weight,
            stacks: Stacks::default(),
            sums: HashMap::default(),
        }
    }
}

impl Sink for Pprof<'_> {
    fn write(&mut self, batch: &Batch, context: &mut Context) -> io::Result<()> {
        for (sample, stored) in batch.samples().zip(batch.stacks()) {
            let names = context.namer().names(&sample);
            let key = Key {
                stack: self.stacks.add(&sample, stored, context.namer()),
                pid: sample.pid,
                tid: sample.tid,
                comm: context.threads.of_sample(&sample),
                source: sample.source.map(source_label),
                data: [
                    names.mapping,
                    names.variable,
                    names.allocation,
                    names.type_name,
                    names.field,
                ],
            };
            *self.sums.entry(key).or_default() += Weights::of(&sample);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, context: &mut Context) -> io::Result<()> {
        let mut out = GzEncoder::new(self.out, Compression::default());
        let mut tables = Tables::new();
        let mut sums = Vec::from_iter(self.sums);
        sums.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        // Messages that follow each other are read as one, so only a few samples need be in memory.
        for some in sums.chunks(1024) {
            let mut part = Profile::default();
            for (key, weights) in some {
                let nodes = self.stacks.outwards(key.stack);
                let frames = nodes.map(|(_, node)| tables.location(node.frame, context.namer()));
                part.sample.push(Sample {
                    location_id: frames.collect(),
                    value: VALUES.map(|value| weights.get(value.0) as i64).into(),
                    label: labels(key, context, &mut tables),
                });
            }
            out.write_all(&part.encode_to_vec())?;
        }
        for (weight, name, unit) in VALUES {
            let (r#type, unit) = (tables.text(name), tables.text(unit));
            tables.profile.sample_type.push(ValueType { r#type, unit });
            if weight == self.weight {
                tables.profile.default_sample_type = r#type;
            }
        }
        tables.profile.time_nanos = self.start_ns;
        out.write_all(&tables.profile.encode_to_vec())?;
        out.finish()?.flush()
    }
}

fn labels(key: &Key, context: &Context, tables: &mut Tables) -> Vec<Label> {
    let comm = key.comm.map(|index| context.threads.text(index));
    let of_data = key.data.map(|id| id.map(|id| context.text(id)));
    let texts = [("comm", comm), ("source", key.source)].into_iter();
    let mut labels = Vec::new();
    for (name, text) in texts.chain(DATA_LABELS.into_iter().zip(of_data)) {
        labels.extend(text.map(|text| Label {
            key: tables.text(name),
            str: tables.text(&printable(text)),
            num: 0,
        }));
    }
    for (name, id) in [("pid", key.pid), ("tid", key.tid)] {
        labels.extend(id.map(|id| Label {
            key: tables.text(name),
            str: 0,
            num: id.into(),
        }));
    }
    labels
}
