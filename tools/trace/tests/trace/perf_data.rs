// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reading `perf.data`. `tests/tools/perf-data.boots` does that with files from the real perf.

use crate::open;
use crate::perf_file::*;
use ibs_core::abi;
use ibs_trace::perf::sample_type::*;
use ibs_trace::{Engine, Error, Event, Header, Item, Options, Reader, Record, Sample};
use ibs_trace::{Source, Stack, StackEnd, Warning};
use std::io::{self, Cursor, Read, Seek, SeekFrom};

const COMMON: u64 = IDENTIFIER | IP | TID | TIME | CPU | PERIOD;
const TASK: u64 = 7 | 8 << 32;
const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub header: Header,
    pub records: Vec<Record>,
    pub samples: Vec<Sample>,
    /// The bytes of each.
    pub stacks: Vec<Option<Vec<u8>>>,
    pub events: Vec<Event>,
    pub warnings: Vec<Warning>,
}

fn drain(mut reader: Reader) -> Result<Contents, Error> {
    let mut all = Contents::default();
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Batch(batch) => {
                assert!(batch
                    .samples()
                    .all(|sample| sample.engine == batch.engine()));
                all.records.extend(batch.records());
                all.samples.extend(batch.samples());
                all.stacks
                    .extend(batch.stacks().map(|stack| Some(stack?.as_bytes().into())));
            }
            Item::Event(event) => all.events.push(event),
            other => panic!("unexpected {other:?}"),
        }
    }
    (all.header, all.warnings) = (reader.header().clone(), reader.warnings().into());
    Ok(all)
}

/// Also checks that a pass over the events alone finds the same ones.
pub fn try_read(file: &[u8], event: Option<&str>) -> Result<Contents, Error> {
    let mut options = Options::default();
    options.perf_event = event.map(Into::into);
    let all = drain(open(file, &options)?)?;
    let mut reader = open(file, &options)?;
    let events = std::iter::from_fn(|| reader.next_event().unwrap());
    assert_eq!(Vec::from_iter(events), all.events);
    Ok(all)
}

pub fn read(file: &[u8]) -> Contents {
    try_read(file, None).unwrap()
}

#[track_caller]
fn assert_refused(file: &[u8], cause: &str) {
    let message = try_read(file, None).unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
}

fn event(name: &'static str, pmu: u64, config: u64, fields: u64) -> PerfEvent {
    PerfEvent {
        name,
        pmu,
        config,
        period: 4096,
        sample_type: COMMON | fields,
        ..PerfEvent::default()
    }
}

/// A sample of event `id`, with `rest` after the common fields. Its time is also in its address.
fn sample(id: u64, time: u64, address: Option<u64>, rest: &[u64]) -> Vec<u8> {
    let head = [id, 0x401000 + time, TASK, time];
    let body = [&head, address.as_slice(), &[3, 4096], rest].concat();
    record(9, USER | EXACT, &words(&body))
}

fn side_band(kind: u64, misc: u16, head: &[u64], text: &str) -> Vec<u8> {
    let sample_id = words(&[TASK, 5, 3, 100]);
    record(kind, misc, &[words(head), padded(text), sample_id].concat())
}

/// `perf record -e ibs_op/cnt_ctl=1/ -e ibs_fetch// -R`: six op samples, and three fetches.
pub fn ibs() -> PerfFile {
    let program = [TASK, 0x400000, 0x2000, 0, pair(8, 1), 12, 0, pair(5, 2)];
    let kernel = [u32::MAX.into(), KERNEL_TEXT, 1 << 24, KERNEL_TEXT];
    let mut data = [
        side_band(1, 1, &kernel, "[kernel.kallsyms]_text"),
        side_band(3, 1 << 13, &[pair(7, 7)], "work"),
        side_band(10, USER, &program, "/bin/work"),
    ]
    .concat();
    for time in 10..19 {
        let (op_ctl, fetch_ctl, load_from_dram) = (1 << 18 | 256, 1 << 49 | 256, 0x12c_0012_0081);
        let op = [op_ctl, 0x401000 + time, 0, 3, load_from_dram, 0x5000, 0, 0];
        let fetch = [fetch_ctl, 0x401000 + time, 0, 0];
        let (id, registers) = if time % 3 == 0 {
            (101, &fetch[..])
        } else {
            (100, &op[..])
        };
        let size = pair(4 + 8 * registers.len() as u64, CAPABILITIES);
        data.extend(sample(id, time, None, &[&[size], registers].concat()));
    }
    PerfFile {
        cpuid: "AuthenticAMD,25,17,1",
        pmus: vec![(4, "cpu"), (23, "ibs_fetch"), (9, "ibs_op")],
        events: vec![
            event("ibs_op/cnt_ctl=1/", 9, 1 << 19, RAW),
            event("ibs_fetch//", 23, 0, RAW),
        ],
        build_ids: vec![
            (1, "[kernel.kallsyms]", [0xaa; 20]),
            (USER, "/bin/work", [0xbb; 20]),
        ],
        data,
        ..PerfFile::default()
    }
}

