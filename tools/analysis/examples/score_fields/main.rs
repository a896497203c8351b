// SPDX-License-Identifier: MIT OR GPL-2.0

//! Measures how much load latency the `fields` table gives to the right field.
//!
//! ```text
//! score_fields report TRACE TRUTH SYMFS   judges the report of an op trace
//! score_fields cut TRACE TRUTH OUTPUT     keeps only the loads that would be judged
//! score_fields perf ROWS TRUTH            judges rows of ADDRESS, CYCLES, TYPE and OFFSET, with tabs
//! ```
//!
//! TRUTH is the output of one of the programs in `tests/tools/fields`. A report has only sums, so
//! it is made once for each true field, with the latency of all other loads set to 0.

mod truth;

use ibs_analysis::Options;
use ibs_core::abi::ibs_op;
use ibs_trace::{Event, Header, Item, Reader, Record, Writer};
use std::collections::BTreeMap;
use std::error::Error;
use std::io::Cursor;
use std::{env, fs};
use truth::{Content, Truth};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// IbsDcMissLat, in IbsOpData3.
const LATENCY: u64 = 0xffff << 32;

struct Trace {
    header: Header,
    events: Vec<Event>,
    /// Each with its latency, if it is a load from the part of the run that counts.
    ops: Vec<(ibs_op, Option<u64>)>,
}

impl Trace {
    fn read(path: &str, truth: &Truth) -> Result<Self> {
        let mut reader = Reader::open(path, &Default::default())?;
        let (header, mut events, mut ops) = (reader.header().clone(), Vec::new(), Vec::new());
        while let Some(item) = reader.next_item()? {
            match item {
                Item::Event(event) => events.push(event),
                Item::Batch(batch) => {
                    for (record, sample) in batch.records().zip(batch.samples()) {
                        let Record::Op(op) = record else { continue };
                        let counts = (truth.times[0]..truth.times[1]).contains(&op.tsc);
                        let is_load = sample.load == Some(true) && sample.data_address.is_some();
                        ops.push((op, sample.latency.filter(|_| counts && is_load)));
                    }
                }
                _ => {}
            }
        }
        Ok(Self {
            header,
            events,
            ops,
        })
    }

    fn with(&self, ops: &[ibs_op]) -> Result<Vec<u8>> {
        let mut writer = Writer::new(Vec::new(), &self.header)?;
        for event in &self.events {
            writer.write_event(event.clone())?;
        }
        for batch in ops.chunks(1024) {
            writer.write_records(batch)?;
        }
        Ok(writer.into_inner())
    }
}

/// Cycles: all, right, wrong, and those that have a field where the truth is not known.
#[derive(Clone, Copy, Default)]
struct Score([u64; 4]);

impl Score {
    /// An answer without a field, such as `long`, is not wrong unless the truth has none either.
    fn judge(&mut self, content: &Content, has_field: bool, is_right: bool, cycles: u64) {
        match (content, has_field) {
            (Content::Field(_), true) | (Content::Scalar(_), false) if is_right => {
                self.0[1] += cycles
            }
            (Content::Untold, true) => self.0[3] += cycles,
            (_, true) => self.0[2] += cycles,
            (_, false) => {}
        }
    }
}

