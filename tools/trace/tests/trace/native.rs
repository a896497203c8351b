// SPDX-License-Identifier: MIT OR GPL-2.0

//! This project's own format.

use crate::{assert_refused, chunk, frame, open, read, read_with, trace_of};
use ibs_core::abi::{ibs_config, ibs_stats};
use ibs_trace::*;
use std::ffi::OsStr;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;

pub const GOLDEN: &[u8] = include_bytes!("../data/version-1.ibs");

/// A struct literal, for the structs that may gain fields.
macro_rules! make {
    ($type:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut made = $type::default();
        $(made.$field = $value;)*
        made
    }};
}

fn header() -> Header {
    let config = ibs_config {
        period: 65536,
        flags: 1,
        random_mask: 0xff0,
        require: 8,
        kinds: 3,
        sources: 96,
        min_latency: 128,
        code_start: 1,
        code_end: 2,
        data_start: 3,
        data_end: u64::MAX,
        event_type: 2,
        event: 0x1cd,
        ..Default::default()
    };
    make!(Header {
        writer: "ibs 0.1.0".into(),
        processor: make!(Processor {
            vendor: "AuthenticAMD".into(),
            name: "AMD EPYC".into(),
            family: 0x19,
            model: 0x11,
            stepping: 1,
            capabilities: 0xbff,
        }),
        host: make!(Host {
            name: "example".into(),
            kernel_release: "7.3.8".into()
        }),
        command: vec!["./größe".into(), "a \"b\"\n".into()],
        target: Some(812),
        cpus: vec![0, 2],
        clock: make!(Clock {
            tsc_khz: 2_000_000,
            tsc: 1000,
            unix_ns: 1_798_000_000_000_000_001
        }),
        confined: true,
        streams: [Engine::Op, Engine::Fetch, Engine::Pebs]
            .map(|engine| Stream::new(engine, &config, true))
            .into(),
    })
}

fn events() -> Vec<Event> {
    let stats = ibs_stats {
        taken: 45,
        stored: 3,
        lost: 2,
        filtered: [2; 16],
        discarded: [1; 8],
        throttles: 4,
        throttled_ns: 5,
        events: 6,
        ..Default::default()
    };
    let symbol = make!(KernelSymbol {
        start: u64::MAX - 9,
        end: u64::MAX,
        name: "f".into(),
        module: "ibs".into()
    });
    vec![
        make!(Name {
            tsc: 1,
            pid: 812,
            tid: 813,
            name: "worker".into()
        })
        .into(),
        make!(Fork {
            tsc: 2,
            pid: 814,
            tid: 815,
            parent: 812
        })
        .into(),
        make!(Exec { tsc: 3, pid: 814 }).into(),
        make!(Exit {
            tsc: 4,
            pid: 814,
            tid: 815
        })
        .into(),
        make!(Mapping {
            tsc: 5,
            observed: true,
            pid: 812,
            start: 0x40_0000,
            end: 0x50_0000,
            offset: 0x1000,
            executable: true,
            writable: true,
            shared: true,
            path: OsStr::from_bytes(b"/lib/\xff.so").into(),
            build_id: vec![0, 0xab, 0xff],
            file_size: 6,
            modified_ns: -7,
        })
        .into(),
        make!(Mapping {
            path: "[heap]".into()
        })
        .into(),
        make!(Unmap {
            tsc: 8,
            pid: 812,
            start: 9,
            end: 10
        })
        .into(),
        make!(Kernel {
            build_id: vec![1, 2],
            boot_id: "b".into(),
            text_start: 0xffff_ffff_8100_0001
        })
        .into(),
        make!(KernelSymbols {
            symbols: vec![symbol]
        })
        .into(),
        Account::new(Engine::Fetch, 2, &stats).into(),
        make!(Counter {
            name: "cycles".into(),
            event: 0x3_0076,
            cpu: 2,
            value: 11,
            enabled_ns: 13,
            running_ns: 12
        })
        .into(),
        make!(End {
            tsc: 14,
            exit_status: Some(130)
        })
        .into(),
    ]
}

/// Three records of each engine, in which byte n has the value n.
fn batches() -> [(Engine, Vec<u8>); 3] {
    [(Engine::Op, 120), (Engine::Fetch, 64), (Engine::Pebs, 208)]
        .map(|(engine, size)| (engine, (0..size).collect::<Vec<u8>>().repeat(3)))
}