/// `perf mem record` on Sapphire Rapids: a load and a store.
pub fn intel() -> PerfFile {
    let precise = |name, config, config1| PerfEvent {
        precise_ip: 3,
        config1,
        ..event(name, 4, config, ADDR | WEIGHT_STRUCT | DATA_SRC | PHYS_ADDR)
    };
    let l3_hit_modified = 2 | 0x42 << 5 | 0x10 << 19 | 3 << 33;
    PerfFile {
        cpuid: "GenuineIntel,6,143,8",
        pmus: vec![(4, "cpu")],
        events: vec![
            event("cpu/mem-loads-aux/", 4, 0x8203, 0),
            precise("cpu/mem-loads,ldlat=30/P", 0x1cd, 30),
            precise("cpu/mem-stores/P", 0x2cd, 0),
        ],
        data: [
            sample(
                101,
                10,
                Some(0x5000),
                &[pair(225, 260), l3_hit_modified, 0x9000],
            ),
            sample(102, 11, Some(0x5008), &[0, 4 | 0xa << 5, 0x9008]),
        ]
        .concat(),
        ..PerfFile::default()
    }
}

/// Two software events, one with call chains and one with copies of the stack.
pub fn with_stacks() -> PerfFile {
    let mut dwarf = event("page-faults:u", 1, 2, CALLCHAIN | REGS_USER | STACK_USER);
    dwarf.user_registers = 0b111 << 6;
    let chain = [5, KERNEL_MARK, KERNEL_TEXT, USER_MARK, 0x401010, 0x401020];
    PerfFile {
        cpuid: "GenuineIntel,6,85,4",
        pmus: vec![(1, "software")],
        events: vec![event("cpu-clock", 1, 0, CALLCHAIN), dwarf],
        data: [
            sample(100, 10, None, &chain),
            sample(
                101,
                11,
                None,
                &[0, 2, 0x7f10, 0x7f00, 0x401030, 16, 0x55, 0x66, 8],
            ),
            sample(101, 12, None, &[0, 0, 0]),
        ]
        .concat(),
        ..PerfFile::default()
    }
}

#[test]
fn ibs_with_registers() {
    let all = read(&ibs().to_file());
    assert_eq!(all.warnings, []);
    let (cpu, op) = (&all.header.processor, &all.header.streams[0]);
    assert_eq!(
        (cpu.family, cpu.model, cpu.capabilities),
        (0x19, 0x11, 0xbff)
    );
    assert_eq!(
        (&*all.header.host.name, &*all.header.command[1]),
        ("server", "record")
    );
    assert_eq!((op.engine, op.period, op.flags), (Engine::Op, 4096, 0));
    assert_eq!(all.header.streams[1].name, "ibs_fetch//");
    assert_eq!(all.header.clock.elapsed_ns(18), Some(8));

    assert_eq!(all.samples.len(), 9);
    for (sample, time) in all.samples.iter().zip(10..) {
        let engine = if time % 3 == 0 {
            Engine::Fetch
        } else {
            Engine::Op
        };
        assert_eq!(
            (sample.engine, sample.tsc, sample.ip),
            (engine, Some(time), Some(0x401000 + time))
        );
        assert_eq!(
            (sample.pid, sample.tid, sample.cpu),
            (Some(7), Some(8), Some(3))
        );
    }
    let load = all.samples[0];
    assert_eq!(
        (load.source, load.latency),
        (Some(Source::LocalDram), Some(300))
    );

    use Event::*;
    let [Kernel(kernel), Exec(_), Name(name), Mapping(mapping), Account(ops), Account(_)] =
        &all.events[..]
    else {
        panic!("{:?}", all.events);
    };
    assert_eq!(
        (kernel.text_start, &kernel.build_id[..]),
        (KERNEL_TEXT, &[0xaa; 20][..])
    );
    assert_eq!(
        (&*name.name, &mapping.build_id[..]),
        ("work", &[0xbb; 20][..])
    );
    assert_eq!((ops.stored, ops.lost), (6, 0));
}