fn score_report<'a>(
    trace: &Trace,
    truth: &'a Truth,
    symfs: &str,
) -> Result<BTreeMap<Content<'a>, Score>> {
    let mut loads = BTreeMap::<_, Vec<_>>::new();
    for (index, (op, cycles)) in trace.ops.iter().enumerate() {
        if let Some(cycles) = cycles {
            loads
                .entry(truth.at(op.dc_lin_ad))
                .or_default()
                .push((index, *cycles));
        }
    }
    let mut options = Options::default();
    (options.top, options.search.symfs) = (usize::MAX, Some(symfs.into()));
    let mut scores = BTreeMap::new();
    for (content, loads) in loads {
        let (mut ops, mut score) = (
            Vec::from_iter(trace.ops.iter().map(|op| op.0)),
            Score::default(),
        );
        ops.iter_mut().for_each(|op| op.op_data3 &= !LATENCY);
        for (index, cycles) in loads {
            ops[index] = trace.ops[index].0;
            score.0[0] += cycles;
        }
        let bytes = trace.with(&ops)?;
        let open = || Reader::new(Cursor::new(bytes.clone()), &Default::default());
        let report = ibs_analysis::analyse(&mut open()?, open, &options)?;
        assert_eq!(report.traffic.cycles, score.0[0]);
        for row in report
            .fields
            .iter()
            .filter(|row| row.usage.traffic.cycles > 0)
        {
            let (info, before) = (&row.info, score.0[2] + score.0[3]);
            let is_right = match (&content, &info.field) {
                (Content::Field(own), Some(name)) => {
                    own.iter().any(|f| f.is_called(&info.type_name, name))
                }
                (Content::Scalar(size), None) => *size == info.size,
                _ => false,
            };
            score.judge(
                &content,
                info.field.is_some(),
                is_right,
                row.usage.traffic.cycles,
            );
            if score.0[2] + score.0[3] > before {
                println!("# {} was taken for {info:?}", label(&content));
            }
        }
        scores.insert(content, score);
    }
    Ok(scores)
}

fn score_perf<'a>(rows: &str, truth: &'a Truth) -> Result<BTreeMap<Content<'a>, Score>> {
    let mut scores = BTreeMap::<_, Score>::new();
    for row in rows.lines() {
        let [address, cycles, ty, offset] = Vec::from_iter(row.split('\t'))[..] else {
            return Err(format!("cannot read '{row}'").into());
        };
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16);
        let (content, cycles, offset) =
            (truth.at(hex(address)?), cycles.parse()?, hex(offset).ok());
        let is_right = match (&content, offset) {
            (Content::Field(own), Some(offset)) => own.iter().any(|field| field.is_at(ty, offset)),
            _ => !ty.starts_with('('),
        };
        let mut score = scores.remove(&content).unwrap_or_default();
        score.0[0] += cycles;
        score.judge(&content, offset.is_some(), is_right, cycles);
        scores.insert(content, score);
    }
    Ok(scores)
}

fn label(content: &Content) -> String {
    match content {
        Content::Field(fields) => fields[0].label(),
        Content::Scalar(size) => format!("scalars-of-{size}"),
        Content::Unused => "unused".into(),
        Content::Untold => "untold".into(),
    }
}

fn print(scores: &BTreeMap<Content, Score>) {
    let total = Score(std::array::from_fn(|i| {
        scores.values().map(|score| score.0[i]).sum()
    }));
    let rows = scores
        .iter()
        .map(|(content, score)| (label(content), score));
    println!(
        "{:32}{:>10}{:>10}{:>10}{:>10}",
        "% of load latency", "all", "right", "wrong", "unchecked"
    );
    for (label, score) in rows.chain([("total".into(), &total)]) {
        let percents = score
            .0
            .map(|cycles| format!("{:10.2}", 100.0 * cycles as f64 / total.0[0] as f64));
        println!("{label:32}{}", percents.concat());
    }
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let truth = Truth::parse(&fs::read_to_string(
        arguments.get(2).ok_or("too few arguments")?,
    )?);
    match arguments[..] {
        ["report", trace, _, symfs] => {
            print(&score_report(&Trace::read(trace, &truth)?, &truth, symfs)?)
        }
        ["perf", rows, _] => print(&score_perf(&fs::read_to_string(rows)?, &truth)?),
        ["cut", trace, _, output] => {
            let trace = Trace::read(trace, &truth)?;
            let judged = trace.ops.iter().filter(|op| op.1.is_some());
            fs::write(output, trace.with(&Vec::from_iter(judged.map(|op| op.0)))?)?;
        }
        _ => return Err("unknown arguments".into()),
    }
    Ok(())
}