fn write_everything(out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(out, &header())?;
    for (engine, bytes) in batches() {
        writer.write_batch(engine, &bytes)?;
    }
    events()
        .into_iter()
        .try_for_each(|event| writer.write_event(event))
}

fn assert_holds_everything(file: &[u8]) {
    let all = read(file);
    assert_eq!(
        (all.header, all.events, all.warnings),
        (header(), events(), vec![])
    );
    let [Record::Op(op), _, _, Record::Fetch(fetch), _, _, _, _, Record::Pebs(pebs)] =
        all.records[..]
    else {
        panic!("{:?}", all.records);
    };
    let word = |offset: u8| u64::from_le_bytes(std::array::from_fn(|n| offset + n as u8));
    assert_eq!([op.op_ctl, op.dc_lin_ad, op.tsc], [0, 48, 72].map(word));
    assert_eq!(
        [op.tid, op.cpu, op.mem_access_sample],
        [88, 96, 108].map(|at| word(at) as i32)
    );
    assert_eq!([fetch.fetch_lin_ad, fetch.tsc], [16, 32].map(word));
    assert_eq!(
        [pebs.registers[15], pebs.data_source, pebs.tsc],
        [136, 160, 184].map(word)
    );
    assert_eq!(
        [fetch.pid, pebs.kern_mode],
        [52, 204].map(|at| word(at) as i32)
    );
}

#[test]
fn a_trace_from_the_first_release_opens_whole() {
    assert_holds_everything(GOLDEN);
}

#[test]
fn what_is_written_is_read_back() {
    let mut file = Vec::new();
    write_everything(&mut file).unwrap();
    assert_holds_everything(&file);
}

#[test]
fn structs_and_bytes_give_the_same_records_across_chunks() {
    let Record::Op(op) = read(GOLDEN).records[0] else {
        panic!()
    };
    let ops: Vec<_> = (0..5000)
        .map(|tsc| ibs_core::abi::ibs_op { tsc, ..op })
        .collect();
    let mut writer = Writer::new(Vec::new(), &header()).unwrap();
    writer.write_records(&ops).unwrap();
    assert!(writer.write_batch(Engine::Op, &[0; 104]).is_err());
    assert!(read(&writer.into_inner())
        .records
        .into_iter()
        .eq(ops.into_iter().map(Record::Op)));
}

#[test]
fn a_disk_that_fills_at_any_byte_leaves_every_whole_record() {
    let mut file = Vec::new();
    write_everything(&mut file).unwrap();
    let whole = read(&file);
    let mut end = 28 + u32::from_le_bytes(file[16..20].try_into().unwrap()) as usize;
    let header_end = end;
    let mut record_ends = Vec::new();
    for (_, bytes) in batches() {
        record_ends.extend((1..=3).map(|n| end + 16 + n * bytes.len() / 3));
        end += 16 + bytes.len();
    }
    for room in 1..file.len() {
        let mut disk = vec![0; room];
        assert!(write_everything(&mut disk[..]).is_err());
        if room < header_end {
            assert_refused(&disk, &Options::default(), "truncated");
            continue;
        }
        let part = read(&disk);
        let records = record_ends.iter().filter(|&&end| end <= room).count();
        assert_eq!(part.records, whole.records[..records], "at {room}");
        assert!(whole.events.starts_with(&part.events));
        assert!(matches!(&part.warnings[..], [one] if one.to_string().contains("truncated")));
    }
}