/// The events in an order of their own.
fn unordered(mut all: Contents) -> Contents {
    all.events.sort_by_key(|event| format!("{event:?}"));
    all
}

#[test]
fn piped_and_compressed_files_give_the_same() {
    for plain in [ibs(), intel(), with_stacks()] {
        let expected = unordered(read(&plain.to_file()));
        let forms = [plain.compressed(81, 50), plain.compressed(83, 1000), plain];
        for file in forms
            .iter()
            .flat_map(|form| [form.to_file(), form.to_pipe()])
        {
            assert_eq!(unordered(read(&file)), expected);
        }
    }
}

#[test]
fn one_compressed_record_can_hold_megabytes() {
    let mut file = with_stacks();
    file.data = sample(100, 10, None, &[0]).repeat(30_000);
    let all = read(&file.compressed(81, usize::MAX).to_file());
    assert_eq!((all.samples.len(), all.warnings), (30_000, vec![]));
}

#[test]
fn perf_mem_record_on_intel() {
    let all = read(&intel().to_file());
    let [stream] = &all.header.streams[..] else {
        panic!("{:?}", all.header);
    };
    assert_eq!(
        (stream.event_type, stream.with_stores),
        (abi::PEBS_EVENT_LOADS, true)
    );
    assert_eq!(
        (stream.engine, stream.min_latency, all.warnings),
        (Engine::Pebs, 30, vec![])
    );
    let (load, store) = (all.samples[0], all.samples[1]);
    assert_eq!(
        (load.engine, load.period, load.latency),
        (Engine::Pebs, Some(4096), Some(225))
    );
    assert_eq!(
        (load.source, load.hit_modified),
        (Some(Source::L3), Some(true))
    );
    assert_eq!(
        (load.data_address, load.physical_address),
        (Some(0x5000), Some(0x9000))
    );
    assert_eq!(
        (store.store, store.cache_miss, store.latency),
        (Some(true), Some(false), None)
    );
}

#[test]
fn samples_without_a_data_address_can_be_passed_over() {
    let mut file = intel();
    file.data.extend(sample(101, 12, Some(0), &[0; 3]));
    file.data.extend(sample(101, 13, Some(0x6000), &[0; 3]));
    let mut reader = open(&file.to_file(), &Options::default()).unwrap();
    reader.want_only_data();
    let times = drain(reader)
        .unwrap()
        .samples
        .into_iter()
        .flat_map(|sample| sample.tsc);
    assert!(times.eq([10, 11, 13]));
}

#[test]
fn a_precise_core_event_on_amd_is_ibs() {
    let mut file = ibs();
    (
        file.events[0].pmu,
        file.events[0].config,
        file.events[0].precise_ip,
    ) = (0, 0, 1);
    let all = read(&file.to_file());
    assert_eq!(all.records, read(&ibs().to_file()).records);
    assert_eq!(all.header.streams[0].flags, abi::IBS_COUNT_CYCLES);
}

