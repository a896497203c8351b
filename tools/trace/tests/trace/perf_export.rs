// SPDX-License-Identifier: MIT OR GPL-2.0

//! Out to a `perf.data` and back in. `tests/tools/perf-data.boots` gives such files to perf.

use crate::perf_data::{self, read};
use crate::{native, open, toolkit};
use fastrand::Rng;
use ibs_trace::{CallGraph, End, Engine, Format, Header, Item, Options, PerfWriter, Record};
use ibs_trace::{Stack, StackEnd, StackParts, Warning, Writer};

/// `first` is the source as the writer's first reading finds it.
fn export_changing(
    first: &[u8],
    second: &[u8],
    engine: Option<Engine>,
) -> std::io::Result<Vec<u8>> {
    let reader = |file| open(file, &Options::default()).unwrap();
    let mut writer = PerfWriter::new(&mut reader(first), engine).unwrap();
    let (mut reader, mut out) = (reader(second), Vec::new());
    while let Some(item) = reader.next_item().unwrap() {
        match item {
            Item::Batch(batch) if engine.is_none_or(|only| only == batch.engine()) => {
                writer.write(&batch, &mut out)?;
            }
            _ => {}
        }
    }
    writer.finish(&mut out).map(|()| out)
}

pub fn export(file: &[u8], engine: Option<Engine>) -> Vec<u8> {
    export_changing(file, file, engine).unwrap()
}

fn random_records(count: usize) -> Writer<Vec<u8>> {
    let (mut rng, mut header) = (Rng::with_seed(1), Header::default());
    header.clock.tsc_khz = 2_899_999;
    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    for _ in 0..count {
        let engines = [Engine::Op, Engine::Fetch, Engine::Pebs, Engine::Perf];
        let engine = rng.choice(engines).unwrap();
        let mut bytes = Vec::from_iter((0..engine.record_size()).map(|_| rng.u8(..)));
        if engine == Engine::Perf {
            // The flags would say that another engine took it.
            bytes[88] &= 3;
        }
        writer.write_batch(engine, &bytes).unwrap();
    }
    writer
}

#[test]
fn a_trace_comes_back_whole() {
    let mut random = random_records(400);
    random.write_event(End::default()).unwrap();
    for trace in [native::GOLDEN, &random.into_inner()] {
        let exported = export(trace, None);
        assert_eq!(read(&exported), read(trace));
        assert_eq!(export(&exported, None), exported);
        assert_eq!(
            open(&exported, &Options::default()).unwrap().format(),
            Format::PerfExport
        );
    }
}

#[test]
fn other_tools_files_come_back_with_an_end() {
    let perf = [perf_data::ibs(), perf_data::intel()].map(|file| file.to_file());
    for file in [toolkit::OP, toolkit::FETCH, &perf[0], &perf[1]] {
        let mut expected = read(file);
        expected.events.push(End::default().into());
        assert_eq!(read(&export(file, None)), expected);
    }
}

#[test]
fn one_engine_can_be_chosen() {
    let fetches = read(&export(&perf_data::ibs().to_file(), Some(Engine::Fetch)));
    assert!(matches!(
        fetches.records[..],
        [Record::Fetch(_), Record::Fetch(_), Record::Fetch(_)]
    ));
    assert_eq!(fetches.header.streams.len(), 1);
}

fn with_stack(call_graph: CallGraph, frames: usize, copy: usize) -> Vec<u8> {
    let mut header = Header::default();
    header.call_graph = Some(call_graph);
    let (frames, copy) = (Vec::from_iter(1..=frames as u64), vec![0x5a; copy]);
    let mut parts = StackParts::default();
    (parts.kernel_frames, parts.user_frames, parts.copy) = (&frames, &frames, &copy);
    (parts.user_end, parts.registers[Stack::SP]) = (StackEnd::Broken, Some(0x7f00));
    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    let record = ibs_core::abi::pebs_record::default();
    writer.write_with_stacks(&[(record, parts)]).unwrap();
    writer.write_records(&[record]).unwrap();
    writer.write_event(End::default()).unwrap();
    writer.into_inner()
}

#[test]
fn stacks_come_back_as_far_as_a_record_has_room() {
    for (call_graph, copy) in [
        (CallGraph::frame_pointers(), 64),
        (CallGraph::dwarf(32768), 32765),
    ] {
        let trace = with_stack(call_graph, 1024, copy);
        assert_eq!(read(&export(&trace, None)), read(&trace));

        let all = read(&export(&with_stack(call_graph, 65535, 65535), None));
        let stack = Stack::from_bytes(all.stacks[0].as_ref().unwrap()).unwrap();
        assert_eq!(
            (stack.user_frames().len(), stack.user_end()),
            (1024, StackEnd::TooDeep)
        );
        assert!(stack.copy().len() >= 16384);
    }
}

#[test]
fn a_source_may_grow_between_its_two_readings_but_not_shrink() {
    let [short, long] = [10, 20].map(|count| random_records(count).into_inner());
    assert_eq!(
        export_changing(&short, &long, None).unwrap(),
        export(&short, None)
    );
    assert!(export_changing(&long, &short, None).is_err());
}

#[test]
fn a_cut_export_keeps_its_header_and_events() {
    let (exported, whole) = (export(native::GOLDEN, None), read(native::GOLDEN));
    let word = |at: usize| u64::from_le_bytes(*exported[at..].first_chunk().unwrap());
    let length = word(40) + word(48) - 1;
    let cut = read(&exported[..length as usize]);
    assert_eq!(cut.samples, whole.samples[..whole.samples.len() - 1]);
    assert_eq!((cut.header, cut.events), (whole.header, whole.events));
    assert_eq!(cut.warnings, [Warning::Truncated(length)]);
}