#[test]
fn nothing_follows_a_torn_chunk() {
    /// Fails once, as a disk does that is then given room.
    struct Hiccup(usize);
    impl Write for Hiccup {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += 1;
            if self.0 == 3 {
                Err(io::ErrorKind::StorageFull.into())
            } else {
                Ok(bytes.len())
            }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut writer = Writer::new(Hiccup(0), &header()).unwrap();
    let error = writer.write_event(Exec::default()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    assert!(writer.write_event(End::default()).is_err());
    assert_eq!(writer.into_inner().0, 3);
}

#[test]
fn a_damaged_byte_costs_one_chunk_and_is_reported() {
    let whole = read(GOLDEN);
    for at in 0..GOLDEN.len() {
        let mut file = GOLDEN.to_vec();
        file[at] ^= 0x10;
        let Ok(part) = read_with(&file, &Options::default()) else {
            assert!(at < 2000, "only the header is vital, not byte {at}");
            continue;
        };
        let lost = (
            9 - part.records.len(),
            whole.events.len() - part.events.len(),
        );
        assert!(matches!(lost, (3, 0) | (0, 1)), "byte {at} cost {lost:?}");
        assert!(matches!(part.warnings[0], Warning::Damaged { .. }));
        assert!(part
            .records
            .iter()
            .all(|record| whole.records.contains(record)));
    }
}

#[test]
fn what_a_later_release_may_add_is_passed_over() {
    let all = read(&trace_of(&[
        chunk(1, 0, br#"{"confined": true, "later": [1]}"#),
        chunk(900, 0, b"anything"),
        chunk(3, 72, &[[1; 72], [2; 72]].concat()),
        chunk(901, 8, b""),
        chunk(25, 0, br#"{"later": {}, "tsc": 5}"#),
    ]));
    assert!(all.header.confined);
    let fetch = |byte| Record::from_bytes(Engine::Fetch, &[byte; 64]);
    assert_eq!(all.records, [fetch(1), fetch(2)]);
    assert_eq!(all.events, [make!(End { tsc: 5 }).into()]);
    assert_eq!(all.warnings, [Warning::UnknownChunks(2)]);
}

#[test]
fn a_file_that_cannot_be_read_has_its_cause_named() {
    for (file, cause) in [
        (vec![], "empty"),
        (b"hello\n".to_vec(), "not an ibs trace"),
        (b"\x1f\x8b\x08\0".to_vec(), "gzip"),
        (b"IBSTRACE\x03\0\0\0".to_vec(), "version 3, which is newer"),
        (
            trace_of(&[frame(1, 0, u32::MAX, 0)]),
            "absurd size, 4294967295",
        ),
        (trace_of(&[chunk(25, 0, b"{}")]), "first chunk"),
        (trace_of(&[chunk(1, 0, br#"{"cpus": [-1]}"#)]), "-1"),
    ] {
        assert_refused(&file, &Options::default(), cause);
    }
}

#[test]
fn a_batch_with_absurd_sizes_is_skipped() {
    for (size, length) in [(0, 0), (0, 120), (8, 120), (120, 121), (120, 120 << 24)] {
        let chunks = [
            chunk(1, 0, b"{}"),
            frame(2, size, length, 0),
            chunk(25, 0, b"{}"),
        ];
        let all = read(&trace_of(&chunks));
        assert_eq!((all.records.len(), all.events.len()), (0, 1));
        assert_eq!(
            all.warnings,
            [Warning::Damaged {
                offset: 30,
                bytes: 16
            }]
        );
    }
}

#[test]
fn events_alone_can_be_read_from_a_file_or_a_pipe() {
    /// Gives a few bytes at a time, and cannot seek.
    struct Pipe(io::Cursor<Vec<u8>>);
    impl Read for Pipe {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            (&mut self.0).take(7).read(buffer)
        }
    }
    impl Seek for Pipe {
        fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
            Err(io::ErrorKind::NotSeekable.into())
        }
    }
    let mut writer = Writer::new(Vec::new(), &header()).unwrap();
    for event in events() {
        writer.write_batch(Engine::Fetch, &[1; 64 * 200]).unwrap();
        writer.write_event(event).unwrap();
    }
    let (file, options) = (writer.into_inner(), Options::default());
    let pipe = Reader::new(Pipe(io::Cursor::new(file.clone())), &options);
    for mut reader in [open(&file, &options).unwrap(), pipe.unwrap()] {
        assert!(std::iter::from_fn(|| reader.next_event().unwrap()).eq(events()));
        assert_eq!(
            (reader.position(), reader.warnings()),
            (file.len() as u64, &[][..])
        );
    }
}

#[test]
fn the_clock_converts_or_declines() {
    let clock = header().clock;
    assert_eq!(clock.elapsed_ns(2_000_001_000), Some(1_000_000_000));
    assert_eq!(clock.to_unix_ns(0), Some(clock.unix_ns - 500));
    assert_eq!(clock.to_unix_ns(u64::MAX), None);
    assert_eq!(Clock::default().elapsed_ns(1), None);
}