#[test]
fn call_chains_and_copies_of_the_stack() {
    let all = read(&with_stacks().to_file());
    assert!(all.header.call_graph.is_some());
    let stack = |index: usize| Stack::from_bytes(all.stacks[index].as_ref().unwrap()).unwrap();
    assert!(stack(0).kernel_frames().eq([KERNEL_TEXT]));
    assert!(stack(0).user_frames().eq([0x401010, 0x401020]));
    assert!(stack(1).user_frames().eq([0x401030]));
    assert_eq!(stack(1).user_end(), StackEnd::NotWalked);
    assert_eq!(
        (stack(1).register(Stack::SP), stack(1).copy()),
        (Some(0x7f00), &words(&[0x55])[..])
    );
    assert_eq!(read(&ibs().to_file()).stacks, vec![None; 9]);
}

#[test]
fn unlike_events_are_named_and_one_can_be_chosen() {
    let file = with_stacks().to_file();
    let list = "cpu-clock (1), page-faults:u (2)";
    assert_eq!(read(&file).warnings, [Warning::SeveralEvents(list.into())]);
    for (name, samples) in [("cpu-clock", 1), ("page-faults:u", 2), ("page-faults", 2)] {
        let one = try_read(&file, Some(name)).unwrap();
        assert_eq!((one.samples.len(), one.warnings), (samples, vec![]));
    }
    let refusal = try_read(&file, Some("cycles")).unwrap_err().to_string();
    assert!(
        refusal.ends_with("only: cpu-clock, page-faults:u"),
        "{refusal}"
    );
}

#[test]
fn a_loss_that_perf_reports_twice_counts_once() {
    let mut file = ibs();
    file.data.extend(side_band(2, 0, &[100, 40], ""));
    file.data.extend(side_band(5, 0, &[20, 100, 100], ""));
    file.data.extend(side_band(13, 0, &[39], ""));
    let all = read(&file.to_file());
    let Event::Account(ops) = &all.events[4] else {
        panic!();
    };
    assert_eq!((ops.taken, ops.lost, ops.throttles), (46, 40, 1));
    assert!(matches!(&all.events[5], Event::Gap(lost) if lost.detail.contains("mappings")));
}

#[test]
fn losses_and_throttling_are_gaps_with_their_cpu_and_time() {
    use ibs_trace::{Coverage, GapCause::*};
    let mut file = ibs();
    // perf's event for the mappings has the id 102. It lost 10 of the 40 records.
    file.events.push(event("dummy:u", 1, 9, RAW));
    let own_losses = [words(&[10]), words(&[TASK, 0, 0, 102])].concat();
    file.data.extend(side_band(2, 0, &[100, 40], ""));
    file.data.extend(side_band(5, 0, &[20, 100, 100], ""));
    file.data.extend(side_band(6, 0, &[50, 100, 100], ""));
    file.data.extend(record(13, 0, &own_losses));
    let (all, mut coverage) = (read(&file.to_file()), Coverage::default());
    all.events.iter().for_each(|event| coverage.add(event));
    let gaps = coverage.gaps(&all.header.clock);
    let amounts = Vec::from_iter(gaps.iter().map(|g| (g.cause, g.count, g.missing_ns)));
    assert_eq!(
        amounts,
        [(Lost, 30, 0), (Throttled, 1, 30), (LostTaskRecords, 10, 0)]
    );
    assert_eq!((&gaps[0].cpus, &gaps[1].cpus), (&[3].into(), &[3].into()));
    assert!(gaps[0].details.is_empty());
    assert_eq!((gaps[1].start, gaps[1].end), (Some(1e-8), Some(4e-8)));
}

#[test]
fn data_that_follows_a_record_is_passed_over() {
    let mut file = ibs();
    let tracing_data = [record(66, 0, &words(&[16])), vec![0xff; 16]].concat();
    let aux = [record(71, 0, &words(&[24, 0, 0, 0, 0])), vec![0xff; 24]].concat();
    file.data = [tracing_data, aux, file.data].concat();
    let all = read(&file.to_pipe());
    assert_eq!(
        (all.samples.len(), all.warnings),
        (9, vec![Warning::AuxTrace])
    );
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_records() {
    let (source, whole) = (ibs(), read(&ibs().to_file()));
    let file = source.to_file();
    let data_end = source.data_start() + source.data.len();
    let mut ends = Vec::from_iter(whole.samples.iter().rev().scan(data_end, |end, sample| {
        let size = if sample.engine == Engine::Op { 128 } else { 96 };
        Some(std::mem::replace(end, *end - size))
    }));
    ends.reverse();
    for length in 9..source.data_start() {
        assert_refused(&file[..length], "truncated");
    }
    for length in source.data_start()..file.len() {
        let cut = read(&file[..length]);
        let expected = ends.partition_point(|&end| end <= length);
        assert_eq!(cut.records, whole.records[..expected], "{length}");
        let warnings = [Warning::NoPerfFeatures, Warning::Truncated(length as u64)];
        assert_eq!(cut.warnings, warnings);
    }
}

#[test]
fn a_compressed_pipe_cut_at_any_byte_gives_a_part_of_its_records() {
    let whole = read(&ibs().to_file());
    let file = ibs().compressed(83, 100).to_pipe();
    let size_at = |at: usize| Some(u16::from_le_bytes(*file.get(at + 6..)?.first_chunk()?));
    let starts = std::iter::successors(Some(16), |&at| Some(at + usize::from(size_at(at)?)));
    let (starts, mut most) = (Vec::from_iter(starts), 0);
    for length in 16 + 2 * 144..file.len() {
        let cut = read(&file[..length]);
        assert!(cut.records.len() >= most && whole.records.starts_with(&cut.records));
        most = cut.records.len();
        // Nothing shows that a pipe should go on after a whole record.
        assert!(cut.warnings == [Warning::Truncated(length as u64)] || starts.contains(&length));
    }
    assert_eq!(most, 9);
}

#[test]
fn a_killed_perf_leaves_no_size_and_no_features() {
    for source in [ibs(), intel(), with_stacks()] {
        let mut file = source.to_file();
        file.truncate(source.data_start() + source.data.len());
        file[48..56].fill(0);
        file.extend([0; 64]);
        let (killed, whole) = (read(&file), read(&source.to_file()));
        assert_eq!(killed.samples, whole.samples);
        assert!(killed.warnings.contains(&Warning::NoPerfFeatures));
    }
}

#[test]
fn an_unusable_file_is_refused_with_its_cause() {
    let (good, data) = (ibs().to_file(), ibs().data_start());
    let first_sample = data + ibs().data.len() - 6 * 128 - 3 * 96;
    let changed = |at: usize, new: &[u8]| [&good[..at], new, &good[at + new.len()..]].concat();
    for (at, new, cause) in [
        (0, &b"2ELIFREP"[..], "big-endian"),
        (0, b"PERFFILE", "Linux 3.3"),
        (8, &[99], "its own size as 99"),
        (16, &[0], "bytes of events"),
        (24, &[0xff; 8], "list of events lies beyond its end"),
        (40, &[0; 8], "the data has no place"),
        (74, &[9], "perf stat"),
        (75, &[1], "give its folder"),
        (
            data + 6,
            &[0, 0],
            &format!("the record at byte {data} gives its size as 0"),
        ),
        (data + 6, &[0xf8, 0xff], "goes beyond the end of the data"),
        (data + 1, &[7], "unknown type 1793"),
        (first_sample + 8, &[55], "of an event that the file lacks"),
        (first_sample + 56, &[0xff], "shorter than its fields"),
        (
            good.len() - 52,
            &[0xff],
            "its section PMU_MAPPINGS is damaged",
        ),
    ] {
        assert_refused(&changed(at, new), cause);
    }
    let mut file = ibs().compressed(81, 100).to_file();
    file[data + 8] ^= 1;
    assert_refused(&file, "fails to decompress");
}

struct Pipe(Cursor<Vec<u8>>);

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(7).read(buffer)
    }
}

impl Seek for Pipe {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

#[test]
fn only_the_pipe_format_can_come_through_a_pipe() {
    let through = |file| Reader::new(Pipe(Cursor::new(file)), &Options::default()).and_then(drain);
    let (live, saved) = (through(ibs().to_pipe()).unwrap(), read(&ibs().to_pipe()));
    assert_eq!((live.header, live.samples), (saved.header, saved.samples));
    let refusal = through(ibs().to_file()).unwrap_err().to_string();
    assert!(refusal.contains("perf record -o -"), "{refusal}");
}
